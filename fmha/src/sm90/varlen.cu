// The kernels for any batch: packed, paged, decoding or split.

#include "epilogue/split_kv_epilogue.cuh"
#include "load/paged_kv.cuh"
#include "schedule/varlen_scheduler.cuh"
#include "sm90/kernel.cuh"

namespace fmha::detail::sm90 {

template <class Config>
using Varlen = Kernel<Config, VarlenScheduler, PagedKv, SplitKvEpilogue>;

constexpr KernelShape kDim192{
    .head_dim = 192, .value_slice = 128, .query_tiles = 2, .key_tile = 128, .staged_columns = 64};

template <class Types>
struct Decode64 : Varlen<Config<Types, for_decoding(kDim64, 6)>> {};
template <class Types>
struct Varlen64Interleaved : Varlen<Config<Types, kDim64, ConsumerKind::interleaved>> {};
template <class Types>
struct Varlen64 : Varlen<Config<Types, kDim64>> {};
template <class Types>
struct Decode128 : Varlen<Config<Types, for_decoding(kDim128, 3)>> {};
template <class Types>
struct Varlen128 : Varlen<Config<Types, kDim128>> {};
template <class Types>
struct Varlen192 : Varlen<Config<Types, kDim192>> {};
template <class Types>
struct Decode256 : Varlen<Config<Types, for_decoding(kDim256, 3)>> {};
template <class Types>
struct Varlen256 : Varlen<Config<Types, kDim256>> {};
template <class Types>
struct Varlen512 : Varlen<Config<Types, kDim512, ConsumerKind::split_dim>> {};

constinit const CompiledKernel kDecode64 = compile<Decode64>();
constinit const CompiledKernel kVarlen64Interleaved = compile<Varlen64Interleaved>();
constinit const CompiledKernel kVarlen64 = compile<Varlen64>();
constinit const CompiledKernel kDecode128 = compile<Decode128>();
constinit const CompiledKernel kVarlen128 = compile<Varlen128>();
constinit const CompiledKernel kVarlen192 = compile<Varlen192>();
constinit const CompiledKernel kDecode256 = compile<Decode256>();
constinit const CompiledKernel kVarlen256 = compile<Varlen256>();
constinit const CompiledKernel kVarlen512 = compile<Varlen512>();

}  // namespace fmha::detail::sm90
