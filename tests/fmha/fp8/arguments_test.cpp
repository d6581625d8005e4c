// What fmha::fp8 refuses, and which kernel it chooses. None of it needs a device.

#include <gmock/gmock.h>

#include "fp8/kernel_table.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;

Output view(Type type, const Shape& shape) {
  return {.type = type, .shape = shape, .strides = bshd_strides(shape)};
}

struct Job {
  explicit Job(Type q_type = Type::e4m3, std::int64_t queries = 4096, std::int64_t dim = 128) {
    arguments.q = view(q_type, {.batch = 3, .seq = queries, .heads = 8, .dim = dim});
    arguments.k = arguments.v = view(Type::e4m3, {.batch = 3, .seq = 4096, .heads = 2, .dim = dim});
    arguments.out = view(Type::bf16, arguments.q.shape);
  }

  [[nodiscard]] std::string refusal(int capability = 100) const {
    return fp8::supports(arguments, descales, capability).message();
  }

  [[nodiscard]] std::string kernel(int capability) const {
    const detail::Call call{.arguments = arguments,
                            .problem = detail::make_problem(arguments),
                            .device = {.capability = capability, .sms = 132},
                            .stream = nullptr,
                            .has_workspace = true,
                            .descales = &descales};
    return detail::choose_from(detail::fp8::forward_kernels(), call).name;
  }

  Arguments arguments;
  fp8::Descales descales;
};

std::string refusal_after(const auto& change) {
  Job job;
  change(job.arguments, job.descales);
  return job.refusal();
}

constexpr float kNeverRead[2] = {};

TEST(Fp8Arguments, NamesAWrongTypeOrDim) {
  EXPECT_EQ(Job().refusal(), "");
  EXPECT_THAT(Job(Type::e5m2).refusal(),
              HasSubstr("q.type is e5m2 but must be bf16, fp16 or e4m3"));
  EXPECT_THAT(Job(Type::fp16).refusal(), HasSubstr("out.type is bf16 but must be fp32 or q.type"));
  EXPECT_THAT(Job(Type::e4m3, 1, 72).refusal(),
              HasSubstr("q.dim is 72 but must be a multiple of 16"));
  EXPECT_THAT(Job(Type::bf16, 1, 512).refusal(), HasSubstr("from 16 to 256"));
  EXPECT_THAT(refusal_after([](auto& a, auto&) { a.v.type = Type::e5m2; }),
              HasSubstr("v.type is e5m2"));
  EXPECT_THAT(refusal_after([](auto& a, auto&) { a.q.type = a.k.type = Type::bf16; }),
              HasSubstr("fmha::forward() takes 16 bits"));
  EXPECT_THAT(refusal_after([](auto& a, auto&) { a.k.strides.seq += 8; }),
              HasSubstr("k.strides.seq is 264 but must be a multiple of 16"));
  EXPECT_THAT(supports(Job(Type::bf16).arguments, 90).message(), HasSubstr("fmha::fp8 takes FP8"));
}

TEST(Fp8Arguments, NamesAWrongDescale) {
  const auto with = [](const Shape& shape) {
    return refusal_after([&](auto&, auto& descales) { descales.q = bshd(kNeverRead, shape); });
  };
  EXPECT_EQ(with({.batch = 3, .seq = 1, .heads = 2, .dim = 1}), "");
  EXPECT_THAT(with({.seq = 1, .heads = 8, .dim = 1}),
              HasSubstr("descales.q.heads is 8 but must be 1 or k.heads, which is 2"));
  EXPECT_THAT(with({.batch = 2, .seq = 1, .dim = 1}), HasSubstr("descales.q.batch is 2"));
  EXPECT_THAT(with({}), HasSubstr("a seq of 0 and a dim of 0 but both must be 1"));
}

TEST(Fp8Arguments, NamesWhatBlockScalesDoNotServe) {
  Job job;
  job.descales.blocks = fp8::Blocks::mxfp8;
  EXPECT_EQ(job.refusal(), "");
  EXPECT_THAT(job.refusal(90), HasSubstr("block scales need Blackwell"));
  job.arguments.splits = 2;
  EXPECT_THAT(job.refusal(), HasSubstr("block scales serve no sequences, no splits"));
  job.descales.blocks = fp8::Blocks::nvfp4;
  EXPECT_THAT(job.refusal(), HasSubstr("q.type is e4m3 but must be e2m1"));
}

TEST(Fp8Arguments, NamesWhatIsWrongWithAQuantiser) {
  alignas(16) static float memory[4];
  fp8::Quantize job{.x = view(Type::bf16, {.seq = 2, .heads = 6, .dim = 32}),
                    .codes = view(Type::bf16, {.seq = 2, .heads = 6, .dim = 32})};
  EXPECT_THAT(fp8::quantize(job).message(),
              HasSubstr("codes.type is bf16 but must be e4m3 or e5m2"));
  job.codes.type = Type::e4m3;
  EXPECT_THAT(fp8::quantize(job).message(), HasSubstr("x.data is null"));
  job.x.data = job.codes.data = memory;
  job.descales = bshd(memory, {.seq = 1, .heads = 4, .dim = 1});
  EXPECT_THAT(fp8::quantize(job).message(),
              HasSubstr("descales.heads is 4 but must divide x.heads"));
  job.blocks = fp8::Blocks::mxfp8;
  EXPECT_THAT(fp8::quantize(job).message(), HasSubstr("block_scales is null"));
}

TEST(Fp8Kernels, AreChosenByTypeAndShape) {
  for (const int capability : {90, 100}) {
    EXPECT_EQ(Job().kernel(capability), "Dense128");
    EXPECT_EQ(Job(Type::bf16).kernel(capability), "Widened128");
    EXPECT_EQ(Job(Type::bf16, 4).kernel(capability), "Decode128");
    EXPECT_EQ(Job(Type::e4m3, 1, 64).kernel(capability), "Decode64");
    EXPECT_EQ(Job(Type::e4m3, 9, 256).kernel(capability), "Varlen256");
  }
  Job short_rows;
  short_rows.arguments.k.shape.seq = short_rows.arguments.v.shape.seq = 512;
  EXPECT_EQ(short_rows.kernel(90), "Varlen192");
  short_rows.arguments.batch_invariant = true;
  EXPECT_EQ(short_rows.kernel(90), "Dense128");
}

}  // namespace
}  // namespace fmha
