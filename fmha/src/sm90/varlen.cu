#include "kernel/general_form.cuh"
#include "sm90/kernel.cuh"

namespace fmha::detail {
namespace sm90 {

// The two forms of a dim have the same key tile, so that they give the same bits.
FMHA_CONFIG(General64, KernelShape{.head_dim = 64,
                                   .query_tiles = 2,
                                   .key_tile = 128,
                                   .q_stages = 2,
                                   .kv_stages = 4,
                                   .staged_columns = 64});
FMHA_CONFIG(Decode64,
            KernelShape{
                .head_dim = 64, .query_tiles = 1, .key_tile = 128, .q_stages = 2, .kv_stages = 6});
FMHA_CONFIG(General128, KernelShape{.head_dim = 128,
                                    .query_tiles = 2,
                                    .key_tile = 128,
                                    .q_stages = 2,
                                    .staged_columns = 128});
FMHA_CONFIG(Decode128,
            KernelShape{
                .head_dim = 128, .query_tiles = 1, .key_tile = 128, .q_stages = 2, .kv_stages = 3});
FMHA_CONFIG(General192, KernelShape{.head_dim = 192,
                                    .value_slice = 128,
                                    .query_tiles = 2,
                                    .key_tile = 128,
                                    .staged_columns = 64});
FMHA_CONFIG(General256,
            KernelShape{.head_dim = 256, .query_tiles = 2, .key_tile = 64, .staged_columns = 128});
FMHA_CONFIG(Decode256,
            KernelShape{.head_dim = 256, .query_tiles = 1, .key_tile = 64, .kv_stages = 3});
// A consumer's registers hold half of a row of 512, and Q leaves room for few keys.
FMHA_CONFIG(General512,
            KernelShape{.head_dim = 512, .value_slice = 256, .query_tiles = 2, .key_tile = 32});

}  // namespace sm90

Kernel general_kernel_sm90(const Arguments& arguments, Form form) {
  using namespace sm90;
  const Chooser<Entry, GeneralForm> kernel{arguments};
  const bool decodes = form == Form::decode;
  if (widest_dim(arguments) <= 64) return decodes ? kernel.of<Decode64>() : kernel.of<General64>();
  if (widest_dim(arguments) <= 128)
    return decodes ? kernel.of<Decode128>() : kernel.of<General128>();
  if (has_narrow_values(arguments)) return kernel.of<General192>();
  if (arguments.q.shape.dim <= 256)
    return decodes ? kernel.of<Decode256>() : kernel.of<General256>();
  return kernel.of<General512>();
}

}  // namespace fmha::detail
