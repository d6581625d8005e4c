#pragma once

#include "command_line.hpp"
#include "gradients.hpp"

namespace fmha::host {

/// The files that a command names. Whatever is wrong with them throws std::runtime_error, if
/// possible in the constructor, so that no long run is wasted.
class CommandFiles {
 public:
  explicit CommandFiles(const Command& command);

  [[nodiscard]] const Problem& problem() const { return problem_; }
  [[nodiscard]] const std::optional<Tensor>& dout() const { return dout_; }
  /// The output that `--judge` names. It has no LSE.
  [[nodiscard]] Results<float> read_judged() const;
  /// Writes all the outputs whole, or changes none.
  void write(const Results<float>& results, const GradientValues<float>& gradients) const;

 private:
  const Command& command_;
  Problem problem_;
  std::optional<Tensor> dout_;
  std::array<std::vector<std::int64_t>, 3> input_extents_;  // As q's, k's and v's files have them.
  std::vector<std::int64_t> out_extents_;  // The output file has the same axes as q's file.
};

}  // namespace fmha::host
