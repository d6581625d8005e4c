"""Misuse must not compile, and the compiler's first error must state the rule."""

import unittest

from toolchain import INCLUDE, LAYOUT, CompileError, has_target, nvcc

KERNEL = """
#include <tcgen05/tcgen05.cuh>
using namespace tcgen05;
template <MmaSpec kSpec> inline constexpr auto kOf = InstructionDescriptor<kSpec>{};
inline constexpr MmaSpec kPlain{.m = 128, .n = 64};
inline constexpr MmaSpec kWs{.m = 128, .n = 64, .weight_stationary = true};
inline constexpr MmaSpec kMx{.m = 128, .n = 64, .a = Type::e4m3, .scaling = Scaling::ue8m0_per32};
__global__ void __launch_bounds__(128) kernel(const __grid_constant__ CUtensorMap map, Address t,
                                              SmemDescriptor s, Accumulate add) {
  [[maybe_unused]] __shared__ Address slot;
  [[maybe_unused]] __shared__ Mbarrier barrier;
  [[maybe_unused]] __shared__ CancelResponse response;
  [[maybe_unused]] float one[1] = {}, two[2] = {}, three[3] = {};
  %s;
}
"""


def spec(fields):
    return f"instruction_descriptor<MmaSpec{{{fields}}}>()"


FP4 = ".m = 256, .n = 64, .a = Type::e2m1, .cta_group = CtaGroup::two"
SCALE = "mma<MmaOptions{.input_scale = 2}>(t, s, s, kOf<kPlain>, add)"
I8 = f"mma(t, s, s, {spec('.m = 128, .n = 64, .a = Type::s8')}, add)"
SPARSE_FP4 = spec(f"{FP4}, .sparse = true, .scaling = Scaling::ue4m3_per16")
SPARSE_V1 = spec(f"{FP4}, .sparse = true, .scaling = Scaling::ue4m3_per16, .sparsity_version = 1")
K96 = spec(f"{FP4}, .scaling = Scaling::ue4m3_per16, .k96 = true")
DOUBLE_K = spec(".m = 128, .n = 64, .a = Type::e4m3, .double_k = true")

BROKEN_RULES = {
    "alloc<96>(slot)": "32, 64, 128, 256 or 512 columns",
    "alloc_exclusive<48>(slot)": "a multiple of 32 columns",
    spec(".m = 128, .n = 64, .double_k = true"): "a double K needs floats of up to 8 bits",
    "mma(t, s, Compressed{s, t}, kOf<kPlain>, add)": "a compressed B is K-major e4m3",
    "mma<MmaOptions{.b_collector = Collector::use}>(t, s, s, kOf<kWs>, add)": "for neither .ws",
    "CompressedRow<2> row; ld_spcompress<Reduce::max>(row, t)": "4, 8, 16, 32, 64 or 128 columns",
    "tma_store_im2col(map, Coordinates{0, 0}, &slot)": "3 to 5 axes",
    "dealloc<16>(t)": "32, 64, 128, 256 or 512 columns",
    spec(".m = 32, .n = 64"): "M must be 64 or 128 for one CTA, and 128 or 256 for a pair",
    spec(".m = 128, .n = 60"): "N must be at most 256, and a multiple of 8",
    spec(".m = 128, .n = 64, .b = Type::fp16"): "fp16 and bf16 cannot be mixed",
    spec(".m = 128, .n = 64, .b = Type::e4m3"): "A and B must both be tf32",
    spec(".m = 128, .n = 64, .d = Type::fp16"): "D must be fp32, or fp16 for",
    spec(".m = 128, .n = 96, .weight_stationary = true"): "N must be 64, 128 or 256 under .ws",
    f"mma(t, t, s, {spec('.m = 128, .n = 64, .a_major = Major::mn')}, add)": (
        "an A in TMEM cannot be transposed"
    ),
    "mma(t, 0U, s, kOf<kPlain>, add)": "A must be an SmemDescriptor, an Address",
    "mma(t, Sparse{s, t}, s, kOf<kPlain>, add)": "if the spec is sparse, and only then",
    "mma(t, s, s, kOf<kMx>, add)": "must be Scales{a, b} if the spec is block-scaled",
    "mma(t, s, s, kOf<kWs>, add, LaneMask<>{})": "must be a ZeroColumnMask",
    "mma(t, s, s, kOf<kPlain>, add, LaneMask<CtaGroup::two>{})": "of the spec's CTA group",
    "mma<MmaOptions{.buffer = 1}>(t, s, s, kOf<kPlain>, add)": "buffer must be 0, or under .ws",
    "mma<MmaOptions{.ashift = true}>(t, s, s, kOf<kPlain>, add)": "ashift needs A in TMEM",
    "mma<MmaOptions{.collector = Collector::use, .ashift = true}>(t, t, s, kOf<kPlain>, add)": (
        "must be discard or lastuse"
    ),
    "mma<MmaOptions{.input_scale = 16}>(t, s, s, kOf<kPlain>, add)": "from 0 to 15",
    "mma<MmaOptions{.input_scale = 1}>(t, s, s, kOf<kWs>, add)": "needs kind f16 or tf32",
    "ld(three, t)": "must be 1, 2, 4, 8, 16, 32, 64 or 128",
    "st<Shape::k16x256b>(t, two)": "16x256b at least 4",
    "ld<Shape::k32x32b, Pack::no, 8>(two, t)": "only 16x32bx2 has a split",
    "short r[2]; ld(r, t)": "registers must be float",
    "ld_red<Reduce::max>(one, two[0], t)": "at least 2 registers",
    "ld_red<Reduce::max, Shape::k16x64b>(two, one[0], t)": "must be 32x32b or 16x32bx2",
    "int r[2], m; ld_red<Reduce::max_abs>(r, m, t)": "abs and nan need floats",
    "setmaxnreg_inc<100>()": "a multiple of 8 from 24 to 256",
    "tma_prefetch(map, Coordinates{0, 0, 0, 0, 0, 0})": "1 to 5 axes",
    "cp_async<12>(&slot, &map)": "4, 8 or 16 bytes",
    "cvt_x2<Type::bf16>(1, 2)": "must be e4m3, e5m2, e2m3, e3m2 or e2m1",
    "tensormap_replace_stride<0>(shared_memory<CUtensorMap>(), 16)": "axes 1 to 4 have a stride",
    "tensormap_replace_extent<5>(shared_memory<CUtensorMap>(), 16)": "axes are 0 to 4",
    "unsigned r[3]; ldmatrix(r, &slot)": "1, 2 or 4 matrices",
    "unsigned r[8] = {}; stmatrix(&slot, r)": "1, 2 or 4 matrices",
    "st_async(RemotePointer<float3>{}, {}, barrier.in_cta(1))": "4, 8 or 16 bytes",
    "struct Large { char bytes[228 * 1024]; }; shared_memory<Large>()": "at most 227 KiB",
    spec(".m = 128, .n = 64, .sparse = true, .sparsity_version = 1"): "1 for a sparse mxf4",
}

WRONG_TARGETS = [
    ("120", "alloc<32>(slot)", "absent_from_sm_120_cards"),
    ("120a", I8, "absent_from_sm_120_cards"),
    ("100", "alloc<32>(slot)", "tcgen05_needs_sm_100a"),
    ("90a", "alloc_exclusive<96>(slot)", "needs_cuda_13_4_and_a_target_with_tcgen05"),
    ("100a", "alloc_exclusive<576>(slot)", "needs_sm_107a_or_107f"),
    ("100a", "commit_a_read(barrier)", "needs_sm_107a_or_107f"),
    ("100a", "mma(t, s, Compressed{s, t}, kOf<kMx>, add, Scales{t, t})", "needs_sm_107a_or_107f"),
    ("103a", f"mma(t, s, s, {DOUBLE_K}, add)", "needs_sm_107a_or_107f"),
    ("103a", "CompressedRow<4> row; ld_spcompress<Reduce::max>(row, t)", "needs_sm_107a"),
    ("100f", I8, "i8_needs_sm_100a_or_110a"),
    ("100f", "shift_down(t)", "shift_needs_sm_100a"),
    ("100f", f"mma(t, Sparse{{s, t}}, s, {SPARSE_FP4}, add, Scales{{t, t}})", "sparse_fp4_needs"),
    ("103a", f"mma(t, Sparse{{s, t}}, s, {SPARSE_V1}, add, Scales{{t, t}})", "1_needs_sm_107a"),
    ("100a", f"mma(t, s, s, {K96}, add, Scales{{t, t}})", "k96_needs_sm_103a"),
    ("100a", "ld_red<Reduce::max>(two, one[0], t)", "ld_red_needs_sm_103a"),
    ("110a", SCALE, "input_scale_needs_sm_100a"),
    ("90", "setmaxnreg_dec<24>()", "needs_an_a_or_f_target"),
    (
        "90",
        "tma_load(&slot, map, Coordinates{0}, barrier, CtaMask{3})",
        "multicast_needs_an_a_or_f",
    ),
    ("90", "tensormap_replace_box<0>(shared_memory<CUtensorMap>(), 8)", "replace_needs_an_a_or_f"),
    ("90a", "cvt_x2<Type::e2m1>(1, 2)", "fp4_or_ue8m0_needs_an_a_or_f"),
    ("90a", "tma_gather(&slot, map, {}, barrier)", "tcgen05_needs_sm_100a"),
    ("90a", "try_cancel(response, barrier)", "needs_sm_100_or_later"),
    ("100", "try_cancel_multicast(response, barrier)", "needs_an_a_or_f_target"),
    # A synchronisation wrapper must never compile to nothing.
    *(
        ("90a", call, "tcgen05_needs_sm_100a")
        for call in ("wait_ld()", "wait_st()", "commit(barrier)", "sync_cta()", "sync_cluster()")
    ),
]

EVERY_GUARD = f"""alloc<32>(slot); setmaxnreg_dec<24>(); try_cancel_multicast(response, barrier);
  {SCALE}; {I8}; shift_down(t); ld(two, t); wait_ld(two); tma_load(&slot, map, Coordinates{{0}},
  barrier, CtaMask{{3}}); barrier.wait(0); sync_cluster()"""


class Refusals(unittest.TestCase):
    def expect_refused(self, target, statement, rule):
        with self.subTest(statement, target=target):
            with self.assertRaises(CompileError) as refusal:
                nvcc(KERNEL % statement, f"-arch=sm_{target}", "-cubin")
            self.assertIn(rule, refusal.exception.first_line())

    def test_a_broken_rule_is_stated(self):
        for statement, rule in BROKEN_RULES.items():
            self.expect_refused("103a", statement, rule)

    def test_a_target_without_the_feature_is_told_which_have_it(self):
        for case in WRONG_TARGETS:
            self.expect_refused(*case)

    def test_the_plain_arch_flag_works(self):
        for flags in ([], ["-G"], ["-rdc=true", "-DTCGEN05_WAIT_TIMEOUT_MS=100"]):
            with self.subTest(flags=flags):
                nvcc(KERNEL % EVERY_GUARD, "-arch=sm_100a", "-c", *flags)

    def test_a_kernel_can_ask_what_its_target_has(self):
        guarded = "if constexpr (kTargetHas<Feature::tcgen05>) sync_cta(); else __syncthreads()"
        nvcc(KERNEL % guarded, "-arch=sm_120", "-c")

    def test_k96_builds_for_sm_103a(self):
        nvcc(KERNEL % f"mma(t, s, s, {K96}, add, Scales{{t, t}})", "-arch=sm_103a", "-cubin")

    @unittest.skipUnless(has_target("107"), "sm_107 needs CUDA 13.4")
    def test_sm_107_has_k96_and_the_other_sparsity_version(self):
        sparse = "mma(t, Sparse{s, t}, s, %s, add, Scales{t, t})"
        dense = f"mma(t, s, s, {K96}, add, Scales{{t, t}})"
        nvcc(KERNEL % f"{dense}; {sparse % SPARSE_V1}", "-arch=sm_107a", "-cubin")
        self.expect_refused("107a", sparse % SPARSE_FP4, "on_107a_sparsity_version_1")

    def test_an_old_standard_or_toolkit_gets_one_error(self):
        cuda_12 = "#undef __CUDACC_VER_MAJOR__\n#define __CUDACC_VER_MAJOR__ 12\n"
        for header in sorted(INCLUDE.glob("tcgen05/*.*")) + sorted(LAYOUT.glob("layout/*.*")):
            source = f"#include <{header.parent.name}/{header.name}>\n"
            with self.subTest(header.name):
                with self.assertRaises(CompileError) as refusal:
                    nvcc(source, "-E", standard=17, suffix=".cpp")
                self.assertIn("compile with -std=c++20", refusal.exception.first_line())
        for source, standard, suffix, rule in (
            (cuda_12 + KERNEL % "", 20, ".cu", "needs CUDA 13"),
            (KERNEL % "", 17, ".cu", "compile with -std=c++20"),
            ("#include <layout/layout.hpp>", 17, ".cpp", "compile with -std=c++20"),
        ):
            with self.subTest(rule, suffix=suffix):
                with self.assertRaises(CompileError) as refusal:
                    nvcc(source, "-c", standard=standard, suffix=suffix)
                for line in refusal.exception.errors():
                    self.assertIn("tcgen05 needs", line)
                self.assertIn(rule, refusal.exception.first_line())


if __name__ == "__main__":
    unittest.main()
