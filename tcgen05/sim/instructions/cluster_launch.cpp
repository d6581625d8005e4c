#include <cstring>

#include "sim/instructions/instruction_set.hpp"
#include "sim/units/mbarrier.hpp"

// Cluster launch control, by which a running cluster takes over the work of one that has not
// started.
namespace sim {
namespace {

struct Response {
  Extents first_cta;
  std::uint32_t cancelled;
};

void decode_try_cancel(Decoder& decoder) {
  decoder.take("async");
  decoder.take("mbarrier::complete_tx::bytes");
  decoder.take_one({"b128"});
  const Space space = decoder.take_space();
  const AddressOperand destination = decoder.address(space);
  const AddressOperand barrier = decoder.address(space);
  decoder.emit([=, multicast = decoder.take("multicast::cluster::all")](Warp& warp, const Op& op) {
    Cluster& cluster = warp.cluster();
    if (cluster.between_rounds() == nullptr) return Flow::defer;
    for (const int lane : warp.lanes()) {
      const auto taken = cluster.between_rounds()->take();
      const Response response{.first_cta = cluster.launch().cta_index(taken.value_or(0), 0),
                              .cancelled = taken ? 1U : 0U};
      for (Cta& cta : cluster.ctas()) {
        if (!multicast && &cta != &warp.cta()) continue;
        const Target target = resolve(warp, op, lane, destination, sizeof response, sizeof response)
                                  .in(cta, sizeof response);
        const Operation operation = warp.issue(
            {.warp = &warp, .op = &op, .lanes = lane_bit(lane)}, Unit::bulk_load,
            [=, done = Mbarrier(warp, op, lane, barrier).in(cta)](const Operation& self) {
              std::memcpy(target.data, &response, sizeof response);
              done.complete_bytes(self.site, sizeof response, self.id);
            });
        AccessLog(operation, Access::Kind::write, Proxy::async)
            .add(target.range(sizeof response))
            .publish();
      }
    }
    return Flow::next;
  });
}

void decode_query_cancel(Decoder& decoder) {
  constexpr int kFirstWords[] = {0, 0, 1, 2, 3};
  const int first_word =
      kFirstWords[decoder.take_one({"get_first_ctaid", "get_first_ctaid::x", "get_first_ctaid::y",
                                    "get_first_ctaid::z", "is_canceled"})];
  const int count = decoder.take_vector();
  const ptx::Type type = decoder.take_type();
  const auto results = decoder.next_parts();
  decoder.require(std::ssize(results) == count && first_word + count <= 4,
                  "its vector has the wrong length");
  for (const ptx::Operand& result : results) decoder.write(result, type);
  decoder.take_one({"b128"});
  decoder.read(ptx::kB128);
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      for (int i = 0; i < count; ++i) {
        const int word = first_word + i;
        warp.set_bits(op.args[i], lane,
                      warp.bits(op.args.back(), lane + word / 2 * kWarpLanes) >> word % 2 * 32);
      }
    }
  });
}

}  // namespace

InstructionGroup cluster_launch_instructions() {
  return {{"clusterlaunchcontrol.try_cancel", decode_try_cancel},
          {"clusterlaunchcontrol.query_cancel", decode_query_cancel}};
}

}  // namespace sim
