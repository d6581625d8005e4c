#pragma once

#include <concepts>

#include "epilogue/output.cuh"
#include "load/operands.cuh"
#include "problem/call.hpp"
#include "problem/tiling.hpp"
#include "schedule/key_blocks.hpp"

// The three parts from which a kernel of either architecture is put together. Each is a class that
// the host fills in and passes as a kernel parameter. The host calls plan(), which only computes,
// and then prepare(). A part's `Storage` lies in shared memory.
namespace fmha::detail {

/// Some query tiles against some key blocks. A query tile is named by its index in the CTA.
template <class T>
concept WorkTileType = requires(const T work, int tile, int index, QueryRow row) {
  // Whether a query tile's padding rows may overlap other sequences' rows.
  { T::kIsRagged } -> std::convertible_to<bool>;
  // Whether it has the members that softmax/mask_arrays.cuh needs.
  { T::kTakesMaskArrays } -> std::convertible_to<bool>;
  { work.blocks() } -> std::same_as<KeyBlocks>;
  // The roles count through blocks(). Under a block mask, this says which keys an index stands for.
  { work.key_block(index) } -> std::same_as<int>;
  { work.bounds() } -> std::same_as<MaskBounds>;
  { work.sequence() } -> std::same_as<int>;
  { work.kv_head() } -> std::same_as<int>;
  { work.first_value() } -> std::same_as<int>;  // The first column of V that this CTA takes.
  { work.is_split() } -> std::same_as<bool>;    // Other CTAs have the rest of the rows' keys.
  { work.should_have_keys(index) } -> std::same_as<bool>;  // If the token has none, it is NaN.
  { work.first_token(tile) } -> std::same_as<int>;
  { work.last_token(tile) } -> std::same_as<int>;
  { work.needs_mask(tile, index) } -> std::same_as<bool>;  // For the key block of this index.
  { work.row(tile, index) } -> std::same_as<QueryRow>;
  { work.in_tensor(row) } -> std::same_as<TensorRow>;
};

/// Walks through a CTA's work tiles, of which there may be none. Each thread that needs them has
/// its own. The work tile before the current one stays valid too.
template <class T>
concept CursorType = requires(T cursor, KeyBlocks blocks, int block) {
  { cursor.valid() } -> std::same_as<bool>;
  { *cursor } -> WorkTileType;
  ++cursor;
  // Called by a whole warp. May wait until K's loader is near the end of the current work tile, so
  // a role must not ask before that loader can get there.
  { cursor.has_next() } -> std::same_as<bool>;
  cursor.report_loading(blocks, block);  // K's loader calls this before each block.
};

/// Decides the grid, and which work tiles each CTA gets. If it has `run_spare_warp(storage)`, then
/// on Hopper the fourth warp of the producers' warpgroup calls that.
template <class T>
concept SchedulerType = requires(T scheduler, const Call& call, WorkspaceArena& workspace,
                                 const Problem& problem, typename T::Storage& storage, int readers,
                                 void (*start)(typename T::WorkTile)) {
  requires CursorType<typename T::Cursor>;
  { T::kThreads } -> std::convertible_to<int>;  // That call run(): 1, or a whole warp.
  { T::kRegisters } -> std::convertible_to<int>;
  { scheduler.plan(call, workspace) } -> std::same_as<Status>;
  { scheduler.prepare(call) } -> std::same_as<Status>;
  { scheduler.clusters() } -> std::same_as<int>;  // A lone CTA counts as one.
  { scheduler.query_box() } -> std::same_as<QueryBox>;
  storage.init(readers);  // `readers` counts the Cursors of all threads.
  requires std::constructible_from<typename T::Cursor, T&, const Problem&, typename T::Storage&>;
  // The whole CTA calls this before the roles begin.
  scheduler.set_up(problem, storage);
  // One of its threads waits for the previous kernel, and calls `start` with each work tile.
  scheduler.run(problem, storage, start);
};

/// Brings blocks of K and V into shared memory.
template <class T, class Config, class WorkTile>
concept KvSourceType =
    requires(T source, const Call& call, const WorkTile& work, int block,
             typename OperandTiles<Config>::Keys& tile, tcgen05::Mbarrier& loaded, void (*wait)()) {
      { T::kThreads } -> std::convertible_to<int>;  // That load each operand: 1, or a whole warp.
      { T::kRegisters } -> std::convertible_to<int>;
      { source.prepare(call) } -> std::same_as<Status>;
      { source.template map<Operand::k>() } -> std::same_as<const CUtensorMap&>;
      // Finds the block, calls `wait` until the tile is free, and arrives once on `loaded`.
      source.template load<Operand::k>(work, block, tile, loaded, wait);
    };

/// Knows where a row's output and LSE go. Getting them out of registers or TMEM is the job of each
/// architecture.
template <class T, class Scheduler>
concept EpilogueType =
    requires(T epilogue, const Scheduler& scheduler, const Call& call, WorkspaceArena& workspace,
             const Problem& problem, const typename Scheduler::WorkTile& work, QueryRow row, int i,
             typename T::Storage& storage) {
      epilogue.plan(call, scheduler, workspace);
      { epilogue.prepare(call, QueryBox{}) } -> std::same_as<Status>;
      { epilogue.writes_fp32(problem, work) } -> std::same_as<bool>;
      // Whether a 16-bit stage that ends with a row of a query tile can leave through map().
      { epilogue.may_stage(work, i, i) } -> std::same_as<bool>;
      { epilogue.map() } -> std::same_as<const tcgen05::StoreMap&>;
      // A row from a column on, which counts from work.first_value().
      { epilogue.template output<float>(problem, work, row, i) } -> std::same_as<OutputRow<float>>;
      epilogue.write_lse(problem, work, row, Lse{});
      // Comes after the CTA's last row. Some whole warps call it with their index and their number.
      // They wrote the results, or have waited for those that did.
      epilogue.finish(problem, scheduler, storage, i, i);
    };

// A kernel may have a fourth part, a Converter, where its MMAs cannot read K or V as they lie in
// memory. TMA then fills the converter's own rings, and one more warpgroup fills the operands'.
//   kKeyWarps, kValueWarps   the warps that convert each operand; 0 leaves it to TMA
//   Storage                  has the tiles `k` and `v`, and the rings `k_ring` and `v_ring`
//   run(params, storage)     is called by that warpgroup

}  // namespace fmha::detail
