// How code reaches the device: by the registration that nvcc generates, or as a library.

#include <algorithm>

#include "sim/runtime/device.hpp"
#include "sim/runtime/refusal.hpp"

using sim::Device;
using sim::given;
using sim::require;

namespace {

sim::Image& image_of(Device& device, const void* handle) { return device.registry().image(handle); }

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  sim::Image* image = nullptr;
  Device::call([&](Device& device) { image = &device.registry().add_image(wrapper); });
  return reinterpret_cast<void**>(image);
}

void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}

// These are called with further arguments, which say nothing that the PTX does not.
void __cudaRegisterFunction(void** handle, const char* host_function, char* /*device_function*/,
                            const char* name) {
  Device::call([&](Device& device) {
    device.registry().add_kernel(host_function, image_of(device, static_cast<const void*>(handle)),
                                 name);
  });
}
void __cudaRegisterVar(void** handle, char* host_variable, char* /*device_address*/,
                       const char* name) {
  Device::call([&](Device& device) {
    device.registry().add_variable(host_variable,
                                   image_of(device, static_cast<const void*>(handle)), name);
  });
}
void __cudaRegisterManagedVar(void** handle, void** host_pointer, char* /*device_address*/,
                              const char* name) {
  Device::call([&](Device& device) {
    image_of(device, static_cast<const void*>(handle)).managed[name] = host_pointer;
  });
}

// Called before the host first touches a managed variable, through the pointer that this sets.
char __cudaInitModule(void** handle) {
  const cudaError_t error = Device::call([&](Device& device) {
    sim::Image& image = image_of(device, static_cast<const void*>(handle));
    for (const auto& [name, pointer] : image.managed) {
      *pointer = sim::Registry::variable(image, name).data();
      device.registry().add_variable(*pointer, image, name);
    }
  });
  if (error != cudaSuccess) sim::end_program();
  return 1;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*jit_options*/, void** /*jit_values*/,
                                unsigned /*jit_count*/, cudaLibraryOption* /*options*/,
                                void** /*values*/, unsigned /*count*/) {
  return Device::call([&](Device& device) {
    require(code != nullptr);
    given(library) = reinterpret_cast<cudaLibrary_t>(&device.registry().load_image(code));
  });
}

cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path,
                                    cudaJitOption* /*jit_options*/, void** /*jit_values*/,
                                    unsigned /*jit_count*/, cudaLibraryOption* /*options*/,
                                    void** /*values*/, unsigned /*count*/) {
  return Device::call([&](Device& device) {
    given(library) = reinterpret_cast<cudaLibrary_t>(&device.registry().load_file(&given(path)));
  });
}

cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  return Device::call([&](Device& device) { image_of(device, library); });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* handle, cudaLibrary_t library, const char* name) {
  return Device::call([&](Device& device) {
    for (cudaKernel_t kernel : device.registry().kernels_of(image_of(device, library))) {
      if (device.kernel(kernel).name() != &given(name)) continue;
      given(handle) = kernel;
      return;
    }
    throw sim::ApiError{.code = cudaErrorSymbolNotFound,
                        .reason = std::string("the PTX has no kernel ") + &given(name)};
  });
}

cudaError_t cudaLibraryGetKernelCount(unsigned* count, cudaLibrary_t library) {
  return Device::call([&](Device& device) {
    given(count) =
        static_cast<unsigned>(device.registry().kernels_of(image_of(device, library)).size());
  });
}

cudaError_t cudaLibraryEnumerateKernels(cudaKernel_t* handles, unsigned room,
                                        cudaLibrary_t library) {
  return Device::call([&](Device& device) {
    const auto kernels = device.registry().kernels_of(image_of(device, library));
    std::copy_n(kernels.begin(), std::min<size_t>(room, kernels.size()), &given(handles));
  });
}

cudaError_t cudaLibraryGetGlobal(void** pointer, size_t* bytes, cudaLibrary_t library,
                                 const char* name) {
  return Device::call([&](Device& device) {
    const auto storage =
        sim::Registry::variable(image_of(device, library), &given(name), cudaErrorSymbolNotFound);
    sim::offer(pointer, storage.data());
    sim::offer(bytes, storage.size());
  });
}

// A kernel has one handle, its host address, in both APIs.
cudaError_t cudaGetKernel(cudaKernel_t* handle, const void* function) {
  return Device::call([&](Device& device) {
    device.kernel(function);
    given(handle) = static_cast<cudaKernel_t>(const_cast<void*>(function));
  });
}

cudaError_t __cudaGetKernel(cudaKernel_t* handle, const void* function) {
  return cudaGetKernel(handle, function);
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* handle, const void* function) {
  return cudaGetKernel(reinterpret_cast<cudaKernel_t*>(handle), function);
}

}  // extern "C"
