#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sim::profile {

inline constexpr int kScoreboards = 6;
inline constexpr int kRegisterBanks = 2;
inline constexpr std::size_t kMaxListingBytes = std::size_t{1} << 28;

/// How many registers an instruction reads from each bank.
using BankReads = std::array<std::uint8_t, kRegisterBanks>;

struct ConstantPlace {
  std::uint32_t bank = 0;
  std::uint32_t offset = 0;
};

/// One instruction of machine code, with the scheduling that ptxas has encoded in it.
struct Sass {
  std::string mnemonic;  // With its modifiers.
  int ptx_line = 0;
  bool is_predicated = false;
  bool falls_through = true;
  std::vector<std::uint32_t> targets{};  // Where else it may lead.
  /// The start of the subroutine that it calls, if that is one of ptxas's own for a division or a
  /// root. The PTX has no such call, so it counts as falling through.
  std::optional<std::uint32_t> helper{};
  bool is_in_helper = false;
  std::uint32_t local_offset = 0;  // What a load or store of local memory adds to its register.
  std::optional<ConstantPlace> constant{};  // That it reads, unless a register has the offset.
  BankReads reads{};
  /// The same if it directly follows the instruction before it, which may keep operands for it.
  BankReads reads_with_reuse{};

  std::uint8_t stall = 0;  // The fewest cycles until the warp's next instruction.
  bool yields = false;     // Another warp goes next, if one can.
  // The scoreboards that it holds until it has written its result and read its operands, if they
  // are below kScoreboards.
  std::uint8_t write_scoreboard = kScoreboards;
  std::uint8_t read_scoreboard = kScoreboards;
  std::uint8_t wait_mask = 0;  // The scoreboards that must be free before it issues.
  // A DEPBAR waits until only `still_pending` of a scoreboard's instructions are unfinished, and a
  // WARPGROUP.DEPBAR until that many groups of wgmmas are.
  std::uint8_t counted_scoreboard = kScoreboards;
  std::optional<std::uint8_t> still_pending{};

  [[nodiscard]] std::string_view opcode() const {
    return std::string_view(mnemonic).substr(0, mnemonic.find('.'));
  }
  [[nodiscard]] bool has(std::string_view modifier) const {
    return mnemonic.find(modifier) != std::string::npos;
  }
};

/// Reads one kernel as `nvdisasm -c -hex -gp` lists it. Throws Unsupported if that is no such
/// listing, or is longer than kMaxListingBytes.
std::vector<Sass> parse_sass(std::string_view listing);

}  // namespace sim::profile
