"""The companions, as forms.py has the tcgen05 family."""

from forms import BLACKWELL, Form

FROM_HOPPER = BLACKWELL | {"90a"}
BARRIERS = [("barrier", "", FROM_HOPPER), ("remote", ".cta_group::2", BLACKWELL)]


def barriers():
    wait = (
        "{{ .reg .pred p; again: mbarrier.try_wait.parity{}.shared::cta.b64 p, [$barrier], $word; "
    )
    wait += "@!p bra again; }}"
    poll = "{{ .reg .pred p; mbarrier.{}.shared::cta.b64 p, [$barrier], $word; "
    poll += "selp.b32 $flag, 1, 0, p; }}"
    local, remote = "shared::cta.b64", "cluster.shared::cluster.b64"
    for call, ptx in {
        "barrier.init(in.word)": f"mbarrier.init.{local} [$barrier], $word",
        "barrier.inval()": f"mbarrier.inval.{local} [$barrier]",
        "barrier.arrive()": f"mbarrier.arrive.{local} _, [$barrier]",
        "barrier.arrive(in.word)": f"mbarrier.arrive.{local} _, [$barrier], $word",
        "barrier.expect(in.word)": f"mbarrier.expect_tx.{local} [$barrier], $word",
        "barrier.arrive_expect(in.word)": f"mbarrier.arrive.expect_tx.{local} _, [$barrier], $word",
        "barrier.wait(in.word)": wait.format(""),
        "barrier.wait<Scope::cluster>(in.word)": wait.format(".acquire.cluster"),
        "flag = barrier.try_wait(in.word)": poll.format("try_wait.parity"),
        "flag = barrier.test_wait<Scope::cluster>(in.word)": poll.format(
            "test_wait.parity.acquire.cluster"
        ),
        "remote.arrive()": f"mbarrier.arrive.release.{remote} _, [$remote]",
        "remote.arrive_relaxed()": f"mbarrier.arrive.relaxed.{remote} _, [$remote]",
        "remote.arrive_expect(in.word)": (
            f"mbarrier.arrive.expect_tx.release.{remote} _, [$remote], $word"
        ),
        "fence_mbarrier_init()": "fence.mbarrier_init.release.cluster",
        "fence_proxy_async()": "fence.proxy.async.shared::cta",
        "fence_proxy_async_all()": "fence.proxy.async",
        "fence_release_shared()": "fence.release.sync_restrict::shared::cta.cluster",
        "bar_sync(3, 64)": "bar.sync 3, 64",
        "bar_arrive(4, 96)": "bar.arrive 4, 96",
        "barrier_cluster_arrive()": "barrier.cluster.arrive.aligned",
        "barrier_cluster_wait()": "barrier.cluster.wait.aligned",
        "barrier_cluster_arrive_relaxed()": "barrier.cluster.arrive.relaxed.aligned",
        "griddep_wait()": "griddepcontrol.wait",
        "griddep_launch_dependents()": "griddepcontrol.launch_dependents",
        "setmaxnreg_dec<40>()": "setmaxnreg.dec.sync.aligned.u32 40",
        "setmaxnreg_inc<232>()": "setmaxnreg.inc.sync.aligned.u32 232",
    }.items():
        yield Form(call, ptx, FROM_HOPPER)
    cancel = "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
    yield Form("try_cancel(response, barrier)", f"{cancel}.b128 [$box], [$barrier]")
    yield Form(
        "try_cancel_multicast(response, barrier)",
        f"{cancel}.multicast::cluster::all.b128 [$box], [$barrier]",
    )


def with_each_policy(call, opcode, operands, targets=FROM_HOPPER):
    """`call` lacks its closing bracket."""
    yield Form(f"{call})", f"{opcode} {operands}", targets)
    yield Form(f"{call}, CachePolicy{{in.a}})", f"{opcode}.L2::cache_hint {operands}, $a", targets)


def tensor_loads(wrapper, origin, load, tensor, taps=""):
    for barrier, group, targets in BARRIERS:
        call = f"{wrapper}(box, map, {origin}, {barrier}"
        operands = f"[$box], {tensor}, [${barrier}]{taps}"
        yield from with_each_policy(call, load + group, operands, targets)
        yield from with_each_policy(
            f"{call}, ctas", f"{load}.multicast::cluster{group}", f"{operands}, $ctas", targets
        )


def bulk_copies():
    to_shared = "shared::cluster.global.mbarrier::complete_tx::bytes"
    to_global = "global.shared::cta"
    for call, ptx in {
        "prefetch_tensormap(map)": "prefetch.tensormap [$map]",
        "bulk_commit_group()": "cp.async.bulk.commit_group",
        "bulk_wait_group<1>()": "cp.async.bulk.wait_group 1",
        "bulk_wait_group_read<2>()": "cp.async.bulk.wait_group.read 2",
    }.items():
        yield Form(call, ptx, FROM_HOPPER)
    yield from with_each_policy(
        "bulk_load(box, in.out, in.word, barrier",
        f"cp.async.bulk.{to_shared}",
        "[$box], [$global], $word, [$barrier]",
    )
    yield from with_each_policy(
        "bulk_prefetch(in.out, in.word", "cp.async.bulk.prefetch.L2.global", "[$global], $word"
    )
    yield from with_each_policy(
        "bulk_store(in.out, box, in.word",
        f"cp.async.bulk.{to_global}.bulk_group",
        "[$global], [$box], $word",
    )
    for rank in range(1, 6):
        origin = "Coordinates{" + ", ".join(f"in.at[{i}]" for i in range(rank)) + "}"
        tensor = "[$map, {" + ", ".join(f"$at{i}" for i in range(rank)) + "}]"
        load = f"cp.async.bulk.tensor.{rank}d.{to_shared}"
        yield from tensor_loads("tma_load", origin, load, tensor)
        yield from with_each_policy(
            f"tma_store(map, {origin}, box",
            f"cp.async.bulk.tensor.{rank}d.{to_global}.bulk_group",
            f"{tensor}, [$box]",
        )
        for name in ("add", "min", "max", "bit_and", "bit_or", "bit_xor"):
            operation = name.removeprefix("bit_")
            yield from with_each_policy(
                f"tma_reduce<TmaReduce::{name}>(map, {origin}, box",
                f"cp.reduce.async.bulk.tensor.{rank}d.{to_global}.{operation}.bulk_group",
                f"{tensor}, [$box]",
            )
        yield from with_each_policy(
            f"tma_prefetch(map, {origin}",
            f"cp.async.bulk.prefetch.tensor.{rank}d.L2.global",
            tensor,
        )
    for eviction in ("first", "normal", "last"):
        yield Form(
            f"wide = cache_policy<Eviction::{eviction}>().bits",
            f"createpolicy.fractional.L2::evict_{eviction}.b64 $wide",
            FROM_HOPPER,
            is_pure=True,
        )


def im2col():
    for rank in (3, 4, 5):
        at = ", ".join(f"in.at[{i}]" for i in range(rank))
        offsets = ", ".join(f"in.apart[{i + 1}][0]" for i in range(rank - 2))
        origin = f"Im2colOrigin<{rank}>{{{{{at}}}, {{{offsets}}}}}"
        tensor = "[$map, {" + ", ".join(f"$at{i}" for i in range(rank)) + "}]"
        taps = "{" + ", ".join(f"$offsets{i}" for i in range(rank - 2)) + "}"
        copy = f"cp.async.bulk.tensor.{rank}d"
        load = f"{copy}.shared::cluster.global.im2col.mbarrier::complete_tx::bytes"
        yield from tensor_loads("tma_load_im2col", origin, load, tensor, f", {taps}")
        yield from with_each_policy(
            f"tma_store_im2col(map, Coordinates{{{at}}}, box",
            f"{copy}.global.shared::cta.im2col_no_offs.bulk_group",
            f"{tensor}, [$box]",
        )


def four_rows():
    rows = "FourRows{in.at[0], {in.at[1], in.at[2], in.at[3], in.at[4]}}"
    tensor = "[$map, {$at0, $at1, $at2, $at3, $at4}]"
    gather = "shared::cluster.global.tile::gather4.mbarrier::complete_tx::bytes"
    for barrier, group in (("barrier", ""), ("remote", ".cta_group::2")):
        yield from with_each_policy(
            f"tma_gather(box, map, {rows}, {barrier}",
            f"cp.async.bulk.tensor.2d.{gather}{group}",
            f"[$box], {tensor}, [${barrier}]",
            BLACKWELL,
        )
    yield from with_each_policy(
        f"tma_scatter(map, {rows}, box",
        "cp.async.bulk.tensor.2d.global.shared::cta.tile::scatter4.bulk_group",
        f"{tensor}, [$box]",
        BLACKWELL,
    )


def small_copies():
    for size, level in ((4, "ca"), (8, "ca"), (16, "cg")):
        call, opcode = f"cp_async<{size}>(box, in.out", f"cp.async.{level}.shared.global"
        operands = f"[$box], [$global], {size}"
        yield Form(f"{call})", f"{opcode} {operands}", FROM_HOPPER)
        yield Form(f"{call}, in.word)", f"{opcode} {operands}, $word", FROM_HOPPER)
    for call, ptx in {
        "cp_async_commit_group()": "cp.async.commit_group",
        "cp_async_wait_group<1>()": "cp.async.wait_group 1",
        "cp_async_arrive(barrier)": "cp.async.mbarrier.arrive.noinc.shared::cta.b64 [$barrier]",
    }.items():
        yield Form(call, ptx, FROM_HOPPER)


def tensor_map_edits():
    replace = "tensormap.replace.tile.{}.shared::cta.b1024.{} [$box], {}"
    forms = {
        "tensormap_replace_address(edited, in.out)": replace.format(
            "global_address", "b64", "$pointer"
        ),
        "tensormap_cp_fenceproxy(*reinterpret_cast<CUtensorMap*>(in.out), edited)": (
            "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
            " [$global], [$box], 128"
        ),
        "fence_tensormap_release()": "fence.proxy.tensormap::generic.release.gpu",
        "fence_tensormap_acquire(map)": "fence.proxy.tensormap::generic.acquire.gpu [$map], 128",
    }
    for axis in range(5):
        for name, field in (("extent", "global_dim"), ("box", "box_dim")):
            call = f"tensormap_replace_{name}<{axis}>(edited, in.word)"
            forms[call] = replace.format(field, "b32", f"{axis}, $word")
        if axis > 0:
            call = f"tensormap_replace_stride<{axis}>(edited, in.a)"
            forms[call] = replace.format("global_stride", "b64", f"{axis - 1}, $a")
    return (Form(call, ptx, FROM_HOPPER) for call, ptx in forms.items())


def conversions():
    forms = [
        ("pair = cvt_ue8m0x2(in.x, in.y)", "cvt.rp.satfinite.ue8m0x2.f32 $pair, $y, $x"),
        ("narrow = cvt_bf16x2_from_ue8m0(in.ctas)", "cvt.rn.bf16x2.ue8m0x2 $narrow, $ctas"),
    ]
    for name in ("e4m3", "e5m2", "e2m3", "e3m2", "e2m1"):
        down, up = f"cvt.rn.satfinite.{name}x2.f32", f"cvt.rn.f16x2.{name}x2"
        if name == "e2m1":
            down = f"{{ .reg .b8 byte; {down} byte, $y, $x; cvt.u16.u8 $pair, byte; }}"
            up = f"{{ .reg .b8 byte; cvt.u8.u16 byte, $ctas; {up} $narrow, byte; }}"
        else:
            down, up = f"{down} $pair, $y, $x", f"{up} $narrow, $ctas"
        targets = FROM_HOPPER if name in ("e4m3", "e5m2") else BLACKWELL
        forms.append((f"pair = cvt_x2<Type::{name}>(in.x, in.y)", down, targets))
        forms.append((f"narrow = cvt_f16x2<Type::{name}>(in.ctas)", up, targets))
    return (Form(*form, is_pure=True) for form in forms)


def register_moves():
    yield Form(
        "narrow = mapa_shared(&slot, in.at[0]).address",
        "mapa.shared::cluster.u32 $narrow, $slot, $at0",
        FROM_HOPPER,
        is_pure=True,
    )
    for count, element, vector in ((1, "unsigned", ""), (2, "uint2", ".v2"), (4, "uint4", ".v4")):
        words = ", ".join(f"l[{i}]" for i in range(count))
        operands = ", ".join(f"$lanes{i}" for i in range(count))
        yield Form(
            f"st_async(RemotePointer<{element}>{{in.word}}, {{{words}}}, remote)",
            f"st.async.shared::cluster.mbarrier::complete_tx::bytes{vector}.b32 [$word], "
            f"{f'{{{operands}}}' if vector else operands}, [$remote]",
            FROM_HOPPER,
        )
        for transpose, trans in (("no", ""), ("yes", ".trans")):
            qualifiers = f"sync.aligned.m8n8.x{count}{trans}.shared.b16"
            for call, ptx in {
                f"ldmatrix<Transpose::{transpose}>(r, box)": f"ldmatrix.{qualifiers} $out, [$box]",
                f"stmatrix<Transpose::{transpose}>(box, r)": f"stmatrix.{qualifiers} [$box], $r",
            }.items():
                yield Form(call, ptx, FROM_HOPPER, count)


def arithmetic():
    forms = [
        (f"value = {name}_approx(in.x)", f"{name}.approx{ftz}.f32 $value, $x", FROM_HOPPER)
        for name, ftz in (("ex2", ".ftz"), ("lg2", ".ftz"), ("rcp", ".ftz"), ("tanh", ""))
    ]
    for name in ("min", "max"):
        three = "(in.x, in.y, in.z)"
        forms += [
            (f"value = {name}_nan(in.x, in.y)", f"{name}.NaN.f32 $value, $x, $y", FROM_HOPPER),
            (f"value = {name}3{three}", f"{name}.f32 $value, $x, $y, $z", BLACKWELL),
            (f"value = {name}3_nan{three}", f"{name}.NaN.f32 $value, $x, $y, $z", BLACKWELL),
        ]
    for name, operands in (
        ("add", ["a", "b"]),
        ("mul", ["a", "b"]),
        ("fma", ["a", "b", "columns"]),
    ):
        pairs = ", ".join(f"as<float2>(in.{operand})" for operand in operands)
        call = f"wide = as<std::uint64_t>({name}_f32x2({pairs}))"
        forms.append((call, f"{name}.rn.f32x2 $wide, ${', $'.join(operands)}", BLACKWELL))
    return (Form(*form, is_pure=True) for form in forms)


FAMILIES = [barriers, bulk_copies, im2col, four_rows, small_copies, tensor_map_edits]
FAMILIES += [conversions, register_moves, arithmetic]
