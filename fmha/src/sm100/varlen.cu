#include "kernel/general_form.cuh"
#include "sm100/kernel.cuh"

namespace fmha::detail {
namespace sm100 {

// The same keys to a step, and the same share by polynomial, give the same bits.
constexpr KernelShape with_one_tile(KernelShape shape, int kv_stages) {
  shape.query_tiles = 1;
  shape.kv_stages = kv_stages;
  return shape;
}

FMHA_CONFIG(General64, kDim64, PStorage::tmem);
FMHA_CONFIG(Decode64, with_one_tile(kDim64, 6), PStorage::tmem);
FMHA_CONFIG(General128, kDim128, PStorage::tmem);
FMHA_CONFIG(Decode128, with_one_tile(kDim128, 3), PStorage::tmem);
FMHA_CONFIG(
    General192,
    KernelShape{
        .head_dim = 192, .value_slice = 128, .query_tiles = 2, .key_tile = 64, .kv_stages = 3},
    PStorage::tmem);
FMHA_CONFIG(General256, kDim256, PStorage::tmem);
// An output of 512 would fill TMEM, and Q leaves room for few keys.
FMHA_CONFIG(General512,
            KernelShape{.head_dim = 512, .value_slice = 256, .query_tiles = 1, .key_tile = 32},
            PStorage::tmem);

}  // namespace sm100

Kernel general_kernel_sm100(const Arguments& arguments, Form form) {
  using namespace sm100;
  const Chooser<Entry, GeneralForm> kernel{arguments};
  const std::int64_t dim = widest_dim(arguments);
  if (dim <= 128 && form == Form::decode)
    return dim <= 64 ? kernel.of<Decode64>() : kernel.of<Decode128>();
  if (dim <= 128) return dim <= 64 ? kernel.of<General64>() : kernel.of<General128>();
  if (has_narrow_values(arguments)) return kernel.of<General192>();
  return arguments.q.shape.dim <= 256 ? kernel.of<General256>() : kernel.of<General512>();
}

}  // namespace fmha::detail
