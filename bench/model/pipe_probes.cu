// Probes of each kind of instruction: its latency in a chain, and its rate on a full SM.

#include <tcgen05/fence.cuh>
#include <tcgen05/ldmatrix.cuh>
#include <tcgen05/math.cuh>
#include <tcgen05/threads.cuh>

#include "model/steps.cuh"
#include "sm90/wgmma.cuh"

namespace probes {
namespace {

using namespace tcgen05;

void add_steps(Probes& probes) {
  add_step(probes, "ex2", [] __device__(State & s) { s.x[0] = ex2_approx(s.x[0]); });
  add_step(probes, "ex2_fma_max", [] __device__(State & s) {
    s.x[0] = ex2_approx(fmaf(s.x[0], s.x[1], s.x[2]));
    s.x[3] = fmaxf(s.x[3] + s.x[0], s.x[1]);
  });
  add_step(probes, "fma", [] __device__(State & s) { s.x[0] = fmaf(s.x[0], s.x[1], s.x[2]); });
  add_step(probes, "ld_l1", [] __device__(State & s) {
    asm volatile("ld.global.ca.u32 %0, [%1];" : "=r"(s.word) : "l"(s.global + s.word));
  });
  add_step(probes, "pack", [] __device__(State & s) {
    asm volatile("cvt.rn.bf16x2.f32 %0, %1, %2;"
                 : "=r"(s.word)
                 : "f"(__uint_as_float(s.word)), "f"(s.x[0]));
  });
  add_step(probes, "shuffle",
           [] __device__(State & s) { s.x[0] = __shfl_xor_sync(~0U, s.x[0], 1); });
  add_step(probes, "redux",
           [] __device__(State & s) { s.word = __reduce_add_sync(~0U, s.word ^ s.factors[0]); });
  add_step(probes, "ld_shared", [] __device__(State & s) {
    asm volatile("ld.volatile.shared.u32 %0, [%1];"
                 : "=r"(s.word)
                 : "r"(smem_address(s.shared) - 12 * lane_index() + s.word));
  });
  add_step(probes, "ldmatrix", [] __device__(State & s) {
    std::uint32_t words[4];
    ldmatrix(words, s.shared + s.word);
    s.word = words[3];
  });
  add_step(probes, "stmatrix", [] __device__(State & s) {
    const std::uint32_t words[] = {s.word, s.word, s.word, s.word};
    stmatrix(s.shared, words);
  });
  add_step(probes, "atom_shared",
           [] __device__(State & s) { s.word = atomicAdd(s.shared - 3 * lane_index(), s.word); });
  add_step(probes, "barrier", [] __device__(State&) { __syncthreads(); });
  add_step(probes, "fence_proxy", [] __device__(State & s) {
    s.shared[-3 * lane_index()] = s.word;
    fence_proxy_async();
  });
  add_step(probes, "fence_cta", [] __device__(State&) { __threadfence_block(); });
  add_step(probes, "fence_gpu", [] __device__(State&) { __threadfence(); });
}

// One instruction, with a result and two operands in 32-bit registers.
#define ADD_INSTRUCTION(name, text)                                                   \
  add_step(probes, name, [] __device__(State& s) {                                    \
    asm volatile("{" text "}" : "+r"(s.word) : "r"(s.factors[0]), "r"(s.factors[1])); \
  })

void add_arithmetic(Probes& probes) {
  ADD_INSTRUCTION("mad", "mad.lo.u32 %0, %0, %1, %2;");
  ADD_INSTRUCTION("mul_hi", "mul.hi.u32 %0, %0, %1;");
  ADD_INSTRUCTION("half_fma", "fma.rn.f16x2 %0, %0, %1, %2;");
  ADD_INSTRUCTION("bf16_fma", "fma.rn.bf16x2 %0, %0, %1, %2;");
  ADD_INSTRUCTION("from_half", ".reg .b16 l, h; mov.b32 {l, h}, %0; cvt.f32.f16 %0, h;");
  ADD_INSTRUCTION("to_bf16", ".reg .b16 h; cvt.rn.bf16.f32 h, %0; cvt.u32.u16 %0, h;");
  ADD_INSTRUCTION("to_fp8",
                  ".reg .b16 h; cvt.rn.satfinite.e4m3x2.f32 h, %0, %1; mov.b32 %0, {h, 0};");
  ADD_INSTRUCTION("from_fp8", ".reg .b16 l, h; mov.b32 {l, h}, %0; cvt.rn.f16x2.e4m3x2 %0, l;");
  ADD_INSTRUCTION("to_int", "cvt.rzi.s32.f32 %0, %0;");
  ADD_INSTRUCTION("from_int", "cvt.rn.f32.s32 %0, %0;");
  ADD_INSTRUCTION("from_short", ".reg .b16 l, h; mov.b32 {l, h}, %0; cvt.rn.f32.s16 %0, l;");
  ADD_INSTRUCTION("popc", "popc.b32 %0, %0;");
  ADD_INSTRUCTION("tanh", "tanh.approx.f32 %0, %0;");
  add_step(probes, "vote",
           [] __device__(State & s) { s.word = __ballot_sync(~0U, s.word > s.factors[0]); });
  add_step(probes, "mad_wide", [] __device__(State & s) {
    asm volatile("{.reg .b64 w; mul.wide.u32 w, %0, %2; mov.b64 {%1, %0}, w;}"
                 : "+r"(s.word), "=f"(s.x[0])
                 : "r"(s.factors[0]));
    s.word ^= __float_as_uint(s.x[0]);
  });
  add_step(probes, "fp64_fma",
           [] __device__(State & s) { s.wide[0] = fma(s.wide[0], s.wide[1], s.wide[1]); });
  add_step(probes, "fp64_convert", [] __device__(State & s) {
    asm volatile("cvt.rn.f32.f64 %1, %0; cvt.f64.f32 %0, %1;" : "+d"(s.wide[0]), "=f"(s.x[0]));
  });
}

#define ADD_MMA(name, form)                                                                    \
  add_step(probes, name, [] __device__(State& s) {                                             \
    asm volatile("mma.sync.aligned." form                                                      \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "                             \
                 "{%0, %1, %2, %3};"                                                           \
                 : "+r"(s.sums[0]), "+r"(s.sums[1]), "+r"(s.sums[2]), "+r"(s.sums[3])          \
                 : "r"(s.factors[0]), "r"(s.factors[1]), "r"(s.factors[2]), "r"(s.factors[3]), \
                   "r"(s.factors[4]), "r"(s.factors[5]));                                      \
  })

void add_mmas(Probes& probes) {
  ADD_MMA("mma_sync", "m16n8k16.row.col.f32.bf16.bf16.f32");
  ADD_MMA("mma_sync_tf32", "m16n8k8.row.col.f32.tf32.tf32.f32");
  ADD_MMA("mma_sync_int8", "m16n8k32.row.col.s32.s8.s8.s32");
  add_step(probes, "mma_sync_fp64", [] __device__(State & s) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%2}, {%0, %1};"
                 : "+d"(s.wide[0]), "+d"(s.wide[1])
                 : "d"(__hiloint2double(s.factors[1], s.factors[0])));
  });
}

// Lanes read the vector whose number is their own under `mask`, with the gaps closed.
void add_shared_vectors(Probes& probes) {
  for (const unsigned mask : {0, 1, 3, 7, 15, 24, 28, 29, 30, 31}) {
    const auto place = [mask] __device__(const State& s, unsigned bytes) {
      unsigned index = 0;
      for (unsigned bit = 16; bit > 0; bit /= 2)
        index = (mask & bit) == 0 ? index : 2 * index + lane_index() / bit % 2;
      return smem_address(s.shared) - 16 * lane_index() + bytes * index + s.word;
    };
    add_step(probes, name_of("ld_shared_v2", mask), [=] __device__(State & s) {
      asm volatile("ld.volatile.shared.v2.b32 {%0, %1}, [%2];"
                   : "=r"(s.word), "=f"(s.x[0])
                   : "r"(place(s, 8)));
    });
    add_step(probes, name_of("ld_shared_v4", mask), [=] __device__(State & s) {
      asm volatile("ld.volatile.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(s.word), "=f"(s.x[0]), "=f"(s.x[1]), "=f"(s.x[3])
                   : "r"(place(s, 16)));
    });
  }
}

// A lap is the outer product of two vectors of 8, so most operands come from the reuse cache.
__global__ void outer_product(char* out, int laps) {
  const auto* in = reinterpret_cast<const float*>(out);
  float factors[16];
  float sums[64] = {};
  for (int i = 0; i < 16; ++i) factors[i] = in[threadIdx.x + 32 * i];
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < 256; ++i)
      sums[i % 64] = fmaf(factors[i % 8], factors[8 + i / 8 % 8], sums[i % 64]);
  }
  for (const float sum : sums) keep(out, sum);
}

// A lap is a warp's 64 x 64 x 16 by mma.sync. With kLoads, the operands come from shared memory.
template <bool kLoads>
__global__ void __launch_bounds__(256) warp_tile(char* out, int laps) {
  __shared__ uint4 tiles[16][32];
  for (unsigned i = threadIdx.x; i < 512; i += blockDim.x) tiles[i / 32][i % 32] = {};
  __syncthreads();
  std::uint32_t operands[2][8][4];
  float sums[32][4] = {};
  for (int i = 0; i < 16; ++i) ldmatrix(operands[i / 8][i % 8], &tiles[i][lane_index()]);
#pragma unroll 1
  for (int lap = 0; lap < laps; lap += 2) {
#pragma unroll
    for (int i = 0; i < 64; ++i) {
      if (kLoads && i % 32 < 8)
        ldmatrix(operands[1 - i / 32][i % 8], &tiles[i / 32 * 8 + i % 8][lane_index()]);
      const std::uint32_t* a = operands[i / 32][i % 4];
      const std::uint32_t* b = operands[i / 32][4 + i % 32 / 8] + i / 4 % 2 * 2;
      fmha::detail::wgmma::warp_mma<__nv_bfloat16>(sums[i % 32], a, b[0], b[1]);
    }
  }
  for (int i = 0; i < 32; ++i) keep(out, sums[i][0]);
}

}  // namespace

void add_pipe_probes(Probes& probes) {
  add_steps(probes);
  add_arithmetic(probes);
  add_mmas(probes);
  add_shared_vectors(probes);
  for (const int warps : {4, 8}) {
    for (const auto& [name, kernel] : {std::pair{"outer_product", &outer_product},
                                       {"warp_tile/alone", &warp_tile<false>},
                                       {"warp_tile/loading", &warp_tile<true>}})
      probes.push_back({name_of(name, warps), 50,
                        [=](int laps, char* out) { kernel<<<1, 32 * warps>>>(out, laps); }, 1 << 20,
                        false, true});
  }
}

}  // namespace probes
