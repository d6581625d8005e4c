// Bad arguments are refused before any device is touched, so these pointers lead nowhere.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include <fmha/fmha.hpp>

namespace fmha {
namespace {

alignas(16) char storage[32];

std::string refusal_after(const std::function<void(Arguments&)>& change) {
  auto* data = reinterpret_cast<__nv_bfloat16*>(storage);
  const Shape queries{.batch = 2, .seq = 10, .heads = 6, .dim = 128};
  const Shape keys{.batch = 2, .seq = 20, .heads = 3, .dim = 128};
  Arguments arguments{.q = bshd(data, queries),
                      .k = bhsd(data, keys),
                      .v = bshd(data, keys),
                      .out = bshd(data, queries)};
  change(arguments);
  return forward(arguments).message();
}

#define EXPECT_REFUSAL(change, message) \
  EXPECT_EQ(refusal_after([](Arguments& a) { change; }), message)

TEST(Arguments, Types) {
  EXPECT_REFUSAL(a.q.type = Type::fp32, "q.type is fp32 but must be bf16 or fp16");
  EXPECT_REFUSAL(a.v.type = Type::fp16, "v.type is fp16 but q.type is bf16");
  EXPECT_REFUSAL(a.out.type = Type::fp16,
                 "out.type is fp16 but must be fp32 or q.type, which is bf16");
}

TEST(Arguments, Shapes) {
  EXPECT_REFUSAL(a.k.shape.dim = 80, "k.dim is 80 but q.dim is 128");
  EXPECT_REFUSAL(a.q.shape.dim = 100, "q.dim is 100 but must be a multiple of 8 from 8 to 256");
  EXPECT_REFUSAL(a.v.shape.dim = 264, "v.dim is 264 but must be a multiple of 8 from 8 to 256");
  EXPECT_REFUSAL(a.q.shape.seq = -1, "q.seq is -1 but must not be negative");
  EXPECT_REFUSAL(a.k.shape.seq = 1 << 30, "k.seq is 1073741824 but must be at most 2^29");
  EXPECT_REFUSAL(a.k.shape.batch = 1, "k.batch is 1 but q.batch is 2");
  EXPECT_REFUSAL(a.v.shape.seq = 21, "v.seq is 21 but k.seq is 20");
  EXPECT_REFUSAL(a.out.shape.heads = 3, "out.heads is 3 but q.heads is 6");
  EXPECT_REFUSAL(a.out.shape.dim = 64, "out.dim is 64 but v.dim is 128");
  EXPECT_REFUSAL(a.k.shape.heads = a.v.shape.heads = 4,
                 "k.heads is 4 but must divide q.heads, which is 6");
  EXPECT_REFUSAL(a.k.shape.heads = a.v.shape.heads = 0,
                 "k.heads is 0 but must divide q.heads, which is 6");
}

TEST(Arguments, Memory) {
  EXPECT_REFUSAL(a.k.data = nullptr, "k.data is null");
  EXPECT_REFUSAL(a.q.data = storage + 2, "q.data must be aligned to 16 bytes");
  EXPECT_REFUSAL(
      a.v.strides.seq = 129,
      "v.strides.seq is 129 but must be a multiple of 8 (16 bytes), from 0 to 2^40 bytes");
  EXPECT_REFUSAL(
      a.q.strides.batch = -8,
      "q.strides.batch is -8 but must be a multiple of 8 (16 bytes), from 0 to 2^40 bytes");
  EXPECT_REFUSAL(a.out.strides.heads = 64,
                 "out.strides.heads is 64, which makes rows of out overlap");
  EXPECT_REFUSAL(a.lse = reinterpret_cast<float*>(storage + 1), "lse must be aligned to 4 bytes");
}

TEST(Arguments, Options) {
  EXPECT_REFUSAL(a.scale = INFINITY, "scale is inf but must be finite");
  EXPECT_REFUSAL(a.softcap = 0.0F, "softcap is 0 but must be positive and finite");
  EXPECT_REFUSAL(a.window.left = -1,
                 "window.left is -1 but must not be negative; leave it empty for no limit");
}

}  // namespace
}  // namespace fmha
