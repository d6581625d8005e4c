// The e4m3 kernels for any batch.

#include "fp8/any_batch.cuh"
#include "fp8/sm100/e4m3.cuh"

namespace fmha::detail::fp8::blackwell {

constexpr KernelShape kDim192{
    .head_dim = 256, .value_slice = 128, .query_tiles = 2, .key_tile = 128, .kv_stages = 3};
// Two outputs would fill TMEM.
constexpr KernelShape kDim256{.head_dim = 256, .query_tiles = 1, .key_tile = 128, .q_stages = 2};

struct Varlen128 : AnyBatch<sm100::Config<BlackwellE4m3, kDim128>> {};
struct Varlen192 : AnyBatch<sm100::Config<BlackwellE4m3, kDim192>> {};
struct Varlen256 : AnyBatch<sm100::Config<BlackwellE4m3, kDim256>> {};

constinit const CompiledKernel kVarlen128 = compile<Varlen128>();
constinit const CompiledKernel kVarlen192 = compile<Varlen192>();
constinit const CompiledKernel kVarlen256 = compile<Varlen256>();

}  // namespace fmha::detail::fp8::blackwell
