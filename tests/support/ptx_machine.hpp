#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "sim/check/checks.hpp"
#include "sim/decode/module.hpp"
#include "sim/instructions/instruction_set.hpp"
#include "sim/ptx/parser.hpp"

namespace support {

/// Runs a few lines of PTX in this process.
///
/// They have the registers r0 to r15, a0 to a3 (64 bits), p and q; `thread` and `cta`; `shared`, 16
/// KiB at address 1024; `bar`, room for an mbarrier; and `data` and `mine`, the addresses of
/// `words` and of the word that matches their place in the grid.
struct PtxMachine {
  static constexpr int kFirstLine = 7;  // Of the statements, in findings.

  std::vector<std::uint32_t> words = std::vector<std::uint32_t>(256);
  std::size_t unwritten_bytes = 0;  // Allocated after `words`.
  std::string functions{};          // On one line.
  std::string bounds{};             // The kernel's directives, such as .maxntid.
  sim::Launch launch{.block = {32, 1, 1}};
  sim::Checker checker{};

  sim::Outcome run(const std::string& statements) { return run_dependents({statements}).front(); }

  /// Runs kernels on the same memory, each after the first as a dependent launch.
  std::vector<sim::Outcome> run_dependents(const std::vector<std::string>& kernels) {
    sim::GlobalMemory memory;
    const std::size_t bytes = words.size() * sizeof words[0];
    std::byte* data = memory.allocate(bytes + unwritten_bytes);
    checker.note_allocation(data, bytes + unwritten_bytes);
    std::memcpy(data, words.data(), bytes);
    checker.note_write(data, bytes);
    launch.memory = &memory;
    launch.parameters.assign(reinterpret_cast<std::byte*>(&data),
                             reinterpret_cast<std::byte*>(&data + 1));
    std::vector<sim::Outcome> outcomes;
    for (const std::string& statements : kernels) {
      sim::Module module(sim::ptx::parse_module("test.ptx", wrap(statements)), memory,
                         launch.options.arch, sim::find_instruction);
      launch.program = module.kernel("test");
      launch.is_dependent = !outcomes.empty();
      outcomes.push_back(checker.run(launch));
    }
    std::memcpy(words.data(), data, bytes);
    return outcomes;
  }

  /// Each finding as "rule: message", then a line for each party. Empty if the run was clean.
  std::string report(const std::string& statements) {
    std::string text;
    for (const sim::Finding& finding : run(statements).findings) {
      text += finding.rule + ": " + finding.message + '\n';
      for (const sim::Party& party : finding.parties)
        text += "line " + std::to_string(party.stack.at(0).line - kFirstLine) + ": " +
                party.description + '\n';
    }
    return text;
  }

 private:
  [[nodiscard]] std::string wrap(const std::string& statements) const {
    return ".version 9.0 .target sm_100a .address_size 64 " + functions + R"(
      .entry test(.param .u64 words) )" +
           bounds + R"( {
      .reg .b32 r<16>, thread, cta; .reg .b64 a<4>, data, mine; .reg .pred p, q;
      .shared .align 1024 .b8 shared[16384]; .shared .b64 bar; mov.u32 r0, shared;
      mov.u32 thread, %tid.x; mov.u32 cta, %ctaid.x; mad.lo.u32 r0, cta, %ntid.x, thread;
      ld.param.u64 data, [words]; mad.wide.u32 mine, r0, 4, data;
      )" + statements +
           "}";
  }
};

}  // namespace support
