// A program on the driver API alone, which must behave alike on a card and in the simulator.

#include <cuda.h>
#include <gmock/gmock.h>

#include <array>

#define ASSERT_OK(call) ASSERT_EQ(call, CUDA_SUCCESS)

namespace {

using testing::ElementsAre;

constexpr const char* kPtx = R"(.version 8.0
.target sm_90
.address_size 64
.visible .global .u32 bias = 100;
.visible .entry add(.param .u32 factor, .param .u64 words) .maxntid 64 {
  .reg .b32 i, x, y; .reg .b64 a;
  mov.u32 i, %ctaid.x; ld.param.u64 a, [words]; mad.wide.u32 a, i, 4, a;
  ld.global.u32 x, [a]; ld.param.u32 y, [factor]; mov.u32 i, %cluster_ctarank; mad.lo.u32 x, i, y, x;
  ld.global.u32 y, [bias]; add.u32 x, x, y; st.global.u32 [a], x;
})";

class Driver : public testing::Test {
 protected:
  void SetUp() override {
    CUdevice device = 0;
    ASSERT_OK(cuInit(0));
    ASSERT_OK(cuDeviceGet(&device, 0));
    ASSERT_OK(cuCtxCreate(&context, nullptr, 0, device));
    ASSERT_OK(cuMemAlloc(&words, 16));
    const std::array<unsigned, 4> values{1, 2, 3, 4};
    ASSERT_OK(cuMemcpyHtoD(words, values.data(), 16));
  }
  void TearDown() override {
    ASSERT_OK(cuMemFree(words));
    ASSERT_OK(cuCtxDestroy(context));
  }

  [[nodiscard]] std::array<unsigned, 4> download() const {
    std::array<unsigned, 4> values{};
    EXPECT_EQ(cuMemcpyDtoH(values.data(), words, 16), CUDA_SUCCESS);
    return values;
  }

  CUcontext context = nullptr;
  CUdeviceptr words = 0;
  unsigned factor = 10;
  void* arguments[2] = {&factor, &words};
};

TEST_F(Driver, LaunchesFromAModuleWithArgumentsInEitherForm) {
  CUmodule module = nullptr;
  CUfunction add = nullptr;
  ASSERT_OK(cuModuleLoadData(&module, kPtx));
  EXPECT_EQ(cuModuleGetFunction(&add, module, "subtract"), CUDA_ERROR_NOT_FOUND);
  ASSERT_OK(cuModuleGetFunction(&add, module, "add"));
  ASSERT_OK(cuLaunchKernel(add, 3, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  EXPECT_THAT(download(), ElementsAre(101, 102, 103, 4));

  CUdeviceptr bias = 0;
  ASSERT_OK(cuModuleGetGlobal(&bias, nullptr, module, "bias"));
  ASSERT_OK(cuMemsetD16(bias, 1, 2));
  CUdeviceptr packed[] = {factor, words + 8};
  size_t size = sizeof packed;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   CU_LAUNCH_PARAM_END};
  ASSERT_OK(cuLaunchKernel(add, 2, 1, 1, 1, 1, 1, 0, nullptr, nullptr, extra));
  EXPECT_THAT(download(), ElementsAre(101, 102, 0x10001 + 103, 0x10001 + 4));

  int threads = 0;
  ASSERT_OK(cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, add));
  EXPECT_EQ(threads, 64);
  EXPECT_EQ(cuLaunchKernel(add, 1, 1, 1, 65, 1, 1, 0, nullptr, arguments, nullptr),
            CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuModuleUnload(module));
}

TEST_F(Driver, LaunchesClustersFromALibraryIntoAGraph) {
  CUlibrary library = nullptr;
  CUkernel add = nullptr;
  ASSERT_OK(cuLibraryLoadData(&library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0));
  ASSERT_OK(cuLibraryGetKernel(&add, library, "add"));
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {.x = 2, .y = 1, .z = 1};
  CUlaunchConfig config{4, 1, 1, 1, 1, 1, 0, nullptr, &cluster, 1};
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ASSERT_OK(cuStreamCreate(&config.hStream, CU_STREAM_DEFAULT));
  ASSERT_OK(cuStreamBeginCapture(config.hStream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  ASSERT_OK(cuLaunchKernelEx(&config, reinterpret_cast<CUfunction>(add), arguments, nullptr));
  ASSERT_OK(cuStreamEndCapture(config.hStream, &graph));
  ASSERT_OK(cuGraphInstantiate(&executable, graph, 0));
  for (int i = 0; i < 2; ++i) ASSERT_OK(cuGraphLaunch(executable, config.hStream));
  EXPECT_THAT(download(), ElementsAre(201, 222, 203, 224));
  ASSERT_OK(cuGraphExecDestroy(executable));
  ASSERT_OK(cuGraphDestroy(graph));
  ASSERT_OK(cuLibraryUnload(library));
}

TEST_F(Driver, GivesTheEntryPointsOfTheVersionAskedFor) {
  const auto find = [](const char* name, int version) {
    void* function = nullptr;
    cuGetProcAddress(name, &function, version, 0, nullptr);
    return function;
  };
  ASSERT_OK(reinterpret_cast<decltype(&cuMemsetD32)>(find("cuMemsetD32", 13000))(words + 4, 9, 2));
  EXPECT_THAT(download(), ElementsAre(1, 9, 9, 4));
  EXPECT_NE(find("cuCtxSynchronize", 12000), find("cuCtxSynchronize", 13000));
  EXPECT_EQ(find("cuNothing", 13000), nullptr);
}

TEST_F(Driver, KeepsAStackOfContextsAndNamesItsErrors) {
  CUcontext current = nullptr;
  ASSERT_OK(cuCtxPopCurrent(&current));
  EXPECT_EQ(current, context);
  ASSERT_OK(cuCtxGetCurrent(&current));
  EXPECT_NE(current, context);
  ASSERT_OK(cuCtxPushCurrent(context));
  const char* name = nullptr;
  ASSERT_OK(cuGetErrorName(cuDeviceGet(nullptr, 0), &name));
  EXPECT_STREQ(name, "CUDA_ERROR_INVALID_VALUE");
}

TEST_F(Driver, LogsWhyACallFailed) {
  std::string heard;
  CUlogsCallbackHandle listener = nullptr;
  ASSERT_OK(cuLogsRegisterCallback(
      [](void* text, CUlogLevel, char* message, size_t length) {
        static_cast<std::string*>(text)->append(message, length);
      },
      &heard, &listener));
  CUlogIterator position = 0;
  ASSERT_OK(cuLogsCurrent(&position, 0));
  EXPECT_EQ(cuMemsetD8(words, 0, size_t{1} << 30), CUDA_ERROR_INVALID_VALUE);
  ASSERT_OK(cuLogsUnregisterCallback(listener));
  EXPECT_NE(heard, "");
  for (const bool has_news : {true, false}) {
    std::array<char, 1000> text{};
    size_t size = text.size();
    ASSERT_OK(cuLogsDumpToMemory(&position, text.data(), &size, 0));
    EXPECT_EQ(size > 0, has_news);
  }
}

}  // namespace
