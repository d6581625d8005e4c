#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <filesystem>

#include "command_line.hpp"
#include "device_problem.hpp"
#include "npy.hpp"
#include "reference.hpp"

namespace fmha::host {
namespace {

constexpr int kExitFailure = 1;

[[noreturn]] void restart_in_simulator(int argc, char** argv) {
  std::string self = std::filesystem::read_symlink("/proc/self/exe");
  std::string simulator = std::filesystem::path(self).replace_filename("tcgen05-sim");
  std::string separator = "--";
  std::vector<char*> words{simulator.data(), separator.data(), self.data()};
  words.insert(words.end(), argv + 1, argv + argc + 1);
  execv(simulator.c_str(), words.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + simulator);
}

// Returns only if the current device is the one to use.
void settle_device(const Command& command, const DeviceDescription& device, int argc, char** argv) {
  if (device.is_simulated) return;
  const bool is_built_in = command.q.empty() && command.device != DeviceChoice::gpu;
  const bool needs_blackwell = is_built_in || command.options.p_storage != PStorage::automatic;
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

Tensor to_tensor(Array array, const std::string& path, Type type) {
  const auto& extents = array.shape;
  if (extents.size() != 2 && extents.size() != 4) {
    throw std::runtime_error(
        fmt::format("{} has the shape ({}) but must be (batch, seq, heads, dim) or (seq, dim)",
                    path, fmt::join(extents, ", ")));
  }
  for (float& value : array.values) {
    const float rounded = from_bits(to_bits(value, type), type);
    if (std::isinf(rounded) && !std::isinf(value))
      throw std::runtime_error(
          fmt::format("{} holds {}, which is too large for {}", path, value, name_of(type)));
    value = rounded;
  }
  return {.shape = extents.size() == 2 ? Shape{.seq = extents[0], .dim = extents[1]}
                                       : Shape{.batch = extents[0],
                                               .seq = extents[1],
                                               .heads = extents[2],
                                               .dim = extents[3]},
          .values = std::move(array.values)};
}

std::string describe(const Problem& problem) {
  const Shape& q = problem.q.shape;
  const std::string streams =
      q.batch * q.heads == 1 ? "" : fmt::format("batch {}, {} heads, ", q.batch, q.heads);
  constexpr const char* kStorages[] = {"", ", P in TMEM", ", P in SMEM"};
  return fmt::format("{}{} queries x {} keys, dim {}, {}{}{}{}", streams, q.seq,
                     problem.k.shape.seq, q.dim, name_of(problem.type),
                     problem.options.mask == Mask::none ? "" : ", causal",
                     problem.options.unnormalized ? ", unnormalised" : "",
                     kStorages[static_cast<int>(problem.options.p_storage)]);
}

// Runs a problem, and says where.
Results<float> solve(const Problem& problem, const DeviceDescription& device) {
  const DeviceProblem on_device(problem, Type::fp32);
  check(forward(on_device.arguments()));
  Results<float> results = on_device.results();

  fmt::print("{}\n  {} kernel, ", describe(problem), device.major == 9 ? "Hopper" : "Blackwell");
  if (device.is_simulated) {
    fmt::print("simulated on the CPU by {}\n", device.name);
  } else {
    const Shape& q = problem.q.shape;
    const auto flop = static_cast<double>(2 * q.batch * q.heads * (q.dim + problem.v.shape.dim)) *
                      static_cast<double>(visible_pairs(problem));
    const double seconds = seconds_per_call(on_device.arguments(), 10);
    fmt::print("measured on {}: {:.1f} us, {:.1f} TFLOP/s\n", device.name, seconds * 1e6,
               flop == 0 ? 0 : flop / seconds * 1e-12);
  }
  return results;
}

bool report_errors(const Problem& problem, const Results<float>& results) {
  const Errors errors = measure_errors(problem, results);
  const Errors limits = error_limits(problem.type);
  const bool passed = errors.within(limits);
  fmt::print("  error against fp64: relative L2 {:.2e}, worst row {:.2e}, LSE {:.2e}  {}\n",
             errors.overall, errors.worst_row, errors.lse,
             passed ? "PASS"
                    : fmt::format("FAIL (limits {:.0e}, {:.0e}, {:.0e})", limits.overall,
                                  limits.worst_row, limits.lse));
  std::fflush(stdout);
  return passed;
}

bool run_built_in_cases(const Command& command, const DeviceDescription& device) {
  constexpr int kTokens = 128;
  const bool tries_both = device.major == 10 && command.options.p_storage == PStorage::automatic;
  bool passed = true;
  for (const PStorage storage : tries_both ? std::vector{PStorage::tmem, PStorage::smem}
                                           : std::vector{command.options.p_storage}) {
    for (const int dim : {64, 128, 256}) {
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
      passed &= report_errors(problem, solve(problem, device));
    }
  }
  return passed;
}

bool run_files(const Command& command, const DeviceDescription& device) {
  Array queries = read_npy(command.q);
  std::vector<std::int64_t> out_extents = queries.shape;
  Problem problem{.type = command.type,
                  .q = to_tensor(std::move(queries), command.q, command.type),
                  .k = to_tensor(read_npy(command.k), command.k, command.type),
                  .v = to_tensor(read_npy(command.v), command.v, command.type),
                  .options = command.options};
  const Shape shape = problem.out_shape();
  if (!command.sinks.empty()) {
    problem.sinks = read_npy(command.sinks).values;
    if (std::ssize(problem.sinks) != shape.heads) {
      throw std::runtime_error(fmt::format("{} has {} values but q has {} heads", command.sinks,
                                           problem.sinks.size(), shape.heads));
    }
  }

  const Results<float> results = solve(problem, device);
  out_extents.back() = shape.dim;
  if (!command.out.empty()) write_npy(command.out, {.shape = out_extents, .values = results.out});
  if (!command.lse.empty())
    write_npy(command.lse, {.shape = {shape.batch, shape.heads, shape.seq}, .values = results.lse});
  return !command.check || report_errors(problem, results);
}

int run(int argc, char** argv) {
  const auto parsed = parse_command_line(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& command = std::get<Command>(parsed);
  const DeviceDescription device = describe_device();
  settle_device(command, device, argc, argv);
  return (command.q.empty() ? run_built_in_cases(command, device) : run_files(command, device))
             ? 0
             : kExitFailure;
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
