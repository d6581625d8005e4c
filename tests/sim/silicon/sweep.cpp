// Runs each form on edge and random operands. The output from a Hopper card is kept in hopper.txt,
// and the simulator is held to it. On Blackwell it leaves out wgmma.
//
//   silicon-sweep                  a line for each form: a digest, or an approximate one's samples
//   silicon-sweep --compare FILE   names the forms that differ from such lines
//   silicon-sweep --show TEXT      every operand and result of the forms whose name contains TEXT

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <map>
#include <span>

#include "sim/silicon/kernels.hpp"
#include "support/device_buffer.hpp"

namespace silicon {
namespace {

using std::string;

constexpr int kSampleStep = 67;
constexpr std::size_t kSampleDigits = 8;

string summary_of(const Form& form, const Trial& trial) {
  if (form.bound) {
    string samples;
    for (std::size_t thread = 0; thread < kThreads; thread += kSampleStep)
      samples +=
          fmt::format("{:08x}", trial.results[thread * kResultWords + kWordOfR32] & UINT32_MAX);
    return samples;
  }
  uint64_t digest = 0;
  for (const uint64_t word : trial.results)
    digest = (digest ^ digest >> 32 ^ word) * 0x9E3779B97F4A7C15;
  return fmt::format("{:016x}", digest);
}

double value_of(Inputs inputs, const string& digits) {
  const auto bits = static_cast<std::uint32_t>(std::stoul(digits, nullptr, 16));
  if (inputs == Inputs::f16) return __half2float(__half_raw{static_cast<unsigned short>(bits)});
  return std::bit_cast<float>(inputs == Inputs::bf16 ? bits << 16 : bits);
}

// The simulator's result is the exact one, rounded, so the card may be half an ulp further from it
// than the bound.
bool agrees(const Form& form, const string& ours, const string& theirs) {
  if (!form.bound || ours.size() != theirs.size()) return ours == theirs;
  const int fraction_bits = form.inputs == Inputs::f32 ? 23 : form.inputs == Inputs::f16 ? 10 : 7;
  const double smallest_normal = form.inputs == Inputs::f16 ? 0x1p-14 : 0x1p-126;
  const std::size_t digits = form.inputs == Inputs::f32 ? kSampleDigits : kSampleDigits / 2;
  for (std::size_t at = 0; at < ours.size(); at += digits) {
    const double a = value_of(form.inputs, ours.substr(at, digits));
    const double b = value_of(form.inputs, theirs.substr(at, digits));
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double size = std::max(std::abs(a), smallest_normal);
    const double limit = std::max(form.bound->relative * size, form.bound->absolute) +
                         std::ldexp(0.5, std::ilogb(size) - fraction_bits);
    if (!std::isfinite(a) || !(std::abs(a - b) <= limit)) return false;
  }
  return true;
}

void show(const Form& form, const Trial& trial) {
  fmt::print("{}\noperands {:x}\nresults {:x}\n", form.name, fmt::join(trial.operands, " "),
             fmt::join(trial.results, " "));
}

std::map<string, string> read_summaries(const string& path) {
  std::map<string, string> summaries;
  std::ifstream file(path);
  for (string summary, name; file >> summary && std::getline(file >> std::ws, name);)
    summaries[name] = summary;
  return summaries;
}

int sweep(const string& mode, const string& argument) {
  std::map<string, string> kept =
      mode == "--compare" ? read_summaries(argument) : std::map<string, string>{};
  std::vector<Form> forms = all_forms();
  if (support::sm_version() != 90)
    std::erase_if(forms,
                  [](const Form& form) { return form.statements.find("wgmma") != string::npos; });
  int failures = 0;
  for (const Form& form : forms) {
    try {
      if (mode == "--show") {
        if (form.name.find(argument) != string::npos) show(form, run(form));
      } else if (const string summary = summary_of(form, run(form)); mode.empty()) {
        fmt::print("{} {}\n", summary, form.name);
      } else if (!agrees(form, summary, kept[form.name])) {
        throw std::runtime_error("it differs from the card");
      }
    } catch (const std::exception& error) {
      fmt::print(stderr, "{}: {}\n", form.name, error.what());
      cudaDeviceReset();
      ++failures;
    }
  }
  fmt::print(stderr, "{} forms, {} failed\n", forms.size(), failures);
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace silicon

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.empty()) return silicon::sweep("", "");
  if (words.size() == 2 && (words[0] == "--compare" || words[0] == "--show"))
    return silicon::sweep(words[0], words[1]);
  std::fputs("usage: silicon-sweep [--compare FILE | --show TEXT]\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "silicon-sweep: %s\n", error.what());
  return 1;
}
