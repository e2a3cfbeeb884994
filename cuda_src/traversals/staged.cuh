// An operand of a Tile that is gathered from shared memory element by element. The one for a row
// and a position lies at the sum of two table entries.
#pragma once
#include "traversals/runs.cuh"

// Adds `base` to one of the two 16-bit entries in a word, in a single dot-product instruction.
INLINE uint32 add_entry(uint32 entries, int which, uint32 base) {
  return __dp2a_lo(entries, 1u << 8 * which, base);
}

template <class T, int Width>
struct Staged : Runs<T, Width> {
  static constexpr int group = Width < 4 ? Width : 4;  // position entries read at once
  // The position table covers one period. Unaligned rows read it through shifted copies.
  SmallDivisor period;
  Offset period_step;
  // If a team's turn covers whole periods, these are its positions and its bytes in shared memory,
  // and a thread's entries are the same in every turn. Otherwise both are 0.
  Index turn_positions;
  Offset turn_step;
  Index table_entries, table_copies, table_pitch, row_count;
  Index rows_at, positions_at;  // in shared memory
  SmallMap position_run, position_offset, row_offset;

  INLINE void build_tables() const {
#pragma unroll 1
    for (int position = threadIdx.x; position < int(table_entries); position += block_threads()) {
      const uint16 entry = this->run_at(position_run(position)).origin + position_offset(position);
      UNROLL for (int copy = 0; copy < group; ++copy) {
        if (copy < int(table_copies) && copy <= position) {
          store_shared(table_entry(copy, position - copy), entry);
        }
      }
    }
#pragma unroll 1
    for (int row = own_row(); row < int(row_count); row += block_threads()) {
      store_shared(int(rows_at) + 4 * row, shared_address(0) + int(row_offset(row)));
    }
  }

  INLINE void rearrange() const {}

  INLINE int table_entry(int copy, int index) const {
    return int(positions_at) + copy * int(table_pitch) + 2 * index;
  }

  template <int N>
  INLINE Pack<Pack<T, N>, 1> read(const char*, const Pack<TilePlace, 1>& places) const {
    const TilePlace& place = places[0];
    constexpr int at_once = N < group ? N : group;
    const int turns = specialised ? place.turns : 0;  // only unrolled turns can share their entries
    const int position = place.position - turns * int(turn_positions);
    const int periods = period.quotient(position), phase = position - periods * int(period.value);
    const uint32 base =
        load_shared<uint32>(int(rows_at) + 4 * place.row) + periods * int(period_step);
    const int copy = phase & (at_once - 1);
    Pack<T, N> pack;
    UNROLL for (int i = 0; i < N; i += at_once) {
      using Entries = Pack<Choose<at_once == 1, uint16, uint32>, (at_once + 1) / 2>;
      const auto entries = load_shared<Entries>(table_entry(copy, phase - copy + i));
      UNROLL for (int j = 0; j < at_once; ++j) {
        const uint32 address = add_entry(entries[j / 2], j % 2, base) + turns * int(turn_step);
        pack[i + j] = bit_cast<T>(read_shared<Raw<sizeof(T)>>(address));
      }
    }
    return {pack};
  }
};
