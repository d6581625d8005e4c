#include "kernel/dense_form.cuh"
#include "sm100/kernel.cuh"

namespace fmha::detail {
namespace sm100 {

FMHA_CONFIG(Dense64, kDim64, PStorage::tmem);
FMHA_CONFIG(Dense128, kDim128, PStorage::tmem);
FMHA_CONFIG(Dense256, kDim256, PStorage::tmem);
FMHA_CONFIG(Smem64, kDim64, PStorage::smem);
// P in shared memory leaves room for only half the keys.
FMHA_CONFIG(
    Smem128,
    KernelShape{
        .head_dim = 128, .query_tiles = 2, .key_tile = 64, .kv_stages = 3, .polynomial_pairs = 2},
    PStorage::smem);
FMHA_CONFIG(Smem256, kDim256, PStorage::smem);

}  // namespace sm100

Kernel dense_kernel_sm100(const Arguments& arguments) {
  using namespace sm100;
  const Chooser<Entry, DenseForm> kernel{arguments};
  const bool in_smem = arguments.p_storage == PStorage::smem;
  if (widest_dim(arguments) <= 64) return in_smem ? kernel.of<Smem64>() : kernel.of<Dense64>();
  if (widest_dim(arguments) <= 128) return in_smem ? kernel.of<Smem128>() : kernel.of<Dense128>();
  return in_smem ? kernel.of<Smem256>() : kernel.of<Dense256>();
}

}  // namespace fmha::detail
