#include "api/kernel_table.hpp"

#include <cuda/cmath>

#include "api/row_tests.hpp"
#include "sm100/kernels.hpp"
#include "sm90/kernels.hpp"
#include "sm90/warp_decode_plan.hpp"

namespace fmha::detail {
namespace {

using namespace row_tests;

bool by_warps(const Call& call, const Tiling& tiling) {
  return contiguous(call, tiling) && sm90::WarpDecodePlan::serves(call);
}

// Validation has refused sequences, mask arrays and splits.
bool p_in_smem(const Call& call, const Tiling& tiling) {
  return wants_p_in_smem(call) && values_fit(call, tiling);
}

// A KV head's rows fit in one tile. Many rows against few keys make joining the warps too dear, and
// a few long sequences should be shared by the whole grid.
bool short_decode(const Call& call, const Tiling& tiling) {
  const Problem& problem = call.problem;
  const int keys = problem.bounds.keys;
  const double most_ctas =
      1.0 * problem.batch * problem.kv_heads * sm90::WarpDecodePlan::kMaxSplits;
  return 1.0 * problem.queries * problem.heads / problem.kv_heads <= tiling.tile_rows &&
         (problem.queries <= 4 || keys > 256) && (keys <= 8192 || most_ctas >= call.device.sms);
}

// The limits are where these kernels stopped being the faster on an H200.
bool short_work(const Call& call, const Tiling& tiling) {
  const Problem& problem = call.problem;
  const int keys = problem.bounds.keys;
  const int tiles = cuda::ceil_div(problem.queries, tiling.tile_rows);
  // With very few queries, packing heads into a tile gains more.
  if (tiles == 1)
    return keys <= 1024 &&
           (problem.heads <= 2 * problem.kv_heads || 3 * problem.queries >= tiling.tile_rows);
  // The other kernels would compute a whole tile of padding.
  if (tiles % 2 == 1 && tiles <= 7 && keys <= 512) return true;
  const bool is_causal = problem.bounds.last_key(0) < keys / 2;
  const bool fills_the_sms = 1.0 * problem.batch * problem.heads * tiles > 8.0 * call.device.sms;
  return tiling.head_dim == 64 && fills_the_sms && keys <= (is_causal ? 512 : 256);
}

bool decode(const Call& call, const Tiling& tiling) {
  return one_tile(call, tiling) && values_fit(call, tiling);
}

// Unnormalised output needs the true row maximum, so a kernel that always speculates would compute
// every block twice. A bias, too, would take it out of its loop for every block.
template <KernelRow::Test kIsPreferred>
bool speculating(const Call& call, const Tiling& tiling) {
  return kIsPreferred(call, tiling) && !call.problem.needs_maxima &&
         !adds_to_scores(call.arguments.masks);
}

// The other rows of one head dim have the same key blocks, so that `batch_invariant` holds among
// them.
using enum Architecture;
// clang-format off
const KernelRow kForwardKernels[] = {
  {hopper,    "WarpDecode64",        sm90::kWarpDecode64,        not_invariant<by_warps>, short_decode},
  {hopper,    "WarpDecode128",       sm90::kWarpDecode128,       not_invariant<by_warps>, short_decode},
  {hopper,    "Short64",             sm90::kShort64,             not_invariant<dense>,  short_work},
  {hopper,    "Short128",            sm90::kShort128,            not_invariant<dense>,  short_work},
  {hopper,    "Dense64Interleaved",  sm90::kDense64Interleaved,  not_invariant<dense>,  speculating<prefill>},
  {hopper,    "Dense64",             sm90::kDense64,             dense,                 prefill},
  {hopper,    "Dense128",            sm90::kDense128,            dense,                 prefill},
  {hopper,    "Dense256",            sm90::kDense256,            dense,                 prefill},
  {hopper,    "Dense512",            sm90::kDense512,            dense,                 prefill},
  {hopper,    "Decode64",            sm90::kDecode64,            varlen,                decode},
  {hopper,    "Varlen64Interleaved", sm90::kVarlen64Interleaved, not_invariant<varlen>, speculating<values_fit>},
  {hopper,    "Varlen64",            sm90::kVarlen64,            varlen,                values_fit},
  {hopper,    "Decode128",           sm90::kDecode128,           varlen,                decode},
  {hopper,    "Varlen128",           sm90::kVarlen128,           varlen,                values_fit},
  {hopper,    "Varlen192",           sm90::kVarlen192,           varlen,                values_fit},
  {hopper,    "Decode256",           sm90::kDecode256,           varlen,                one_tile},
  {hopper,    "Varlen256",           sm90::kVarlen256,           varlen,                always},
  {hopper,    "Varlen512",           sm90::kVarlen512,           varlen,                always},

  {blackwell, "Smem64",              sm100::kSmem64,             p_in_smem,             always},
  {blackwell, "Smem128",             sm100::kSmem128,            p_in_smem,             always},
  {blackwell, "Smem256",             sm100::kSmem256,            p_in_smem,             always},
  {blackwell, "Dense64",             sm100::kDense64,            dense,                 prefill},
  {blackwell, "Dense128",            sm100::kDense128,           dense,                 prefill},
  {blackwell, "Dense256",            sm100::kDense256,           not_invariant<dense>,  prefill},
  {blackwell, "Swapped64",           sm100::kSwapped64,          not_invariant<varlen>, decode},
  {blackwell, "Decode64",            sm100::kDecode64,           varlen,                decode},
  {blackwell, "Varlen64",            sm100::kVarlen64,           varlen,                values_fit},
  {blackwell, "Swapped128",          sm100::kSwapped128,         not_invariant<varlen>, decode},
  {blackwell, "Decode128",           sm100::kDecode128,          varlen,                decode},
  {blackwell, "Varlen128",           sm100::kVarlen128,          varlen,                values_fit},
  {blackwell, "Varlen192",           sm100::kVarlen192,          varlen,                values_fit},
  {blackwell, "Varlen256",           sm100::kVarlen256,          varlen,                always},
  {blackwell, "Varlen512",           sm100::kVarlen512,          varlen,                always},
};
// clang-format on

}  // namespace

std::span<const KernelRow> forward_kernels() { return kForwardKernels; }

const KernelRow& choose_kernel(const Call& call) { return choose_from(kForwardKernels, call); }

}  // namespace fmha::detail
