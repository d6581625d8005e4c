#include <fmt/core.h>

#include <cstring>
#include <memory>

#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/reduction.hpp"
#include "sim/units/mbarrier.hpp"
#include "sim/units/shared_span.hpp"

// The copies of the TMA unit: runs of bytes, and boxes of tensors. Each thread issues its own.
namespace sim {
namespace {

using std::uint32_t;

constexpr uint32_t kChunk = SharedSpan::kChunk;
constexpr uint32_t kBoxAlignment = 128;

Target target_of(const Site& site, const AddressOperand& address, uint32_t bytes,
                 uint32_t alignment) {
  return resolve(*site.warp, *site.op, first_lane(site.lanes), address, bytes, alignment);
}

uint32_t word_of(const Site& site, int arg) {
  return site.warp->get(site.op->args[arg], first_lane(site.lanes));
}

// The copy goes on all the same, so that the rest of the kernel is checked.
void check_space(const Site& site, Space space) {
  Cluster& cluster = site.warp->cluster();
  if ((space != Space::local && space != Space::shared) ||
      !cluster.is_first("illegal-tensor-map", site.op))
    return;
  cluster.report(
      {.rule = "illegal-tensor-map",
       .message = fmt::format(
           "the tensor map is in {} memory, which TMA cannot read, so the kernel faults",
           space == Space::local ? "local" : "shared"),
       .parties = {site.party()},
       .fix = space == Space::local
                  ? "declare the kernel's parameter const __grid_constant__, and pass the map on "
                    "by reference"
                  : "copy it to global memory with tensormap.cp_fenceproxy, and use that copy"});
}

// `[map, {x, y, ...}]`
struct BoxOperand {
  AddressOperand map;
  int rank;
  bool picks_rows;
  bool is_im2col;
  int offsets_arg = -1;  // Of a load for im2col.

  [[nodiscard]] int coordinates() const { return picks_rows ? 5 : rank; }
  [[nodiscard]] Target map_bytes(const Site& site) const {
    return target_of(site, map, TensorMap::kBytes, 64);
  }

  [[nodiscard]] std::shared_ptr<const TensorBox> find(const Site& site, bool is_store) const {
    TensorMap::Bytes contents;
    map_bytes(site).read(site.warp->cluster(), &contents, sizeof contents);
    TensorBox::Place place{
        .rank = rank, .picks_rows = picks_rows, .is_store = is_store, .is_im2col = is_im2col};
    for (int i = 0; offsets_arg >= 0 && i < rank - 2; ++i)
      place.offsets[i] = word_of(site, offsets_arg + i);
    for (int i = 0; i < coordinates(); ++i)
      place.coordinates[i] = static_cast<std::int32_t>(word_of(site, map.arg + 1 + i));
    return std::make_shared<const TensorBox>(TensorMap::decode(contents), place,
                                             *site.warp->cluster().launch().memory);
  }

  void log(const Operation& operation) const {
    check_space(operation.site, map_bytes(operation.site).space);
    AccessLog(operation, Access::Kind::read, Proxy::async, {.role = Role::tensor_map})
        .add(map_bytes(operation.site).range(TensorMap::kBytes))
        .publish();
  }
};

BoxOperand take_box(Decoder& decoder) {
  decoder.take_one({"global"});
  const bool picks_rows =
      decoder.take_any({"tile", "tile::gather4", "tile::scatter4"}).value_or(0) != 0;
  const bool is_im2col = decoder.take_any({"im2col", "im2col_no_offs"}).has_value();
  const int rank = 1 + decoder.take_one({"1d", "2d", "3d", "4d", "5d"});
  decoder.require(!is_im2col || rank >= 3, "im2col needs three axes or more");
  decoder.require(!picks_rows || rank == 2, "gather4 and scatter4 need two axes");
  const ptx::Operand& operand = decoder.next();
  const BoxOperand box{.map = decoder.address(operand, Space::generic),
                       .rank = rank,
                       .picks_rows = picks_rows,
                       .is_im2col = is_im2col};
  decoder.require(
      operand.parts.size() == 2 && std::ssize(operand.parts[1].parts) == box.coordinates(),
      "it has the wrong number of coordinates");
  for (const ptx::Operand& coordinate : operand.parts[1].parts) decoder.read(coordinate, ptx::kB32);
  return box;
}

AccessLog log_of_store(const Operation& operation, bool reduces) {
  return {operation,
          reduces ? Access::Kind::update : Access::Kind::write,
          Proxy::async,
          {.is_strong = reduces}};
}

// What a store will write, for the checks. Empty if none is watching, or if the store reduces.
Bytes values_of_store(const SharedSpan& source, bool reduces) {
  return reduces || !source.owner().cluster().is_watched(Space::global) ? Bytes{} : source.read();
}

// `values` has the box's rows for a store that does not reduce, and is otherwise empty.
void log_global(AccessLog log, const TensorBox& box, const Bytes& values = {}) {
  if (!log.wants(Space::global)) return;
  box.for_each_run([&](std::uint64_t address, uint32_t offset, uint32_t size) {
    log.add({.begin = address,
             .end = address + size,
             .values = values.empty() ? nullptr : &values[offset]});
  });
  log.publish();
}

void check_overrun(const Site& site, const TensorBox& box) {
  Cluster& cluster = site.warp->cluster();
  if (!cluster.launch().options.checks || box.overrun_bytes() == 0 ||
      !cluster.is_first("tma-store-overrun", site.op))
    return;
  cluster.report(
      {.rule = "tma-store-overrun",
       .severity = Severity::warning,
       .message = fmt::format("a TMA store overwrites the {} bytes that follow each row of the "
                              "tensor, because it writes the whole 16 bytes in which a row ends",
                              box.overrun_bytes()),
       .parties = {site.party()},
       .fix = "make the tensor's rows a multiple of 16 bytes long, or store their ends with "
              "ordinary instructions"});
}

// The operands that say which CTAs receive a load, and where it signals.
struct Delivery {
  AddressOperand barrier;
  int mask_arg;  // -1 without multicast.
  bool may_signal_peer;

  // Issues an operation for each receiver, which `fill(destination)` completes. Returns the one
  // that stands for the read of the source: that of the issuer's own CTA, if it receives.
  Operation issue(const Site& site, const SharedSpan& span, Access::Kind kind,
                  const std::function<void(const SharedSpan&)>& fill) const {
    Cluster& cluster = site.warp->cluster();
    const Mbarrier named(*site.warp, *site.op, first_lane(site.lanes), barrier);
    const uint32_t receivers =
        mask_arg < 0 ? 1U << span.owner().rank() : word_of(site, mask_arg) & 0xFFFF;
    if (receivers == 0) throw Fault("illegal-operand", "a multicast's mask names no CTA");
    Operation reader;
    for (const int rank : SetBits(receivers)) {
      const SharedSpan destination = span.in(cluster.cta(rank));
      const int signalled = may_signal_peer ? (rank & ~1) | (named.owner().rank() & 1) : rank;
      const Mbarrier done = mask_arg < 0 ? named : named.in(cluster.cta(signalled));
      // The copy may land at any time from now on. Poison makes a late reader's results wrong.
      if (kind == Access::Kind::write) destination.poison();
      const Operation operation =
          site.warp->issue(site, Unit::bulk_load, [=](const Operation& self) {
            fill(destination);
            done.complete_bytes(self.site, destination.bytes(), self.id);
          });
      destination.log(operation, kind);
      if (reader.id == 0 || rank == site.cta()) reader = operation;
    }
    return reader;
  }
};

// The offsets of an im2col `box` come between the barrier and the mask.
Delivery take_delivery(Decoder& decoder, Space space, BoxOperand* box = nullptr) {
  const bool may_signal_peer = decoder.take_cta_group() == 2;
  const AddressOperand barrier = decoder.address(may_signal_peer ? Space::shared_cluster : space);
  if (box != nullptr && box->is_im2col) {
    const auto offsets = decoder.next_parts();
    decoder.require(std::ssize(offsets) == box->rank - 2, "it has the wrong number of offsets");
    box->offsets_arg = barrier.arg + 1;
    for (const ptx::Operand& offset : offsets) decoder.read(offset, ptx::kB16);
  }
  return {.barrier = barrier,
          .mask_arg = decoder.take_any({"multicast::cluster", "multicast::cluster::16b"})
                          ? decoder.read(ptx::kB16)
                          : -1,
          .may_signal_peer = may_signal_peer};
}

// Other clusters may reduce into the same bytes, so a reduction lands between rounds.
Operation issue_store(const Site& site, const SharedSpan& source, bool reduces,
                      const std::function<void(const Bytes&)>& deliver) {
  const Operation operation = site.warp->issue(site, Unit::bulk_store, [=](const Operation&) {
    reduces ? site.warp->cluster().defer([deliver, data = source.read()] { deliver(data); })
            : deliver(source.read());
  });
  source.log(operation, Access::Kind::read);
  return operation;
}

void emit_per_thread(Decoder& decoder, const auto& copy) {
  decoder.emit([copy](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) copy(warp.site(op, lane));
  });
}

void skip_cache_policy(Decoder& decoder) {
  if (decoder.take_cache_hints()) decoder.next();
}

bool take_is_store(Decoder& decoder) {
  return decoder.take_one({"mbarrier::complete_tx::bytes", "bulk_group"}) == 1;
}

// `[to], [from], size`
struct Run {
  AddressOperand to;
  AddressOperand from;

  [[nodiscard]] uint32_t bytes(const Site& site) const {
    const uint32_t size = word_of(site, from.arg + 1);
    if (size % kChunk != 0)
      throw Fault("illegal-operand",
                  fmt::format("a bulk copy's size is {} but must be a multiple of 16", size));
    return size;
  }
};

void emit_run_store(Decoder& decoder, const Run& run, const std::optional<Reduction>& reduction) {
  skip_cache_policy(decoder);
  const int mask_arg = decoder.take("cp_mask") ? decoder.read(ptx::kB16) : -1;
  emit_per_thread(decoder, [=](const Site& site) {
    const uint32_t bytes = run.bytes(site);
    const uint32_t mask = mask_arg < 0 ? 0xFFFF : word_of(site, mask_arg);
    const Target to = target_of(site, run.to, bytes, kChunk);
    if (to.space != Space::global)
      throw Fault("illegal-operand", "a bulk copy with .bulk_group must go to global memory");
    const SharedSpan from(target_of(site, run.from, bytes, kChunk), bytes);
    const Operation operation =
        issue_store(site, from, reduction.has_value(), [=](const Bytes& data) {
          if (reduction) return reduction->apply(to.data, data);
          StoreBuffer& stores = site.warp->cluster().stores();
          if (mask == 0xFFFF) return stores.write(to.address, data.data(), bytes);
          for (uint32_t i = 0; i < bytes; ++i) {
            if ((mask >> i % kChunk & 1) != 0) stores.write(to.address + i, &data[i], 1);
          }
        });
    const Bytes values = values_of_store(from, reduction.has_value());
    AccessLog log = log_of_store(operation, reduction.has_value());
    const uint32_t step = mask == 0xFFFF ? bytes : 1;
    for (uint32_t i = 0; i < bytes; i += step) {
      if ((mask >> i % kChunk & 1) == 0) continue;
      log.add({.begin = to.address + i,
               .end = to.address + i + step,
               .values = values.empty() ? nullptr : &values[i]});
    }
    log.publish();
  });
}

void emit_run_load(Decoder& decoder, const Run& run, const std::optional<Reduction>& reduction) {
  const Delivery delivery = take_delivery(decoder, run.to.space);
  skip_cache_policy(decoder);
  emit_per_thread(decoder, [=](const Site& site) {
    const uint32_t bytes = run.bytes(site);
    const Target from = target_of(site, run.from, bytes, kChunk);
    const SharedSpan to(target_of(site, run.to, bytes, kChunk), bytes);
    const Operation operation =
        delivery.issue(site, to, reduction ? Access::Kind::update : Access::Kind::write,
                       [=](const SharedSpan& destination) {
                         Bytes data = reduction ? destination.read() : Bytes(bytes);
                         if (reduction) {
                           reduction->apply(data.data(), {from.data, bytes});
                         } else if (bytes > 0) {
                           from.read(site.warp->cluster(), data.data(), bytes);
                         }
                         destination.write(data);
                       });
    AccessLog(operation, Access::Kind::read, Proxy::async).add(from.range(bytes)).publish();
  });
}

template <bool kReduces>
void decode_run(Decoder& decoder) {
  const bool is_store = take_is_store(decoder);
  std::optional<Reduction> reduction;
  if (kReduces) {
    decoder.take("noftz");
    const auto operation = Reduction::take_operation(decoder);
    reduction.emplace(operation, decoder.take_type());
    reduction->is_global = is_store;
    reduction->keeps_subnormals = true;
  }
  const Run run{.to = decoder.address(decoder.take_space()),
                .from = decoder.address(decoder.take_space())};
  decoder.read(ptx::kB32);
  is_store ? emit_run_store(decoder, run, reduction) : emit_run_load(decoder, run, reduction);
}

void emit_box_store(Decoder& decoder, std::optional<Reduction::Operation> reduce) {
  const BoxOperand to = take_box(decoder);
  const AddressOperand from = decoder.address(decoder.take_space());
  skip_cache_policy(decoder);
  emit_per_thread(decoder, [=](const Site& site) {
    const auto box = to.find(site, true);
    if (box->map().element > TensorMap::Element::b4x16)
      throw Unsupported("a store of padded elements is not modelled");
    std::optional<Reduction> reduction;
    if (reduce) {
      reduction.emplace(*reduce, box->map().element_type()).is_global = true;
      reduction->keeps_subnormals = box->map().element != TensorMap::Element::f32_ftz &&
                                    box->map().element != TensorMap::Element::tf32_ftz;
    }
    const SharedSpan source(target_of(site, from, 0, kBoxAlignment), *box);
    const Operation operation =
        issue_store(site, source, reduce.has_value(), [=](const Bytes& data) {
          box->for_each_run([&](std::uint64_t address, uint32_t offset, uint32_t size) {
            if (reduction)
              return reduction->apply(GlobalMemory::storage(address), {&data[offset], size});
            site.warp->cluster().stores().write(address, &data[offset], size);
          });
        });
    to.log(operation);
    log_global(log_of_store(operation, reduce.has_value()), *box,
               values_of_store(source, reduce.has_value()));
    check_overrun(site, *box);
  });
}

void decode_box(Decoder& decoder) {
  if (take_is_store(decoder)) {
    emit_box_store(decoder, std::nullopt);
    return;
  }
  const AddressOperand to = decoder.address(decoder.take_space());
  BoxOperand from = take_box(decoder);
  const Delivery delivery = take_delivery(decoder, to.space, &from);
  skip_cache_policy(decoder);
  emit_per_thread(decoder, [=](const Site& site) {
    const auto box = from.find(site, false);
    const Operation operation =
        delivery.issue(site, SharedSpan(target_of(site, to, 0, kBoxAlignment), *box),
                       Access::Kind::write, [box](const SharedSpan& destination) {
                         destination.write(box->gather(destination.owner().cluster().stores()));
                       });
    from.log(operation);
    log_global({operation, Access::Kind::read, Proxy::async}, *box);
  });
}

void decode_box_reduction(Decoder& decoder) {
  decoder.take_one({"bulk_group"});
  emit_box_store(decoder, Reduction::take_operation(decoder));
}

void decode_bulk_prefetch(Decoder& decoder) {
  decoder.take_any({"1d", "2d", "3d", "4d", "5d"});
  for (const char* modifier : {"tensor", "L2", "global", "tile", "tile::gather4", "im2col"})
    decoder.take(modifier);
  decoder.take_cache_hints();
  ignore_operands(decoder);
}

}  // namespace

InstructionGroup bulk_copy_instructions() {
  return {{"cp.async.bulk", decode_run<false>},
          {"cp.reduce.async.bulk", decode_run<true>},
          {"cp.async.bulk.tensor", decode_box},
          {"cp.reduce.async.bulk.tensor", decode_box_reduction},
          {"cp.async.bulk.prefetch", decode_bulk_prefetch}};
}

}  // namespace sim
