// The forms that need a cluster: TMA, distributed shared memory and mbarriers.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/silicon/forms.hpp"

namespace silicon {
namespace {

using Forms = std::vector<Form>;
using Place = std::vector<int>;
using std::string;

struct Element {
  const char* name;
  CUtensorMapDataType type;
  unsigned bytes;
  Inputs inputs;
};

constexpr Element kU8{"u8", CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, Inputs::integers};
constexpr Element kU16{"u16", CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, Inputs::integers};
constexpr Element kU32{"u32", CU_TENSOR_MAP_DATA_TYPE_UINT32, 4, Inputs::integers};
constexpr Element kS32{"s32", CU_TENSOR_MAP_DATA_TYPE_INT32, 4, Inputs::integers};
constexpr Element kU64{"u64", CU_TENSOR_MAP_DATA_TYPE_UINT64, 8, Inputs::integers};
constexpr Element kS64{"s64", CU_TENSOR_MAP_DATA_TYPE_INT64, 8, Inputs::integers};
constexpr Element kF16{"f16", CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, Inputs::f16};
constexpr Element kBf16{"bf16", CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, Inputs::bf16};
constexpr Element kF32{"f32", CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4, Inputs::f32};
constexpr Element kF32Ftz{"f32.ftz", CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ, 4, Inputs::f32};
constexpr Element kTf32{"tf32", CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 4, Inputs::f32};
constexpr Element kTf32Ftz{"tf32.ftz", CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ, 4, Inputs::f32};
constexpr Element kF64{"f64", CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8, Inputs::f64};

// Gives up after a while, so that a wrong byte count shows in `done` and does not hang the card.
string await(std::size_t bytes, const char* who = "first") {
  return fmt::format(
      "@!{0} bra over; mbarrier.arrive.expect_tx.shared.b64 _, [bar], {1};"
      "again: nanosleep.u32 1000; mbarrier.test_wait.parity.shared.b64 done, [bar], 0; add.u32 "
      "tries, tries, 1;"
      "setp.lt.and.u32 p, tries, 2000, !done; @p bra again; over:",
      who, bytes);
}

constexpr const char* kAwaitStores = "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;";
constexpr const char* kSignal = "mbarrier::complete_tx::bytes";

// 50 rows, of 240 bytes each, that lie 272 apart.
Box matrix(const Element& element, unsigned row_bytes, unsigned rows, int swizzle = 0) {
  return {.type = element.type,
          .extents = {240 / element.bytes, 50},
          .strides = {272},
          .box = {row_bytes / element.bytes, rows},
          .swizzle = swizzle};
}

string name_of(const string& verb, const Element& element, const Box& box, const Place& place,
               int offset) {
  return fmt::format("tma {} {} [{}] by [{}] of [{}] at ({}), swizzle {}{}, shared + {}", verb,
                     element.name, fmt::join(box.box, " "), fmt::join(box.steps, " "),
                     fmt::join(box.extents, " "), fmt::join(place, " "), box.swizzle,
                     box.fills_with_nan ? ", NaN" : "", offset);
}

void add_load(Forms& forms, const Element& element, const Box& box, const Place& place,
              int offset = 0) {
  std::size_t bytes = element.bytes;
  for (std::size_t i = 0; i < box.box.size(); ++i)
    bytes *= i < box.steps.size() ? (box.box[i] + box.steps[i] - 1) / box.steps[i] : box.box[i];
  forms.push_back({name_of("load", element, box, place, offset), element.inputs,
                   fmt::format("@first cp.async.bulk.tensor.{}d.shared::cluster.global.{} "
                               "[shared+{}], [map, {{{}}}], [bar]; {}",
                               place.size(), kSignal, offset, fmt::join(place, ", "), await(bytes)),
                   box});
}

// `reduction` is empty for a plain store.
void add_store(Forms& forms, const Element& element, const Box& box, const Place& place,
               const string& reduction = "", int offset = 0) {
  forms.push_back({name_of("store" + reduction, element, box, place, offset), element.inputs,
                   fmt::format("@first cp{}.async.bulk.tensor.{}d.global.shared::cta{}.bulk_group "
                               "[map, {{{}}}], [shared+{}]; {}",
                               reduction.empty() ? "" : ".reduce", place.size(), reduction,
                               fmt::join(place, ", "), offset, kAwaitStores),
                   box});
}

void add_swizzles(Forms& forms) {
  for (int swizzle = 0; swizzle < 4; ++swizzle) {
    for (const unsigned row_bytes : {16, 32, 48, 64, 128}) {
      if (swizzle != 0 && row_bytes > 16U << swizzle) continue;
      const Box box = matrix(kU16, row_bytes, 19, swizzle);
      add_load(forms, kU16, box, {8, 3});
      add_load(forms, kU16, box, {-8, -5}, 384);
      add_load(forms, kU16, box, {112, 40}, 128);
      add_store(forms, kU16, box, {8, 3});
      add_store(forms, kU16, box, {112, 40}, "", 640);
    }
  }
}

void add_axes(Forms& forms) {
  for (std::size_t rank = 1; rank <= 5; ++rank) {
    const auto cut = [](auto list, std::size_t size) {
      list.resize(size);
      return list;
    };
    Box box{.type = kU8.type,
            .extents = cut(std::vector<cuuint64_t>{45, 5, 4, 3, 3}, rank),
            .strides = cut(std::vector<cuuint64_t>{48, 256, 1040, 3200}, rank - 1),
            .box = cut(std::vector<cuuint32_t>{32, 3, 4, 2, 3}, rank),
            .swizzle = static_cast<int>(rank % 2)};
    add_load(forms, kU8, box, cut(Place{16, -1, 1, 2, -1}, rank));
    add_load(forms, kU8, box, cut(Place{64, 0, 0, 0, 0}, rank));
    add_store(forms, kU8, box, cut(Place{0, 3, 1, 2, 1}, rank));
    add_store(forms, kU8, box, cut(Place{16, 3, 1, 2, 1}, rank));
    box.steps = cut(std::vector<cuuint32_t>{1, 2, 3, 1, 2}, rank);
    add_load(forms, kU8, box, cut(Place{0, 1, -1, 0, 0}, rank));
    add_store(forms, kU8, box, cut(Place{0, 1, 0, 0, 0}, rank));
  }
}

void add_types(Forms& forms) {
  for (const Element& element : {kF16, kBf16, kF32, kF32Ftz, kTf32, kTf32Ftz, kF64}) {
    Box box = matrix(element, 128, 60);
    box.fills_with_nan = true;
    add_load(forms, element, box, {static_cast<int>(128 / element.bytes), -2});
    add_store(forms, element, box, {0, 0});
  }
}

void add_reductions(Forms& forms) {
  const auto add = [&](const string& operation, std::initializer_list<Element> elements,
                       bool on_bits = false) {
    for (const Element& element : elements) {
      add_store(forms, element, matrix(element, 128, 60, 3),
                {static_cast<int>(128 / element.bytes), 2}, operation);
      const string type = on_bits ? fmt::format("b{}", 8 * element.bytes) : element.name;
      const string tail = fmt::format(
          "{}{}.{}", operation, operation == ".add" && element.bytes == 2 ? ".noftz" : "", type);
      if (element.type == kF32Ftz.type) continue;
      forms.push_back({"bulk reduce" + tail, element.inputs,
                       fmt::format("@first cp.reduce.async.bulk.global.shared::cta.bulk_group{} "
                                   "[tensor+32], [shared], 8192; {}",
                                   tail, kAwaitStores),
                       Box{}});
      if (element.inputs != Inputs::integers || element.bytes == 8) continue;
      forms.push_back({"bulk reduce to peer" + tail, element.inputs,
                       fmt::format("@first cp.reduce.async.bulk.shared::cluster.shared::cta.{}{} "
                                   "[peer], [shared+16], 4096, [peer_bar];"
                                   "setp.eq.and.u32 p, rank, 1, p; {}",
                                   kSignal, tail, await(4096, "p")),
                       Box{}});
    }
  };
  add(".add", {kU32, kS32, kU64, kF16, kBf16, kF32, kF32Ftz, kF64});
  for (const string operation : {".min", ".max"})
    add(operation, {kU32, kS32, kU64, kS64, kF16, kBf16});
  for (const string operation : {".inc", ".dec"}) add(operation, {kU32});
  for (const string operation : {".and", ".or", ".xor"}) add(operation, {kU32, kU64}, true);
}

void add_edits(Forms& forms) {
  const auto add = [&](const string& name, std::initializer_list<const char*> edits,
                       const char* place, std::size_t bytes) {
    string statements =
        "setp.lt.u32 p, thread, 32; setp.eq.and.u32 p, rank, 0, p; @!p bra edited;"
        "mad.wide.u32 from, thread, 4, map; ld.b32 a32, [from]; mov.u32 b32, spare; mad.lo.u32 "
        "b32, thread, 4, b32;"
        "st.shared.b32 [b32], a32; bar.warp.sync -1; add.u64 a64, tensor, 544;";
    for (const string edit : edits) {
      statements += fmt::format(
          "@first tensormap.replace.tile.{}.shared::cta.b1024.{} [spare],{};",
          edit.substr(0, edit.find(' ')),
          edit.starts_with("global_address") || edit.starts_with("global_stride") ? "b64" : "b32",
          edit.substr(edit.find(' ')));
    }
    statements += fmt::format(
        "bar.warp.sync -1; "
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
        "[spare_map], [spare], 128;"
        "fence.proxy.tensormap::generic.acquire.gpu [spare_map], 128;"
        "@first cp.async.bulk.tensor.{}d.shared::cluster.global.{} [shared], [spare_map, {{{}}}], "
        "[bar]; edited: {}",
        1 + std::ranges::count(string(place), ','), kSignal, place, await(bytes));
    forms.push_back({"tensormap.replace " + name, Inputs::f16, statements, matrix(kF16, 64, 16)});
  };
  add("address, extents and stride",
      {"global_address a64", "global_dim 0, 24", "global_dim 1, 9", "global_stride 0, 96"}, "8, 2",
      1024);
  add("box and swizzle", {"box_dim 0, 64", "box_dim 1, 11", "swizzle_mode 3"}, "0, 45", 1408);
  add("type, fill and step",
      {"elemtype 7", "global_dim 0, 30", "fill_mode 1", "element_stride 1, 2"}, "4, 40", 1024);
  add("rank",
      {"rank 2", "global_dim 2, 2", "global_stride 1, 32", "box_dim 2, 3", "element_stride 2, 1"},
      "0, 1, 0", 3072);
}

void add_cluster(Forms& forms) {
  const auto add = [&](const string& name, const string& statements, const Box& box = {}) {
    forms.push_back({name, Inputs::integers, statements, box});
  };
  const string load = fmt::format("@first cp.async.bulk.shared::cluster.global.{}", kSignal);
  add("bulk load", load + " [shared+48], [tensor+16], 1008, [bar];" + await(1008));
  add("bulk multicast",
      load + ".multicast::cluster [shared+48], [tensor+16], 1008, [bar], 3;" + await(1008, "p"));
  add("bulk store",
      fmt::format(
          "@first cp.async.bulk.global.shared::cta.bulk_group [tensor+80], [shared+16], 496; {}",
          kAwaitStores));
  add("bulk to peer", fmt::format("@p cp.async.bulk.shared::cluster.shared::cta.{} [peer+4096], "
                                  "[shared+16], 2000, [peer_bar]; {}",
                                  kSignal, await(2000, "p")));
  add("tma multicast",
      fmt::format("@first cp.async.bulk.tensor.2d.shared::cluster.global.{}.multicast::cluster "
                  "[shared+1024], [map, {{96, 41}}], [bar], 3; {}",
                  kSignal, await(1024, "p")),
      matrix(kU16, 64, 16, 2));
  const string place = "mad.lo.u32 peer, thread, 64, peer;";
  add("st.async",
      fmt::format("{} st.async.weak.shared::cluster.{}.v2.b64 [peer], {{a64, b64}}, [peer_bar]; {}",
                  place, kSignal, await(2048, "p")));
  for (const string operation : {"add.u32", "min.s32", "inc.u32", "xor.b32"}) {
    add("red.async." + operation,
        fmt::format(
            "{} red.async.relaxed.cluster.shared::cluster.{}.{} [peer], a32, [peer_bar]; {}", place,
            kSignal, operation, await(512, "p")));
  }
  add("ld, st and atom on the peer",
      place +
          "ld.shared::cluster.b64 r64, [peer]; st.shared::cluster.b32 [peer+8], a32; "
          "atom.shared::cluster.add.u32 r32, [peer+16], b32;");
  add("cluster registers",
      "mov.u32 r32, %cluster_nctarank; mov.u32 a32, %cluster_ctaid.x; "
      "getctarank.shared::cluster.u32 b32, peer; mov.b64 r64, {a32, b32};");
  const string note =
      "mbarrier.test_wait.parity.shared.b64 done, [bar], 0; selp.b32 a32, 1, 0, done; mad.lo.u32 "
      "r32, r32, 2, a32;";
  add("mbarrier counts",
      fmt::format(
          "@!p bra over; mbarrier.inval.shared.b64 [bar]; mbarrier.init.shared.b64 [bar], 3;"
          "mbarrier.arrive.noComplete.shared.b64 a64, [bar], 1; mbarrier.pending_count.b64 b32, "
          "a64; cvt.u64.u32 r64, b32; {0}"
          "mbarrier.expect_tx.relaxed.cta.shared.b64 [bar], 48; mbarrier.arrive.shared.b64 _, "
          "[bar]; mbarrier.arrive_drop.shared.b64 a64, [bar]; {0}"
          "mbarrier.complete_tx.relaxed.cta.shared.b64 [bar], 48; {0} mbarrier.arrive.shared.b64 "
          "_, [bar]; {0}"
          "mbarrier.arrive.shared.b64 a64, [bar]; {0} mbarrier.test_wait.shared.b64 done, [bar], "
          "a64; over:",
          note));
}

}  // namespace

std::vector<Form> copy_forms() {
  Forms forms;
  for (const auto add : {add_swizzles, add_axes, add_types, add_reductions, add_edits, add_cluster})
    add(forms);
  return forms;
}

}  // namespace silicon
