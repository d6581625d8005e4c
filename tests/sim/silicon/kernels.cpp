#include "sim/silicon/kernels.hpp"

#include <cudaTypedefs.h>

#include <memory>

#include "support/device_buffer.hpp"

namespace silicon {
namespace {

constexpr std::string_view kThreadKernel = R"(
.address_size 64
.visible .entry sweep(.param .u64 operands, .param .u64 results) .reqntid 128 {
  .shared .align 1024 .b8 shared[16384];
  .reg .b64 a64, b64, c64, d64, r64, cell, from, word<4>;
  .reg .b32 a32, b32, c32, d32, r32, mine, thread, index;
  .reg .b16 a16, b16, c16, d16, r16;
  .reg .pred p, rp;
  mov.u32 thread, %tid.x; mov.u32 index, %ctaid.x; mad.lo.u32 index, index, 128, thread;
  ld.param.u64 from, [operands]; mad.wide.u32 from, index, 32, from;
  ld.param.u64 cell, [results]; mad.wide.u32 cell, index, 64, cell;
  mov.u32 mine, shared; mad.lo.u32 mine, thread, 32, mine;
  ld.global.v2.b64 {a64, b64}, [from]; ld.global.v2.b64 {c64, d64}, [from+16];
  st.shared.v2.b64 [mine], {a64, b64}; st.shared.v2.b64 [mine+16], {c64, d64};
  st.shared.v2.b64 [mine+4096], {b64, a64}; st.shared.v2.b64 [mine+4112], {d64, c64};
  st.global.b64 [cell], a64;
  cvt.u32.u64 a32, a64; cvt.u32.u64 b32, b64; cvt.u32.u64 c32, c64; cvt.u32.u64 d32, d64;
  cvt.u16.u64 a16, a64; cvt.u16.u64 b16, b64; cvt.u16.u64 c16, c64; cvt.u16.u64 d16, d64;
  setp.lt.s32 p, c32, 0; mov.b64 r64, 0; mov.b32 r32, 0; mov.b16 r16, 0; mov.pred rp, 0;
  bar.sync 0;
  { STATEMENTS }
  bar.sync 0;
  ld.shared.v2.b64 {word0, word1}, [mine]; ld.shared.v2.b64 {word2, word3}, [mine+16];
  selp.b32 a32, 1, 0, rp;
  st.global.b64 [cell+8], r64; st.global.b32 [cell+16], r32; st.global.b16 [cell+20], r16;
  st.global.b32 [cell+24], a32;
  st.global.v2.b64 [cell+32], {word0, word1}; st.global.v2.b64 [cell+48], {word2, word3};
  ret;
})";

constexpr std::string_view kClusterKernel = R"(
.address_size 64
.visible .entry sweep(.param .u64 operands, .param .u64 results, .param .align 64 .b8 given[128])
.reqntid 128 .reqnctapercluster 2 {
  .shared .align 1024 .b8 shared[8192];
  .shared .align 128 .b8 spare[128];
  .shared .b64 barrier;
  .reg .b64 tensor, map, spare_map, from, to, a64, b64, r64;
  .reg .b32 thread, rank, mine, bar, peer, peer_bar, a32, b32, r32, tries;
  .reg .pred p, first, done;
  mov.u32 thread, %tid.x; mov.u32 rank, %cluster_ctarank; mad.lo.u32 a32, rank, 128, thread;
  ld.param.u64 tensor, [results]; add.u64 spare_map, tensor, 36864;
  ld.param.u64 from, [operands]; mad.wide.u32 from, a32, 64, from;
  mad.wide.u32 to, a32, 80, tensor; add.u64 to, to, 16384;
  mov.u64 map, given; cvta.param.u64 map, map; setp.eq.u32 first, a32, 0;
  mov.u32 bar, barrier; xor.b32 b32, rank, 1; mapa.shared::cluster.u32 peer_bar, bar, b32;
  mov.u32 mine, shared; mapa.shared::cluster.u32 peer, mine, b32; mad.lo.u32 mine, thread, 64, mine;
  ld.global.v2.b64 {a64, b64}, [from]; st.shared.v2.b64 [mine], {a64, b64};
  ld.global.v2.b64 {a64, b64}, [from+16]; st.shared.v2.b64 [mine+16], {a64, b64};
  ld.global.v2.b64 {a64, b64}, [from+32]; st.shared.v2.b64 [mine+32], {a64, b64};
  ld.global.v2.b64 {a64, b64}, [from+48]; st.shared.v2.b64 [mine+48], {a64, b64};
  mov.b64 {a32, b32}, a64; mov.b32 r32, 0; mov.b64 r64, 0; mov.b32 tries, 0; mov.pred done, 0;
  setp.eq.u32 p, thread, 0; @p mbarrier.init.shared.b64 [bar], 1;
  fence.proxy.async; barrier.cluster.arrive; barrier.cluster.wait;
  { STATEMENTS }
  barrier.cluster.arrive; barrier.cluster.wait;
  ld.shared.v2.b64 {a64, b64}, [mine]; st.global.v2.b64 [to], {a64, b64};
  ld.shared.v2.b64 {a64, b64}, [mine+16]; st.global.v2.b64 [to+16], {a64, b64};
  ld.shared.v2.b64 {a64, b64}, [mine+32]; st.global.v2.b64 [to+32], {a64, b64};
  ld.shared.v2.b64 {a64, b64}, [mine+48]; st.global.v2.b64 [to+48], {a64, b64};
  selp.b32 a32, 1, 0, done; st.global.b64 [to+64], r64; st.global.v2.b32 [to+72], {r32, a32};
  ret;
})";

constexpr int kTensorWords = 2048;
constexpr int kClusterWords = kTensorWords + 2 * kThreadsPerCta * 10;
constexpr int kMapWords = 16;

CUtensorMap encode(const Box& box, void* address) {
  PFN_cuTensorMapEncodeTiled_v12000 encode_tiled = nullptr;
  support::check(cudaGetDriverEntryPointByVersion(
      "cuTensorMapEncodeTiled", reinterpret_cast<void**>(&encode_tiled), 12000, cudaEnableDefault));
  std::vector<cuuint32_t> steps = box.steps;
  steps.resize(box.extents.size(), 1);
  std::vector<cuuint64_t> strides = box.strides;
  strides.push_back(0);  // The driver wants an array even for one axis.
  CUtensorMap map{};
  if (!box.extents.empty() &&
      encode_tiled(&map, box.type, box.extents.size(), address, box.extents.data(), strides.data(),
                   box.box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                   static_cast<CUtensorMapSwizzle>(box.swizzle), CU_TENSOR_MAP_L2_PROMOTION_NONE,
                   static_cast<CUtensorMapFloatOOBfill>(box.fills_with_nan)) != CUDA_SUCCESS) {
    throw std::runtime_error("the driver refuses its tensor map");
  }
  return map;
}

std::vector<uint64_t> launch(std::string text, const Form& form,
                             const std::vector<uint64_t>& operands,
                             const std::vector<uint64_t>& initial_results, int ctas) {
  text.replace(text.find("STATEMENTS"), std::string_view("STATEMENTS").size(), form.statements);
  static const int sm = support::sm_version();
  text.insert(0, ".version 8.8\n.target sm_" + std::to_string(sm) + 'a');
  cudaLibrary_t library = nullptr;
  cudaKernel_t kernel = nullptr;
  support::check(
      cudaLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  const std::shared_ptr<CUlib_st> unloader(library, cudaLibraryUnload);
  support::check(cudaLibraryGetKernel(&kernel, library, "sweep"));

  const support::DeviceBuffer<uint64_t> input(operands);
  const support::DeviceBuffer<uint64_t> output(initial_results);
  void* pointers[] = {input.data(), output.data()};
  CUtensorMap map = encode(form.box.value_or(Box{}), output.data());
  void* arguments[] = {static_cast<void*>(&pointers[0]), static_cast<void*>(&pointers[1]), &map};
  support::check(cudaLaunchKernel(kernel, ctas, kThreadsPerCta, arguments, 0, nullptr));
  return output.download();
}

}  // namespace

Trial run(const Form& form) {
  Source source(form.inputs);
  Trial trial;
  // A cluster takes some operands of each style.
  for (int thread = 0; thread < kThreads; thread += form.box ? 8 : 1)
    std::ranges::copy(source.operands(thread), std::back_inserter(trial.operands));
  if (!form.box) {
    trial.results =
        launch(std::string(kThreadKernel), form, trial.operands,
               std::vector<uint64_t>(std::size_t{kThreads} * kResultWords, ~uint64_t{0}),
               kThreads / kThreadsPerCta);
    return trial;
  }
  std::mt19937_64 random(2);  // std::shuffle differs from library to library.
  for (uint64_t& word : trial.operands)
    std::swap(word, trial.operands[random() % trial.operands.size()]);
  std::vector<uint64_t> memory(trial.operands.begin() + kTensorWords, trial.operands.end());
  memory.resize(kClusterWords + kMapWords);
  trial.results = launch(std::string(kClusterKernel), form, trial.operands, memory, 2);
  trial.results.resize(kClusterWords);  // A tensor map's bytes are the driver's own.
  return trial;
}

}  // namespace silicon
