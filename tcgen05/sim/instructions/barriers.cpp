#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/instructions/instruction_set.hpp"

// The hardware barriers. A barrier is two ops: one arrives and notes the
// generation, and one waits for that to pass.
namespace sim {
namespace {

using std::uint32_t;

std::string describe(const Barrier& barrier, std::string_view name, std::size_t warps) {
  std::vector<std::size_t> absent;
  for (std::size_t warp = 0; warp < warps; ++warp) {
    if (barrier.is_absent(warp)) absent.push_back(warp);
  }
  return fmt::format("{} has {} warps in, and lacks {}; still running and not in: {}", name,
                     barrier.arrivals(), barrier.missing(),
                     absent.empty() ? "none" : fmt::format("{}", fmt::join(absent, ", ")));
}

Flow wait_for_generation(Warp& warp, const Op& op, const Barrier& barrier,
                         const uint32_t* generations, Sync sync) {
  LaneMask ready = 0;
  for (const int lane : warp.lanes()) {
    if (generations[lane] != barrier.generation()) ready |= lane_bit(lane);
  }
  sync.site = {.warp = &warp, .op = &op, .lanes = ready};
  if (ready != 0) warp.cluster().notify(&Observer::on_sync, sync);
  return warp.proceed(op, ready);
}

// Its args are the generation, the barrier, the thread count and the vote.
void arrive_at_barrier(Warp& warp, const Op& op) {
  const uint32_t id = warp.uniform(op.args[1]);
  const uint32_t threads = warp.uniform(op.args[2]);
  if (threads % kWarpLanes != 0)
    throw Fault(
        "illegal-operand",
        fmt::format("a barrier's thread count is {} but must be a multiple of 32", threads));
  Barrier& barrier = warp.cta().barrier(id);
  barrier.expect(threads / kWarpLanes);
  barrier.vote(warp.active(), warp.true_lanes(op.args[3]));
  for (const int lane : warp.lanes()) warp.set_bits(op.args[0], lane, barrier.generation());
  warp.cta().arrive(warp.site(op), id, warp.active());
}

void emit_tally(Decoder& decoder, const ptx::Operand& result, const ptx::Operand& id) {
  const int mode = decoder.take_one({"popc", "and", "or"});
  decoder.write(result, decoder.take_type());
  decoder.read(id, ptx::kB32);
  decoder.emit([mode](Warp& warp, const Op& op) {
    const auto [votes, voters] = warp.cta().barrier(warp.uniform(op.args[1])).last_tally();
    const uint32_t results[] = {votes, votes == voters ? 1U : 0U, votes > 0 ? 1U : 0U};
    for (const int lane : warp.lanes()) warp.set_bits(op.args[0], lane, results[mode]);
  });
}

void decode_barrier(Decoder& decoder) {
  enum class Mode : std::uint8_t { sync, arrive, red };
  const auto mode = static_cast<Mode>(decoder.take_one({"sync", "arrive", "red"}));
  decoder.take("cta");
  decoder.take("aligned");
  const ptx::Operand* result = mode == Mode::red ? &decoder.next() : nullptr;
  const ptx::Operand& id = decoder.next();
  const Arg generation = decoder.context().new_register(ptx::kB32);

  decoder.write(generation);
  decoder.read(id, ptx::kB32);
  decoder.operands_left() > (result == nullptr ? 0 : 1) ? decoder.read(ptx::kB32)
                                                        : decoder.literal(0);
  result == nullptr ? decoder.literal(0) : decoder.read(ptx::kPred);
  // bar.arrive does not wait, so a lane could arrive twice before its siblings had arrived once.
  decoder.emit([](Warp& warp, const Op& op) { arrive_at_barrier(warp, op); },
               mode == Mode::arrive ? Convergence::live_lanes : Convergence::none);
  if (mode == Mode::arrive) return;

  decoder.read(generation);
  decoder.read(id, ptx::kB32);
  decoder
      .emit([](Warp& warp, const Op& op) {
        const uint32_t number = warp.uniform(op.args[1]);
        return wait_for_generation(warp, op, warp.cta().barrier(number),
                                   warp.cells<uint32_t>(op.args[0]),
                                   {.site = {},
                                    .kind = Sync::Kind::barrier_wait,
                                    .cta = warp.cta().rank(),
                                    .object = number,
                                    .order = MemoryOrder::acquire(Scope::cta)});
      })
      .explain_wait = [](Warp& warp, const Op& op, int lane) {
    const uint32_t number = warp.get(op.args[1], lane);
    return describe(warp.cta().barrier(number), fmt::format("barrier {}", number),
                    warp.cta().warps().size());
  };
  if (result != nullptr) emit_tally(decoder, *result, id);
}

// The two halves are separate instructions, so the generation lives in a slot of the program's.
Arg cluster_generation(Decoder& decoder) {
  decoder.take("aligned");
  return decoder.context().builder.constant("cluster generation", 1,
                                            [](const Warp&, int) { return 0; });
}

void decode_cluster_arrive(Decoder& decoder) {
  const MemoryOrder order = decoder.take_ordering(MemoryOrder::release(Scope::cluster));
  decoder.write(cluster_generation(decoder));
  decoder.emit([order](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes())
      warp.set_bits(op.args[0], lane, warp.cluster().barrier().generation());
    warp.cluster().arrive(warp.site(op), warp.active(), order);
  });
}

void decode_cluster_wait(Decoder& decoder) {
  const MemoryOrder order = decoder.take_ordering(MemoryOrder::acquire(Scope::cluster));
  decoder.read(cluster_generation(decoder));
  decoder
      .emit([order](Warp& warp, const Op& op) {
        return wait_for_generation(warp, op, warp.cluster().barrier(),
                                   warp.cells<uint32_t>(op.args[0]),
                                   {.site = {},
                                    .kind = Sync::Kind::barrier_wait,
                                    .object = Sync::kClusterBarrier,
                                    .order = order});
      })
      .explain_wait = [](Warp& warp, const Op&, int) {
    return describe(warp.cluster().barrier(), "the cluster's barrier",
                    warp.cluster().ctas().size() * warp.cta().warps().size());
  };
}

}  // namespace

InstructionGroup barrier_instructions() {
  return {{"bar", decode_barrier},
          {"barrier", decode_barrier},
          {"barrier.cluster.arrive", decode_cluster_arrive},
          {"barrier.cluster.wait", decode_cluster_wait}};
}

}  // namespace sim
