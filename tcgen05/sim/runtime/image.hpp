#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sim/decode/module.hpp"
#include "sim/ptx/ptx_source.hpp"
#include "sim/session/session.hpp"

namespace sim {

/// The device code of one source file, module or library.
class Image {
 public:
  enum class Origin : std::uint8_t { embedded, memory, file };

  /// A fatbin that nvcc embedded, which must stay. Programs register many that they never use, so
  /// it is read when something in it is first asked for.
  Image(const Session& session, GlobalMemory& memory, const void* fatbin);
  /// PTX, a fatbin or a cubin that the program loads, from memory if `path` is empty.
  Image(const Session& session, GlobalMemory& memory, const std::string& path,
        std::string_view code, std::span<const ptx::PtxSource> sources);

  Module& module();
  /// Nothing if the driver would assemble the PTX.
  const std::optional<ptx::Cubin>& cubin();
  [[nodiscard]] Origin origin() const { return origin_; }

  std::map<std::string, void**> managed;  // The host's pointer to each managed variable.

 private:
  void install(const std::string& name, ptx::Code code);
  void install_kept(ptx::Code code, const std::string& nameless);

  const Session& session_;
  GlobalMemory& memory_;
  Origin origin_;
  const void* fatbin_ = nullptr;
  std::unique_ptr<Module> module_;
  std::optional<ptx::Cubin> cubin_;
};

}  // namespace sim
