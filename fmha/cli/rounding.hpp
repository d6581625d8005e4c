#pragma once

#include <atomic>

#include "host_problem.hpp"

namespace fmha::host {

/// A kernel holds logits in fp32, so large ones carry an error that no kernel avoids. This moves
/// each row of `exact` towards `results` by as much as that error can explain. A row for which it
/// is small beside error_limits() stays as it is. `results.lse` may be empty.
Results<double> allow_for_fp32(const Problem& problem, const Results<float>& results,
                               Results<double> exact,
                               std::atomic<std::int64_t>* rows_done = nullptr);

}  // namespace fmha::host
