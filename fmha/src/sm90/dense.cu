#include "common/dense_form.cuh"
#include "sm90/kernel.cuh"

namespace fmha::detail {
namespace sm90 {

// The fastest of the shapes that were measured. At dim 64 softmax takes longer than the MMAs, so a
// third consumer pays, unless its taller tile is mostly ragged end and diagonal.
constexpr int kShortQueries = 2048;
FMHA_CONFIG(Dense64Short,
            KernelShape{
                .head_dim = 64, .query_tiles = 2, .key_tile = 128, .q_stages = 2, .kv_stages = 4});
FMHA_CONFIG(Dense64,
            KernelShape{
                .head_dim = 64, .query_tiles = 3, .key_tile = 96, .q_stages = 2, .kv_stages = 4});
FMHA_CONFIG(Dense128,
            KernelShape{.head_dim = 128, .query_tiles = 2, .key_tile = 128, .q_stages = 2});
FMHA_CONFIG(Dense256, KernelShape{.head_dim = 256, .query_tiles = 2, .key_tile = 64});

}  // namespace sm90

Kernel dense_kernel_sm90(const Arguments& arguments) {
  using namespace sm90;
  const Chooser<Entry, DenseForm> kernel{arguments};
  if (widest_dim(arguments) <= 64)
    return arguments.q.shape.seq <= kShortQueries ? kernel.of<Dense64Short>()
                                                  : kernel.of<Dense64>();
  return widest_dim(arguments) <= 128 ? kernel.of<Dense128>() : kernel.of<Dense256>();
}

}  // namespace fmha::detail
