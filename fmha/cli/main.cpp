#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "command_files.hpp"
#include "command_line.hpp"
#include "device_problem.hpp"
#include "error_clusters.hpp"
#include "listed_keys.hpp"
#include "progress.hpp"
#include "reference.hpp"
#include "rounding.hpp"
#include "sim/io/whole_files.hpp"

namespace fmha::host {
namespace {

constexpr int kExitFailure = 1;

[[noreturn]] void restart_in_simulator(int argc, char** argv) {
  std::string self = std::filesystem::read_symlink("/proc/self/exe");
  std::string simulator = std::filesystem::path(self).replace_filename("tcgen05-sim");
  // With few SMs the tiles finish one after another, so the progress line moves steadily.
  std::string sms = "--sms=16";
  std::string separator = "--";
  std::vector<char*> words{simulator.data(), sms.data(), separator.data(), self.data()};
  words.insert(words.end(), argv + 1, argv + argc + 1);
  execv(simulator.c_str(), words.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + simulator);
}

// Returns if the current device can do the job. Otherwise it throws, or restarts in the simulator.
void choose_device(const Command& command, const DeviceDescription& device, int argc, char** argv) {
  if (device.is_simulated) return;
  const bool is_built_in = command.q.empty() && command.device != DeviceChoice::gpu;
  const bool needs_blackwell = is_built_in || command.options.p_storage != PStorage::automatic ||
                               (command.format && command.format->blocks != fp8::Blocks::none);
  if (command.device != DeviceChoice::sim) {
    if (device.major == 10 || (device.major == 9 && !needs_blackwell)) return;
    const std::string reason = fmt::format(
        "this job needs a {} GPU, and this machine has {}",
        needs_blackwell ? "data-centre Blackwell" : "Hopper or data-centre Blackwell", device.name);
    if (command.device == DeviceChoice::gpu) throw std::runtime_error(reason);
    fmt::print(stderr, "tcgen05-fmha: {}; running in the simulator\n", reason);
  }
  restart_in_simulator(argc, argv);
}

std::string describe(const Problem& problem, std::string_view format = {}) {
  const Shape& q = problem.q.shape;
  const std::string heads =
      q.batch * q.heads == 1 ? "" : fmt::format("batch {}, {} heads, ", q.batch, q.heads);
  constexpr const char* kStorages[] = {"", ", P in TMEM", ", P in SMEM"};
  return fmt::format(
      "{}{} queries x {} keys, dim {}, {}{}{}{}{}{}", heads, q.seq, problem.k.shape.seq, q.dim,
      format.empty() ? name_of(problem.type) : format,
      problem.options.mask == Mask::none ? "" : ", causal",
      problem.key_ranges.values.empty() ? "" : ", key ranges",
      problem.bias.values.empty() ? "" : (problem.slots.empty() ? ", bias" : ", indices"),
      problem.options.unnormalized ? ", unnormalised" : "",
      kStorages[static_cast<int>(problem.options.p_storage)]);
}

// Says where a call has run, and on a GPU how fast.
void report_device(const Problem& problem, const DeviceDescription& device,
                   const std::function<Status()>& call) {
  fmt::print("  {} {}kernel, ", device.major == 9 ? "Hopper" : "Blackwell",
             is_latent(problem) ? "latent " : "");
  if (device.is_simulated) return fmt::print("simulated on the CPU by {}\n", device.name);
  const auto flop = static_cast<double>(2 * (problem.q.shape.dim + problem.v.shape.dim)) *
                    static_cast<double>(visible_pairs(problem));
  const double seconds = seconds_per_call(call, 10);
  fmt::print("measured on {}: {:.1f} us, {:.1f} TFLOP/s\n", device.name, seconds * 1e6,
             flop == 0 ? 0 : flop / seconds * 1e-12);
}

struct Solution {
  Results<float> results;
  std::optional<Problem> quantized{};  // What the kernel was given, if not the problem itself.
  GradientValues<float> gradients{};
};

Solution solve_quantized(const Problem& problem, const Format& format,
                         const DeviceDescription& device) {
  const QuantizedProblem on_device(problem, format);
  check(on_device.forward());
  Solution solution{.results = on_device.results(), .quantized = on_device.decoded()};
  fmt::print("{}\n", describe(problem, format.name));
  report_device(problem, device, [&] { return on_device.forward(); });
  return solution;
}

// Runs a problem, and prints on which device.
Solution solve(const Problem& problem, const Command& command, const DeviceDescription& device,
               const std::optional<Tensor>& dout = {}) {
  if (command.format) return solve_quantized(problem, *command.format, device);
  DeviceProblem on_device(problem, Type::fp32);
  std::optional<mla::Arguments> latent;
  if (is_latent(problem)) latent = latent_arguments(problem, on_device);
  const auto call = [&] { return latent ? mla::forward(*latent) : forward(on_device.arguments()); };
  if (device.is_simulated && !latent) {
    forward_with_progress(on_device.arguments());
  } else {
    check(call());
  }
  Solution solution{.results = on_device.results()};
  if (dout) {
    const DeviceGradients gradients(on_device, *dout);
    check(gradients.backward());
    solution.gradients = gradients.results();
  }
  fmt::print("{}\n", describe(problem));
  report_device(problem, device, call);
  return solution;
}

// Runs `work(&rows_done)` on the CPU, and shows its progress.
Results<double> with_progress(const char* name, const Problem& problem, const auto& work) {
  const Shape& q = problem.q.shape;
  std::atomic<std::int64_t> rows_done = 0;
  const Progress progress({.name = name, .rows = q.batch * q.seq * q.heads, .rows_done = [&] {
                             return rows_done.load();
                           }});
  return work(&rows_done);
}

std::string describe(const Errors& errors, bool has_lse) {
  return fmt::format("relative L2 {:.2e}, worst row {:.2e}{}", errors.overall, errors.worst_row,
                     has_lse ? fmt::format(", LSE {:.2e}", errors.lse) : "");
}

enum class Locate : std::uint8_t { on_a_miss, always };

Results<double> in_fp64(const Problem& problem) {
  sim::flush_standard_output();
  return with_progress("computing in fp64", problem,
                       [&](auto* rows_done) { return reference(problem, rows_done); });
}

bool report_errors(const Problem& problem, const Results<float>& results, Results<double> expected,
                   Locate locate) {
  const Errors limits = error_limits(problem);
  Errors errors = measure_errors(results, expected);
  std::string summary = describe(errors, !results.lse.empty());
  if (!errors.within(limits)) {
    expected = with_progress("bounding fp32's error", problem, [&](auto* rows_done) {
      return allow_for_fp32(problem, results, std::move(expected), rows_done);
    });
    errors = measure_errors(results, expected);
    if (const std::string rest = describe(errors, !results.lse.empty());
        rest != summary || errors.within(limits))
      summary += "\n  beyond fp32's rounding of these logits: " + rest;
  }
  const bool passed = errors.within(limits);
  fmt::print("  error against fp64: {}  {}\n", summary,
             passed ? "PASS"
                    : fmt::format("FAIL (limits {:.{}e}, {:.0e}, {:.0e})", limits.overall,
                                  problem.q_codes ? 1 : 0, limits.worst_row, limits.lse));
  if (!passed || locate == Locate::always) {
    for (const std::string& line : locate_errors(problem, results, expected))
      fmt::print("  {}\n", line);
  }
  sim::flush_standard_output();
  return passed;
}

// A quantised problem is checked against fp64 on the same codes. What the codes themselves cost is
// the user's to judge.
bool report(const Problem& problem, const Solution& solution, Locate locate) {
  if (!solution.quantized)
    return report_errors(problem, solution.results, in_fp64(problem), locate);
  const Results<double> unrounded = in_fp64(problem);
  Results<double> expected = in_fp64(*solution.quantized);
  const Results<float> ideal{.out = {expected.out.begin(), expected.out.end()},
                             .lse = {expected.lse.begin(), expected.lse.end()}};
  fmt::print("  cost in all, against the inputs as given: {}\n",
             describe(measure_errors(solution.results, unrounded), true));
  fmt::print("  cost of rounding the inputs alone: {}\n",
             describe(measure_errors(ideal, unrounded), true));
  return report_errors(*solution.quantized, solution.results, std::move(expected), locate);
}

bool run_built_in_cases(const Command& command, const DeviceDescription& device) {
  constexpr int kTokens = 128;
  const bool tries_both =
      device.major == 10 && command.options.p_storage == PStorage::automatic && !command.format;
  bool passed = true;
  for (const PStorage storage : tries_both ? std::vector{PStorage::tmem, PStorage::smem}
                                           : std::vector{command.options.p_storage}) {
    for (const int dim : {64, 128, 256}) {
      if (dim > 128 && command.format && command.format->blocks != fp8::Blocks::none) continue;
      const auto random = [&](unsigned seed) {
        return random_tensor({.seq = kTokens, .dim = dim}, command.type, seed);
      };
      Problem problem{.type = command.type,
                      .q = random(1),
                      .k = random(2),
                      .v = random(3),
                      .options = command.options};
      problem.options.p_storage = storage;
      problem.options.unnormalized = true;
      passed &= report(problem, solve(problem, command, device), Locate::on_a_miss);
    }
  }
  return passed;
}

bool report_gradients(const Problem& problem, const Tensor& dout, const Solution& solution) {
  const auto errors = measure_gradients(problem, dout, solution.gradients);
  bool passed = true;
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const auto [error, limit] = errors[i];
    passed &= error < limit;
    fmt::print("  {} against fp64: relative L2 {:.2e}  {}\n", kGradientNames[i], error,
               error < limit ? "PASS" : fmt::format("FAIL (limit {:.1e})", limit));
  }
  sim::flush_standard_output();
  return passed;
}

bool run_files(const Command& command, const DeviceDescription& device) {
  const CommandFiles files(command);
  const Solution solution = solve(files.problem(), command, device, files.dout());
  sim::flush_standard_output();
  files.write(solution.results, solution.gradients);
  if (const auto& dout = files.dout();
      dout && (command.check || command.gradients == Command{}.gradients)) {
    const bool is_forward_right = report(files.problem(), solution, Locate::on_a_miss);
    return report_gradients(files.problem(), *dout, solution) && is_forward_right;
  }
  if (command.check) return report(files.problem(), solution, Locate::always);
  // With no file to write, the cost of a format is all that the user can be after.
  if (command.format && command.out.empty() && command.lse.empty())
    return report(files.problem(), solution, Locate::on_a_miss);
  return true;
}

bool judge(const Command& command) {
  const CommandFiles files(command);
  const Results<float> results = files.read_judged();
  fmt::print("{}\n  read from {}\n", describe(files.problem()), command.judge);
  return report_errors(files.problem(), results, in_fp64(files.problem()), Locate::always);
}

bool passes(const Command& command, int argc, char** argv) {
  if (!command.judge.empty()) return judge(command);
  const DeviceDescription device = describe_device();
  choose_device(command, device, argc, argv);
  return command.q.empty() ? run_built_in_cases(command, device) : run_files(command, device);
}

int run(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past a size limit then fails, and is cleaned up.
  const auto parsed = parse_command_line(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  return passes(std::get<Command>(parsed), argc, argv) ? 0 : kExitFailure;
}

}  // namespace
}  // namespace fmha::host

int main(int argc, char** argv) {
  try {
    return fmha::host::run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tcgen05-fmha: %s\n", error.what());
    return fmha::host::kExitFailure;
  }
}
