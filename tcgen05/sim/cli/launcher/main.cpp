// Carries out a launch description for `tcgen05-sim --launch`. This is an ordinary program on the
// driver API, so a description runs on a real GPU just as it does in the simulator.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/cli/launcher/buffers.hpp"
#include "sim/cli/launcher/driver_call.hpp"
#include "sim/session/report.hpp"

namespace sim::launcher {
namespace {

namespace fs = std::filesystem;

constexpr int kExitKernelFailed = 1;
constexpr int kExitBadInput = 2;

CUfunction find_kernel(CUmodule module, const std::string& wanted) {
  unsigned count = 0;
  check(cuModuleGetFunctionCount(&count, module), "ptx");
  if (count == 0) throw BadInput("ptx", "it has no kernel");
  std::vector<CUfunction> kernels(count);
  check(cuModuleEnumerateFunctions(kernels.data(), count, module), "ptx");
  std::vector<const char*> names;
  for (CUfunction kernel : kernels) {
    check(cuFuncGetName(&names.emplace_back(), kernel), "ptx");
    if (names.back() == wanted || (wanted.empty() && count == 1)) return kernel;
  }
  throw BadInput("kernel", fmt::format("it must be one of {}", fmt::join(names, ", ")));
}

std::vector<std::size_t> parameter_sizes(CUfunction kernel) {
  std::vector<std::size_t> sizes;
  std::size_t offset = 0;
  for (std::size_t size = 0;
       cuFuncGetParamInfo(kernel, sizes.size(), &offset, &size) == CUDA_SUCCESS;)
    sizes.push_back(size);
  return sizes;
}

void launch(CUfunction kernel, const Description& description, const Buffers& buffers) {
  const std::vector<std::size_t> sizes = parameter_sizes(kernel);
  if (sizes.size() != description.arguments.size()) {
    throw BadInput("arguments",
                   fmt::format("there are {}, but the kernel has {} parameters, of [{}] bytes",
                               description.arguments.size(), sizes.size(), fmt::join(sizes, ", ")));
  }
  std::vector<std::vector<std::byte>> values(sizes.size());
  std::vector<void*> arguments(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    values[i] = buffers.bytes_of(description.arguments[i], sizes[i]);
    arguments[i] = values[i].data();
  }

  check(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           description.shared_bytes),
        "shared_bytes");
  check(cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
        "cluster");
  const auto [x, y, z] = description.cluster.value_or(Description::Extents{1, 1, 1});
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  cluster.value.clusterDim = {.x = x, .y = y, .z = z};
  const CUlaunchConfig config{.gridDimX = description.grid[0],
                              .gridDimY = description.grid[1],
                              .gridDimZ = description.grid[2],
                              .blockDimX = description.block[0],
                              .blockDimY = description.block[1],
                              .blockDimZ = description.block[2],
                              .sharedMemBytes = static_cast<unsigned>(description.shared_bytes),
                              .hStream = nullptr,
                              .attrs = &cluster,
                              .numAttrs = description.cluster ? 1U : 0U};
  check(cuLaunchKernelEx(&config, kernel, arguments.data(), nullptr), "");
}

// Null if the kernel did not fail. The simulator goes on after most faults, and only reports them.
const char* why_it_failed() {
  const char* text = nullptr;
  if (const CUresult result = cuCtxSynchronize()) {
    return cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "the kernel failed";
  }
  const bool found_error =
      Session::is_published() && read_journal(Session::from_environment().journal).errors > 0;
  return found_error ? "an error was found" : nullptr;
}

// `copy` holds the text of the description at `path`.
int run(const fs::path& path, const fs::path& copy) {
  const Description description = parse_description(read_text(copy));
  CUdevice device = 0;
  CUcontext context = nullptr;
  check(cuInit(0), "");
  check(cuDeviceGet(&device, 0), "");
  check(cuDevicePrimaryCtxRetain(&context, device), "");
  check(cuCtxSetCurrent(context), "");

  CUmodule module = nullptr;
  check(cuModuleLoad(&module, (path.parent_path() / description.ptx).c_str()), "ptx");
  CUfunction kernel = find_kernel(module, description.kernel);
  check(cuFuncLoad(kernel), "ptx");
  const Buffers buffers(description, path.parent_path());
  launch(kernel, description, buffers);
  if (const char* failure = why_it_failed()) {
    fmt::print(stderr, "tcgen05-sim: {}: {}, so no output is written\n", path.string(), failure);
    return kExitKernelFailed;
  }
  buffers.write_outputs();
  return 0;
}

}  // namespace
}  // namespace sim::launcher

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("This is a part of tcgen05-sim; run `tcgen05-sim --launch FILE.json`.\n", stderr);
    return sim::launcher::kExitBadInput;
  }
  const char* path = argv[1];
  try {
    return sim::launcher::run(path, argv[2]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tcgen05-sim: %s: %s\n", path, error.what());
    return sim::launcher::kExitBadInput;
  }
}
