// The kernels for any batch: packed, paged, decoding or split.

#include "epilogue/split_kv_epilogue.cuh"
#include "load/paged_kv.cuh"
#include "schedule/varlen_scheduler.cuh"
#include "sm100/kernel.cuh"

namespace fmha::detail::sm100 {

template <class Config>
using Varlen = Kernel<Config, VarlenScheduler, PagedKv, SplitKvEpilogue>;

constexpr KernelShape kDim192{
    .head_dim = 192, .value_slice = 128, .query_tiles = 2, .key_tile = 64, .kv_stages = 3};
// An output of 512 columns would fill TMEM, and Q leaves room for few keys.
constexpr KernelShape kDim512{
    .head_dim = 512, .value_slice = 256, .query_tiles = 1, .key_tile = 32};

template <class Types>
struct Decode64 : Varlen<Config<Types, for_decoding(kDim64, 6)>> {};
template <class Types>
struct Varlen64 : Varlen<Config<Types, kDim64>> {};
template <class Types>
struct Decode128 : Varlen<Config<Types, for_decoding(kDim128, 3)>> {};
template <class Types>
struct Varlen128 : Varlen<Config<Types, kDim128>> {};
template <class Types>
struct Varlen192 : Varlen<Config<Types, kDim192>> {};
template <class Types>
struct Varlen256 : Varlen<Config<Types, kDim256>> {};
template <class Types>
struct Varlen512 : Varlen<Config<Types, kDim512>> {};

constinit const CompiledKernel kDecode64 = compile<Decode64>();
constinit const CompiledKernel kVarlen64 = compile<Varlen64>();
constinit const CompiledKernel kDecode128 = compile<Decode128>();
constinit const CompiledKernel kVarlen128 = compile<Varlen128>();
constinit const CompiledKernel kVarlen192 = compile<Varlen192>();
constinit const CompiledKernel kVarlen256 = compile<Varlen256>();
constinit const CompiledKernel kVarlen512 = compile<Varlen512>();

}  // namespace fmha::detail::sm100
