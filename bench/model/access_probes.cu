// Probes of what one access costs, by the places of its lanes and by what precedes it.

#include <tcgen05/cp_async.cuh>
#include <tcgen05/fence.cuh>
#include <tcgen05/threads.cuh>

#include "model/parts.cuh"

namespace probes {
namespace {

using namespace tcgen05;

enum class Way : std::uint8_t { load, store, copy, add };

template <Way kWay, int kBytes>
__device__ void access(char* at, void* in_shared, float& sum) {
  using Value = std::conditional_t<kBytes == 16, float4, float>;
  if constexpr (kWay == Way::copy) {
    cp_async<kBytes>(in_shared, at);
  } else if constexpr (kWay == Way::add) {
    atomicAdd(reinterpret_cast<Value*>(at), Value{});
  } else if constexpr (kWay == Way::store) {
    store(reinterpret_cast<Value*>(at), Value{});
  } else if constexpr (kBytes == 16) {
    const float4 value = load_through_l1(reinterpret_cast<const float4*>(at));
    sum += value.x + value.y + value.z + value.w;
  } else {
    sum += load_through_l1(reinterpret_cast<const float*>(at));
  }
}

// The lanes form rows, which are `pitch` bytes apart. Within a row they are `step` bytes apart.
struct Rows {
  int lanes, step, pitch;
  int shared_pitch = 0;  // Between the rows of a copy's destination, if they do not touch.

  [[nodiscard]] __host__ __device__ int place(int lane) const {
    return lane / lanes * pitch + lane % lanes * step;
  }
  [[nodiscard]] __host__ __device__ int span() const { return (place(31) / 128 + 1) * 128; }
};

// A lap is 8 accesses by each of 16 warps. They share their places, or each has its own, and may
// then move on in each lap.
template <Way kWay, int kBytes>
__global__ void rows(char* memory, int laps, Rows shape, int own, int moving) {
  __shared__ uint4 landed[2048];
  const int lane = lane_index();
  const int span = shape.span();
  char* first = memory + shape.place(lane) + (blockIdx.x * 16 + warp_index()) * own * 8 * span;
  char* in_shared =
      reinterpret_cast<char*>(landed) + lane * kBytes + lane / shape.lanes * shape.shared_pitch;
  float sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    char* at = first + (lap & moving) * 128 * span;
#pragma unroll
    for (int i = 0; i < 8; ++i) access<kWay, kBytes>(at + i * span, in_shared + i * 512, sum);
    if (kWay != Way::copy) continue;
    cp_async_commit_group();
    cp_async_wait_group<4>();
  }
  cp_async_wait_group();
  keep(memory, sum);
}

template <Way kWay, int kBytes>
void add_rows(Probes& probes, const char* name, int ctas, bool is_own,
              std::initializer_list<Rows> shapes) {
  for (const Rows shape : shapes) {
    const int moving = is_own && ctas == 1 ? 31 : 0;
    probes.push_back(
        {name_of(name, ctas, kBytes, shape.lanes, shape.step, shape.pitch, shape.shared_pitch),
         ctas == 1 ? 32 : 8,
         [=](int laps, char* memory) {
           rows<kWay, kBytes><<<ctas, 512>>>(memory, laps, shape, is_own ? 1 : 0, moving);
         },
         static_cast<std::size_t>(std::max(ctas, moving + 1)) * 128 * shape.span(), false, true});
  }
}

enum class Before : std::uint8_t {
  nothing,
  load,
  store,
  store_there,
  load_and_store_there,
  add,
  copy,
  shared_store
};
enum class Then : std::uint8_t {
  load,
  hit,
  gpu_fence,
  cta_fence,
  proxy_fence,
  barrier,
  acquiring_add
};

// Each lap does one thing whose end it does not await, and then one whose end it does.
template <Before kBefore, Then kThen>
__global__ void in_turn(char* memory, int laps) {
  __shared__ int words[1024];
  int* const own = reinterpret_cast<int*>(memory) + blockIdx.x * blockDim.x + threadIdx.x;
  const unsigned threads = gridDim.x * blockDim.x;
  int zero = laps >> 30;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    int* const there = own + (2 * lap + 1) * threads + zero;
    int* const elsewhere = there + threads;
    int early = 0;
    if (kBefore == Before::load) early = __ldcg(elsewhere);
    if (kBefore == Before::store) store(elsewhere, zero);
    if (kBefore == Before::store_there) store(there, zero);
    if (kBefore == Before::load_and_store_there) store(own + zero, zero);
    if (kBefore == Before::add) atomicAdd(elsewhere, zero);
    if (kBefore == Before::copy) cp_async<4>(&words[threadIdx.x], elsewhere);
    if (kBefore == Before::shared_store) words[threadIdx.x] = zero;
    if (kThen == Then::load) zero = load_through_l1(there + (laps >> 30));
    if (kThen == Then::hit) zero = load_through_l1(own + zero + (laps >> 30));
    if (kThen == Then::gpu_fence) asm volatile("fence.acq_rel.gpu;" ::: "memory");
    if (kThen == Then::cta_fence) asm volatile("fence.acq_rel.cta;" ::: "memory");
    if (kThen == Then::proxy_fence) fence_proxy_async();
    if (kThen == Then::barrier) __syncthreads();
    if (kThen == Then::acquiring_add)
      asm volatile("{.reg .b32 r; atom.acq_rel.gpu.global.add.u32 r, [%0], 0;}" ::"l"(there)
                   : "memory");
    if (kBefore == Before::shared_store) zero = words[threadIdx.x ^ 32];
    if (kBefore == Before::shared_store) __syncthreads();
    if (kBefore == Before::load) zero = chain(static_cast<float>(zero), 10) == -1 ? 1 : early;
  }
  keep(memory, static_cast<float>(zero));
}

template <Before kBefore, Then kThen>
void add_in_turn(Probes& probes, const char* name, int sms) {
  for (const auto& [ctas, threads] : {std::pair{1, 64}, {sms, 256}}) {
    probes.push_back(
        {name_of(name, ctas), 24,
         [=](int laps, char* memory) { in_turn<kBefore, kThen><<<ctas, threads>>>(memory, laps); },
         16 << 20, false, true});
  }
}

enum class After : std::uint8_t { arithmetic, miss, hit, shared_load };

// Each warp stores some vectors, and then follows a chain whose first link may be a load.
// The rest of it is long enough for the stores to leave.
template <After kAfter>
__global__ void after_stores(char* memory, int laps, int stores, int links) {
  __shared__ int zeros[128];
  auto* const vectors = reinterpret_cast<float4*>(memory) + (1 << 16) + threadIdx.x;
  const int* const words = reinterpret_cast<const int*>(memory) + threadIdx.x;
  int zero = zeros[threadIdx.x] = laps >> 30;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll 4
    for (int i = 0; i < stores; ++i) store(vectors + i * 128 + zero, float4{});
    if (kAfter == After::miss) zero = __ldcg(words + zero);
    if (kAfter == After::hit) zero = load_through_l1(words + zero);
    if (kAfter == After::shared_load) zero = static_cast<volatile int*>(zeros)[threadIdx.x + zero];
    zero = chain(static_cast<float>(zero), links) == -1 ? 1 : 0;
  }
  keep(memory, static_cast<float>(zero));
}

// One warp follows 8 hits in L1 in each lap, while another follows a miss.
__global__ void hits_beside_miss(char* memory, int laps, int other_warp) {
  const int* at = reinterpret_cast<const int*>(memory) + threadIdx.x;
  if (warp_index() == 0) {
#pragma unroll 8
    for (int i = 0; i < 8 * laps; ++i) at += load_through_l1(at);
  } else if (warp_index() == other_warp) {
#pragma unroll 1
    for (int lap = 0; lap < laps; ++lap) at += 1024 + load_through_l1(at);
  }
  if (at == nullptr) *memory = 1;
}

// Each lap reads `words` of each thread's local memory, and may write them too.
template <bool kWrites>
__global__ void local_words(char* out, int laps, int words) {
  float own[512];
#pragma unroll 1
  for (int i = 0; i < words; ++i) own[i] = 1;
  float sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll 1
    for (int first = 0; first < words; first += 8) {
      for (int i = 0; i < 8; ++i) sum += own[first + i];
      for (int i = 0; i < 8 && kWrites; ++i) own[first + i] = sum;
    }
  }
  keep(out, sum);
}

// Groups of `sharers` lanes add to one word of shared memory.
template <class T>
__global__ void add_in_shared(char* out, int laps, int sharers, T addend) {
  __shared__ T sums[512];
  sums[threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 4
  for (int lap = 0; lap < laps; ++lap) atomicAdd(&sums[threadIdx.x / sharers], addend);
  keep(out, static_cast<float>(sums[threadIdx.x]));
}

// All CTAs add to the same few lines, and may wait for the result.
template <class T>
__global__ void add_to_lines(char* memory, int laps, unsigned lines) {
  T* const sums = reinterpret_cast<T*>(memory);
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap)
    atomicAdd(sums + threadIdx.x % (lines * 128 / sizeof(T)), T{});
}

}  // namespace

void add_access_probes(Probes& probes, int sms) {
  const std::initializer_list<Rows> words{
      {32, 0, 0},   {32, 4, 0},  {32, 8, 0},  {32, 16, 0}, {32, 32, 0}, {32, 128, 0}, {32, 132, 0},
      {32, 260, 0}, {8, 4, 256}, {8, 4, 288}, {4, 4, 144}, {2, 4, 136}, {8, 0, 4},    {4, 128, 4}};
  const std::initializer_list<Rows> vectors{{32, 0, 0},   {32, 16, 0}, {32, 32, 0}, {32, 128, 0},
                                            {32, 144, 0}, {8, 16, 0},  {4, 16, 0},  {4, 0, 16},
                                            {2, 16, 256}, {4, 16, 256}};
  add_rows<Way::load, 4>(probes, "rows/hit", 1, false, words);
  add_rows<Way::load, 16>(probes, "rows/hit", 1, false, vectors);
  add_rows<Way::load, 4>(probes, "rows/miss", 1, true, words);
  add_rows<Way::load, 16>(probes, "rows/miss", 1, true, vectors);
  add_rows<Way::store, 4>(probes, "rows/store", 1, true, words);
  add_rows<Way::store, 16>(probes, "rows/store", 1, true, vectors);
  const std::initializer_list<Rows> copies{
      {32, 0, 0},  {32, 4, 0},     {32, 8, 0},      {32, 128, 0},  {8, 4, 256},
      {4, 4, 256}, {8, 4, 32, 96}, {4, 4, 16, 112}, {1, 4, 4, 12}, {1, 4, 4, 124}};
  add_rows<Way::copy, 4>(probes, "rows/copy_hit", 1, false, copies);
  add_rows<Way::copy, 4>(probes, "rows/copy", 1, true, copies);
  add_rows<Way::copy, 8>(probes, "rows/copy", 1, true, {{32, 8, 0}, {8, 8, 256}});
  add_rows<Way::copy, 16>(probes, "rows/copy", 1, true, {{32, 16, 0}, {2, 16, 256}, {1, 16, 128}});
  for (const int ctas : {1, sms}) {
    const std::initializer_list<Rows> near{{32, 4, 0}, {32, 8, 0}, {32, 32, 0},
                                           {2, 0, 4},  {8, 0, 4},  {8, 4, 128}};
    add_rows<Way::add, 4>(probes, "rows/add", ctas, true, near);
    add_rows<Way::add, 16>(probes, "rows/add", ctas, true, {{32, 16, 0}, {32, 32, 0}});
    if (ctas > 1) add_rows<Way::store, 4>(probes, "rows/store", ctas, true, near);
  }
  for (const unsigned lines : {1, 4, 16}) {
    probes.push_back({name_of("add_to_lines/4", lines), 4, [=](int laps, char* memory) {
                        add_to_lines<float><<<sms, 512>>>(memory, laps, lines);
                      }});
    probes.push_back({name_of("add_to_lines/16", 4 * lines), 4, [=](int laps, char* memory) {
                        add_to_lines<float4><<<sms, 512>>>(memory, laps, 4 * lines);
                      }});
  }

  add_in_turn<Before::nothing, Then::load>(probes, "turn/load", sms);
  add_in_turn<Before::store, Then::load>(probes, "turn/store_load", sms);
  add_in_turn<Before::store_there, Then::load>(probes, "turn/store_load_it", sms);
  add_in_turn<Before::nothing, Then::hit>(probes, "turn/hit", sms);
  add_in_turn<Before::store, Then::hit>(probes, "turn/store_hit", sms);
  add_in_turn<Before::load_and_store_there, Then::hit>(probes, "turn/store_hit_it", sms);
  add_in_turn<Before::add, Then::hit>(probes, "turn/add_hit", sms);
  add_in_turn<Before::copy, Then::hit>(probes, "turn/copy_hit", sms);
  add_in_turn<Before::nothing, Then::gpu_fence>(probes, "turn/gpu_fence", sms);
  add_in_turn<Before::store, Then::gpu_fence>(probes, "turn/store_gpu_fence", sms);
  add_in_turn<Before::add, Then::gpu_fence>(probes, "turn/add_gpu_fence", sms);
  add_in_turn<Before::nothing, Then::acquiring_add>(probes, "turn/acquiring_add", sms);
  add_in_turn<Before::store, Then::cta_fence>(probes, "turn/store_cta_fence", sms);
  add_in_turn<Before::store, Then::proxy_fence>(probes, "turn/store_proxy_fence", sms);
  add_in_turn<Before::copy, Then::proxy_fence>(probes, "turn/copy_proxy_fence", sms);
  add_in_turn<Before::load, Then::proxy_fence>(probes, "turn/load_proxy_fence", sms);
  add_in_turn<Before::load, Then::barrier>(probes, "turn/load_barrier", sms);
  add_in_turn<Before::store, Then::barrier>(probes, "turn/store_barrier", sms);
  add_in_turn<Before::shared_store, Then::barrier>(probes, "turn/exchange", sms);
  for (const auto& [name, kernel] :
       {std::pair{"after_stores/arithmetic", &after_stores<After::arithmetic>},
        {"after_stores/miss", &after_stores<After::miss>},
        {"after_stores/hit", &after_stores<After::hit>},
        {"after_stores/shared_load", &after_stores<After::shared_load>}}) {
    for (const int stores : {0, 4, 8, 16, 32}) {
      probes.push_back(
          {name_of(name, stores), 8,
           [=](int laps, char* memory) { kernel<<<1, 128>>>(memory, laps, stores, 80); }, 2 << 20,
           false, true});
    }
  }
  for (const int other_warp : {0, 1, 4}) {
    probes.push_back(
        {name_of("hits_beside_miss", other_warp), 48,
         [=](int laps, char* memory) { hits_beside_miss<<<1, 256>>>(memory, laps, other_warp); },
         1 << 20, false, true});
  }
  for (const int words : {32, 128, 192, 256, 512}) {
    for (const auto& [name, kernel] :
         {std::pair{"local/read", &local_words<false>}, {"local/write", &local_words<true>}})
      probes.push_back({name_of(name, words), 4,
                        [=](int laps, char* out) { kernel<<<32, 256>>>(out, laps, words); }});
  }
  for (const int sharers : {1, 4, 32}) {
    probes.push_back({name_of("add_in_shared/int", sharers), 32, [=](int laps, char* out) {
                        add_in_shared<<<1, 512>>>(out, laps, sharers, 3);
                      }});
    probes.push_back({name_of("add_in_shared/float", sharers), 32, [=](int laps, char* out) {
                        add_in_shared<<<1, 512>>>(out, laps, sharers, 3.0F);
                      }});
  }
}

}  // namespace probes
