// Kernels whose time follows from one figure of the card. Usage: profiled KERNEL

#include <cuda_runtime.h>

#include <string_view>

namespace {

constexpr int kSms = 148;
constexpr int kThreads = 512;

__global__ void stream(const float4* in, float4* out, int count) {
  const int step = static_cast<int>(gridDim.x * blockDim.x);
  for (int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); i < count; i += 4 * step) {
    const float4 values[] = {in[i], in[i + step], in[i + 2 * step], in[i + 3 * step]};
    for (int k = 0; k < 4; ++k) out[i + k * step] = values[k];
  }
}

// Four chains for each thread, in a loop that ptxas may unroll as it likes.
__global__ void exponentials(float* out, int laps) {
  float x[4] = {0, 1, 2, static_cast<float>(threadIdx.x)};
  for (int lap = 0; lap < laps; ++lap) {
    for (float& each : x) asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(each));
  }
  out[blockIdx.x * blockDim.x + threadIdx.x] = x[0] + x[1] + x[2] + x[3];
}

// A CTA's work falls from 2048 laps to 8, over and over along the grid.
__global__ void sawtooth(float* out, bool does_the_mean) {
  float x = 1;
  for (unsigned lap = does_the_mean ? 1020 : 8 * (blockIdx.x % 256); lap < 2048; ++lap)
    x = __sinf(x);
  out[blockIdx.x * blockDim.x + threadIdx.x] = x;
}

// The two halves of a warp take different branches, so it issues both.
__global__ void diverge(float* out, int laps) {
  float x = 1;
  if (threadIdx.x % 2 == 0) {
    for (int lap = 0; lap < laps; ++lap) x = fmaf(x, x, 1);
  } else {
    for (int lap = 0; lap < laps; ++lap) x = fmaf(x, 3, x);
  }
  out[threadIdx.x] = x;
}

template <int kPitch>
__global__ void transpose(float* data) {
  __shared__ float tile[32 * kPitch];
  tile[threadIdx.y * kPitch + threadIdx.x] = data[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  data[threadIdx.y * 32 + threadIdx.x] = tile[threadIdx.x * kPitch + threadIdx.y];  // By columns.
}

__global__ void index_locally(float* out, int index) {
  float values[64] = {};
  for (int i = 0; i < 64; ++i) values[i * index % 64] += out[i];
  out[64] = values[index];
}

// A whole warp asks for each copy.
template <bool kAdds>
__global__ void copy_out(float* out) {
  __shared__ alignas(128) float tile[8192];
  for (unsigned i = threadIdx.x; i < 8192; i += blockDim.x) tile[i] = 1;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const auto source = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  if constexpr (kAdds) {
    asm volatile(
        "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], 32768;" ::"l"(out),
        "r"(source)
        : "memory");
  } else {
    asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 32768;" ::"l"(out),
                 "r"(source)
                 : "memory");
  }
  asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
}

__global__ void take_tickets(int* counter, bool takes) {
  if (takes) counter[1 + atomicAdd(counter, 1)] = 1;
}

__global__ void ramp(float* out, bool rises) {
  float x = 1;
  for (unsigned lap = 0; lap < 8 * (rises ? blockIdx.x : gridDim.x - blockIdx.x); ++lap)
    x = __sinf(x);
  out[blockIdx.x] = x;
}

template <int kInstructions>
__global__ void long_loop(float* out, int laps) {
  float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < kInstructions; ++i) x[i % 8] = fmaf(x[i % 8], x[i % 8], 1);
  }
  *out = x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7];
}

__global__ void sum(float* out) {
  asm volatile("red.global.add.f32 [%0], 0f3F800000;" ::"l"(out) : "memory");
}

__global__ void outer_product(float* data, int laps) {
  float factors[16];
  float sums[64] = {};
  for (int i = 0; i < 16; ++i) factors[i] = data[threadIdx.x + 32 * i];
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < 256; ++i)
      sums[i % 64] = fmaf(factors[i % 8], factors[8 + i / 8 % 8], sums[i % 64]);
  }
  for (const float each : sums) {
    if (each == -1) data[1 << 16] = each;
  }
}

__global__ void high_products(float* out, unsigned factor) {
  unsigned x = threadIdx.x;
#pragma unroll 16
  for (int lap = 0; lap < 1024; ++lap) x = __umulhi(x, factor);
  out[threadIdx.x] = __uint_as_float(x);
}

// Each division may call the same subroutine, which a path must not leave for another caller.
__global__ void divide(float* out, int laps) {
  auto x = static_cast<float>(threadIdx.x + 1);
#pragma unroll 8
  for (int lap = 0; lap < laps; ++lap) x = 3 / x;
  out[threadIdx.x] = x;
}

// In pairs, a lane reads the same vector as its neighbour but one.
__global__ void read_vectors(float* out, bool in_pairs) {
  __shared__ float4 vectors[32];
  if (threadIdx.x < 32) vectors[threadIdx.x] = {};
  __syncthreads();
  const unsigned lane = threadIdx.x % 32;
  const unsigned index = in_pairs ? lane / 4 * 2 + lane % 2 : lane;
  float4 read{};
#pragma unroll 8
  for (int lap = 0; lap < 256; ++lap) {
    asm volatile("ld.volatile.shared.v4.f32 {%0, %1, %2, %3}, [%4];"
                 : "=f"(read.x), "=f"(read.y), "=f"(read.z), "=f"(read.w)
                 : "r"(static_cast<unsigned>(__cvta_generic_to_shared(&vectors[index]))));
  }
  out[threadIdx.x] = read.x + read.y + read.z + read.w;
}

__global__ void gather(float* table, unsigned count) {
  float total = 0;
#pragma unroll 4
  for (unsigned lap = 0; lap < 32; ++lap) {
    unsigned bits = ((lap * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x) * 0x9E3779B9;
    bits = (bits ^ bits >> 15) * 0x85EBCA6B;
    total += table[__umulhi((bits ^ bits >> 13) * 0xC2B2AE35, count)];
  }
  if (total == -1) *table = total;
}

// Each CTA reads its own vectors from L2, twice.
__global__ void read_twice(float4* vectors, unsigned laps) {
  float total = 0;
  for (unsigned lap = 0; lap < 2 * laps; ++lap)
    total += __ldcg(&vectors[(blockIdx.x * laps + lap % laps) * blockDim.x + threadIdx.x]).x;
  if (total == -1) vectors->x = total;
}

// ptxas computes each row's guard among the stores of an earlier row.
__global__ void guarded_rows(const float4* in, float4* out, int rows, int columns,
                             long long pitch) {
  float4 values[32];
  for (int i = 0; i < 32; ++i) values[i] = in[threadIdx.x + 32 * i];
  const int column = static_cast<int>(threadIdx.x % 16);
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const int row = static_cast<int>(threadIdx.x / 16) + 8 * i;
    if (row >= rows) continue;
    float4* own = out + (blockIdx.x * 128LL + row) * pitch + column;
    if (column < columns) own[0] = values[2 * i];
    if (column + 16 < columns) own[16] = values[2 * i + 1];
  }
}

// As Triton does, it asks for a result that it never reads.
__global__ void add_with_atom(float* out) {
  [[maybe_unused]] float unused = 0;
  asm volatile("atom.global.add.f32 %0, [%1], 0f3F800000;"
               : "=f"(unused)
               : "l"(out + threadIdx.x)
               : "memory");
}

__global__ void copy_once(const float4* in, float4* out) {
  const unsigned first = blockIdx.x * 256 + threadIdx.x;
  const float4 values[] = {in[first], in[first + 128]};
  out[first] = values[0];
  out[first + 128] = values[1];
}

// As Triton does, it guards each store. ptxas makes an exit of the last guard.
__global__ void store_under_guards(float* out, unsigned count) {
#pragma unroll
  for (unsigned i = 0; i < 2; ++i) {
    const unsigned index = 1024 * i + threadIdx.x;
    asm volatile(
        "{.reg .pred p; setp.lt.u32 p, %1, %2; @p st.global.u32 [%0], %1;}" ::"l"(out + index),
        "r"(index), "r"(count)
        : "memory");
  }
}

// Each lane's word goes `pitch` words after its neighbour's.
__global__ void copy_words(const float* in, unsigned pitch) {
  __shared__ float words[32 * 33];
  const auto own = static_cast<unsigned>(__cvta_generic_to_shared(&words[threadIdx.x * pitch]));
#pragma unroll 1
  for (unsigned i = 0; i < 32; ++i)
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(own + 4 * i),
                 "l"(in + threadIdx.x)
                 : "memory");
  asm volatile("cp.async.wait_all;" ::: "memory");
}

__global__ void fill_issue_slots(float* out) {
  float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
#pragma unroll 1
  for (int lap = 0; lap < 128; ++lap) {
#pragma unroll
    for (int i = 0; i < 128; ++i) x[i % 8] = fmaf(x[i % 8], x[i % 8], 1);
    if (lap % 8 == 7) __syncthreads();
  }
  if (x[0] + x[1] + x[2] + x[3] + x[4] + x[5] + x[6] + x[7] == -1) *out = 0;
}

__global__ void strided(float* words, unsigned stride) {
  float sum = 0;
#pragma unroll 1
  for (unsigned lap = 0; lap < 64; ++lap) sum += words[threadIdx.x % 32 * stride + lap % 2];
  if (sum == -1) *words = 0;
}

__global__ void store_in_pieces(float* out) {
  for (int i = 0; i < 4; ++i)
    asm volatile("st.global.wb.f32 [%0], 0f3F800000;" ::"l"(out + 4 * threadIdx.x + i) : "memory");
}

__global__ void ordered_atomics(float* sums, unsigned lanes) {
#pragma unroll
  for (int i = 0; i < 32; ++i)
    asm volatile(
        "{.reg .pred p; .reg .f32 r; setp.lt.u32 p, %1, %2;\n"
        "@p atom.global.gpu.acq_rel.add.f32 r, [%0], 0f3F800000;}"
        :
        : "l"(sums + threadIdx.x), "r"(threadIdx.x), "r"(lanes)
        : "memory");
}

__global__ void rejoin(float* out, int laps) {
  float sum = 0;
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    if ((threadIdx.x + lap) % 2 == 0) {
      for (int i = 0; i < 20; ++i) sum = fmaf(sum, sum, 1);
    } else {
      for (int i = 0; i < 20; ++i) sum = fmaf(sum, 3, sum * sum);
    }
  }
  out[threadIdx.x] = sum;
}

float* new_mebibytes(std::size_t count) {
  float* memory = nullptr;
  cudaMalloc(&memory, count << 20);
  return memory;
}

}  // namespace

int main(int argc, char** argv) {
  constexpr int kVectors = kSms * kThreads * 4 * 64;
  const std::string_view kernel = argc > 1 ? argv[1] : "";
  const std::size_t bytes = kernel == "stream" ? kVectors * sizeof(float4) : 1 << 22;
  float4* in = nullptr;
  float* out = nullptr;
  cudaMalloc(&in, bytes);
  cudaMalloc(&out, bytes);
  cudaMemset(in, 0, bytes);
  cudaMemset(out, 0, bytes);
  if (kernel == "stream")
    stream<<<4 * kSms, kThreads>>>(in, reinterpret_cast<float4*>(out), kVectors);
  if (kernel == "exponentials") exponentials<<<kSms, kThreads>>>(out, 1001);
  if (kernel == "waves") exponentials<<<12 * kSms, kThreads>>>(out, 5);
  if (kernel == "sawtooth" || kernel == "mean") {
    cudaFuncSetAttribute(sawtooth, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 17);
    sawtooth<<<1024, 32, 1 << 17>>>(out, kernel == "mean");
  }
  if (kernel == "diverge") diverge<<<1, 32>>>(out, 10000);
  if (kernel == "transpose") {
    transpose<32><<<1, dim3(32, 32)>>>(out);
    transpose<33><<<1, dim3(32, 32)>>>(out);
  }
  if (kernel == "copies") {
    copy_out<false><<<1, 32>>>(out);
    copy_out<true><<<1, 32>>>(out);
  }
  if (kernel == "local") index_locally<<<1, 1>>>(out, 5);
  if (kernel == "tickets") {
    int* counter = reinterpret_cast<int*>(out);
    take_tickets<<<2 * kSms, 1>>>(counter, true);
    take_tickets<<<kSms, 1>>>(counter, true);
    take_tickets<<<kSms, 1>>>(counter, false);
    int taken = 0;
    cudaMemcpy(&taken, counter, sizeof taken, cudaMemcpyDeviceToHost);
    if (taken != 3 * kSms) return 1;
  }
  if (kernel == "ramp") {
    cudaFuncSetAttribute(ramp, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 17);
    for (const bool rises : {true, false}) ramp<<<2 * kSms, 1, 1 << 17>>>(out, rises);
  }
  if (kernel == "long-loop") {
    long_loop<1024><<<1, 1>>>(out, 100);
    long_loop<4096><<<1, 1>>>(out, 100);
  }
  if (kernel == "sum") sum<<<kSms, kThreads>>>(out);
  if (kernel == "outer-product") outer_product<<<1, 256>>>(out, 50);
  if (kernel == "high-products") high_products<<<1, kThreads>>>(out, 5);
  if (kernel == "divide") divide<<<1, 32>>>(out, 800);
  if (kernel == "vectors") {
    for (const bool in_pairs : {false, true}) read_vectors<<<1, kThreads>>>(out, in_pairs);
  }
  if (kernel == "gather") {
    for (const unsigned size : {8, 128}) gather<<<132, 1024>>>(new_mebibytes(size), size << 18);
  }
  if (kernel == "twice") {
    for (const unsigned laps : {8, 32})
      read_twice<<<132, 1024>>>(reinterpret_cast<float4*>(new_mebibytes(66)), laps);
  }
  if (kernel == "guarded")
    guarded_rows<<<1, 128>>>(in, reinterpret_cast<float4*>(out), 128, 32, 32);
  if (kernel == "last-store") store_under_guards<<<1, 1024>>>(out, 2048);
  if (kernel == "copy-words") {
    for (const unsigned pitch : {32, 33}) copy_words<<<1, 32>>>(out, pitch);
  }
  if (kernel == "strided") {
    for (const unsigned stride : {32, 33}) strided<<<1, kThreads>>>(out, stride);
  }
  if (kernel == "ordered-atomics") ordered_atomics<<<1, 32>>>(out, 32);
  if (kernel == "rejoin") {
    for (const int laps : {4, 64}) rejoin<<<1, 32>>>(out, laps);
  }
  if (kernel == "pieces") store_in_pieces<<<1, 1024>>>(out);
  if (kernel == "atom") add_with_atom<<<16 * kSms, 32>>>(out);
  if (kernel == "copy-once")
    copy_once<<<4096, 128>>>(reinterpret_cast<float4*>(new_mebibytes(16)),
                             reinterpret_cast<float4*>(new_mebibytes(16)));
  if (kernel == "last-wave") {
    cudaFuncSetAttribute(fill_issue_slots, cudaFuncAttributeMaxDynamicSharedMemorySize, 104 << 10);
    for (const int ctas : {528, 576}) fill_issue_slots<<<ctas, 128, 104 << 10>>>(out);
  }
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
