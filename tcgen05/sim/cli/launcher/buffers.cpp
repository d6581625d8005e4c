#include "sim/cli/launcher/buffers.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "sim/cli/launcher/driver_call.hpp"

namespace sim::launcher {
namespace {

namespace fs = std::filesystem;

// Checked before the launch, so that a long run is not wasted.
void require_writable(const fs::path& path, const std::string& place) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (fs::is_directory(path)) throw BadInput(place, path.string() + " is a folder");
  if (access((fs::exists(path) ? path : folder).c_str(), W_OK) != 0) {
    throw BadInput(place, fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
  }
}

Scalar image_of(const auto& value) {
  const auto bytes = std::as_bytes(std::span(&value, 1));
  return {.bytes = {bytes.begin(), bytes.end()}, .alignment = alignof(decltype(value))};
}

void pad(std::vector<std::byte>& bytes, std::size_t multiple) {
  bytes.resize((bytes.size() + multiple - 1) / multiple * multiple);
}

}  // namespace

Buffers::Buffers(const Description& description, const fs::path& folder) {
  for (const auto& [name, buffer] : description.buffers) residents_[name] = upload(buffer, folder);
}

Buffers::Resident Buffers::upload(const Buffer& buffer, const fs::path& folder) {
  Resident resident{
      .file = {.path = {}, .array = {.dtype = buffer.dtype, .shape = buffer.shape, .data = {}}}};
  npy::Array& array = resident.file.array;
  if (!buffer.out.empty())
    require_writable(resident.file.path = folder / buffer.out, buffer.place + ".out");
  try {
    if (!buffer.in.empty()) array = npy::read(folder / buffer.in);
  } catch (const std::runtime_error& error) {
    throw BadInput(buffer.place + ".in", error.what());
  }
  resident.bytes = std::accumulate(array.shape.begin(), array.shape.end(),
                                   npy::item_bytes(array.dtype), std::multiplies<std::size_t>());
  if (resident.bytes == 0) return resident;
  check(cuMemAlloc(&resident.address, resident.bytes), buffer.place);
  const std::vector<std::byte> data = std::exchange(array.data, {});
  if (!data.empty()) check(cuMemcpyHtoD(resident.address, data.data(), data.size()), buffer.place);
  if (buffer.zeroed) check(cuMemsetD8(resident.address, 0, resident.bytes), buffer.place);
  return resident;
}

CUdeviceptr Buffers::address_of(const Pointer& pointer, const std::string& place) const {
  const Resident& resident = residents_.at(pointer.buffer);
  if (pointer.offset > resident.bytes) {
    throw BadInput(place + ".offset",
                   fmt::format("\"{}\" has only {} bytes", pointer.buffer, resident.bytes));
  }
  return resident.address + pointer.offset;
}

CUtensorMap Buffers::encode_map(TensorMap map, const std::string& place) const {
  const npy::Array& array = residents_.at(map.start.buffer).file.array;
  const auto* type = map.type ? std::ranges::find(kMapTypes, *map.type, &MapType::code)
                              : std::ranges::find(kMapTypes, array.dtype, &MapType::dtype);
  if (type == kMapTypes.end())
    throw BadInput(place, fmt::format("a buffer of '{}' needs a \"type\"", array.dtype));
  const std::size_t rank = map.box.size();
  if (map.shape.empty()) {
    if (array.shape.size() != rank ||
        std::cmp_not_equal(8 * npy::item_bytes(array.dtype), type->bits))
      throw BadInput(place,
                     "it needs a \"shape\", since its axes or elements are not its buffer's");
    map.shape.assign(array.shape.begin(), array.shape.end());
  }

  // The driver lists the contiguous axis first, and counts strides in bytes.
  std::array<cuuint64_t, 5> extents{};
  std::array<cuuint64_t, 5> strides{};
  std::array<cuuint32_t, 5> box{};
  std::array<cuuint32_t, 5> steps{};
  cuuint64_t dense_stride = 1;
  for (std::size_t axis = 0; axis < rank; dense_stride *= extents[axis++]) {
    const std::size_t given = rank - 1 - axis;
    extents[axis] = map.shape[given];
    strides[axis] = (map.strides.empty() ? dense_stride : map.strides[given]) * type->bits / 8;
    box[axis] = static_cast<cuuint32_t>(map.box[given]);
    steps[axis] = map.steps.empty() ? 1 : static_cast<cuuint32_t>(map.steps[given]);
  }
  CUtensorMap encoded{};
  check(
      cuTensorMapEncodeTiled(&encoded, type->code, static_cast<cuuint32_t>(rank),
                             std::bit_cast<void*>(address_of(map.start, place)), extents.data(),
                             &strides[1], box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                             map.swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                             map.fills_with_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                                                : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
      place);
  return encoded;
}

Scalar Buffers::encode(const Argument& argument) const {
  if (const auto* scalar = std::get_if<Scalar>(&argument.value)) return *scalar;
  if (const auto* pointer = std::get_if<Pointer>(&argument.value))
    return image_of(address_of(*pointer, argument.place));
  if (const auto* map = std::get_if<TensorMap>(&argument.value))
    return image_of(encode_map(*map, argument.place));
  Scalar whole;
  for (const Argument& field : std::get<Argument::Fields>(argument.value)) {
    const Scalar part = encode(field);
    pad(whole.bytes, part.alignment);
    whole.bytes.insert(whole.bytes.end(), part.bytes.begin(), part.bytes.end());
    whole.alignment = std::max(whole.alignment, part.alignment);
  }
  pad(whole.bytes, whole.alignment);
  return whole;
}

std::vector<std::byte> Buffers::bytes_of(const Argument& argument, std::size_t size) const {
  std::vector<std::byte> bytes = encode(argument).bytes;
  if (std::holds_alternative<TensorMap>(argument.value) && size == sizeof(CUdeviceptr)) {
    CUdeviceptr address = 0;
    check(cuMemAlloc(&address, bytes.size()), argument.place);
    check(cuMemcpyHtoD(address, bytes.data(), bytes.size()), argument.place);
    return image_of(address).bytes;
  }
  if (bytes.size() != size) {
    throw BadInput(argument.place, fmt::format("it has {} bytes, but the kernel's parameter has {}",
                                               bytes.size(), size));
  }
  return bytes;
}

void Buffers::write_outputs() const {
  std::vector<npy::File> files;
  for (const auto& [name, resident] : residents_) {
    if (resident.file.path.empty()) continue;
    std::vector<std::byte>& data = files.emplace_back(resident.file).array.data;
    data.resize(resident.bytes);
    if (!data.empty())
      check(cuMemcpyDtoH(data.data(), resident.address, data.size()), "buffers." + name);
  }
  npy::write(files);
}

}  // namespace sim::launcher
