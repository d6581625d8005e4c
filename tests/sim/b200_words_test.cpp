// Feeds operands that San Francisco Tensor Company ran on a B200 through tcgen05.mma.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using std::string;
using std::uint32_t;
using Json = nlohmann::json;

// Where the operands lie among the machine's words.
constexpr int kA = 0;
constexpr int kB = 8;
constexpr int kCells = 24;  // D, a gap, the metadata, and the two scales.

struct Element {
  uint32_t code;
  int bits;
  bool is_padded;
};

Element element_of(const string& kind, const string& type) {
  const std::map<string, std::pair<uint32_t, int>> types{
      {"f16", {0, 16}}, {"bf16", {1, 16}}, {"tf32", {2, 32}}, {"u8", {0, 8}},   {"s8", {1, 8}},
      {"e4m3", {0, 8}}, {"e5m2", {1, 8}},  {"e2m3", {3, 6}},  {"e3m2", {4, 6}}, {"e2m1", {5, 4}}};
  if (kind.starts_with("mxf4")) return {.code = 1, .bits = 4, .is_padded = false};
  const auto [code, bits] = types.at(type);
  return {.code = code, .bits = bits, .is_padded = bits < 8};
}

std::vector<uint32_t> values_of(const Json& vector, const char* field) {
  std::istringstream list(vector.value(field, ""));
  std::vector<uint32_t> values;
  for (uint32_t value = 0; list >> std::hex >> value;) values.push_back(value);
  return values;
}

void pack(const std::vector<uint32_t>& values, const Element& element, uint32_t* words) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t first =
        element.is_padded ? i / 16 * 128 + i % 16 * element.bits : i * element.bits;
    for (int bit = 0; bit < element.bits; ++bit)
      words[(first + bit) / 32] |= (values[i] >> bit & 1) << (first + bit) % 32;
  }
}

// Each two bits of the metadata pick one of four values, or one of four pairs.
std::vector<uint32_t> compressed(const std::vector<uint32_t>& dense,
                                 const std::vector<uint32_t>& metadata) {
  if (metadata.empty()) return dense;
  const std::size_t run = dense.size() / 64;
  std::vector<uint32_t> kept;
  for (std::size_t i = 0; i < 32; ++i) {
    const std::size_t place = i / 2 * 4 + (metadata[i / 16] >> i % 16 * 2 & 3);
    for (std::size_t j = 0; j < run; ++j) kept.push_back(dense[place * run + j]);
  }
  return kept;
}

uint32_t run_mma(const Json& vector) {
  const Element a = element_of(vector["kind"], vector["a_type"]);
  const Element b = element_of(vector["kind"], vector["b_type"]);
  const auto metadata = values_of(vector, "sparse_metadata");
  const std::size_t scales = values_of(vector, "scale_a").size();
  support::PtxMachine machine;
  pack(compressed(values_of(vector, "a"), metadata), a, &machine.words[kA]);
  pack(values_of(vector, "b"), b, &machine.words[kB]);
  machine.words[kCells] = values_of(vector, "c").at(0);
  std::ranges::copy(metadata, &machine.words[kCells + 2]);
  pack(values_of(vector, "scale_a"), {.code = 0, .bits = 8, .is_padded = false},
       &machine.words[kCells + 4]);
  pack(values_of(vector, "scale_b"), {.code = 0, .bits = 8, .is_padded = false},
       &machine.words[kCells + 5]);

  const std::map<string, uint32_t> sums{{"f16", 0}, {"f32", 1}, {"s32", 2}};
  const uint32_t descriptor = 0x08020000 | a.code << 7 | b.code << 10 | (metadata.empty() ? 0 : 4) |
                              (vector.value("saturate", false) ? 8 : 0) |
                              (scales == 0 ? sums.at(vector["d_type"]) << 4 : 0) |
                              (vector.value("scale_type", "") == "ue8m0" ? 1 << 23 : 0);
  // The rows are chunks of 16 bytes, 128 apart, of which only row 0 is not zero.
  const string mma = fmt::format(
      "tcgen05.mma{}.cta_group::1.kind::{}{} [0], 0x400000080040, 0x400000080050, {}{}{}, 1;",
      metadata.empty() ? "" : ".sp", vector["kind"].get<string>(),
      scales == 0 ? "" : fmt::format(".block_scale.scale_vec::{}X", scales),
      metadata.empty() ? "" : "[8], ", descriptor, scales == 0 ? "" : ", [16], [20]");
  machine.launch.block = {128, 1, 1};
  EXPECT_EQ(machine.report(R"(setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 1;
    @p st.bulk.shared::cta [shared], 768, 0; setp.lt.u32 q, thread, 32;
    @q tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+1024], 32; bar.sync 0;
    mad.wide.u32 a0, thread, 16, data; ld.global.v4.b32 {r0, r1, r2, r3}, [data]; setp.lt.u32 q, thread, 6;
    @q ld.global.v4.b32 {r0, r1, r2, r3}, [a0]; mad.lo.u32 r4, thread, 128, shared; @q st.shared.v4.b32 [r4], {r0, r1, r2, r3};
    ld.global.v8.b32 {r0, r1, r2, r3, r4, r5, r6, r7}, [data+96];
    tcgen05.st.sync.aligned.32x32b.x16.b32 [0], {r0, r0, r0, r0, r0, r0, r0, r0, r2, r3, r3, r3, r3, r3, r3, r3};
    tcgen05.st.sync.aligned.32x32b.x8.b32 [16], {r4, r4, r4, r4, r5, r5, r5, r5};
    tcgen05.wait::st.sync.aligned; fence.proxy.async; bar.sync 0;
    @p )" + mma + R"(
    @p tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [bar];
    again: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra again;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {r0}, [0]; st.global.b32 [mine], r0; bar.sync 0;
    setp.lt.u32 q, thread, 32; @q tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 32;)"),
            "");
  return machine.words[0];
}

TEST(B200Words, EveryWordMatchesBitForBit) {
  const Json vectors = Json::parse(std::ifstream(B200_WORDS))["vectors"];
  ASSERT_FALSE(vectors.empty());
  for (const Json& vector : vectors)
    EXPECT_EQ(run_mma(vector), values_of(vector, "d").at(0)) << vector["name"];
  std::printf("compared %zu words\n", vectors.size());
}

}  // namespace
}  // namespace sim
