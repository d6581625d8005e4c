"""Every tcgen05 form, as a call of its wrapper and as PTX that follows the ISA's grammar.

`$name` in the PTX is an operand; machine_code_test.py says which.
"""

from dataclasses import dataclass
from itertools import product

BLACKWELL = frozenset({"100a", "100f", "103a", "103f", "107a", "107f", "110a", "110f"})
WITH_I8 = frozenset({"100a", "110a"})
WITH_INPUT_SCALE = frozenset({"100a", "100f", "103a", "103f", "107a", "107f"})
WITH_LD_RED = frozenset({"103a", "103f", "107a", "107f", "110a", "110f"})
SM_107 = frozenset({"107a", "107f"})
SPECIFIC = frozenset({"100a", "103a", "107a", "110a"})

GROUPS = {1: "CtaGroup::one", 2: "CtaGroup::two"}
LUT = ".decompress::lut::b"
COUNTS = [1, 2, 4, 8, 16, 32, 64, 128]
COLLECTORS = ["discard", "fill", "use", "lastuse"]
UNSCALED = {"f16": "bf16", "tf32": "tf32", "f8f6f4": "e3m2", "i8": "s8"}
SCALED = [
    ("mxf8f6f4", "ue8m0_per32", 32, 1),
    ("mxf4", "ue8m0_per32", 32, 2),
    ("mxf4nvf4", "ue8m0_per32", 32, 2),
    ("mxf4nvf4", "ue4m3_per16", 16, 4),
]


@dataclass(frozen=True)
class Form:
    call: str
    ptx: str
    targets: frozenset = BLACKWELL
    registers: int = 0  # The size of the array `r`, which a load fills and a store reads.
    element: str = "std::uint32_t"
    is_pure: bool = False  # The compiler may move it, as it may any arithmetic.


def management():
    for ctas, group in GROUPS.items():
        suffix = f"cta_group::{ctas}.sync.aligned"
        for columns in (32, 64, 128, 256, 512):
            yield Form(
                f"alloc<{columns}, {group}>(slot)",
                f"tcgen05.alloc.{suffix}.shared::cta.b32 [$slot], {columns}",
            )
            yield Form(
                f"dealloc<{columns}, {group}>(d)", f"tcgen05.dealloc.{suffix}.b32 $d, {columns}"
            )
        yield Form(
            f"relinquish_alloc_permit<{group}>()", f"tcgen05.relinquish_alloc_permit.{suffix}"
        )
        commit = f"tcgen05.commit.cta_group::{ctas}.mbarrier::arrive::one.shared::cluster"
        yield Form(f"commit<{group}>(barrier)", f"{commit}.b64 [$barrier]")
        yield Form(f"commit<{group}>(remote)", f"{commit}.b64 [$remote]")
        yield Form(
            f"commit<{group}>(barrier, ctas)", f"{commit}.multicast::cluster.b64 [$barrier], $ctas"
        )
    for what in ("ld", "st"):
        yield Form(f"wait_{what}()", f"tcgen05.wait::{what}.sync.aligned")
    for when in ("before", "after"):
        yield Form(f"fence_{when}_thread_sync()", f"tcgen05.fence::{when}_thread_sync")


def transfers():
    shapes = {"32x32b": 1, "16x64b": 1, "16x128b": 2, "16x256b": 4, "16x32bx2": 1}
    for (shape, per_repeat), packs, count in product(shapes.items(), (False, True), COUNTS):
        if count < per_repeat:
            continue
        arguments = f"<Shape::k{shape}, Pack::{'yes' if packs else 'no'}>"
        qualifiers = f"sync.aligned.{shape}.x{count // per_repeat}"
        pack, unpack = (".pack::16b", ".unpack::16b") if packs else ("", "")
        split = f", {count << packs}" if shape == "16x32bx2" else ""
        load = f"tcgen05.ld.{qualifiers}{pack}.b32 $out, [$d]{split}"
        store = f"tcgen05.st.{qualifiers}{unpack}.b32 [$d]{split}, $r"
        yield Form(f"ld{arguments}(r, d)", load, registers=count)
        yield Form(f"st{arguments}(d, r)", store, registers=count)


def reductions():
    flavours = [("float", flags, "f32") for flags in ("", ".abs", ".NaN", ".abs.NaN")]
    flavours += [("std::uint32_t", "", "u32"), ("std::int32_t", "", "s32")]
    for (element, flags, suffix), operation, shape, count in product(
        flavours, ("min", "max"), ("32x32b", "16x32bx2"), COUNTS[1:]
    ):
        reduce = (operation + flags).replace(".", "_").lower()
        split = ", 200" if shape == "16x32bx2" else ""
        yield Form(
            f"ld_red<Reduce::{reduce}, Shape::k{shape}{split}>(r, result, d)",
            f"tcgen05.ld.red.sync.aligned.{shape}.x{count}.{operation}{flags}.{suffix} "
            f"$out, $result, [$d]{split}",
            WITH_LD_RED,
            count,
            element,
        )


def copies():
    shapes = {
        "128x256b": "128x256b",
        "128x128b": "128x128b",
        "64x128b_02_13": "64x128b.warpx2::02_13",
        "64x128b_01_23": "64x128b.warpx2::01_23",
        "32x128b": "32x128b.warpx4",
        "4x256b": "4x256b",
    }
    formats = {"none": "", "b6x16": ".b8x16.b6x16_p32", "b4x16": ".b8x16.b4x16_p64"}
    for ctas, group in GROUPS.items():
        for shape, source in product(shapes, formats):
            yield Form(
                f"cp<CopyShape::k{shape}, {group}, Decompress::{source}>(d, b)",
                f"tcgen05.cp.cta_group::{ctas}.{shapes[shape]}{formats[source]} [$d], $b",
            )
        yield Form(
            f"shift_down<{group}>(d)", f"tcgen05.shift.cta_group::{ctas}.down [$d]", SPECIFIC
        )


@dataclass(frozen=True)
class Mma:
    """What the three families of MMA have in common."""

    ctas: int
    sparse: bool
    from_tmem: bool

    def form(
        self, kind, element, targets, *, spec="", options, last="", ws="", qualifiers, tail, b="b"
    ):
        a = "tmem_a" if self.from_tmem else "a"
        operands = f"[$d], {'[$tmem_a]' if self.from_tmem else '$a'}, $b"
        if b != "b":
            operands += ", [$metadata]"
        if self.sparse:
            a, operands = f"Sparse{{{a}, metadata}}", f"{operands}, [$metadata]"
        spec = (
            f".m = {128 * self.ctas}, .n = 64, .a = Type::{element}, "
            f".cta_group = {GROUPS[self.ctas]}, .sparse = {str(self.sparse).lower()}{spec}"
        )
        return Form(
            f"mma<MmaOptions{{{options}}}>(d, {a}, {b}, "
            f"InstructionDescriptor<MmaSpec{{{spec}}}>{{in.word}}, accumulate{last})",
            "{ .reg .pred p; setp.ne.b32 p, $accumulate, 0; "
            f"tcgen05.mma{ws}{'.sp' if self.sparse else ''}.cta_group::{self.ctas}.kind::{kind}"
            f"{qualifiers} {operands}, $word, {tail}; }}",
            targets & WITH_I8 if kind == "i8" else targets,
        )

    def plain(self):
        lanes = ", ".join(f"$lanes{i}" for i in range(4 * self.ctas))
        for kind, use, ashift, masked, scale in product(
            UNSCALED, COLLECTORS, ("false", "true"), (False, True), (0, 11)
        ):
            if ashift == "true" and (not self.from_tmem or use in ("fill", "use")):
                continue
            if scale and kind not in ("f16", "tf32"):
                continue
            yield self.form(
                kind,
                UNSCALED[kind],
                WITH_INPUT_SCALE if scale else BLACKWELL,
                options=f".collector = Collector::{use}, .ashift = {ashift}, "
                f".input_scale = {scale}",
                last=f", lanes{self.ctas}" if masked else "",
                qualifiers=f"{'.ashift' if ashift == 'true' else ''}.collector::a::{use}",
                tail=(f"{{{lanes}}}, " if masked else "") + (f"p, {scale}" if scale else "p"),
            )

    def block_scaled(self, *, older_spelling=False):
        for (kind, scaling, block, vector), use in product(SCALED, COLLECTORS):
            size = f"scale_vec::{vector}X" if older_spelling else f"block{block}"
            is_sparse_fp4 = self.sparse and kind != "mxf8f6f4"
            version = ", .sparsity_version = kTargetHas<Feature::sparse_fp4_v1>" * is_sparse_fp4
            yield self.form(
                kind,
                "e2m1",
                SPECIFIC if older_spelling or is_sparse_fp4 else BLACKWELL,
                spec=f", .scaling = Scaling::{scaling}, .kind = Kind::{kind}{version}",
                options=f".collector = Collector::{use}",
                last=", scales",
                qualifiers=f".block_scale.{size}.collector::a::{use}",
                tail="[$scale_a], [$scale_b], p",
            )

    def weight_stationary(self):
        for kind, buffer, use, masked in product(UNSCALED, range(4), COLLECTORS, (False, True)):
            yield self.form(
                kind,
                UNSCALED[kind],
                BLACKWELL,
                spec=", .weight_stationary = true",
                options=f".collector = Collector::{use}, .buffer = {buffer}",
                last=", columns" if masked else "",
                ws=".ws",
                qualifiers=f".collector::b{buffer}::{use}",
                tail="p, $columns" if masked else "p",
            )

    def of_sm_107(self):
        scaled = {"last": ", scales", "tail": "[$scale_a], [$scale_b], p"}
        mx = ", .scaling = Scaling::ue8m0_per32"
        for use in COLLECTORS[1:]:
            options = f".collector = Collector::lastuse, .b_collector = Collector::{use}"
            kept = f".collector::a::lastuse.collector::b::{use}"
            for kind, element in (("f16", "bf16"), ("f8f6f4", "e4m3"), ("ti16", "s1z4m11")):
                yield self.form(kind, element, SM_107, options=options, qualifiers=kept, tail="p")
            looked_up = {"": "b"} | ({} if self.sparse else {LUT: "Compressed{b, metadata}"})
            for lut, b in looked_up.items():
                shared = {"element": "e4m3", "targets": SM_107, "options": options, "b": b}
                qualifiers = f".block_scale{lut}.block32{kept}"
                yield self.form("mxf8f6f4", spec=mx, qualifiers=qualifiers, **shared, **scaled)
                if lut:
                    yield self.form("f8f6f4", qualifiers=lut + kept, tail="p", **shared)
        if self.ctas == 1:
            ws = {"spec": ", .weight_stationary = true", "ws": ".ws"}
            yield self.form("ti16", "s1z4m11", SM_107, options="", qualifiers="", tail="p", **ws)


def mmas():
    for ctas, sparse, from_tmem in product(GROUPS, (False, True), (False, True)):
        mma = Mma(ctas, sparse, from_tmem)
        yield from mma.plain()
        yield from mma.block_scaled()
        if ctas == 1:
            yield from mma.weight_stationary()


def scale_vec_spellings():
    """The wrappers write `.block16` and `.block32`, which must be the same instructions."""
    for ctas, sparse, from_tmem in product(GROUPS, (False, True), (False, True)):
        yield from Mma(ctas, sparse, from_tmem).block_scaled(older_spelling=True)


def exclusive_allocations():
    for (ctas, group), columns in product(GROUPS.items(), (32, 96, 512, 576)):
        suffix = f"exclusive.cta_group::{ctas}.sync.aligned"
        targets = BLACKWELL if columns <= 512 else SM_107
        yield Form(
            f"alloc_exclusive<{columns}, {group}>(slot)",
            f"tcgen05.alloc.{suffix}.shared::cta.b32 [$slot], {columns}",
            targets,
        )
        yield Form(
            f"dealloc_exclusive<{columns}, {group}>(d)",
            f"tcgen05.dealloc.{suffix}.b32 $d, {columns}",
            targets,
        )


def sm_107_commits():
    masks = {
        "": ".b64 [$barrier]",
        ", ctas": ".multicast::cluster::16b.b64 [$barrier], $ctas",
        ", WideCtaMask{in.word}": ".multicast::cluster::32b.b64 [$barrier], $word",
    }
    for (ctas, group), (mask, ending) in product(GROUPS.items(), masks.items()):
        commit = f"tcgen05.commit.cta_group::{ctas}.mbarrier::arrive::one"
        early = f"{commit}.sync_restrict::shared::read::mma::a.shared::cluster{ending}"
        yield Form(f"commit_a_read<{group}>(barrier{mask})", early, SM_107)
        if "Wide" in mask:
            yield Form(
                f"commit<{group}>(barrier{mask})", f"{commit}.shared::cluster{ending}", SM_107
            )


def compressing_loads():
    for count, operation, flags, red in product(
        COUNTS[2:], ("min", "max"), ("", ".abs", ".NaN", ".abs.NaN"), ("", ".red")
    ):
        if "NaN" in flags and not red:
            continue
        keep = (operation + flags).replace(".", "_").lower()
        yield Form(
            f"ld{red.replace('.', '_')}_spcompress<Reduce::{keep}>(row{', value' * bool(red)}, d)",
            f"tcgen05.ld{red}.spcompress.sync.aligned.32x32b.x{count}.{operation}.sp::2:4{flags}"
            f".f32.b2 $places, $kept{', $value' * bool(red)}, [$d]",
            frozenset({"107a"}),
            count,
        )


def sm_107_mmas():
    for ctas, sparse, from_tmem in product(GROUPS, (False, True), (False, True)):
        yield from Mma(ctas, sparse, from_tmem).of_sm_107()


FAMILIES = [management, transfers, reductions, copies, mmas, scale_vec_spellings]
# They need CUDA 13.4.
FAMILIES_OF_PTX_94 = [exclusive_allocations, sm_107_commits, compressing_loads, sm_107_mmas]
