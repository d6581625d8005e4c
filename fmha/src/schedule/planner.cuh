#pragma once

#include <cub/block/block_scan.cuh>

#include "schedule/batch.hpp"

namespace fmha::detail {

/// Reads the caller's lengths, makes them safe, and decides the splits. It lies in shared memory.
template <int kThreads>
class Planner {
 public:
  /// Fills in `batch.planned`. Called by a whole CTA, all of which then sees that.
  TCGEN05_DEVICE void plan(const Batch& batch, const Problem& problem) {
    read_lengths(batch, problem.queries);
    const int entries = batch.last_entry() + 1;
    const auto add = [](const auto& a, const auto& b) { return a + b; };
    const auto blocks_of = [&](int entry) {
      return batch.blocks(batch.planned[entry], problem.masking);
    };
    const auto all_blocks = scan<std::int64_t>(
        blocks_, entries, 0,
        [&](int entry) {
          return std::int64_t{batch.unsplit_units(batch.planned[entry].queries)} * blocks_of(entry);
        },
        add, [](int, std::int64_t) {});
    scan<Sums>(
        sums_, entries, {},
        [&](int entry) {
          Sequence& sequence = batch.planned[entry];
          sequence.splits = batch.splits(blocks_of(entry), all_blocks);
          const int rows = sequence.splits > 1 ? sequence.queries * problem.heads : 0;
          return Sums{.units = batch.unsplit_units(sequence.queries) * sequence.splits,
                      .rows = rows,
                      .parts = rows * sequence.splits};
        },
        add,
        [&](int entry, const Sums& before) {
          Sequence& sequence = batch.planned[entry];
          sequence.first_unit = before.units;
          sequence.first_row = before.rows;
          sequence.first_part = before.parts;
        });
  }

 private:
  struct Sums {
    int units;
    int rows;
    int parts;

    __device__ friend Sums operator+(const Sums& a, const Sums& b) {
      return {a.units + b.units, a.rows + b.rows, a.parts + b.parts};
    }
  };

  template <class T>
  using Scan = cub::BlockScan<T, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

  // Goes through the entries, a thread to each. Calls `use(entry, all before it combined)`, and
  // returns all of them combined.
  template <class T>
  TCGEN05_DEVICE static T scan(typename Scan<T>::TempStorage& scratch, int entries, T total,
                               const auto& value_of, const auto& combine, const auto& use) {
#pragma unroll 1
    for (int first = 0; first < entries; first += kThreads) {
      const int entry = first + static_cast<int>(threadIdx.x);
      T before;
      T chunk;
      Scan<T>(scratch).ExclusiveScan(entry < entries ? value_of(entry) : T{}, before, total,
                                     combine, chunk);
      if (entry < entries) use(entry, before);
      total = combine(total, chunk);
      __syncthreads();
    }
    return total;
  }

  TCGEN05_DEVICE static int clamp(int value, int low, int high, const Sequences& given,
                                  Fault fault) {
    if ((value < low || value > high) && given.faults != nullptr) atomicOr(given.faults, fault);
    return least(most(value, low), high);
  }

  TCGEN05_DEVICE static void read_keys(const Batch& batch, int index, Sequence& sequence) {
    const Sequences& given = batch.given;
    sequence.keys = batch.key_capacity;
    if (given.key_offsets != nullptr) {
      sequence.first_key =
          clamp(given.key_offsets[index], 0, batch.key_capacity, given, kBadKeyOffset);
      sequence.keys = clamp(given.key_offsets[index + 1], sequence.first_key, batch.key_capacity,
                            given, kBadKeyOffset) -
                      sequence.first_key;
    }
    if (given.key_lengths != nullptr)
      sequence.keys = clamp(given.key_lengths[index], 0, sequence.keys, given, kBadKeyLength);
  }

  // Each sequence begins where the furthest one so far has ended, so no two share a row of `out`.
  TCGEN05_DEVICE void read_lengths(const Batch& batch, int queries) {
    const int* offsets = batch.given.query_offsets;
    const auto count = static_cast<int>(batch.given.count);
    const auto offset = [&](int index, int low) {
      return offsets == nullptr ? 0
                                : clamp(offsets[index], low, queries, batch.given, kBadQueryOffset);
    };
    const int begin = offset(0, 0);
    const int end = scan<int>(
        ends_, count, begin, [&](int index) { return offset(index + 1, 0); },
        [](int a, int b) { return most(a, b); },
        [&](int index, int first) {
          Sequence sequence{
              .first_query = first,
              .queries = offsets == nullptr ? queries : offset(index + 1, first) - first};
          read_keys(batch, index, sequence);
          batch.planned[index] = sequence;
        });
    // The thread that goes on to read an entry writes it, so they need no barrier.
    const auto write = [&](int entry, const Sequence& sequence) {
      if (entry % kThreads == static_cast<int>(threadIdx.x)) batch.planned[entry] = sequence;
    };
    write(count, {.queries = begin});
    write(count + 1, {.first_query = end, .queries = offsets == nullptr ? 0 : queries - end});
    write(count + 2, {});
  }

  typename Scan<int>::TempStorage ends_;
  typename Scan<std::int64_t>::TempStorage blocks_;
  typename Scan<Sums>::TempStorage sums_;
};

}  // namespace fmha::detail
