#include "sm100/kernel.cuh"

namespace fmha::detail {
namespace sm100 {

// Chosen by what fits, since none has been timed.
constexpr KernelShape kDim64{
    .head_dim = 64, .query_tiles = 2, .key_tile = 128, .kv_stages = 3, .polynomial_pairs = 2};
constexpr KernelShape kDim128{
    .head_dim = 128, .query_tiles = 2, .key_tile = 128, .polynomial_pairs = 2};
// P in shared memory leaves room for only half the keys.
constexpr KernelShape kDim128Smem{
    .head_dim = 128, .query_tiles = 2, .key_tile = 64, .kv_stages = 3, .polynomial_pairs = 2};
// Two outputs would fill TMEM, and two stages of 128 keys would not fit in shared memory.
constexpr KernelShape kDim256{.head_dim = 256, .query_tiles = 1, .key_tile = 64};

// A kernel's name cannot hold a struct's value, so each Config gets a name of its own.
template <class Element, PStorage kStorage>
struct Dim64 : Config<Element, kDim64, kStorage> {};
template <class Element, PStorage kStorage>
struct Dim128 : Config<Element, kStorage == PStorage::tmem ? kDim128 : kDim128Smem, kStorage> {};
template <class Element, PStorage kStorage>
struct Dim256 : Config<Element, kDim256, kStorage> {};

template <class Element, PStorage kStorage>
Status dispatch(const Call& call) {
  if (widest_dim(call) <= 64) return launch<Dim64<Element, kStorage>>(call);
  return widest_dim(call) <= 128 ? launch<Dim128<Element, kStorage>>(call)
                                 : launch<Dim256<Element, kStorage>>(call);
}

template <class Element>
Status dispatch(const Call& call) {
  return call.arguments.p_storage == PStorage::smem ? dispatch<Element, PStorage::smem>(call)
                                                    : dispatch<Element, PStorage::tmem>(call);
}

}  // namespace sm100

Status forward_sm100(const Call& call) {
  return call.arguments.q.type == Type::bf16 ? sm100::dispatch<__nv_bfloat16>(call)
                                             : sm100::dispatch<__half>(call);
}

}  // namespace fmha::detail
