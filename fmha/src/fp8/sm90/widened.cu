// The kernels for many queries of 16 bits against an FP8 cache.

#include "fp8/any_batch.cuh"
#include "fp8/kernels.hpp"
#include "fp8/widener.cuh"
#include "sm90/kernel.cuh"

namespace fmha::detail::fp8::hopper {

constexpr KernelShape kWide128{.head_dim = 128,
                               .query_tiles = 2,
                               .key_tile = 128,
                               .staged_columns = 128,
                               .converter_stages = 1};
constexpr KernelShape kWide256{
    .head_dim = 256, .query_tiles = 2, .key_tile = 64, .converter_stages = 1};

template <class Types>
struct Widened128 : AnyBatch<sm90::Config<Widened<Types>, kWide128>, Widener> {};
template <class Types>
struct Widened256 : AnyBatch<sm90::Config<Widened<Types>, kWide256>, Widener> {};

constinit const CompiledKernel kWidened128 = sm90::compile<Widened128>();
constinit const CompiledKernel kWidened256 = sm90::compile<Widened256>();

}  // namespace fmha::detail::fp8::hopper
