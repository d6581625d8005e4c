#include "sm90/kernel.cuh"

namespace fmha::detail {
namespace sm90 {

// The fastest of the shapes that were measured. At dim 64 softmax takes longer than the MMAs, so a
// third consumer pays, unless its taller tile is mostly ragged end and diagonal.
constexpr int kShortQueries = 2048;
constexpr KernelShape kDim64Short{
    .head_dim = 64, .query_tiles = 2, .key_tile = 128, .q_stages = 2, .kv_stages = 4};
constexpr KernelShape kDim64{
    .head_dim = 64, .query_tiles = 3, .key_tile = 96, .q_stages = 2, .kv_stages = 4};
constexpr KernelShape kDim128{.head_dim = 128, .query_tiles = 2, .key_tile = 128, .q_stages = 2};
constexpr KernelShape kDim256{.head_dim = 256, .query_tiles = 2, .key_tile = 64};

// A kernel's name cannot hold a struct's value, so each Config gets a name of its own.
template <class Element>
struct Dim64Short : Config<Element, kDim64Short> {};
template <class Element>
struct Dim64 : Config<Element, kDim64> {};
template <class Element>
struct Dim128 : Config<Element, kDim128> {};
template <class Element>
struct Dim256 : Config<Element, kDim256> {};

template <class Element>
Status dispatch(const Call& call) {
  if (widest_dim(call) <= 64) {
    return call.problem.queries <= kShortQueries ? launch<Dim64Short<Element>>(call)
                                                 : launch<Dim64<Element>>(call);
  }
  return widest_dim(call) <= 128 ? launch<Dim128<Element>>(call) : launch<Dim256<Element>>(call);
}

}  // namespace sm90

Status forward_sm90(const Call& call) {
  return call.arguments.q.type == Type::bf16 ? sm90::dispatch<__nv_bfloat16>(call)
                                             : sm90::dispatch<__half>(call);
}

}  // namespace fmha::detail
