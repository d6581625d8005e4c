// Parses PTX and decodes its kernels. It also runs and checks those that have no loop or call, and
// so must end.

#include <algorithm>
#include <cstring>

#include "sim/check/checks.hpp"
#include "sim/decode/module.hpp"
#include "sim/instructions/instruction_set.hpp"
#include "sim/ptx/parser.hpp"

namespace {

constexpr std::uint64_t kMemoryBytes = 4096;

// Input that is no module is the statements of a kernel, whose registers hold usable addresses.
std::string as_module(std::string_view input) {
  if (input.find(".version") != std::string_view::npos) return std::string(input);
  return R"(.version 9.0 .target sm_100a .entry k(.param .u64 x) {
    .reg .pred p, q; .reg .b8 b; .reg .b16 h; .reg .b32 r, i, s; .reg .b64 d, g; .reg .b128 w;
    .shared .align 1024 .b8 tile[2048];
    mov.u32 i, %tid.x; mov.u32 s, tile; ld.param.u64 g, [x];
    )" + std::string(input) +
         "}";
}

bool runs_straight(const sim::Program& program) {
  for (std::uint32_t pc = 0; pc < program.ops.size(); ++pc) {
    if (std::ranges::any_of(program.ops[pc].targets, [&](auto target) { return target <= pc; }))
      return false;
  }
  return program.frames.size() == 1;
}

void run_one_warp(const sim::Program& program, sim::GlobalMemory& memory, int arch) {
  sim::Launch launch{.program = &program, .memory = &memory, .block = {32, 1, 1}};
  launch.options.arch = arch;
  launch.print = [](std::string_view) {};
  launch.parameters.resize(program.parameter_bytes);
  const std::byte* buffer = memory.allocate(kMemoryBytes);
  for (const auto [offset, bytes] : program.parameters) {
    if (bytes == sizeof buffer)
      std::memcpy(&launch.parameters[offset], static_cast<const void*>(&buffer), bytes);
  }
  sim::Checker().run(launch);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  const std::string text = as_module({data, size});
  const int arch = text.find("wgmma") == std::string::npos ? 100 : 90;
  try {
    sim::ptx::Module syntax = sim::ptx::parse_module("input", text);
    // Legal, but slow to fill.
    if (std::ranges::any_of(syntax.variables,
                            [](const auto& variable) { return variable.bytes > 1 << 20; }))
      return 0;
    sim::GlobalMemory memory;
    sim::Module module(std::move(syntax), memory, arch, sim::find_instruction);
    for (const auto& [name, function] : module.syntax().functions) {
      const sim::Program* program = module.kernel(name);
      if (program != nullptr && runs_straight(*program)) run_one_warp(*program, memory, arch);
    }
  } catch (const sim::Unsupported&) {
    return 0;
  }
  return 0;
}
