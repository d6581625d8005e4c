// NVRTC runs as it is. A program may load the machine code that it makes, so the simulator keeps
// the PTX of each cubin that it hands out.

#include <nvrtc.h>

#include <string>

#include "sim/runtime/libraries/library_call.hpp"

namespace {

template <class Result>
nvrtcResult call_nvidia(const char* name, nvrtcProgram program, Result* result) {
  return sim::nvidia_function<nvrtcResult(nvrtcProgram, Result*)>("libnvrtc.so.13", name)(program,
                                                                                          result);
}

}  // namespace

extern "C" nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  nvrtcResult result = NVRTC_ERROR_INTERNAL_ERROR;
  sim::Device::call([&](sim::Device& device) {
    result = call_nvidia("nvrtcGetCUBIN", program, cubin);
    size_t cubin_size = 0;
    size_t text_size = 0;
    call_nvidia("nvrtcGetCUBINSize", program, &cubin_size);
    call_nvidia("nvrtcGetPTXSize", program, &text_size);
    if (result != NVRTC_SUCCESS || cubin_size == 0 || text_size <= 1) return;
    std::string text(text_size - 1, '\0');  // The size counts a final zero.
    call_nvidia("nvrtcGetPTX", program, text.data());
    device.registry().add_source(
        [bytes = std::string(sim::ptx::cubin_at(cubin)), text](const sim::ptx::Cubin& loaded) {
          return loaded.bytes().starts_with(bytes) ? std::optional(text) : std::nullopt;
        });
  });
  return result;
}
