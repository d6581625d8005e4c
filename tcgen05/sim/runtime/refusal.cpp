#include "sim/runtime/refusal.hpp"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdio>
#include <filesystem>

#include "sim/runtime/device.hpp"

namespace sim {
namespace {

// The name of the program or shared library whose code lies at an address.
std::string file_at(const void* address) {
  Dl_info found{};
  if (dladdr(address, &found) == 0 || found.dli_fname == nullptr) return "the program";
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&end_program), &own);
  if (found.dli_fbase == own.dli_fbase) return "the program";  // Through a per-thread name.
  return std::filesystem::path(found.dli_fname).filename();
}

[[noreturn]] void refuse(const std::string& message) {
  Device::call([&](Device&) { throw Unsupported(message); });
  end_program();
}

}  // namespace

void refuse_call(std::string_view function, const void* caller) {
  refuse(
      fmt::format("{} calls {}, which the simulator does not provide", file_at(caller), function));
}

void end_program() {
  std::fflush(nullptr);
  std::_Exit(kExitUnsupported);
}

}  // namespace sim

// The driver's private tables. A copy of the CUDA runtime that is linked statically asks for them
// before all else, and NVIDIA's own libraries each have such a copy.
extern "C" CUresult cuGetExportTable(const void** /*table*/, const CUuuid* /*id*/) {
  const std::string file = sim::file_at(__builtin_return_address(0));
  // NVRTC looks only for the driver's cache, and does without.
  if (file.starts_with("libnvrtc") || file.starts_with("libnvJitLink"))
    return CUDA_ERROR_NOT_SUPPORTED;
  if (file.starts_with("libcudart.so") || file.starts_with("libcublas.so.12") ||
      file.starts_with("libcublasLt.so.12")) {
    sim::refuse(fmt::format(
        "the program uses {}, but the simulator needs CUDA 13; build it with that, or install a "
        "CUDA 13 build",
        file));
  }
  sim::refuse(fmt::format(
      "{} has the CUDA runtime linked in, where the simulator cannot replace it; if you build it, "
      "link it with -cudart shared",
      file));
}
