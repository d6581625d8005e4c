#include "kernel/dense_form.cuh"
#include "sm90/kernel.cuh"

namespace fmha::detail {
namespace sm90 {

// The fastest of the shapes that were measured.
constexpr KernelShape kDim64{.head_dim = 64,
                             .query_tiles = 2,
                             .key_tile = 128,
                             .q_stages = 2,
                             .kv_stages = 4,
                             .staged_columns = 64};
FMHA_CONFIG(Woven64, kDim64, Overlap::woven);
FMHA_CONFIG(Dense64, kDim64);
FMHA_CONFIG(Dense128, KernelShape{.head_dim = 128,
                                  .query_tiles = 2,
                                  .key_tile = 128,
                                  .q_stages = 2,
                                  .staged_columns = 128});
FMHA_CONFIG(Dense256,
            KernelShape{.head_dim = 256, .query_tiles = 2, .key_tile = 64, .staged_columns = 128});
FMHA_CONFIG(Dense512, KernelShape{.head_dim = 256, .query_tiles = 2, .key_tile = 64, .ctas = 2});

}  // namespace sm90

Kernel dense_kernel_sm90(const Arguments& arguments) {
  using namespace sm90;
  const Chooser<Entry, DenseForm> kernel{arguments};
  const std::int64_t dim = widest_dim(arguments);
  // An unnormalised output needs every maximum, so a woven kernel would lose each of its bets.
  if (dim <= 64) return arguments.unnormalized ? kernel.of<Dense64>() : kernel.of<Woven64>();
  if (dim <= 128) return kernel.of<Dense128>();
  return dim <= 256 ? kernel.of<Dense256>() : kernel.of<Dense512>();
}

}  // namespace fmha::detail
