// Walks the result tile by tile, for operands whose layout disagrees with it.
//
// A tile holds the `core` axes whole, a range `across` the input's next axes and a range `along`
// the output's. It is stored as rows that are contiguous in the output; a `position` counts
// elements within such a row. Staged, in staged.cuh, is the input's side.
#pragma once
#include "common/operands.cuh"

// The part of the two ranges that this block holds.
struct Window {
  Index across, along;
  int across_count, along_count;
  int rows, positions;
};

struct alignas(16) TileRow {
  Offset offset;  // of position 0 in the output
  int first;      // position of the row's first vector, negative if the row starts inside it
  int end;
};

struct TilePlace {
  int row, position;
  Offset offset;
  Index row_flat;

  INLINE Index flat() const { return row_flat + position; }
};

// The output of a tile, whose offsets the tile has already worked out.
template <class T>
struct Tiled : Operand<T> {
  Index unused;

  INLINE Offset offset(const TilePlace& place) const { return place.offset; }
};

template <int Width, int Resident>
struct Tile {
  static constexpr int max_threads = 512, min_blocks = Resident;
  SmallMap block_across, block_along, block_offset, block_flat;
  IndexMap row_offset, row_flat;
  Index across_extent, across_size, along_extent, along_size;
  Index core_rows, core_positions;
  Offset step;  // output bytes from one position to the next
  // A sector that two blocks each write half of costs a read from DRAM. So each row moves its
  // borders back onto sectors, and the tile holds `halo` more steps to cover that.
  Index sector_mask, halo;
  Index inner_slots, last_slots;  // vectors in a row, before the last tile along and in it
  Index ragged;                   // whether rows may start or end inside a vector
  SmallDivisor lanes;             // neighbouring threads that share a row
  SmallDivisor by_rows;

  template <class Job>
  INLINE void run(const Job& job) const {
    const Index nominal = block_along(blockIdx.x);
    if (nominal >= along_extent) return;  // padding, in the last group of tiles
    const bool last = along_extent - nominal <= along_size;
    Window window;
    window.across = block_across(blockIdx.x);
    window.across_count = min(across_size, across_extent - window.across);
    window.along = nominal == 0 ? 0 : nominal - halo;
    window.along_count = (last ? along_extent : nominal + along_size) - window.along;
    window.rows = window.across_count * int(core_rows);
    window.positions = window.along_count * int(core_positions);
    const int lead = int(nominal - window.along) * int(core_positions);

    job.stage(window);
    describe_rows<sizeof(typename Job::Result)>(job.out, window, lead, last);
    finish_chunk_copies();
    __syncthreads();

    store_vectors(job, window, last ? last_slots : inner_slots);
    if (Width > 1 && ragged && (nominal == 0 || last)) store_ends(job, window);
  }

  template <int ItemSize>
  INLINE void describe_rows(const char* out, const Window& window, int lead, bool last) const {
    for (int r = threadIdx.x; r < int(by_rows.value); r += blockDim.x) {
      TileRow row = {0, 0, 0};
      if (r < window.rows) {
        row.offset = block_offset(blockIdx.x) + row_offset(window.across * core_rows + r) +
                     Offset(window.along * core_positions) * step;
        const auto border = [&](int position) {
          const char* address = out + row.offset + position * ItemSize;
          return position - misalignment(address, int(sector_mask)) / ItemSize;
        };
        row.first = border(lead);
        row.end = last ? window.positions : border(window.positions);
      }
      store_shared(r * sizeof(TileRow), row);
    }
  }

  INLINE TileRow row_at(int r) const { return load_shared<TileRow>(r * sizeof(TileRow)); }

  template <int N, class Job>
  INLINE void store_at(const Job& job, const Window& window, int r, const TileRow& row,
                       int position) const {
    // Dead code unless an operand is read straight from global memory.
    const Index flat = block_flat(blockIdx.x) + row_flat(window.across * core_rows + r) +
                       window.along * core_positions;
    const TilePlace place = {r, position, row.offset + position * step, flat};
    job.template process<N, false>(Pack<TilePlace, 1>{place}, Pack<bool, 1>{true});
  }

  template <class Job>
  INLINE void store_vectors(const Job& job, const Window& window, int slots) const {
    const int lane_count = lanes.value, row_count = by_rows.value;
    const int items = lanes.quotient(slots + lane_count - 1) * lane_count * row_count;
#pragma unroll 1
    for (int item = threadIdx.x; item < items; item += blockDim.x) {
      const int group = lanes.quotient(item);
      const int pass = by_rows.quotient(group);
      const int r = group - pass * row_count;
      const TileRow row = row_at(r);
      const int position = row.first + (item + (pass - group) * lane_count) * Width;
      if (position >= 0 && position + Width <= row.end) {
        store_at<Width>(job, window, r, row, position);
      }
    }
  }

  // The elements before a row's first whole vector and after its last.
  template <class Job>
  INLINE void store_ends(const Job& job, const Window& window) const {
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < window.rows * 2 * Width; item += blockDim.x) {
      const int r = item / (2 * Width);
      const TileRow row = row_at(r);
      const int head_end = row.first < 0 ? row.first & (Width - 1) : 0;
      const int tail_start = max(head_end, row.end - ((row.end - row.first) & (Width - 1)));
      const bool tail = item & Width;
      const int position = (tail ? tail_start : 0) + (item & (Width - 1));
      if (position < row.end && (tail || position < head_end)) {
        store_at<1>(job, window, r, row, position);
      }
    }
  }
};
