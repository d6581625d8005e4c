// Runs each form on edge and random operands, and prints a digest of its results. The output from a
// Hopper card is kept in hopper.txt, and the simulator must print the same.
//
//   silicon-sweep          one line for each form
//   silicon-sweep TEXT     every operand and result of the forms whose name contains TEXT

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <random>

#include "sim/silicon/forms.hpp"
#include "support/device_buffer.hpp"

namespace silicon {
namespace {

using std::uint64_t;
using Operands = std::array<uint64_t, 4>;
using Results = std::array<uint64_t, 8>;

constexpr int kThreadsPerCta = 128;
constexpr int kThreads = 64 * kThreadsPerCta;

constexpr std::string_view kKernel = R"(.version 8.7
.target sm_90a
.address_size 64
.visible .entry sweep(.param .u64 operands, .param .u64 results) .reqntid 128 {
  .shared .align 1024 .b8 shared[16384];
  .reg .b64 a64, b64, c64, d64, r64, cell, from, word<4>;
  .reg .b32 a32, b32, c32, d32, r32, mine, thread, index;
  .reg .b16 a16, b16, c16, d16, r16;
  .reg .pred p, rp;
  mov.u32 thread, %tid.x; mov.u32 index, %ctaid.x; mad.lo.u32 index, index, 128, thread;
  ld.param.u64 from, [operands]; mad.wide.u32 from, index, 32, from;
  ld.param.u64 cell, [results]; mad.wide.u32 cell, index, 64, cell;
  mov.u32 mine, shared; mad.lo.u32 mine, thread, 32, mine;
  ld.global.v2.b64 {a64, b64}, [from]; ld.global.v2.b64 {c64, d64}, [from+16];
  st.shared.v2.b64 [mine], {a64, b64}; st.shared.v2.b64 [mine+16], {c64, d64};
  st.shared.v2.b64 [mine+4096], {b64, a64}; st.shared.v2.b64 [mine+4112], {d64, c64};
  st.global.b64 [cell], a64;
  cvt.u32.u64 a32, a64; cvt.u32.u64 b32, b64; cvt.u32.u64 c32, c64; cvt.u32.u64 d32, d64;
  cvt.u16.u64 a16, a64; cvt.u16.u64 b16, b64; cvt.u16.u64 c16, c64; cvt.u16.u64 d16, d64;
  setp.lt.s32 p, c32, 0; mov.b64 r64, 0; mov.b32 r32, 0; mov.b16 r16, 0; mov.pred rp, 0;
  bar.sync 0;
  { STATEMENTS }
  bar.sync 0;
  ld.shared.v2.b64 {word0, word1}, [mine]; ld.shared.v2.b64 {word2, word3}, [mine+16];
  selp.b32 a32, 1, 0, rp;
  st.global.b64 [cell+8], r64; st.global.b32 [cell+16], r32; st.global.b16 [cell+20], r16;
  st.global.b32 [cell+24], a32;
  st.global.v2.b64 [cell+32], {word0, word1}; st.global.v2.b64 [cell+48], {word2, word3};
  ret;
})";

// Draws elements of one kind: edge values, any bits, or ordinary numbers.
class Source {
 public:
  explicit Source(Inputs inputs) {
    constexpr int kWidths[] = {64, 64, 32, 16, 16};
    constexpr int kFractions[] = {0, 52, 23, 10, 7};
    bits_ = kWidths[static_cast<int>(inputs)];
    fraction_ = kFractions[static_cast<int>(inputs)];
    if (fraction_ == 0) {
      edges_ = {0,
                1,
                2,
                15,
                16,
                31,
                32,
                33,
                63,
                64,
                255,
                0x7FFF,
                0x8000,
                0x7FFFFFFF,
                0x80000000,
                0xFFFFFFFF,
                INT64_MAX,
                uint64_t{1} << 63,
                ~uint64_t{1},
                ~uint64_t{0}};
      return;
    }
    for (const uint64_t magnitude :
         {uint64_t{0}, uint64_t{1}, unit() - 1, unit(), one() - 1, one(), one() + unit() / 2,
          infinity() - 1, infinity(), infinity() + unit() / 2 + 5}) {
      edges_.insert(edges_.end(), {magnitude, magnitude | sign()});
    }
  }

  // The first threads try every pair of edges; the others take turns, a CTA at a time, at each
  // style.
  Operands operands(int thread) {
    const auto count = static_cast<int>(edges_.size());
    if (thread < 8 * count * count)
      return {word(edges_[thread % count]), word(edges_[thread / count % count]), word(any_edge()),
              word(any_edge())};
    Operands result{};
    for (uint64_t& operand : result) {
      for (int shift = 0; shift < 64; shift += bits_)
        operand |= element(thread / kThreadsPerCta % 5) << shift;
    }
    return result;
  }

 private:
  [[nodiscard]] uint64_t sign() const { return uint64_t{1} << (bits_ - 1); }
  [[nodiscard]] uint64_t unit() const { return uint64_t{1} << fraction_; }
  [[nodiscard]] uint64_t infinity() const { return sign() - unit(); }
  [[nodiscard]] uint64_t one() const { return sign() / 2 - unit(); }
  uint64_t any_edge() { return edges_[random_() % edges_.size()]; }

  uint64_t word(uint64_t low) {
    for (int shift = bits_; shift < 64; shift += bits_) low |= any_edge() << shift;
    return low;
  }

  uint64_t element(int style) {
    const uint64_t bits = random_() >> (64 - bits_);
    if (style == 0) return bits;
    if (fraction_ == 0)
      return static_cast<uint64_t>(static_cast<std::int64_t>(bits) >> random_() % 64);
    const uint64_t sign_and_fraction = bits & (sign() | (unit() - 1));
    if (style == 1) return sign_and_fraction | (one() + (random_() % 8 - 4) * unit());
    if (style == 2)
      return sign_and_fraction | (random_() % 2 == 0 ? random_() % 3 * unit() : one());
    if (style == 3)
      return (sign_and_fraction & ~(unit() / 16 - 1)) | (one() + (random_() % 28 - 13) * unit());
    return random_() % 64 == 0
               ? any_edge()
               : sign_and_fraction | (one() + random_() % std::min(70, fraction_ + 5) * unit());
  }

  int bits_ = 0;
  int fraction_ = 0;
  std::vector<uint64_t> edges_;
  std::mt19937_64 random_{1};
};

std::vector<Results> run(const Form& form, const std::vector<Operands>& operands) {
  std::string text(kKernel);
  text.replace(text.find("STATEMENTS"), std::string_view("STATEMENTS").size(), form.statements);
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  support::check(
      cudaLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  support::check(cudaLibraryGetKernel(&kernel, library, "sweep"));

  const support::DeviceBuffer<Operands> input(operands);
  const support::DeviceBuffer<Results> output(kThreads);
  void* pointers[] = {input.data(), output.data()};
  void* arguments[] = {static_cast<void*>(&pointers[0]), static_cast<void*>(&pointers[1])};
  support::check(
      cudaLaunchKernel(kernel, kThreads / kThreadsPerCta, kThreadsPerCta, arguments, 0, nullptr));
  std::vector<Results> results = output.download();
  support::check(cudaLibraryUnload(library));
  return results;
}

void report(const Form& form, bool in_full) {
  Source source(form.inputs);
  std::vector<Operands> operands(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) operands[thread] = source.operands(thread);
  const std::vector<Results> results = run(form, operands);

  uint64_t digest = 0;
  for (int thread = 0; thread < kThreads; ++thread) {
    if (in_full)
      fmt::print("{} | {:x} | {:x}\n", form.name, fmt::join(operands[thread], " "),
                 fmt::join(results[thread], " "));
    for (const uint64_t word : results[thread])
      digest = (digest ^ digest >> 32 ^ word) * 0x9E3779B97F4A7C15;
  }
  fmt::print("{:016x} {}\n", digest, form.name);
}

}  // namespace
}  // namespace silicon

int main(int argc, char** argv) {
  int exit_code = 0;
  for (const silicon::Form& form : silicon::all_forms()) {
    try {
      if (argc < 2 || form.name.find(argv[1]) != std::string::npos)
        silicon::report(form, argc >= 2);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s: %s\n", form.name.c_str(), error.what());
      cudaDeviceReset();
      exit_code = 1;
    }
  }
  return exit_code;
}
