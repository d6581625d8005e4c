// Typed MMAs beyond a dense tile of 128 rows, each against a product on the host.

#include <cuda_fp8.h>

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "support/device_buffer.hpp"
#include "support/errors.hpp"
#include "support/matrices.hpp"

namespace layout {
namespace {

using Bf16 = __nv_bfloat16;
using Fp8 = __nv_fp8_e4m3;
using support::DeviceBuffer;
using tcgen05::Address;

// Values that every type holds exactly, tf32 too.
std::vector<float> random_matrix(int rows, int columns, unsigned seed) {
  const auto values = support::random_values<Fp8>(rows * columns, seed);
  std::vector<float> matrix(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) matrix[i] = float{values[i]};
  return matrix;
}

template <class T, SmemLayout kLayout>
__device__ void fill(SmemTile<T, kLayout>& tile, const float* matrix) {
  constexpr int kColumns = kLayout.columns;
  constexpr int kCount = kLayout.rows * kColumns;
  for (auto i = static_cast<int>(threadIdx.x); i < kCount; i += 128)
    tile(i / kColumns, i % kColumns) = T(matrix[i]);
  tcgen05::fence_proxy_async();
}

template <class Form>
struct Shared {
  typename Form::Tiles tiles;
  tcgen05::Mbarrier done;
  Address tmem;
};

// A form has its `Tiles`, the accumulator `kD`, `prepare` for all threads, and `multiply` for one.
template <class Form>
struct Product : tcgen05::Kernel<Shared<Form>, 128, static_cast<int>(Form::kD.cta_group)> {
  Form form;
  float* d;

  __device__ void operator()(Shared<Form>& shared) const {
    constexpr CtaGroup kGroup = Form::kD.cta_group;
    constexpr int kN = Form::kD.n();
    constexpr int kRows = Form::kD.m() / static_cast<int>(kGroup);
    const bool is_first_warp = tcgen05::warp_index() == 0;
    if (threadIdx.x == 0) tcgen05::init_barriers(1, shared.done);
    __syncwarp();
    tcgen05::sync_cluster();
    if (is_first_warp) tcgen05::alloc<512, kGroup>(shared.tmem);
    tcgen05::sync_cluster();
    const TmemTile<float, Form::kD> sums{shared.tmem};
    form.prepare(shared.tiles, sums.end());
    __syncwarp();
    tcgen05::sync_cluster();
    if (blockIdx.x == 0 && is_first_warp && tcgen05::elect_one()) {
      form.multiply(shared.tiles, sums);
      tcgen05::commit<kGroup>(shared.done, tcgen05::CtaMask{kGroup == CtaGroup::two ? 3 : 1});
    }
    shared.done.template wait<tcgen05::Scope::cluster>(0);
    __syncwarp();
    tcgen05::fence_after_thread_sync();
    const auto [row, column] = sums.own_part();
    for (int first = 0; first < kN * kRows / 128; first += 8) {
      const auto part = load_row<8>(sums, first);
      for (int i = 0; i < 8; ++i) d[(blockIdx.x * kRows + row) * kN + column + first + i] = part[i];
    }
    tcgen05::sync_cluster();
    if (is_first_warp) tcgen05::dealloc<512, kGroup>(shared.tmem);
  }
};

template <class Form>
std::vector<float> product_of(const Form& form) {
  const DeviceBuffer<float> d(Form::kD.m() * Form::kD.n());
  const tcgen05::Status status = launch(Product<Form>{{}, form, d.data()}, Product<Form>::kCluster);
  EXPECT_TRUE(status.ok()) << status.message();
  return d.download();
}

// How A reaches the MMA.
enum class Route : std::uint8_t { shared, stored, copied };

template <int kM, CtaGroup kGroup, bool kWs>
constexpr Fragment kOperand =
    a_fragment({.m = kM, .n = 64, .cta_group = kGroup, .weight_stationary = kWs});

template <int kM, CtaGroup kGroup, bool kWs, Route kRoute>
struct Dense {
  static constexpr int kN = 64, kK = 64, kCtas = static_cast<int>(kGroup), kRows = kM / kCtas;
  static constexpr auto kD =
      c_fragment({.m = kM, .n = kN, .cta_group = kGroup, .weight_stationary = kWs});
  struct Tiles {
    SmemTile<Bf16, smem_tile<Bf16>(kRows, kK, Major::k)> a;
    SmemTile<Bf16, smem_tile<Bf16>(kN / kCtas, kK, Major::k)> b;
  };

  const float *a, *b;

  __device__ void prepare(Tiles& tiles, Address free) const {
    fill(tiles.a, a + blockIdx.x * kRows * kK);
    fill(tiles.b, b + blockIdx.x * kN / kCtas * kK);
    if constexpr (kRoute == Route::stored) {
      __syncthreads();
      const TmemTile<Bf16, kOperand<kM, kGroup, kWs>> operand{free};
      constexpr int kPart = kRows * kOperand<kM, kGroup, kWs>.copies * kK / 128;
      store_row(operand, load_row<kPart>(tiles.a, operand.own_part()));
    }
  }

  __device__ void multiply(Tiles& tiles, auto sums) const {
    if constexpr (kRoute == Route::shared) {
      mma(sums, tiles.a, tiles.b, Accumulate::no);
    } else {
      const TmemTile<Bf16, kOperand<kM, kGroup, kWs>> operand{sums.end()};
      if constexpr (kRoute == Route::copied) copy(operand, tiles.a);
      mma(sums, operand, tiles.b, Accumulate::no);
    }
  }
};

template <int kM, CtaGroup kGroup, bool kWs, Route... kRoutes>
void expect_dense() {
  const auto a = random_matrix(kM, 64, 1), b = random_matrix(64, 64, 2);
  const DeviceBuffer device_a(a), device_b(b);
  for (const auto& d :
       {product_of(Dense<kM, kGroup, kWs, kRoutes>{device_a.data(), device_b.data()})...})
    EXPECT_TRUE(support::is_product(d, a, b, 64));
}

TEST(TileForms, OneCta) {
  expect_dense<128, CtaGroup::one, false, Route::copied>();
  expect_dense<64, CtaGroup::one, false, Route::shared, Route::stored>();
}
TEST(TileForms, WeightStationary) {
  expect_dense<64, CtaGroup::one, true, Route::stored, Route::copied>();
  expect_dense<32, CtaGroup::one, true, Route::shared>();
}
TEST(TileForms, Pairs) {
  expect_dense<256, CtaGroup::two, false, Route::copied>();
  expect_dense<128, CtaGroup::two, false, Route::shared, Route::stored, Route::copied>();
}

// Each half of D comes from two MMAs, on parts of A and of a B that is stored transposed.
struct Views {
  static constexpr auto kD = c_fragment({.m = 128, .n = 128});
  struct Tiles {
    SmemTile<Bf16, smem_tile<Bf16>(128, 128, Major::k)> a;
    SmemTile<Bf16, smem_tile<Bf16>(128, 128, Major::k)> b_transposed;
  };

  const float *a, *b_transposed;

  __device__ void prepare(Tiles& tiles, Address /*free*/) const {
    fill(tiles.a, a), fill(tiles.b_transposed, b_transposed);
  }
  __device__ void multiply(Tiles& tiles, auto sums) const {
    for (int n = 0; n < 128; n += 64) {
      for (int k = 0; k < 128; k += 32) {
        mma(sub_tile<64>(sums, n), sub_tile<128, 32>(tiles.a, 0, k),
            sub_tile<64, 32>(transposed(tiles.b_transposed), n, k), Accumulate{k > 0});
      }
    }
  }
};

TEST(TileForms, SubTilesAndTransposedViews) {
  const auto a = random_matrix(128, 128, 1), b = random_matrix(128, 128, 2);
  const DeviceBuffer device_a(a), device_b(support::transposed(b, 128));
  EXPECT_TRUE(support::is_product(product_of(Views{device_a.data(), device_b.data()}), a, b, 128));
}

// A stores 256 bytes of each row.
template <class T, bool kIsSparse, bool kIsScaled>
struct Packed {
  static constexpr int kN = kIsSparse ? 64 : 256;
  static constexpr int kStored = 256 / sizeof(T), kK = kStored * (kIsSparse ? 2 : 1);
  static constexpr auto kD = c_fragment({.m = 128, .n = kN});
  static constexpr auto kAScales = scale_layout(Scaling::ue8m0_per32, 128, 256);
  static constexpr auto kBScales = scale_layout(Scaling::ue8m0_per32, kN, 256);
  using Metadata = TmemMetadata<T, kStored>;
  struct Tiles {
    SmemTile<T, smem_tile<T>(128, kStored, Major::k)> a;
    SmemTile<T, smem_tile<T>(kN, kK, Major::k)> b;
    ScaleTile<kAScales> a_scales;
    ScaleTile<kBScales> b_scales;
    tcgen05::Mbarrier loaded;
  };

  CUtensorMap b_scales{};
  const float *a, *b;
  const std::uint32_t* metadata;
  const std::uint8_t* a_scales{};  // Row-major. Threads write these, and TMA loads B's.

  __device__ void prepare(Tiles& tiles, Address free) const {
    fill(tiles.a, a), fill(tiles.b, b);
    const auto row = static_cast<int>(threadIdx.x);
    if constexpr (kIsSparse) {
      std::uint32_t words[Metadata::kColumns];
      for (int i = 0; i < Metadata::kColumns; ++i)
        words[i] = metadata[row * Metadata::kColumns + i];
      store_row(Metadata{free}, words);
    }
    if constexpr (kIsScaled) {
      for (int i = 0; i < 8; ++i) tiles.a_scales(row, i) = a_scales[8 * row + i];
      tcgen05::fence_proxy_async();
      if (row != 0) return;
      tcgen05::init_barriers(1, tiles.loaded);
      tiles.loaded.arrive_expect(sizeof tiles.b_scales);
      load(tiles.b_scales, b_scales, tiles.loaded);
      tiles.loaded.wait(0);
    }
  }

  __device__ void multiply(Tiles& tiles, auto sums) const {
    const Metadata places{sums.end()};
    if constexpr (kIsScaled) {
      const TmemScales<kAScales> of_a{places.end()};
      const TmemScales<kBScales> of_b{of_a.end()};
      copy(of_a, tiles.a_scales), copy(of_b, tiles.b_scales);
      if constexpr (kIsSparse) {
        mma(sums, scaled(sparse(tiles.a, places), of_a), scaled(tiles.b, of_b), Accumulate::no);
      } else {
        mma(sums, scaled(tiles.a, of_a), scaled(tiles.b, of_b), Accumulate::no);
      }
    } else {
      mma(sums, sparse(tiles.a, places), tiles.b, Accumulate::no);
    }
  }
};

// Spreads the stored values over twice the columns, at random, and returns the metadata.
std::vector<std::uint32_t> spread(std::vector<float>& matrix, std::size_t element_bytes) {
  // A tf32 is two units, so it lies in the first half of its group or in the second.
  const int per_group = element_bytes == 4 ? 1 : 2;
  const std::vector<unsigned> choices =
      per_group == 1 ? std::vector{0x4U, 0xEU} : std::vector{0x4U, 0x8U, 0xCU, 0x9U, 0xDU, 0xEU};
  std::minstd_rand engine;
  std::vector<float> whole(2 * matrix.size());
  std::vector<std::uint32_t> words(matrix.size() / per_group / 8);
  for (std::size_t group = 0; group < matrix.size() / per_group; ++group) {
    const unsigned places = choices[engine() % choices.size()];
    words[group / 8] |= places << group % 8 * 4;
    for (int i = 0; i < per_group; ++i)
      whole[2 * per_group * group + (places >> 2 * i & 3) * per_group / 2] =
          matrix[per_group * group + i];
  }
  matrix = whole;
  return words;
}

// Multiplies each eighth of each row by a random power of two, and returns those as ue8m0.
std::vector<std::uint8_t> scale(std::vector<float>& matrix, std::size_t columns, unsigned seed) {
  std::minstd_rand engine(seed);
  std::vector<std::uint8_t> scales(matrix.size() / columns * 8);
  for (std::uint8_t& scale : scales) scale = 124 + engine() % 7;
  for (std::size_t i = 0; i < matrix.size(); ++i)
    matrix[i] = std::ldexp(matrix[i], scales[8 * i / columns] - 127);
  return scales;
}

template <class T, bool kIsSparse, bool kIsScaled>
void expect_packed() {
  using Form = Packed<T, kIsSparse, kIsScaled>;
  auto a = random_matrix(128, Form::kStored, 1), b = random_matrix(Form::kN, Form::kK, 2);
  const DeviceBuffer device_a(a), device_b(b);
  const DeviceBuffer metadata(kIsSparse ? spread(a, sizeof(T)) : std::vector<std::uint32_t>(1));
  Form form{.a = device_a.data(), .b = device_b.data(), .metadata = metadata.data()};
  if constexpr (kIsScaled) {
    const DeviceBuffer a_scales(scale(a, Form::kK, 3));
    const DeviceBuffer b_scales(pack_scales(Form::kBScales, scale(b, Form::kK, 4)));
    form.a_scales = a_scales.data();
    ASSERT_TRUE(
        encode(tensor_map(Form::kBScales, b_scales.data(), Form::kN, 256), form.b_scales).ok());
    EXPECT_TRUE(support::is_product(product_of(form), a, b, Form::kK));
  } else {
    EXPECT_TRUE(support::is_product(product_of(form), a, b, Form::kK));
  }
}

TEST(TileForms, Sparse) {
  expect_packed<float, true, false>();
  expect_packed<Bf16, true, false>();
  expect_packed<Fp8, true, false>();
}
TEST(TileForms, BlockScaled) { expect_packed<Fp8, false, true>(); }
TEST(TileForms, SparseAndBlockScaled) { expect_packed<Fp8, true, true>(); }

// Each row goes in halves to shared memory, to TMEM and back. `stored` gets the tile's elements.
template <class T>
__global__ void move_rows(const float* in, T* stored, float* out) {
  __shared__ SmemTile<T, smem_tile<T>(128, 64, Major::k)> tile;
  __shared__ Address tmem;
  if (tcgen05::warp_index() == 0) tcgen05::alloc<64>(tmem);
  tcgen05::sync_cta();
  const TmemTile<T, a_fragment({.m = 128, .n = 64, .type = tcgen05::kTypeOf<T>})> operand{tmem};
  const auto row = static_cast<int>(threadIdx.x);
  for (int first = 0; first < 64; first += 32) {
    Row<32> half;
    for (int i = 0; i < 32; ++i) half[i] = in[64 * row + first + i];
    store_row(tile, half, first);
    store_row(operand, load_row<32>(tile, first), first);
  }
  const auto whole = load_row(operand);
  for (int i = 0; i < 64; ++i) stored[64 * row + i] = tile(row, i), out[64 * row + i] = whole[i];
  tcgen05::sync_cta();
  if (tcgen05::warp_index() == 0) tcgen05::dealloc<64>(tmem);
}

template <class T>
void expect_rows_rounded() {
  const auto values = support::random_values<float>(128 * 64, 5);
  const DeviceBuffer in(values);
  const DeviceBuffer<T> device_stored(values.size());
  const DeviceBuffer<float> device_out(values.size());
  move_rows<<<1, 128>>>(in.data(), device_stored.data(), device_out.data());
  const auto stored = device_stored.download();
  const auto out = device_out.download();
  for (std::size_t i = 0; i < values.size(); ++i) {
    ASSERT_EQ(float{stored[i]}, float{T(values[i])}) << i;
    ASSERT_EQ(out[i], float{T(values[i])}) << i;
  }
}

TEST(TileForms, RowsMoveInEachFloatType) {
  expect_rows_rounded<float>();
  expect_rows_rounded<__half>();
  expect_rows_rounded<Bf16>();
  expect_rows_rounded<Fp8>();
  expect_rows_rounded<__nv_fp8_e5m2>();
}

TEST(TileForms, ALaunchRefusesAGridThatSplitsACluster) {
  const Product<Dense<256, CtaGroup::two, false, Route::copied>> pair{};
  EXPECT_THAT(launch(pair, 3).message(), testing::HasSubstr("a multiple of the cluster"));
}

}  // namespace
}  // namespace layout
