#include <cstring>

#include "sim/instructions/instruction_set.hpp"
#include "sim/units/mbarrier.hpp"

// cp.async, and the commit groups that it shares with the bulk copies and wgmma.
namespace sim {
namespace {

void decode_async_copy(Decoder& decoder) {
  const Caching caching = decoder.take_caching();
  const bool has_policy = decoder.take_cache_hints();
  const AddressOperand destination = decoder.address(decoder.take_space());
  const AddressOperand source = decoder.address(decoder.take_space());
  const auto bytes = static_cast<std::uint32_t>(decoder.next_immediate());
  decoder.require(bytes == 4 || bytes == 8 || bytes == 16, "it copies 4, 8 or 16 bytes");
  const bool is_limited = decoder.operands_left() > (has_policy ? 1 : 0);
  const bool by_predicate =
      is_limited && decoder.context().is_predicate(decoder.scope(), decoder.peek().name);
  is_limited ? decoder.read(ptx::kB32) : decoder.literal(bytes);
  if (has_policy) decoder.next();

  decoder.emit([=](Warp& warp, const Op& op) {
    struct Piece {
      Target to;
      Target from;
      std::uint32_t copied;
      int lane;
    };
    std::vector<Piece> pieces;
    for (const int lane : warp.lanes()) {
      const std::uint32_t limit = warp.get(op.args.back(), lane);
      const std::uint32_t copied = by_predicate ? (~limit & 1) * bytes : std::min(limit, bytes);
      pieces.push_back(
          {.to = resolve(warp, op, lane, destination, bytes, bytes),
           .from = copied == 0 ? Target{} : resolve(warp, op, lane, source, copied, bytes),
           .copied = copied,
           .lane = lane});
    }
    const Operation operation = warp.issue(warp.site(op), Unit::copy, [=](const Operation& self) {
      for (const Piece& piece : pieces) {
        if (piece.copied > 0)
          piece.from.read(self.site.warp->cluster(), piece.to.data, piece.copied);
        std::fill(piece.to.data + piece.copied, piece.to.data + bytes, std::byte{0});
      }
    });
    AccessLog reads(operation, Access::Kind::read, Proxy::generic, {.caching = caching});
    for (const Piece& piece : pieces) {
      if (piece.copied > 0) reads.add(piece.from.range(piece.copied), piece.lane);
    }
    reads.publish();
    AccessLog writes(operation, Access::Kind::write, Proxy::generic);
    for (const Piece& piece : pieces) writes.add(piece.to.range(bytes), piece.lane);
    writes.publish();
  });
}

void decode_copy_arrive(Decoder& decoder) {
  decoder.take_one({"b64"});
  const AddressOperand address = decoder.address(decoder.take_space());
  decoder.emit([address, counted = decoder.take("noinc")](Warp& warp, const Op& op) {
    std::vector<Mbarrier> barriers;
    for (const int lane : warp.lanes()) {
      barriers.emplace_back(warp, op, lane, address);
      if (!counted) barriers.back().expect_arrival();
    }
    warp.issue(warp.site(op), Unit::copy, [barriers](const Operation& self) {
      for (const Mbarrier& barrier : barriers) barrier.arrive(self.site, 1, self.id);
    });
  });
}

Convergence take_convergence(Decoder& decoder) {
  return decoder.take("sync") && decoder.take("aligned") ? Convergence::warp : Convergence::none;
}

template <Unit kUnit>
void decode_commit_group(Decoder& decoder) {
  decoder.emit([](Warp& warp, const Op&) { warp.commit_group(kUnit); }, take_convergence(decoder));
}

template <Unit kUnit>
void decode_wait_group(Decoder& decoder) {
  const bool awaits_writes = kUnit == Unit::bulk_store && !decoder.take("read");
  decoder.emit([=, open = decoder.next_immediate()](Warp& warp, const Op& op) {
    warp.wait_groups(op, kUnit, open, awaits_writes);
    return awaits_writes && warp.cluster().has_deferred_changes() ? Flow::defer : Flow::next;
  });
}

void decode_wait_all(Decoder& decoder) {
  decoder.emit([](Warp& warp, const Op& op) {
    warp.commit_group(Unit::copy);
    warp.wait_groups(op, Unit::copy, 0);
  });
}

}  // namespace

InstructionGroup async_copy_instructions() {
  return {
      {"cp.async", decode_async_copy},
      {"cp.async.mbarrier.arrive", decode_copy_arrive},
      {"cp.async.commit_group", decode_commit_group<Unit::copy>},
      {"cp.async.wait_group", decode_wait_group<Unit::copy>},
      {"cp.async.wait_all", decode_wait_all},
      {"cp.async.bulk.commit_group", decode_commit_group<Unit::bulk_store>},
      {"cp.async.bulk.wait_group", decode_wait_group<Unit::bulk_store>},
      {"wgmma.commit_group", decode_commit_group<Unit::wgmma>},
  };
}

}  // namespace sim
