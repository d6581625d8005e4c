// The quantisers against their definitions, and attention on block-scaled codes.

#include <cuda_fp4.h>
#include <gmock/gmock.h>

#include <algorithm>

#include "fmha/random_cases.hpp"
#include "quantized_problem.hpp"
#include "reference.hpp"
#include "support/device_buffer.hpp"

namespace fmha::host {
namespace {

using fp8::Blocks;
using std::int64_t;
using support::DeviceBuffer;

float rounded(float value, Type type) {
  return type == Type::e2m1 ? static_cast<float>(__nv_fp4_e2m1(value))
                            : from_bits(to_bits(value, type), type);
}

std::vector<std::uint16_t> bits_for(const std::vector<float>& values, Type type) {
  std::vector<std::uint16_t> bits(values.size());
  std::ranges::transform(values, bits.begin(), [&](float value) { return to_bits(value, type); });
  return bits;
}

// Each 16 channels have a size of their own.
Tensor uneven_tensor(const Shape& shape, int octaves, unsigned seed) {
  Tensor tensor = random_tensor(shape, Type::bf16, seed);
  Dice dice(seed);
  int exponent = 0;
  for (std::size_t i = 0; i < tensor.values.size(); ++i) {
    if (i % 16 == 0) exponent = -dice.below(octaves);
    tensor.values[i] = std::ldexp(tensor.values[i], exponent);
  }
  return tensor;
}

float largest_in(const float* values, int64_t count) {
  float largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(values[i]));
  return largest;
}

// With a descale for each batch entry and each two heads.
Tensor by_definition(Tensor tensor, Type type, Blocks blocks) {
  const auto [batch, seq, heads, dim] = tensor.shape;
  const auto group_of = [&, seq = seq, heads = heads, dim = dim](int64_t i) {
    return (i / dim / heads / seq * heads + i / dim % heads) / 2;
  };
  const float largest_code = type == Type::e4m3 ? 448 : (type == Type::e5m2 ? 57344 : 448 * 6);
  std::vector<float> descales(batch * heads / 2);
  std::vector<float>& values = tensor.values;
  for (int64_t i = 0; i < std::ssize(values); ++i)
    descales[group_of(i)] = std::max(descales[group_of(i)], std::abs(values[i]) / largest_code);
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] /= descales[group_of(i)];
  const int64_t block = blocks == Blocks::mxfp8 ? 32 : 16;
  for (int64_t first = 0; first < std::ssize(values); first += block) {
    const float largest = largest_in(&values[first], block);
    float scale = 1;
    if (blocks == Blocks::mxfp8)
      scale = static_cast<float>(std::exp2(std::ceil(std::log2(double{largest / 448}))));
    if (blocks == Blocks::nvfp4) scale = rounded(std::max(largest / 6, 0x1p-9F), Type::e4m3);
    for (int64_t i = first; i < first + block; ++i)
      values[i] = rounded(values[i] / scale, type) * scale * descales[group_of(i)];
  }
  return tensor;
}

TEST(Quantize, FollowsEachFormatsDefinition) {
  DeviceProblem owner({}, Type::fp32);
  for (const auto& [type, blocks] : {std::pair(Type::e4m3, Blocks::none),
                                     {Type::e5m2, Blocks::none},
                                     {Type::e4m3, Blocks::mxfp8},
                                     {Type::e2m1, Blocks::nvfp4}}) {
    const Tensor x = uneven_tensor({.batch = 2, .seq = 131, .heads = 4, .dim = 96}, 12, 1);
    EXPECT_EQ(CodedTensor(x, type, blocks, 2, owner).decoded().values,
              by_definition(x, type, blocks).values)
        << name_of(type);
  }
}

class SmallTensor : public testing::TestWithParam<Type> {
 protected:
  // The values of the first codes, for a row of these values and then zeros.
  static std::vector<float> codes_for(std::vector<float> values, float& descale, bool calibrates) {
    const std::size_t count = values.size();
    values.resize(16);
    const DeviceBuffer x(bits_for(values, GetParam()));
    const DeviceBuffer<unsigned char> codes(16);
    const DeviceBuffer descales(std::vector{descale});
    const Shape shape{.seq = 1, .dim = 16};
    check(fp8::quantize({.x = {.data = x.data(), .type = GetParam(), .shape = shape},
                         .codes = {.data = codes.data(), .type = Type::e4m3, .shape = shape},
                         .descales = bshd(descales.data(), {.seq = 1, .dim = 1}),
                         .calibrates = calibrates}));
    descale = descales.download()[0];
    std::ranges::transform(codes.download(), values.begin(),
                           [](unsigned char code) { return from_bits(code, Type::e4m3); });
    values.resize(count);
    return values;
  }
};

TEST_P(SmallTensor, SaturatesUnderAGivenDescale) {
  float descale = 2;
  EXPECT_THAT(codes_for({3, -5000, 34, 38}, descale, false),
              testing::ElementsAre(1.5, -448, 16, 20));
  EXPECT_EQ(descale, 2);
}

TEST_P(SmallTensor, KeepsWhatIsNotFiniteOutOfTheDescale) {
  float descale = NAN;
  EXPECT_THAT(codes_for({INFINITY, -7, NAN}, descale, true),
              testing::ElementsAre(testing::IsNan(), -448, testing::IsNan()));
  EXPECT_EQ(descale, 7.F / 448);
  EXPECT_THAT(codes_for({0, 0}, descale, true), testing::ElementsAre(0, 0));
}

INSTANTIATE_TEST_SUITE_P(Quantize, SmallTensor, testing::Values(Type::bf16, Type::fp16));

TEST(Append, RotatesAndCodesNewTokensIntoTheirPages) {
  // One token of two heads for each of two sequences. The table turns the first pair by 90 degrees.
  const Shape tokens{.batch = 2, .seq = 1, .heads = 2, .dim = 4};
  const Shape pages{.batch = 3, .seq = 2, .heads = 2, .dim = 4};
  const Tensor x = random_tensor(tokens, Type::bf16, 5);
  const DeviceBuffer fresh(bits_for(x.values, Type::bf16));
  const DeviceBuffer cos(std::vector<float>(4, 0));
  const DeviceBuffer sin(std::vector<float>(4, 1));
  const DeviceBuffer table(std::vector{2, 1, 1, 0});
  const DeviceBuffer lengths(std::vector{1, 2});
  const std::vector<float> descales{0.3F, 0.01F, 0.002F, 7};
  const DeviceBuffer descales_there(descales);
  for (const Type type : {Type::e4m3, Type::e5m2}) {
    const DeviceBuffer<int> new_lengths(2);
    const DeviceBuffer<unsigned char> k(element_count(pages));
    const DeviceBuffer<unsigned char> v(element_count(pages));
    const auto view = [](auto* data, Type of, const Shape& shape) {
      return Output{.data = data, .type = of, .shape = shape, .strides = bshd_strides(shape)};
    };
    check(
        fp8::append({.k = view(fresh.data(), Type::bf16, tokens),
                     .v = view(fresh.data(), Type::bf16, tokens),
                     .k_cache = view(k.data(), type, pages),
                     .v_cache = view(v.data(), type, pages),
                     .key_lengths = lengths.data(),
                     .new_key_lengths = new_lengths.data(),
                     .pages = {.data = table.data(), .columns = 2},
                     .rotary = {.cos = bshd(cos.data(), {.seq = 4, .dim = 1}),
                                .sin = bshd(sin.data(), {.seq = 4, .dim = 1})}},
                    {.k = bshd(descales_there.data(), {.batch = 2, .seq = 1, .heads = 2, .dim = 1}),
                     .v = bshd(descales_there.data(), {.seq = 1, .dim = 1})}));
    std::vector<unsigned char> expected_k(element_count(pages), 0xFF);
    std::vector<unsigned char> expected_v = expected_k;
    const int starts[] = {(2 * 2 + 1) * 8, 0};
    for (int i = 0; i < 16; ++i) {
      const float turned =
          i % 4 > 1 ? x.values[i] : (i % 2 == 0 ? -x.values[i + 1] : x.values[i - 1]);
      expected_k[starts[i / 8] + i % 8] = to_bits(turned / descales[i / 4], type);
      expected_v[starts[i / 8] + i % 8] = to_bits(x.values[i] / descales[0], type);
    }
    EXPECT_EQ(k.download(), expected_k);
    EXPECT_EQ(v.download(), expected_v);
    EXPECT_THAT(new_lengths.download(), testing::ElementsAre(2, 3));
  }
}

TEST(BlockScales, AgreeWithFp64) {
  if (device().major == 9) GTEST_SKIP() << "it needs Blackwell";
  for (unsigned seed = 0; seed < 8; ++seed) {
    Dice dice(seed);
    const Format& format = kFormats[3 + seed % 2];
    const int dim = seed < 4 ? 128 : dice.among({32, 64, 96});
    const Shape k{.batch = 1 + dice.below(2),
                  .seq = 1 + dice.below(400),
                  .heads = 1 + dice.below(2),
                  .dim = dim};
    const Shape q{.batch = k.batch,
                  .seq = 1 + dice.below(300),
                  .heads = k.heads * (1 + dice.below(2)),
                  .dim = dim};
    Shape v = k;
    v.dim = dice.among({64, 128});
    Problem problem{.q = uneven_tensor(q, 4, seed + 10),
                    .k = uneven_tensor(k, 4, seed + 20),
                    .v = random_tensor(v, Type::bf16, seed),
                    .options = roll_options(dice)};
    problem.options.splits = {};
    problem.options.p_storage = PStorage::automatic;
    problem.options.scale = 0.4;
    const QuantizedProblem on_device(problem, format);
    check(on_device.forward());
    EXPECT_TRUE(is_accurate({on_device.decoded()}, {on_device.results()}))
        << format.name << ", seed " << seed;
  }
}

}  // namespace
}  // namespace fmha::host
