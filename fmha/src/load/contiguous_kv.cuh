#pragma once

#include "load/operands.cuh"
#include "load/tensor_maps.hpp"
#include "problem/call.hpp"

namespace fmha::detail {

/// The KvSource for sequences that each fill a batch entry. A block is one box, and TMA reads the
/// keys past the last as zeros. kernel/concepts.cuh explains the members.
template <class Config>
class ContiguousKv {
 public:
  static constexpr int kThreads = 1;
  static constexpr int kRegisters = 24;

  Status prepare(const Call& call) {
    return first_failure({encode_kv_map(Config::kK, call.arguments.k, Config::kK.lines(), k_),
                          encode_kv_map(Config::kV, call.arguments.v, Config::kKeyTile, v_)});
  }

  template <Operand kOperand>
  [[nodiscard]] TCGEN05_DEVICE const CUtensorMap& map() const {
    return kOperand == Operand::k ? k_ : v_;
  }

  template <Operand kOperand>
  TCGEN05_DEVICE void load(const auto& work, int block, auto& tile, tcgen05::Mbarrier& loaded,
                           const auto& wait_for_tile) const {
    wait_for_tile();
    const int column = kOperand == Operand::k ? Config::first_column() : work.first_value();
    tcgen05::Coordinates origin{column, block * Config::kKeyTile, work.kv_head(), work.sequence()};
    if constexpr (Config::kIsPair) {
      constexpr int kHalf = (kOperand == Operand::k ? Config::kKeyTile : Config::kValueSlice) / 2;
      origin.at[kOperand == Operand::k ? 1 : 0] += Config::pair_rank() * kHalf;
      load_for_pair<Config>(tile, map<kOperand>(), loaded, origin);
    } else {
      layout::load(tile, map<kOperand>(), loaded, origin);
      loaded.arrive_expect(sizeof tile);
    }
  }

 private:
  CUtensorMap k_;
  CUtensorMap v_;
};

}  // namespace fmha::detail
