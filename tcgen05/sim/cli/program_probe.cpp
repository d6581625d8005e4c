#include "sim/cli/program_probe.hpp"

#include <cuda.h>
#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

namespace sim {
namespace {

std::filesystem::path locate(const std::string& program) {
  const char* search_path = std::getenv("PATH");
  if (program.find('/') != std::string::npos || search_path == nullptr) return program;
  std::istringstream folders(search_path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::filesystem::path candidate = std::filesystem::path(folder) / program;
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return program;
}

template <class T>
T read_at(std::ifstream& file, std::uint64_t offset) {
  T value{};
  file.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

std::string read_section(std::ifstream& file, const Elf64_Shdr& section) {
  constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 28;
  std::string bytes(std::min(section.sh_size, kMaxBytes), '\0');
  file.seekg(static_cast<std::streamoff>(section.sh_offset)).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

}  // namespace

bool has_static_runtime(const std::string& program) {
  std::ifstream file(locate(program), std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (!file || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_shstrndx >= header.e_shnum)
    return false;

  std::vector<Elf64_Shdr> sections(header.e_shnum);
  for (std::size_t i = 0; i < sections.size(); ++i)
    sections[i] = read_at<Elf64_Shdr>(file, header.e_shoff + i * sizeof(Elf64_Shdr));
  if (read_section(file, sections[header.e_shstrndx]).find(".nv_fatbin") == std::string::npos)
    return false;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM || section.sh_link >= sections.size()) continue;
    if (read_section(file, sections[section.sh_link]).find("__cudaRegisterFatBinary") !=
        std::string::npos)
      return false;
  }
  return true;
}

std::optional<int> real_gpu_arch() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return std::nullopt;
  const auto init = reinterpret_cast<decltype(&cuInit)>(dlsym(driver, "cuInit"));
  const auto attribute =
      reinterpret_cast<decltype(&cuDeviceGetAttribute)>(dlsym(driver, "cuDeviceGetAttribute"));
  int major = 0;
  int minor = 0;
  const bool found =
      init != nullptr && attribute != nullptr && init(0) == CUDA_SUCCESS &&
      attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) == CUDA_SUCCESS &&
      attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0) == CUDA_SUCCESS;
  return found ? std::optional(10 * major + minor) : std::nullopt;
}

}  // namespace sim
