// An operand that reaches the result through shared memory: the input's side of a Tile.
//
// The tile arrives as `runs`, stretches of input memory, in the aligned 16-byte chunks that cover
// them. The element for a row and a position then lies at the sum of two table entries.
#pragma once
#include "common/tile.cuh"

template <class T, int Width>
struct Staged : Operand<T> {
  static constexpr bool staged = true;
  static constexpr int group = Width < 4 ? Width : 4;  // position entries read at once
  // Runs keep their place within a 32-byte sector; a sector split between two requests is slow.
  static constexpr int sector_mask = 31;
  SmallMap block_offset;
  IndexMap run_offset;
  SmallMap position_run, position_offset, row_offset;
  Offset across_step, along_step;  // along_step is 0 unless that range lies within the runs
  Offset core_low, core_bytes;
  Index core_runs, runs_follow_along;
  Bounds bounds;
  SmallDivisor lanes;  // threads that share a run
  // Runs lie `pitch` apart, and `skew` more after each Width of them, to spread over the banks.
  Index pitch, skew;
  // The position table covers one period. Unaligned rows read it through shifted copies.
  SmallDivisor period;
  Offset period_step;
  Index table_copies, table_pitch;
  Index data_at, rows_at, positions_at;  // in shared memory

  INLINE int run_slot(unsigned run) const {
    return int(data_at) + run * int(pitch) + run / Width * int(skew);
  }

  INLINE void stage(const char* data, const Window& window) const {
    const int across_reach = (window.across_count - 1) * int(across_step);
    const int along_reach = (window.along_count - 1) * int(along_step);
    const int low = int(core_low) + min(across_reach, 0) + min(along_reach, 0);
    const int bytes = int(core_bytes) + abs(across_reach) + abs(along_reach);
    const int runs = int(core_runs) * (runs_follow_along ? window.along_count : 1);
    const Index first_run = runs_follow_along ? window.along * core_runs : 0;
    const Offset origin = block_offset(blockIdx.x) + Offset(window.across) * across_step +
                          Offset(window.along) * along_step + low;
    const auto run_start = [&](int run) { return origin + run_offset(first_run + run); };

    const int lane_count = lanes.value;
#pragma unroll 1
    for (int item = threadIdx.x; item < runs * lane_count; item += blockDim.x) {
      const int run = lanes.quotient(item);
      const Offset start = run_start(run);
      const int skipped = misalignment(data + start, sector_mask);
      const int slot = run_slot(run) + skipped;
      int at = (item - run * lane_count) * 16 - skipped;  // from the run's start
      if (at <= -16) at += lane_count * 16;
      if (bounds.hold(start - 16, bytes + 32)) {
        const uint32 target = shared_address(slot);
#pragma unroll 1
        for (; at < bytes; at += lane_count * 16) start_chunk_copy(target + at, data + start + at);
      } else {
#pragma unroll 1
        for (; at < bytes; at += lane_count * 16) copy_outermost_chunk(slot + at, data, start + at);
      }
    }

    // The tables are built while the chunks are in flight.
    const int entries = min(window.positions, int(period.value) + Width - 1);
#pragma unroll 1
    for (int position = threadIdx.x; position < entries; position += blockDim.x) {
      const int run = position_run(position);
      const uint16 entry = run_slot(run) + misalignment(data + run_start(run), sector_mask) +
                           int(position_offset(position)) - low;
      UNROLL for (int copy = 0; copy < group; ++copy) {
        if (copy < int(table_copies) && copy <= position) {
          store_shared(table_entry(copy, position - copy), entry);
        }
      }
    }
#pragma unroll 1
    for (int row = threadIdx.x; row < window.rows; row += blockDim.x) {
      store_shared(int(rows_at) + 4 * row, shared_address(0) + int(row_offset(row)));
    }
  }

  // For the runs at either end of the array, whose chunks may reach outside it.
  INLINE void copy_outermost_chunk(int target, const char* data, Offset start) const {
    if (bounds.hold(start, 16)) return start_chunk_copy(shared_address(target), data + start);
#pragma unroll 1
    for (int byte = 0; byte < 16; byte += sizeof(T)) {
      if (bounds.hold(start + byte, sizeof(T))) {
        store_shared(target + byte, load<T>(data + start + byte));
      }
    }
  }

  INLINE int table_entry(int copy, int index) const {
    return int(positions_at) + copy * int(table_pitch) + 2 * index;
  }

  template <int N>
  INLINE Pack<Pack<T, N>, 1> read(const char*, const Pack<TilePlace, 1>& places) const {
    const TilePlace& place = places[0];
    constexpr int at_once = N < group ? N : group;
    const int periods = period.quotient(place.position);
    const int phase = place.position - periods * int(period.value);
    const uint32 base =
        load_shared<uint32>(int(rows_at) + 4 * place.row) + periods * int(period_step);
    const int copy = phase & (at_once - 1);
    Pack<T, N> pack;
    UNROLL for (int i = 0; i < N; i += at_once) {
      using Entries = Pack<Choose<at_once == 1, uint16, uint32>, (at_once + 1) / 2>;
      const auto entries = load_shared<Entries>(table_entry(copy, phase - copy + i));
      UNROLL for (int j = 0; j < at_once; ++j) {
        // One dot-product instruction picks an entry out of its word and adds the base.
        const uint32 address = __dp2a_lo(uint32(entries[j / 2]), 1u << 8 * (j % 2), base);
        pack[i + j] = bit_cast<T>(read_shared<Raw<sizeof(T)>>(address));
      }
    }
    return {pack};
  }
};

template <class Source>
INLINE void stage_if_needed(const Source& source, typename Source::Handle handle,
                            const Window& window) {
  if constexpr (Source::staged) source.stage(handle, window);
}
