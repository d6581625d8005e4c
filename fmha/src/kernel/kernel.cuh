#pragma once

#include <algorithm>
#include <string>

#include "kernel/compiled_kernel.hpp"
#include "kernel/concepts.cuh"
#include "load/tensor_maps.hpp"
#include "problem/launch.cuh"
#include "softmax/descaler.cuh"

namespace fmha::detail {

/// For a kernel whose MMAs read K and V as TMA has left them. kernel/concepts.cuh explains the
/// members.
template <class Config>
struct NoConverter {
  static constexpr int kKeyWarps = 0;
  static constexpr int kValueWarps = 0;
  struct Storage {
    TCGEN05_DEVICE void init() {}
  };
};

/// A kernel: an architecture's Config, which holds the types and the shape, and a choice of parts.
/// Give each one a name by deriving from it, since nvcc cannot put a KernelShape into a kernel's
/// name.
template <class Config, template <class> class SchedulerOf, template <class> class KvSourceOf,
          template <class> class EpilogueOf, template <class> class ConverterOf = NoConverter>
struct Kernel : Config {
  using Scheduler = SchedulerOf<Config>;
  using KvSource = KvSourceOf<Config>;
  using Epilogue = EpilogueOf<Config>;
  using Converter = ConverterOf<Config>;
  using Cursor = typename Scheduler::Cursor;
  using WorkTile = typename Scheduler::WorkTile;
#ifdef __NVCC__  // clang lets no concept call a device function that is a template.
  static_assert(SchedulerType<Scheduler>);
  static_assert(KvSourceType<KvSource, Config, WorkTile>);
  static_assert(EpilogueType<Epilogue, Scheduler>);
#endif

  static constexpr int kProducerThreads = Scheduler::kThreads;
  static_assert(KvSource::kThreads == kProducerThreads, "each producer warp has as many threads");
  static constexpr int kProducerRegisters = std::max(Scheduler::kRegisters, KvSource::kRegisters);
};

template <class K>
struct Params {
  CUtensorMap q;
  typename K::KvSource kv;
  typename K::Epilogue epilogue;
  Problem problem;
  typename K::Scheduler scheduler;
  [[no_unique_address]] typename Descaler<typename K::Types>::Arrays descales;

  Plan plan(const Call& call) {
    problem = call.problem;
    descales.prepare(call, problem);
    WorkspaceArena workspace(call.arguments.workspace.data);
    if (Status status = scheduler.plan(call, workspace); !status.ok()) return {status, 0};
    epilogue.plan(call, scheduler, workspace);
    return {Status{}, workspace.used()};
  }
};

/// The shared memory that both architectures have. It must be the first base of theirs: for any
/// other, nvcc tests for null as it converts, and no longer knows that the address is in shared
/// memory.
template <class K>
struct CommonStorage {
  OperandTiles<K> tiles;
  [[no_unique_address]] typename K::Converter::Storage converter;
  OperandRings<K> rings;
  typename K::Epilogue::Storage epilogue;
  typename K::Scheduler::Storage scheduler;  // Last, since it may be aligned for tiles.

  /// The counts leave out the producers and the converter. Called by one thread.
  TCGEN05_DEVICE void init_common(int q_readers, int kv_readers, int cursors) {
    rings.init(q_readers, kv_readers, std::max(K::Converter::kKeyWarps, 1),
               std::max(K::Converter::kValueWarps, 1));
    converter.init();
    scheduler.init(cursors + 2 * K::kProducerThreads +
                   K::kConverterGroups * tcgen05::kWarpgroupThreads);
  }
};

template <class K>
TCGEN05_DEVICE typename K::Cursor cursor_of(const Params<K>& params, CommonStorage<K>& storage) {
  return {params.scheduler, params.problem, storage.scheduler};
}

template <class K>
Plan plan(const Call& call) {
  Params<K> params;
  return params.plan(call);
}

template <class K>
Status launch(void (*kernel)(Params<K>), std::size_t shared_bytes, const Call& call) {
  Params<K> params;
  const auto [planned, needed] = params.plan(call);
  if (!planned.ok()) return planned;
  if (const std::size_t given = call.arguments.workspace.bytes; given < needed) {
    return {Status::Code::invalid_argument,
            "workspace.bytes is " + std::to_string(given) +
                " but must be at least workspace_bytes(), which is " + std::to_string(needed)};
  }
  const QueryBox box = params.scheduler.query_box();
  if (Status status = first_failure({encode(query_map(K::kQ, call.arguments.q, box), params.q),
                                     params.kv.prepare(call), params.epilogue.prepare(call, box)});
      !status.ok())
    return status;
  // This comes last, since it may enqueue work, and a refusal must not.
  if (Status status = params.scheduler.prepare(call); !status.ok()) return status;
  return tcgen05::launch(kernel,
                         {.grid = params.scheduler.clusters() * K::kCtas,
                          .block = K::kThreads,
                          .shared_bytes = shared_bytes,
                          .cluster = K::kCtas,
                          .dependent = true,
                          .stream = call.stream},
                         params);
}

}  // namespace fmha::detail
