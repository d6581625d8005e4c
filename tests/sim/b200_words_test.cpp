// Feeds operands that San Francisco Tensor Company ran on a B200 through tcgen05.mma.

#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>

#include "support/ptx_machine.hpp"

namespace sim {
namespace {

using std::string;
using std::uint32_t;

struct InputType {
  uint32_t code;
  int bits;
};

const std::map<string, InputType> kModelledTypes{{"f16", {0, 16}},  {"bf16", {1, 16}},
                                                 {"tf32", {2, 32}}, {"e4m3", {0, 8}},
                                                 {"e5m2", {1, 8}},  {"e2m1", {1, 4}}};

bool is_modelled(const nlohmann::json& vector) {
  const auto has = [&](const string& type) {
    return kModelledTypes.contains(type) &&
           (type != "e2m1" || vector["kind"].get<string>().starts_with("mxf4"));
  };
  return has(vector["a_type"]) && has(vector["b_type"]) && vector["d_type"] == "f32" &&
         !vector.contains("sparse_metadata");
}

// Returns how many values there were.
int pack(const string& hex_list, int bits, uint32_t* words) {
  std::istringstream list(hex_list);
  int count = 0;
  for (uint32_t value = 0; list >> std::hex >> value; ++count)
    words[count * bits / 32] |= value << count * bits % 32;
  return count;
}

// Every row of A is in TMEM, and row 0 of B in shared memory.
uint32_t run_mma(const nlohmann::json& vector) {
  const InputType a = kModelledTypes.at(vector["a_type"]);
  const InputType b = kModelledTypes.at(vector["b_type"]);
  support::PtxMachine machine;
  pack(vector["a"], a.bits, machine.words.data());
  pack(vector["b"], b.bits, &machine.words[8]);
  pack(vector["c"], 32, &machine.words[16]);
  pack(vector.value("scale_a", ""), 8, &machine.words[17]);
  const int scales = pack(vector.value("scale_b", ""), 8, &machine.words[18]);
  const uint32_t instruction = 0x08020000 | a.code << 7 | b.code << 10 | (scales == 0 ? 0x10 : 0) |
                               (vector.value("scale_type", "") == "ue8m0" ? 1 << 23 : 0);
  const string mma =
      vector["kind"].get<string>() +
      (scales == 0 ? "" : ".block_scale.scale_vec::" + std::to_string(scales) + 'X') +
      " [0], [8], 0x400000080040, " + std::to_string(instruction) +
      (scales == 0 ? "" : ", [16], [20]");
  EXPECT_EQ(machine.report(R"(setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 1;
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+512], 32;
    ld.global.v8.b32 {r0, r1, r2, r3, r4, r5, r6, r7}, [data]; tcgen05.st.sync.aligned.32x32b.x8.b32 [8], {r0, r1, r2, r3, r4, r5, r6, r7};
    ld.global.v8.b32 {r0, r1, r2, r3, r4, r5, r6, r7}, [data+32];
    st.shared.v4.b32 [shared], {r0, r1, r2, r3}; st.shared.v4.b32 [shared+128], {r4, r5, r6, r7};
    ld.global.b32 r0, [data+64]; tcgen05.st.sync.aligned.32x32b.x1.b32 [0], {r0};
    ld.global.b32 r0, [data+68]; tcgen05.st.sync.aligned.32x32b.x1.b32 [16], {r0};
    ld.global.b32 r0, [data+72]; tcgen05.st.sync.aligned.32x32b.x1.b32 [20], {r0};
    tcgen05.wait::st.sync.aligned; fence.proxy.async; bar.sync 0;
    @p tcgen05.mma.cta_group::1.kind::)" +
                           mma + R"(, 1;
    @p tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [bar];
    again: mbarrier.try_wait.parity.shared.b64 q, [bar], 0; @!q bra again;
    tcgen05.ld.sync.aligned.32x32b.x1.b32 {r0}, [0]; st.global.b32 [mine], r0;
    tcgen05.dealloc.cta_group::1.sync.aligned.b32 0, 32;)"),
            "");
  return machine.words[0];
}

TEST(B200Words, EachModelledKindMatchesBitForBit) {
  const auto file = nlohmann::json::parse(std::ifstream(B200_WORDS));
  int compared = 0;
  for (const auto& vector : file["vectors"]) {
    if (!is_modelled(vector)) continue;
    EXPECT_EQ(run_mma(vector), std::stoul(vector["d"].get<string>(), nullptr, 16))
        << vector["name"];
    ++compared;
  }
  std::printf("compared %d of %zu words\n", compared, file["vectors"].size());
  EXPECT_GT(compared, 0);
}

}  // namespace
}  // namespace sim
