// The e4m3 kernels for any batch.

#include "fp8/any_batch.cuh"
#include "fp8/sm90/e4m3.cuh"

namespace fmha::detail::fp8::hopper {

constexpr KernelShape kDim192{.head_dim = 256,
                              .value_slice = 128,
                              .query_tiles = 2,
                              .key_tile = 128,
                              .q_stages = 2,
                              .staged_columns = 64,
                              .converter_stages = 2};

struct Varlen128 : AnyBatch<E4m3Config<kDim128>, Transposer> {};
struct Varlen192 : AnyBatch<E4m3Config<kDim192>, Transposer> {};
struct Varlen256 : AnyBatch<E4m3Config<kDim256>, Transposer> {};

constinit const CompiledKernel kVarlen128 = compile<Varlen128>();
constinit const CompiledKernel kVarlen192 = compile<Varlen192>();
constinit const CompiledKernel kVarlen256 = compile<Varlen256>();

}  // namespace fmha::detail::fp8::hopper
