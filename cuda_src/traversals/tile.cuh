// Walks the result tile by tile, for operands whose layout disagrees with it.
//
// A tile holds the `core` axes whole, a range `across` the input's next axes and a range `along`
// the output's. It is stored as rows that are contiguous in the output; a `position` counts
// elements within such a row. Runs, in runs.cuh, is the input's side.
//
// Working out where a tile lies takes more instructions than moving a thread's share of it. So the
// first few warps do that for the runs and the last few for the rows, and leave tables in shared
// memory for the rest.
#pragma once
#include "common/accessors.cuh"

// The part of the two ranges that this block holds.
struct Window {
  Index across, along;
  int across_count, along_count;
  int lead;  // positions in the halo
  bool first, last;
};

struct alignas(16) TileRow {
  Offset offset;  // of position 0 in the output
  int first;      // position of the row's first vector, negative if the row starts inside it
  int end;
};

// What a block has to store, counted in turns of one thread.
struct alignas(16) TileWork {
  int vectors, ends;
};

struct TilePlace {
  int row, position;
  Offset offset;
  Index row_flat;

  INLINE Index flat() const { return row_flat + position; }
};

// The first row that this thread describes.
INLINE int own_row() { return block_threads() - 1 - int(threadIdx.x); }

// The output of a tile, whose offsets the tile has already worked out.
template <class T>
struct Tiled : Accessor<T> {
  Index unused;

  INLINE Offset offset(const TilePlace& place) const { return place.offset; }
};

// `Direct` says that some operand is read straight from global memory, and so needs flat indices.
template <int Width, int Resident, bool Direct>
struct Tile {
  static constexpr int max_threads = 512, min_blocks = Resident;
  Index across_extent, across_size, along_extent, along_size;
  Index core_rows, core_positions;
  Offset step;  // output bytes from one position to the next
  // A sector that two blocks each write half of costs a read from DRAM. So each row moves its
  // borders back onto sectors, and the tile holds `halo` more steps to cover that.
  Index sector_mask, halo;
  Index inner_vectors, last_vectors;  // TileWork's, before the last tile along and in it
  Index ragged;                       // whether rows may start or end inside a vector
  Index locators;                     // the threads that locate a run
  Index flats_at;                     // in shared memory
  SmallDivisor lanes;                 // neighbouring threads that share a row
  SmallDivisor by_rows;
  SmallMap block_across, block_along, block_offset;
  IndexMap row_offset;
  SmallMap block_flat;
  IndexMap row_flat;

  template <class Map>
  INLINE void run(const Map& map) const {
    if (threadIdx.x < locators) {
      const Window window = find_window();
      map.for_staged([&](const auto& input, const char* data) { input.locate(data, window); });
    }
    __syncthreads();
    map.for_staged([](const auto& input, const char*) { input.start_loads(); });
    map.prepare();
    map.for_staged([](const auto& input, const char*) { input.build_tables(); });
    if (own_row() < int(by_rows.value)) describe_rows<sizeof(typename Map::Result)>(map.out());
    finish_copies();
    __syncthreads();
    map.for_staged([](const auto& input, const char*) { input.rearrange(); });

    const auto work = load_shared<TileWork>(0);
    store_vectors(map, work.vectors);
    if (Width > 1) store_ends(map, work.ends);
  }

  INLINE Window find_window() const {
    const Index nominal = block_along(blockIdx.x);
    const bool padding = nominal >= along_extent;  // in the last group of tiles
    Window window;
    window.first = nominal == 0;
    window.last = along_extent - nominal <= along_size;
    window.across = block_across(blockIdx.x);
    window.across_count = padding ? 0 : min(across_size, across_extent - window.across);
    window.along = window.first ? 0 : nominal - halo;
    window.along_count = (window.last ? along_extent : nominal + along_size) - window.along;
    window.lead = int(nominal - window.along) * int(core_positions);
    return window;
  }

  template <int ItemSize>
  INLINE void describe_rows(const char* out) const {
    const Window window = find_window();  // again, since keeping it would spill registers
    const int rows = window.across_count * int(core_rows);
    const int positions = window.along_count * int(core_positions);
    const Index first_row = window.across * core_rows, skipped = window.along * core_positions;
    const Offset origin = block_offset(blockIdx.x) + Offset(skipped) * step;
#pragma unroll 1
    for (int r = own_row(); r < int(by_rows.value); r += block_threads()) {
      TileRow row = {origin + row_offset(first_row + r), 0, 0};
      const auto border = [&](int position) {
        const char* address = out + row.offset + position * ItemSize;
        return position - int(unsigned(misalignment(address, int(sector_mask))) / ItemSize);
      };
      if (r < rows) {
        row.first = border(window.lead);
        row.end = window.last ? positions : border(positions);
      }
      store_shared(sizeof(TileWork) + r * sizeof(TileRow), row);
      if constexpr (Direct) {
        const Index flat = block_flat(blockIdx.x) + row_flat(first_row + r) + skipped;
        store_shared(int(flats_at) + r * sizeof(Index), flat);
      }
    }
    if (own_row() == 0) {
      const int ends = ragged && (window.first || window.last) ? rows * 2 * Width : 0;
      store_shared(0, TileWork{int(window.last ? last_vectors : inner_vectors), ends});
    }
  }

  INLINE TileRow row_at(int r) const {
    return load_shared<TileRow>(sizeof(TileWork) + r * sizeof(TileRow));
  }

  template <int N, class Map>
  INLINE void store_at(const Map& map, int r, const TileRow& row, int position) const {
    const Index flat = Direct ? load_shared<Index>(int(flats_at) + r * sizeof(Index)) : 0;
    const TilePlace place = {r, position, row.offset + position * step, flat};
    map.template process<N, false>(Pack<TilePlace, 1>{place}, Pack<bool, 1>{true});
  }

  template <class Map>
  INLINE void store_vectors(const Map& map, int items) const {
    const int lane_count = lanes.value, row_count = by_rows.value;
#pragma unroll 1
    for (int item = threadIdx.x; item < items; item += block_threads()) {
      const int group = lanes.quotient(item);
      const int pass = by_rows.quotient(group);
      const int r = group - pass * row_count;
      const TileRow row = row_at(r);
      const int position = row.first + (item + (pass - group) * lane_count) * Width;
      if (position >= 0 && position + Width <= row.end) store_at<Width>(map, r, row, position);
    }
  }

  // The elements before a row's first whole vector and after its last.
  template <class Map>
  INLINE void store_ends(const Map& map, unsigned items) const {
#pragma unroll 1
    for (unsigned item = threadIdx.x; item < items; item += block_threads()) {
      const int r = item / (2 * Width);
      const TileRow row = row_at(r);
      const int head_end = row.first < 0 ? row.first & (Width - 1) : 0;
      const int tail_start = max(head_end, row.end - ((row.end - row.first) & (Width - 1)));
      const bool tail = item & Width;
      const int position = (tail ? tail_start : 0) + (item & (Width - 1));
      if (position < row.end && (tail || position < head_end)) store_at<1>(map, r, row, position);
    }
  }
};
