// Probes of instructions of different kinds side by side, which show what they compete for.

#include "model/steps.cuh"

namespace probes {
namespace {

// Each kind works on a register of its own, so only the pipes and ports join them.
#define MIX_KIND(name, place, text)                                                      \
  struct name {                                                                          \
    __device__ void operator()(State& s) const {                                         \
      asm volatile("{" text "}" : "+r"(s.place) : "r"(s.factors[0]), "r"(s.factors[1])); \
    }                                                                                    \
  }
MIX_KIND(Fma, sums[0], "fma.rn.f32 %0, %0, %0, 0f3F800000;");
MIX_KIND(Mad, word, "mad.lo.u32 %0, %0, %0, 77;");
MIX_KIND(High, word, "mul.hi.u32 %0, %0, 0xD2511F53;");
MIX_KIND(Wide, word,
         ".reg .b64 w; .reg .b32 l; mul.wide.u32 w, %0, 0xD2511F53; mov.b64 {l, %0}, w; xor.b32 "
         "%0, %0, l;");
MIX_KIND(Half, word, ".reg .b16 l, h; mov.b32 {l, h}, %0; cvt.f32.f16 %0, h;");
MIX_KIND(Shift, sums[1], "shf.l.wrap.b32 %0, %0, %1, 7;");
MIX_KIND(Select, sums[1], ".reg .pred p; setp.gt.f32 p, %0, %1; selp.b32 %0, %2, %0, p;");
MIX_KIND(Set, sums[1], "set.gt.f32.f32 %0, %0, %1;");
MIX_KIND(ToFloat, sums[2], "cvt.rn.f32.s32 %0, %0;");
MIX_KIND(Pack, sums[2], "cvt.rn.bf16x2.f32 %0, %0, %1;");
MIX_KIND(AddPairs, sums[2], "add.s16x2 %0, %0, %1;");
MIX_KIND(Exponential, sums[3], "ex2.approx.ftz.f32 %0, %0;");
MIX_KIND(Shuffle, sums[3], "shfl.sync.bfly.b32 %0, %0, 1, 31, -1;");
MIX_KIND(ToLong, sums[3], ".reg .b64 w; .reg .b32 l; cvt.rzi.s64.f32 w, %0; mov.b64 {l, %0}, w;");
#undef MIX_KIND

template <class... Kinds>
struct Mix {
  __device__ void operator()(State& s) const { (Kinds{}(s), ...); }
};

// Half of the lanes or none take a branch around some work.
struct Branch {
  unsigned lanes;

  __device__ void operator()(State& s) const {
    if ((lanes >> tcgen05::lane_index() & 1) != s.word) {
#pragma unroll
      for (int i = 0; i < 12; ++i) Fma{}(s);
    } else {
#pragma unroll
      for (int i = 0; i < 12; ++i) Shift{}(s);
    }
    s.word = s.sums[0] == 5 || s.sums[1] == 5 ? 1 : 0;
  }
};

// A loop of 64 KiB, in which each instruction may wait for the one before it.
template <bool kWaits>
__global__ void slow_code(char* out, int laps) {
  float x[4] = {1, 2, 3, 4};
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < 4096; ++i)
      asm volatile("fma.rn.f32 %0, %0, %0, 0f3F800000;" : "+f"(x[kWaits ? 0 : i % 4]));
  }
  keep(out, x[0] + x[1] + x[2] + x[3]);
}

template <class... Kinds>
void add_mix(Probes& probes, const std::string& name) {
  probes.push_back({"mix/" + name, 50,
                    [](int laps, char* out) { repeat<4><<<1, 512>>>(out, laps, Mix<Kinds...>{}); },
                    1 << 20, false, true});
}

}  // namespace

void add_mix_probes(Probes& probes, int sms) {
  for (const int ctas : {1, sms}) {
    for (const auto& [waiting, kernel] : {std::pair{0, &slow_code<false>}, {1, &slow_code<true>}})
      probes.push_back({name_of("slow_code", ctas, waiting), 4,
                        [=](int laps, char* out) { kernel<<<ctas, 32>>>(out, laps); }});
  }
  add_mix<Fma, Mad>(probes, "fma_mad");
  add_mix<Fma, Fma, Mad>(probes, "2fma_mad");
  add_mix<Fma, Shift>(probes, "fma_shift");
  add_mix<Fma, Fma, Shift>(probes, "2fma_shift");
  add_mix<Mad, Shift>(probes, "mad_shift");
  add_mix<Fma, Mad, Shift>(probes, "fma_mad_shift");
  add_mix<High, Fma>(probes, "high_fma");
  add_mix<High, Fma, Fma, Fma>(probes, "high_3fma");
  add_mix<High, Shift>(probes, "high_shift");
  add_mix<High, Shift, Shift>(probes, "high_2shift");
  add_mix<High, Shift, Shift, Shift, Fma, Fma>(probes, "high_3shift_2fma");
  add_mix<Wide, Shift>(probes, "wide_shift");
  add_mix<Wide, Fma, Fma>(probes, "wide_2fma");
  add_mix<Half, Fma>(probes, "half_fma");
  add_mix<Half, Shift>(probes, "half_shift");
  add_mix<Select>(probes, "select");
  add_mix<Select, Fma, Fma>(probes, "select_2fma");
  add_mix<Set, Pack>(probes, "set_pack");
  add_mix<ToFloat, Shift>(probes, "to_float_shift");
  add_mix<Pack, Shift>(probes, "pack_shift");
  add_mix<Pack, Mad>(probes, "pack_mad");
  add_mix<AddPairs, Shift>(probes, "add_pairs_shift");
  add_mix<AddPairs, Mad>(probes, "add_pairs_mad");
  add_mix<Exponential, Fma, Fma, Fma, Fma, Shift, Shift, Shift>(probes, "ex2_4fma_3shift");
  add_mix<Exponential, Shuffle>(probes, "ex2_shuffle");
  add_mix<Shuffle, Fma, Shift, Fma>(probes, "shuffle_2fma_shift");
  add_mix<ToLong>(probes, "to_long");
  for (const unsigned lanes : {0U, 0xFFFFU, ~0U})
    add_step(probes, name_of("branch", __builtin_popcount(lanes)), Branch{lanes});
}

}  // namespace probes
