#pragma once

#include <string>
#include <vector>

#include "mma_forms.hpp"

namespace forms {

// A random MMA of a given form: its shape, its types, its operands laid out by the ISA's and
// CuTe's tables, and its result in double precision.
class MmaProblem {
 public:
  MmaProblem(const MmaForm& form, unsigned seed);

  [[nodiscard]] const tcgen05::MmaSpec& spec() const { return spec_; }
  [[nodiscard]] const Memories& memories() const { return memories_; }
  [[nodiscard]] const MmaOperands& operands() const { return operands_; }

  // What is wrong with tensor memory after the MMA ran that many times; empty if nothing is.
  [[nodiscard]] std::string fault_in(Memories after, int times);

 private:
  struct Place {
    int cta, lane, column;
  };

  int pick(int count) { return static_cast<int>(engine_() % count); }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[pick(static_cast<int>(choices.size()))];
  }

  void choose_types();
  void choose_shape();
  void choose_masks();
  void lay_out_a();
  void lay_out_b();
  void lay_out_scales();
  void lay_out_d();
  double put_shared(bool is_a, int cta, int row, int k);
  double put_scale(int cta, int first_lane, int copies, int column, int byte);
  int put_metadata(int row, int group);
  [[nodiscard]] Place place_of(int row, int column) const;
  [[nodiscard]] bool is_zeroed(int column) const;
  [[nodiscard]] double value_in(std::uint32_t cell) const;

  MmaForm form_;
  std::mt19937 engine_;
  Memories memories_;
  tcgen05::MmaSpec spec_;
  tcgen05::ColumnPattern pattern_;
  MmaOperands operands_{};
  int k_ = 0;
  int rows_ = 0;                            // Of A, in each CTA.
  std::vector<std::vector<double>> a_, b_;  // Dense, and with their scales applied.
};

}  // namespace forms
