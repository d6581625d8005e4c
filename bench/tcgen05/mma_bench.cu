// The rate of back-to-back MMAs in every SM, and the time from a commit to its arrival.

#include <random>

#include <tcgen05/tcgen05.cuh>

#include "gpu_timing.hpp"

namespace {

using namespace tcgen05;

constexpr int kRowWords = 8;  // Every dense MMA takes 32 bytes from each row.
constexpr int kAColumn = 256, kScaleColumn = 272;

__host__ __device__ constexpr MmaSpec spec_of(Kind kind, int ctas) {
  constexpr Type kInputs[] = {Type::bf16,    Type::tf32, Type::e4m3, Type::s8,
                              Type::s1z4m11, Type::e4m3, Type::e2m1, Type::e2m1};
  // nvcc 13.0 cannot evaluate this if it is returned without a name.
  const MmaSpec spec{.a = kInputs[static_cast<int>(kind)],
                     .cta_group = static_cast<CtaGroup>(ctas),
                     .scaling = kind < Kind::mxf8f6f4    ? Scaling::none
                                : kind == Kind::mxf4nvf4 ? Scaling::ue4m3_per16
                                                         : Scaling::ue8m0_per32};
  return spec;
}

// After one MMA that overwrites D, each round issues `mmas` more, commits them and waits.
struct Job {
  int m, n;
  int rounds, mmas;
  std::uint32_t instruction;
  const uint4* a;
  const uint4* b;
  float* first_column;
};

struct Element {
  int row, column;  // The row is -1 in an idle lane.
};

__host__ __device__ Element first_in_lane(const Job& job, int ctas, int rank, int lane) {
  if (job.m == kTmemLanes * ctas) return {.row = kTmemLanes * rank + lane, .column = 0};
  if (ctas == 2) return {.row = 64 * rank + lane % 64, .column = lane / 64 * job.n / 2};
  return {.row = lane % 32 < 16 ? lane / 32 * 16 + lane % 32 : -1, .column = 0};
}

template <int kRows>
__device__ SmemDescriptor fill(uint4 (&halves)[2][kRows], const uint4* source, int rows) {
  for (auto i = static_cast<int>(threadIdx.x); i < 2 * rows; i += kTmemLanes)
    halves[i % 2][i / 2] = source[2 * rows * cluster_rank() + i];
  fence_proxy_async();
  return SmemDescriptor::encode({.leading_offset = 16 * kRows, .stride_offset = 16 * 8})
      .advanced(smem_offset(halves));
}

// Stores A, scales that are all 1, and a 0 for the lanes of D that no MMA writes.
__device__ void fill_tmem(Address own_lanes, const uint4* a_row, Scaling scaling) {
  const uint4 low = a_row[0], high = a_row[1];
  st(own_lanes.offset(0, kAColumn), {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w});
  std::uint32_t ones[16];
  for (std::uint32_t& cell : ones) cell = scaling == Scaling::ue4m3_per16 ? 0x38383838 : 0x7F7F7F7F;
  st(own_lanes.offset(0, kScaleColumn), ones);
  st(own_lanes, {0});
  wait_st();
}

template <MmaSpec kSpec>
__device__ void issue_rounds(const Job& job, Address d, auto a, SmemDescriptor b, Mbarrier& done) {
  const auto issue = [&](Accumulate accumulate) {
    const InstructionDescriptor<kSpec> instruction{job.instruction};
    if constexpr (kSpec.scaling != Scaling::none) {
      const Scales scales{.a = d.offset(0, kScaleColumn), .b = d.offset(0, kScaleColumn + 8)};
      mma(d, a, b, instruction, accumulate, scales);
    } else if constexpr (kSpec.kind != Kind::i8 || kTargetHas<Feature::i8>) {
      mma(d, a, b, instruction, accumulate);
    }
  };
  issue(Accumulate::no);
#pragma unroll 1
  for (int round = 0; round < job.rounds; ++round) {
#pragma unroll 4
    for (int i = 0; i < job.mmas; ++i) issue(Accumulate::yes);
    commit<kSpec.cta_group>(done);
    done.wait(round % 2);
    fence_after_thread_sync();
  }
}

template <Kind kKind, int kCtas, bool kFromTmem>
__global__ void __cluster_dims__(kCtas) repeat_mma(const Job job) {
  constexpr MmaSpec kSpec = spec_of(kKind, kCtas);
  __shared__ uint4 a_halves[2][128];
  __shared__ uint4 b_halves[2][256];
  __shared__ Mbarrier done;
  __shared__ Address tmem;
  const auto lane = static_cast<int>(threadIdx.x);
  const int warp = warp_index();
  if (lane == 0) init_barriers(1, done);
  [[maybe_unused]] const SmemDescriptor a = fill(a_halves, job.a, job.m / kCtas);
  const SmemDescriptor b = fill(b_halves, job.b, job.n / kCtas);
  __syncwarp();
  sync_cluster();
  if (warp == 0) alloc<kTmemColumns, kSpec.cta_group>(tmem);
  sync_cluster();
  const Address d = tmem;
  const Address own_lanes = d.offset(warp * kWarpThreads, 0);
  const int row = first_in_lane(job, kCtas, cluster_rank(), lane).row;
  fill_tmem(own_lanes, job.a + 2 * max(row, 0), kSpec.scaling);
  sync_cluster();

  if (cluster_rank() == 0 && warp == 0 && elect_one()) {
    if constexpr (kFromTmem) {
      issue_rounds<kSpec>(job, d, d.offset(0, kAColumn), b, done);
    } else {
      issue_rounds<kSpec>(job, d, a, b, done);
    }
  }
  __syncwarp();
  sync_cluster();
  std::conditional_t<kKind == Kind::i8, int, float> sum[1];
  ld(sum, own_lanes);
  wait_ld(sum);
  job.first_column[blockIdx.x * kTmemLanes + lane] = static_cast<float>(sum[0]);
  sync_cluster();
  if (warp == 0) dealloc<kTmemColumns, kSpec.cta_group>(d);
}

// Random values from -2, -1, 1 and 2, whose sums are exact in every kind.
struct Matrix {
  std::vector<int> values;
  std::vector<std::uint32_t> words;

  Matrix(Type type, int rows, unsigned seed) : words(rows * kRowWords) {
    const int width = bits_of(type);
    const std::uint32_t two = 1U << (width - 2);  // In every float, only the exponent's top bit.
    const std::uint32_t one = two - (two >> (width == 4 ? 1 : width == 8 ? 3 : 7));
    std::minstd_rand engine(seed);
    for (int bit = 0; bit < rows * kRowWords * 32; bit += width) {
      const bool is_two = engine() % 2 == 0, is_negative = engine() % 2 == 0;
      values.push_back((is_two ? 2 : 1) * (is_negative ? -1 : 1));
      const std::uint32_t code = type == Type::s8
                                     ? values.back() & 0xFF
                                     : (is_two ? two : one) | (is_negative ? 2 * two : 0);
      words[bit / 32] |= code << bit % 32;
    }
  }
};

struct Case {
  MmaSpec spec;
  void (*kernel)(Job);
  bool times_commits = false;  // In one CTA or pair, which otherwise commits once.
  int mmas_per_commit = 0;
};

void run(benchmark::State& state, const Case& of) {
  if (!bench::require_gpu(state, 10, 10)) return;
  const MmaSpec& spec = of.spec;
  if (spec.kind == Kind::i8 && support::sm_version() != 100)
    return state.SkipWithError("skipped: integer MMAs need sm_100");
  const bench::Gpu gpu = bench::Gpu::current();
  const int ctas = static_cast<int>(spec.cta_group);
  const int workers = of.times_commits ? 1 : gpu.sms / ctas;
  const int repeats = gpu.is_simulated() ? 3 : 16384;
  const Matrix a(spec.a, spec.m, 1), b(spec.b, spec.n, 2);
  const support::DeviceBuffer<std::uint32_t> a_words(a.words), b_words(b.words);
  const support::DeviceBuffer<float> first_column(workers * ctas * kTmemLanes);
  const Job job{.m = spec.m,
                .n = spec.n,
                .rounds = of.times_commits ? repeats : 1,
                .mmas = of.times_commits ? of.mmas_per_commit : repeats,
                .instruction = encode(spec),
                .a = reinterpret_cast<const uint4*>(a_words.data()),
                .b = reinterpret_cast<const uint4*>(b_words.data()),
                .first_column = first_column.data()};
  const auto launch = [&] { of.kernel<<<workers * ctas, kTmemLanes>>>(job); };
  launch();

  const int k = mma_k(spec);
  const int mmas = 1 + job.rounds * job.mmas;
  const std::vector<float> sums = first_column.download();
  for (int i = 0; i < workers * ctas * kTmemLanes; ++i) {
    const auto [row, column] = first_in_lane(job, ctas, i / kTmemLanes % ctas, i % kTmemLanes);
    int dot = 0;
    for (int j = 0; j < k && row >= 0; ++j) dot += a.values[row * k + j] * b.values[column * k + j];
    if (sums[i] != static_cast<float>(mmas * dot)) return state.SkipWithError("WRONG result");
  }
  of.times_commits
      ? bench::time_on_gpu(state, "latency", repeats, launch, benchmark::Counter::kInvert)
      : bench::time_on_gpu(state, "FLOP", 2.0 * spec.m * spec.n * k * mmas * workers, launch);
}

void add(const std::string& name, Case of, int m, int n) {
  of.spec.m = m, of.spec.n = n;
  const std::string full = name +
                           "/cta_group:" + std::to_string(static_cast<int>(of.spec.cta_group)) +
                           "/m:" + std::to_string(m) + "/n:" + std::to_string(n);
  benchmark::RegisterBenchmark(full.c_str(), run, of)->Apply(bench::sampled_on_gpu);
}

template <Kind kKind, int kCtas>
void add_shapes() {
  constexpr MmaSpec kSpec = spec_of(kKind, kCtas);
  const std::string name = std::string("mma/") + name_of(kKind);
  for (const int m : {64 * kCtas, 128 * kCtas}) {
    if (m == 64 && kSpec.scaling != Scaling::none) continue;
    for (const int n : {64, 128, 256}) {
      add(name + "/SS", {.spec = kSpec, .kernel = repeat_mma<kKind, kCtas, false>}, m, n);
      add(name + "/TS", {.spec = kSpec, .kernel = repeat_mma<kKind, kCtas, true>}, m, n);
    }
  }
  if constexpr (kKind == Kind::f16) {
    for (const int mmas : {0, 1}) {
      add("commit/mmas:" + std::to_string(mmas),
          {kSpec, repeat_mma<kKind, kCtas, false>, true, mmas}, 128 * kCtas, 128);
    }
  }
}

template <Kind... kEach>
bool add_kinds() {
  ((add_shapes<kEach, 1>(), add_shapes<kEach, 2>()), ...);
  return true;
}

const bool kAdded = add_kinds<Kind::f16, Kind::tf32, Kind::f8f6f4, Kind::i8, Kind::mxf8f6f4,
                              Kind::mxf4, Kind::mxf4nvf4>();

}  // namespace
