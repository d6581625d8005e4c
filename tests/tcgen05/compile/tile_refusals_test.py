"""Typed tiles that do not fit together must not compile, and the first error states the rule."""

import unittest

from toolchain import CompileError, nvcc

KERNEL = """
#include <cuda_fp4.h>
#include <layout/tiles.cuh>
#include <tcgen05/launch.cuh>
using namespace layout;
using Bf16 = __nv_bfloat16;
using Fp8 = __nv_fp8_e4m3;
using Fp4 = __nv_fp4_e2m1;
template <class T, SmemLayout kLayout> __device__ auto& tile() {
  return tcgen05::shared_memory<SmemTile<T, kLayout>>();
}
template <class T, int kRows, int kColumns, Major kMajor = Major::k> __device__ auto& smem() {
  return tile<T, smem_tile<T>(kRows, kColumns, kMajor)>();
}
template <class T, Fragment kFragment> __device__ auto tmem() { return TmemTile<T, kFragment>{}; }
template <int kM, int kN> __device__ auto sums() {
  return tmem<float, c_fragment({.m = kM, .n = kN})>();
}
template <int kRows, int kColumns, Scaling kScaling = Scaling::ue8m0_per32>
constexpr ScaleLayout kScales = scale_layout(kScaling, kRows, kColumns);
__global__ void kernel(const __grid_constant__ CUtensorMap map,
                       const __grid_constant__ tcgen05::StoreMap out, Accumulate add) {
  [[maybe_unused]] __shared__ tcgen05::Mbarrier barrier;
  [[maybe_unused]] std::uint32_t words[4] = {};
  %s;
}
"""

A, B, D = "smem<Bf16, 128, 16>()", "smem<Bf16, 64, 16>()", "sums<128, 64>()"
HALF_A, HALF_B = "smem<__half, 128, 16>()", "smem<__half, 64, 16>()"
HALF_SUMS = "tmem<__half, c_fragment({.m = 128, .n = 16, .type = Type::fp16})>()"
P = "tmem<Bf16, p_fragment({.m = 128, .n = 16})>()"
PAIR = ".cta_group = CtaGroup::two"


def mma(d=D, a=A, b=B):
    return f"mma({d}, {a}, {b}, add)"


def sums(fields, element="float"):
    return f"tmem<{element}, c_fragment({{{fields}}})>()"


def operand(fields, element="Bf16"):
    return f"tmem<{element}, a_fragment({{{fields}}})>()"


def transposed(element, name, lane):
    """A tile whose rows go along a lane, as a CuTe view may have it."""
    view = f"from_cute(nest(strided(128, 1), strided(64, {lane})), Type::{name})"
    return f"tmem<{element}, {view}>()"


ELEMENT_TYPES = {
    "tile<__half, smem_tile<Bf16>(64, 16, Major::k)>()": "must be the layout's",
    "tile<int, smem_tile<float>(64, 16, Major::k)>()": "must be the layout's",
    "tile<__nv_fp8_e5m2, smem_tile(Type::e4m3, 64, 32, Major::k)>()": "must be the layout's",
    "tile<std::uint8_t, smem_tile(Type::s8, 64, 32, Major::k)>()": "must be the layout's",
    "tile<short, smem_tile<Bf16>(64, 16, Major::k)>()": "must be float, __half, __nv_bfloat16",
    operand(".m = 128, .n = 16", "__half"): "must be the fragment's",
    sums(".m = 128, .n = 16, .type = Type::s32"): "must be the fragment's",
    "pack<short>(1, 2)": "must be __nv_bfloat16 or __half",
}

PRODUCTS = {
    mma(a="smem<Bf16, 64, 16>()"): "A must have a row for each",
    mma(b="smem<Bf16, 32, 16>()"): "B must have a row for each column of D",
    mma(d=sums(f".m = 256, .n = 64, {PAIR}")): "half of them in each CTA of a pair",
    mma(a="smem<Bf16, 128, 32>()"): "the same K",
    mma(a="smem<Bf16, 128, 8>()", b="smem<Bf16, 64, 8>()"): "K must be a multiple of 32 bytes",
    mma(a=HALF_A): "fp16 and bf16 cannot be mixed",
    mma(d=sums(".m = 128, .n = 64, .type = Type::s32", "int")): "s32 for integers, and only",
    mma(operand(".m = 128, .n = 64, .type = Type::fp16", "__half"), HALF_A, HALF_B): (
        "D must be laid out as an MMA writes it"
    ),
    mma(d=transposed("float", "fp32", 65536)): "D must be laid out as an MMA writes it",
    mma(a=HALF_SUMS, b=HALF_B): "A must be packed",
    mma(a=transposed("Bf16", "bf16", 131072), b="smem<Bf16, 64, 64>()"): "A must be packed",
    mma(
        sums(f".m = 128, .n = 64, {PAIR}"),
        sums(f".m = 128, .n = 16, {PAIR}"),
        "smem<float, 32, 16>()",
    ): ("A must be packed"),
    mma(a=operand(".m = 64, .n = 16")): "A must have a row for each",
    mma(a=operand(f".m = 256, .n = 16, {PAIR}")): "A must have the rows of D",
    mma("sums<64, 64>()", operand(".m = 64, .n = 16, .lane = 16")): "begin at the same lane",
    mma(sums(".m = 64, .n = 64, .weight_stationary = true"), operand(".m = 64, .n = 16")): (
        "A must be .ws if D is"
    ),
    mma(
        a="tile<float, smem_tile<float>(128, 8, Major::mn, Swizzle::bytes128)>()",
        b="smem<float, 64, 8>()",
    ): ("need the swizzle with 32-byte atoms"),
    "tile<Bf16, SmemLayout{Type::bf16, 64, 16, Major::k, Swizzle::bytes128}>()": (
        "whole swizzle patterns"
    ),
}

ROWS = {
    "store_row(sums<128, 16>(), Row<32>{})": "must not be wider than its tile",
    f"store_row({P}, Row<32>{{}})": "must not be wider than its tile",
    f"store_row({A}, Row<32>{{}})": "must not be wider than its tile",
    "load_row<32>(sums<128, 16>())": "must not be wider than its tile",
    "(void)Row<8>{}.part<16>(0)": "must not be wider than its row",
    "pack8<Bf16>(Row<4>{}, 0)": "at least 8 values",
    f"store_row({sums('.m = 128, .n = 16, .type = Type::s32', 'int')}, Row<16>{{}})": (
        "must hold floats of 32, 16 or 8 bits"
    ),
    f"store_row({HALF_SUMS}, Row<16>{{}})": "in its lanes with no gaps",
    f"load_row({transposed('float', 'fp32', 65536)})": "in its lanes with no gaps",
    "load_row<16>(sums<64, 16>())": "than a thread's part",
    f"store_row({P}, Row<3>{{}})": "whole cells",
    "store_row(smem<Bf16, 128, 16, Major::mn>(), Row<16>{})": "of a K-major tile",
    "load_row(smem<Fp4, 128, 64>())": "must hold floats of 32, 16 or 8 bits",
    "load_row<8>(smem<Fp8, 128, 32>())": "must fill 16-byte pieces",
}

MOVES = {
    "load_fragment(words, smem<float, 16, 16>(), 0, 0)": "have 16 bits",
    "store_fragment(smem<Bf16, 8, 16>(), words, 0, 0)": "a fragment of 16 x 16",
    f"load({A}, map, barrier, tcgen05::Coordinates{{0}})": "a coordinate for each",
    "gather_lines(smem<Bf16, 8, 8>(), 0, map, barrier, {})": "needs a swizzle",
    "reduce<tcgen05::TmaReduce::max>(smem<float, 8, 16>(), out)": "fp32 by add",
    f"store({A}, map)": "needs a tcgen05::StoreMap",
    f"copy({operand('.m = 64, .n = 16')}, {B})": "uses all 128 lanes",
    f"copy({P}, {B})": "this CTA's extents",
    f"copy({P}, {HALF_A})": "with the tile's type",
}

VIEWS = {
    f"sub_tile<128, 32>({A}, 0, 0)": "no larger than its tile",
    f"sub_tile<128>({D}, 0)": "no larger than its tile",
    f"sub_tile<32>({sums(f'.m = 128, .n = 64, {PAIR}')}, 0)": "folds its columns",
    f"sub_tile<3>({P}, 0)": "whole cells",
    mma(b=f"transposed({B})"): "B must have a row for each column of D",
    "(void)smem<Fp4, 128, 64>()(0, 0)": "no address of its own",
}


def scaled(tile, scales):
    return f"scaled({tile}, TmemScales<kScales<{scales}>>{{}})"


def sparse(tile, metadata):
    return f"sparse({tile}, TmemMetadata<{metadata}>{{}})"


A8, B8 = "smem<Fp8, 128, 128>()", "smem<Fp8, 64, 128>()"
SCALED_A, SCALED_B = scaled(A8, "128, 128"), scaled(B8, "64, 128")
SPARSE_A, DEEP_B = sparse(A, "Bf16, 16"), "smem<Bf16, 64, 32>()"

SCALES = {
    mma(a=SCALED_A, b=B8): "the same scaling",
    mma(a=SCALED_A, b=scaled(B8, "64, 128, Scaling::ue4m3_per16")): "the same scaling",
    mma(a=SCALED_A, b=scaled(B8, "128, 128")): "for all of B's",
    mma(a=scaled(A8, "128, 256"), b=SCALED_B): "for the columns that A stores",
    mma("sums<64, 64>()", SCALED_B, SCALED_B): "only for 128 rows",
    mma(a="smem<Fp4, 128, 64>()", b="smem<Fp4, 64, 64>()"): "two of them, with scales",
    "(void)sizeof(ScaleTile<kScales<128, 64>>)": "a multiple of 4 in each row",
}

SPARSITY = {
    mma(a=SPARSE_A): "a sparse A stores half",
    mma(a=sparse(A, "Bf16, 32"), b=DEEP_B): "for A's type and its stored columns",
    mma(a=sparse(A, "Fp8, 16"), b=DEEP_B): "for A's type and its stored columns",
    mma(b=sparse(B, "Bf16, 16")): "B must be a dense tile",
    "store_row(TmemMetadata<Bf16, 16>{}, words)": "two bits for each stored unit",
}

LAUNCHES = {
    "(void)tcgen05::Kernel<int, 2048>{}": "1 to 1024 threads",
    "(void)tcgen05::Kernel<int, 128, 16>{}": "1 to 8 CTAs",
}

# Each differs from a case above only in what the rule names.
FITTING = [
    mma(),
    mma(a=P),
    mma(HALF_SUMS, HALF_A, "smem<__half, 16, 16>()"),
    mma(a="sums<128, 16>()", b="tile<float, smem_tile(Type::tf32, 64, 16, Major::k)>()"),
    mma(sums(".m = 64, .n = 64, .lane = 16"), operand(".m = 64, .n = 16, .lane = 16")),
    mma(a="smem<float, 128, 8, Major::mn>()", b="smem<float, 64, 8>()"),
    mma(d="tmem<float, from_cute(nest(strided(128, 65536), strided(64, 1)), Type::fp32)>()"),
    "store_row(sums<128, 32>(), load_row<16>(sums<128, 32>(), 16))",
    mma(a=SCALED_A, b=SCALED_B),
    mma(a=SPARSE_A, b=DEEP_B),
    mma(f"sub_tile<32>({D}, 32)", A, f"sub_tile<32, 16>({B}, 32, 0)"),
    f"store({A}, out)",
    f"copy({P}, {A})",
]
FITTING_PAIRS = [
    mma(sums(f".m = 256, .n = 128, {PAIR}"), operand(f".m = 256, .n = 16, {PAIR}")),
    mma(sums(f".m = 128, .n = 128, {PAIR}"), B),
]

# These depend on a function's argument, so they are found when the kernel runs.
TRAPS = [
    "store_row(sums<128, 32>(), Row<16>{}, 24)",
    "load_row<16>(sums<128, 32>(), -8)",
    f"store_row({P}, Row<8>{{}}, 1)",
    f"store_row({A}, Row<8>{{}}, 4)",
    f"store_row({A}, Row<8>{{}}, 16)",
    "(void)Row<16>{}.part<8>(12)",
    "pack8<Bf16>(Row<8>{}, 4)",
    f"sub_tile<32>({D}, 40)",
    f"sub_tile<32, 16>({B}, 4, 0)",
    *(f"mma({D}, {A}, {B}, add, {k})" for k in ("{0, 32}", "{0, 8}", "{8, 16}", "{16, 16}")),
]


RULES = ELEMENT_TYPES | PRODUCTS | ROWS | MOVES | VIEWS | SCALES | SPARSITY | LAUNCHES


def ptx_of(source):
    return nvcc(source, "-arch=sm_100a", "-ptx").decode()


class TileRefusals(unittest.TestCase):
    def test_a_broken_rule_is_stated(self):
        for statement, rule in RULES.items():
            with self.subTest(statement):
                with self.assertRaises(CompileError) as refusal:
                    ptx_of(KERNEL % statement)
                self.assertIn(rule, refusal.exception.first_line())

    def test_what_fits_compiles_and_pays_for_no_check(self):
        self.assertNotIn("trap;", ptx_of(KERNEL % ";".join(FITTING + FITTING_PAIRS)))

    def test_a_place_outside_the_tile_traps(self):
        header = "__global__ void trap%d(Accumulate add) { %s; }\n"
        source = KERNEL % "" + "".join(header % case for case in enumerate(TRAPS))
        kernels = [code for code in ptx_of(source).split(".entry ") if "trap" in code[:12]]
        for statement, code in zip(TRAPS, kernels, strict=True):
            self.assertIn("trap;", code, statement)
            self.assertNotIn("tcgen05.", code.partition("trap;")[0], statement)


if __name__ == "__main__":
    unittest.main()
