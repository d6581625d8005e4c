"""The companions, as forms.py has the tcgen05 family."""

from forms import BLACKWELL, Form

FROM_HOPPER = BLACKWELL | {"90a"}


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


def bulk_copies():
    to_shared = "shared::cluster.global.mbarrier::complete_tx::bytes"
    for call, ptx in {
        "prefetch_tensormap(map)": "prefetch.tensormap [$map]",
        "bulk_load(box, in.out, in.word, barrier)": (
            f"cp.async.bulk.{to_shared} [$box], [$global], $word, [$barrier]"
        ),
        "bulk_store(in.out, box, in.word)": (
            "cp.async.bulk.global.shared::cta.bulk_group [$global], [$box], $word"
        ),
        "bulk_commit_group()": "cp.async.bulk.commit_group",
        "bulk_wait_group<1>()": "cp.async.bulk.wait_group 1",
        "bulk_wait_group_read<2>()": "cp.async.bulk.wait_group.read 2",
    }.items():
        yield Form(call, ptx, FROM_HOPPER)
    for rank in range(1, 6):
        origin = "Coordinates{" + ", ".join(f"in.at[{i}]" for i in range(rank)) + "}"
        tensor = "[$map, {" + ", ".join(f"$at{i}" for i in range(rank)) + "}]"
        load = f"cp.async.bulk.tensor.{rank}d.{to_shared}"
        for barrier, group, targets in (
            ("barrier", "", FROM_HOPPER),
            ("remote", ".cta_group::2", BLACKWELL),
        ):
            call, operands = (
                f"tma_load(box, map, {origin}, {barrier}",
                f"[$box], {tensor}, [${barrier}]",
            )
            yield Form(f"{call})", f"{load}{group} {operands}", targets)
            yield Form(
                f"{call}, ctas)", f"{load}.multicast::cluster{group} {operands}, $ctas", targets
            )
        yield Form(
            f"tma_load(box, map, {origin}, barrier, CachePolicy{{in.a}})",
            f"{load}.L2::cache_hint [$box], {tensor}, [$barrier], $a",
            FROM_HOPPER,
        )
        yield Form(
            f"tma_store(map, {origin}, box)",
            f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group {tensor}, [$box]",
            FROM_HOPPER,
        )
        for name in ("add", "min", "max", "bit_and", "bit_or", "bit_xor"):
            yield Form(
                f"tma_reduce<TmaReduce::{name}>(map, {origin}, box)",
                f"cp.reduce.async.bulk.tensor.{rank}d.global.shared::cta."
                f"{name.removeprefix('bit_')}.bulk_group {tensor}, [$box]",
                FROM_HOPPER,
            )
        yield Form(
            f"tma_prefetch(map, {origin})",
            f"cp.async.bulk.prefetch.tensor.{rank}d.L2.global {tensor}",
            FROM_HOPPER,
        )


FAMILIES = [barriers, bulk_copies]
