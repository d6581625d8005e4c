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
  int bytes;
};

const std::map<string, InputType> kModelledTypes{
    {"f16", {0, 2}}, {"bf16", {1, 2}}, {"tf32", {2, 4}}, {"e4m3", {0, 1}}, {"e5m2", {1, 1}}};

bool is_modelled(const nlohmann::json& vector) {
  return kModelledTypes.contains(vector["a_type"]) && kModelledTypes.contains(vector["b_type"]) &&
         vector["d_type"] == "f32" && !vector.contains("scale_type") &&
         !vector.contains("sparse_metadata");
}

void pack(const string& hex_list, int bytes, uint32_t* words) {
  std::istringstream list(hex_list);
  auto* out = reinterpret_cast<char*>(words);
  for (uint32_t value = 0; list >> std::hex >> value; out += bytes) std::memcpy(out, &value, bytes);
}

// Every row of A is in TMEM, and row 0 of B in shared memory.
uint32_t run_mma(const nlohmann::json& vector) {
  const InputType a = kModelledTypes.at(vector["a_type"]);
  const InputType b = kModelledTypes.at(vector["b_type"]);
  support::PtxMachine machine;
  pack(vector["a"], a.bytes, machine.words.data());
  pack(vector["b"], b.bytes, &machine.words[8]);
  pack(vector["c"], 4, &machine.words[16]);
  const uint32_t instruction = 0x08020010 | a.code << 7 | b.code << 10;
  EXPECT_EQ(machine.report(R"(setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 1;
    tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [shared+512], 32;
    ld.global.v8.b32 {r0, r1, r2, r3, r4, r5, r6, r7}, [data]; tcgen05.st.sync.aligned.32x32b.x8.b32 [8], {r0, r1, r2, r3, r4, r5, r6, r7};
    ld.global.v8.b32 {r0, r1, r2, r3, r4, r5, r6, r7}, [data+32];
    st.shared.v4.b32 [shared], {r0, r1, r2, r3}; st.shared.v4.b32 [shared+128], {r4, r5, r6, r7};
    ld.global.b32 r0, [data+64]; tcgen05.st.sync.aligned.32x32b.x1.b32 [0], {r0};
    tcgen05.wait::st.sync.aligned; fence.proxy.async; bar.sync 0;
    @p tcgen05.mma.cta_group::1.kind::)" +
                           vector["kind"].get<string>() + " [0], [8], 0x400000080040, " +
                           std::to_string(instruction) + R"(, 1;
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
