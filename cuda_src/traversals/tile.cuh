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
  int end;
  short first;  // position of the row's first vector, negative if the row starts inside it
  short sides;  // of the tile, where rows may stop inside a vector: 1 for their heads, 2 for tails
};

struct TilePlace {
  int row, position;
  int turns;  // since the thread's second vector of this row; its first may lie before the row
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
// `Turns` is the count of them where a specialised kernel unrolls them, and otherwise 0.
template <int Width, int Resident, bool Direct, int Turns = 0>
struct Tile {
  static constexpr int max_threads = 512, min_blocks = Resident;
  Index across_extent, across_size, along_extent, along_size;
  Index core_rows, core_positions;
  Offset step;  // output bytes from one position to the next
  // A sector that two blocks each write half of costs a read from DRAM. So each row moves its
  // borders back onto sectors, and the tile holds `halo` more steps to cover that. Where a step is
  // long, a halo would cost more. Each tile then has none, and stores its rows' ends itself.
  Index sector_mask, halo;
  Index ragged;      // whether rows may start or end inside a vector
  Index every_side;  // the TileRow::sides of a tile that is neither first nor last
  Index locators;    // the threads that locate a run
  Index flats_at;    // in shared memory
  Index row_count;
  SmallDivisor lanes;  // a team of so many neighbouring threads takes a row at a time
  Index teams;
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
    if (own_row() < int(row_count)) describe_rows<sizeof(typename Map::Result)>(map.out());
    finish_copies();
    __syncthreads();
    map.for_staged([](const auto& input, const char*) { input.rearrange(); });

    store_vectors(map);
    if (Width == 1 || !ragged) return;
    const int sides = row_at(0).sides;
    UNROLL_IF_SPECIALISED for (int side = 1; side <= 2; ++side) {
      if (sides & side) store_ends(map, side == 2);
    }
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
    const int sides = window.first | 2 * window.last | int(every_side);
#pragma unroll 1
    for (int r = own_row(); r < int(row_count); r += block_threads()) {
      TileRow row = {origin + row_offset(first_row + r), 0, 0, short(sides)};
      const auto border = [&](int position) {
        const char* address = out + row.offset + position * ItemSize;
        return position - int(unsigned(misalignment(address, int(sector_mask))) / ItemSize);
      };
      if (r < rows) {
        row.first = short(border(window.lead));
        row.end = sides & 2 ? positions : border(positions);
      }
      store_shared(r * sizeof(TileRow), row);
      if constexpr (Direct) {
        const Index flat = block_flat(blockIdx.x) + row_flat(first_row + r) + skipped;
        store_shared(int(flats_at) + r * sizeof(Index), flat);
      }
    }
  }

  INLINE TileRow row_at(int r) const { return load_shared<TileRow>(r * sizeof(TileRow)); }

  template <int N, class Map>
  INLINE void store_at(const Map& map, int r, const TileRow& row, int position, int turns) const {
    const Index flat = Direct ? load_shared<Index>(int(flats_at) + r * sizeof(Index)) : 0;
    const Offset pitch = Width > 1 ? Offset(sizeof(typename Map::Result)) : step;
    const TilePlace place = {r, position, turns, row.offset + position * pitch, flat};
    map.template process<N, false>(Pack<TilePlace, 1>{place}, Pack<bool, 1>{true});
  }

  template <class Map>
  INLINE void store_vectors(const Map& map) const {
    const int team = lanes.quotient(threadIdx.x), stride = lanes.value * Width;
    if (team >= int(teams)) return;
#pragma unroll 1
    for (int r = team; r < int(row_count); r += int(teams)) {
      const TileRow row = row_at(r);
      const unsigned lane = threadIdx.x - team * int(lanes.value);
      int position = row.first + lane * Width;
#pragma unroll(Turns ? Turns : 1)
      for (int turn = 0; !Turns || turn < Turns; ++turn, position += stride) {
        if (position > row.end - Width) break;
        const bool past_border = Turns && turn * stride >= int(sector_mask);
        if (past_border || position >= 0) store_at<Width>(map, r, row, position, turn - 1);
      }
    }
  }

  // The elements before each row's first whole vector, or after its last.
  template <class Map>
  INLINE void store_ends(const Map& map, bool tails) const {
    const int lane = threadIdx.x % Width;
#pragma unroll 1
    for (int r = threadIdx.x / Width; r < int(row_count); r += block_threads() / Width) {
      const TileRow row = row_at(r);
      const int start = tails ? row.end - ((row.end - row.first) & (Width - 1)) : 0;
      const int stop = tails ? row.end : min(row.first < 0 ? row.first & (Width - 1) : 0, row.end);
      if (start >= 0 && start + lane < stop) store_at<1>(map, r, row, start + lane, 0);
    }
  }
};
