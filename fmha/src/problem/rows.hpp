#pragma once

namespace fmha::detail {

/// A row of a query tile.
struct QueryRow {
  int token;  // Within its sequence.
  int head;
  bool exists;  // If not, it is a padding row.
};

/// A row of `q` or `out`.
struct TensorRow {
  int batch;
  int token;
  int head;
};

/// The log of a row's sum of exp(logit), as anchor * Scoring::scale + rest. The anchor is a score,
/// so that partial results with huge scores can be compared without rounding.
struct Lse {
  float anchor;
  float rest;
};

/// What the softmax knows of a row after its last key.
struct RowResult {
  float multiplier;  // For the accumulated output.
  Lse lse;           // Only a split's has an anchor.
};

}  // namespace fmha::detail
