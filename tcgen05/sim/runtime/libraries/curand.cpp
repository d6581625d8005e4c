// cuRAND's host API. Each generator for the device is one of NVIDIA's generators for the host,
// which gives the same sequence.

#include <curand.h>

#include <map>

#include "sim/runtime/libraries/library_call.hpp"

using sim::Device;

namespace {

template <class... Arguments>
curandStatus_t call_nvidia(const char* name, Arguments... arguments) {
  return sim::nvidia_function<curandStatus_t(Arguments...)>("libcurand.so.10", name)(arguments...);
}

// The stream of each generator that the program made for the device.
std::map<curandGenerator_t, cudaStream_t>& streams() {
  static auto* const all =
      new std::map<curandGenerator_t, cudaStream_t>;  // Outlives static destructors.
  return *all;
}

curandStatus_t curand_call(const std::function<curandStatus_t(Device&)>& body) {
  curandStatus_t status = CURAND_STATUS_LAUNCH_FAILURE;
  sim::library_call([&](Device& device) { status = body(device); });
  return status;
}

// The values are drawn at once, as a GPU's generator also advances in the call.
template <class T, class... Parameters>
curandStatus_t generate(const char* name, curandGenerator_t generator, T* output, size_t count,
                        Parameters... parameters) {
  return curand_call([&](Device& device) {
    const auto stream = streams().find(generator);
    if (stream == streams().end())
      return call_nvidia(name, generator, output, count, parameters...);
    const auto check = [=, &device] {
      if (count == 0) return;
      try {
        std::ignore = device.memory().require(reinterpret_cast<std::uint64_t>(output),
                                              std::min(count, SIZE_MAX / sizeof(T)) * sizeof(T));
      } catch (const sim::Fault& fault) {
        throw sim::Fault(fault.rule(), fault.what() + std::string(", in ") + name);
      }
    };
    check();
    std::vector<T> values(count);
    const curandStatus_t status = call_nvidia(name, generator, values.data(), count, parameters...);
    if (status != CURAND_STATUS_SUCCESS) return status;
    auto write = [=, &device, values = std::move(values)](const sim::Task& task) {
      check();
      std::ranges::copy(values, output);
      const auto rows = sim::Rows::one(output, count * sizeof(T));
      device.note_transfer(task, {}, {&rows, 1});
    };
    device.streams().enqueue(stream->second, {.what = name, .run = std::move(write)});
    return status;
  });
}

}  // namespace

extern "C" {

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t type) {
  return curand_call([&](Device&) {
    const curandStatus_t status = call_nvidia("curandCreateGeneratorHost", generator, type);
    if (status == CURAND_STATUS_SUCCESS) streams()[*generator] = nullptr;
    return status;
  });
}

curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
  return curand_call([&](Device&) {
    streams().erase(generator);
    return call_nvidia("curandDestroyGenerator", generator);
  });
}

curandStatus_t curandSetStream(curandGenerator_t generator, cudaStream_t stream) {
  return curand_call([&](Device&) {
    if (streams().contains(generator)) streams()[generator] = stream;
    return generator == nullptr ? CURAND_STATUS_NOT_INITIALIZED : CURAND_STATUS_SUCCESS;
  });
}

curandStatus_t curandGenerate(curandGenerator_t generator, unsigned* output, size_t count) {
  return generate(__func__, generator, output, count);
}
curandStatus_t curandGenerateLongLong(curandGenerator_t generator, unsigned long long* output,
                                      size_t count) {
  return generate(__func__, generator, output, count);
}
curandStatus_t curandGenerateUniform(curandGenerator_t generator, float* output, size_t count) {
  return generate(__func__, generator, output, count);
}
curandStatus_t curandGenerateUniformDouble(curandGenerator_t generator, double* output,
                                           size_t count) {
  return generate(__func__, generator, output, count);
}
curandStatus_t curandGenerateNormal(curandGenerator_t generator, float* output, size_t count,
                                    float mean, float deviation) {
  return generate(__func__, generator, output, count, mean, deviation);
}
curandStatus_t curandGenerateNormalDouble(curandGenerator_t generator, double* output, size_t count,
                                          double mean, double deviation) {
  return generate(__func__, generator, output, count, mean, deviation);
}
curandStatus_t curandGenerateLogNormal(curandGenerator_t generator, float* output, size_t count,
                                       float mean, float deviation) {
  return generate(__func__, generator, output, count, mean, deviation);
}
curandStatus_t curandGenerateLogNormalDouble(curandGenerator_t generator, double* output,
                                             size_t count, double mean, double deviation) {
  return generate(__func__, generator, output, count, mean, deviation);
}
curandStatus_t curandGeneratePoisson(curandGenerator_t generator, unsigned* output, size_t count,
                                     double rate) {
  return generate(__func__, generator, output, count, rate);
}

}  // extern "C"
