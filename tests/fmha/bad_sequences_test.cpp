// A bad offset, length or page makes its rows NaN, and spares the rest. In the simulator, a read
// out of bounds would also be a finding.

#include <gmock/gmock.h>

#include "device_batch.hpp"

namespace fmha::host {
namespace {

using testing::Each;
using testing::IsNan;

const std::int32_t* key_lengths(const Sequences& given) { return given.key_lengths; }
const std::int32_t* key_offsets(const Sequences& given) { return given.key_offsets; }
const std::int32_t* query_offsets(const Sequences& given) { return given.query_offsets; }
const std::int32_t* second_pages(const Sequences& given) {
  return given.pages.data + given.pages.stride;
}

struct Damage {
  Keys keys;
  const std::int32_t* (*array)(const Sequences&);
  int index;
  Fault fault;
  std::string fates;  // For each sequence: 'n' if it must be NaN, '.' if it must be right.
};

void expect_fates(const Batch& batch, const Damage& damage, int value) {
  SCOPED_TRACE("fault " + std::to_string(damage.fault) + ", value " + std::to_string(value));
  DeviceBatch on_device(batch, {.keys = damage.keys, .page_tokens = 256, .filler = 0});
  DeviceBatch::poke(damage.array(on_device.arguments.sequences), damage.index, value);
  const auto results = on_device.solve();
  EXPECT_EQ(on_device.faults(), damage.fault);
  for (std::size_t i = 0; i < batch.size(); ++i) {
    if (damage.fates[i] == '.') {
      EXPECT_TRUE(is_accurate({batch[i]}, {results[i]})) << "sequence " << i;
    } else {
      EXPECT_THAT(results[i].out, Each(IsNan())) << "sequence " << i;
      EXPECT_THAT(results[i].lse, Each(IsNan())) << "sequence " << i;
    }
  }
}

const std::vector<Lengths> kLengths{{2, 100}, {3, 513}, {1, 40}, {2, 9}};
const Damage kDamages[] = {{Keys::padded, key_lengths, 1, kBadKeyLength, ".n.."},
                           {Keys::paged, key_lengths, 1, kBadKeyLength, ".n.."},
                           {Keys::paged, second_pages, 1, kBadPage, ".n.."},
                           {Keys::packed, key_offsets, 2, kBadKeyOffset, ".nn."},
                           {Keys::packed, key_offsets, 0, kBadKeyOffset, "n..."},
                           {Keys::packed, query_offsets, 2, kBadQueryOffset, ".nn."},
                           {Keys::packed, query_offsets, 0, kBadQueryOffset, "n..."},
                           {Keys::packed, query_offsets, 4, kBadQueryOffset, "...n"}};

TEST(BadSequences, ValuesOutOfRange) {
  const Batch batch = random_batch(kLengths);
  for (const int value : {-1, 1 << 20, INT32_MAX, INT32_MIN}) {
    for (const Damage& damage : kDamages) expect_fates(batch, damage, value);
  }
}

TEST(BadSequences, UnderEveryOption) {
  Batch with_sinks = random_batch(kLengths, {.type = Type::fp16});
  for (Problem& sequence : with_sinks) sequence.sinks = {1, -1};
  for (const Batch& batch :
       {with_sinks, random_batch(kLengths, {.dim = 512}), random_batch(kLengths, {}, {.splits = 3}),
        random_batch(kLengths, {}, {.unnormalized = true, .splits = 2}),
        random_batch(kLengths, {}, {.scale = 0.0F, .softcap = 5.0F})}) {
    for (const Damage& damage : {kDamages[1], kDamages[2]}) expect_fates(batch, damage, -1);
  }
}

TEST(BadSequences, OffsetsThatGoBack) {
  const Batch batch = random_batch(kLengths);
  expect_fates(batch, {Keys::packed, key_offsets, 2, kBadKeyOffset, ".nn."}, 50);
  expect_fates(batch, {Keys::packed, query_offsets, 2, kBadQueryOffset, ".nn."}, 1);
}

TEST(BadSequences, ABadPageSparesTheRowsThatDoNotSeeIt) {
  const Batch batch = random_batch({{40, 40}}, {.heads = 1}, {.mask = Mask::causal});
  const Results<float> right = DeviceBatch(batch, {}).solve()[0];
  DeviceBatch on_device(batch, {});
  DeviceBatch::poke(on_device.arguments.sequences.pages.data, 1,
                    static_cast<int>(on_device.arguments.k.shape.batch));
  on_device.arguments.sequences.faults = nullptr;
  const std::vector<float> out = on_device.solve()[0].out;
  constexpr std::size_t kFirstPage = std::size_t{16} * 64;
  EXPECT_TRUE(
      std::ranges::equal(std::span(out).first(kFirstPage), std::span(right.out).first(kFirstPage)));
  EXPECT_THAT(std::span(out).subspan(kFirstPage), Each(IsNan()));
}

TEST(BadSequences, ALengthInACacheOfNoPages) {
  DeviceBatch on_device(random_batch({{2, 5}, {1, 0}}), {});
  on_device.arguments.k.shape.batch = on_device.arguments.v.shape.batch = 0;
  const auto results = on_device.solve();
  EXPECT_THAT(results[0].out, Each(IsNan()));
  EXPECT_THAT(results[1].out, Each(0));
}

}  // namespace
}  // namespace fmha::host
