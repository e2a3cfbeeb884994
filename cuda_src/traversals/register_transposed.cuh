// An operand of a Tile, for elements of one or two bytes whose rows lie side by side in the input.
//
// Gathering such elements one by one saturates shared memory. Here each thread reads a word, which
// holds several rows, at each of 16 positions; transposes those in registers; and writes them back
// over the runs, as rows. A vector is then two aligned reads and a shift.
#pragma once
#include "traversals/staged.cuh"

// Four words of four bytes, or two of two halves, as their columns.
INLINE Pack<uint32, 4> columns_of(Pack<uint32, 4> w) {
  const uint32 low01 = __byte_perm(w[0], w[1], 0x5140), high01 = __byte_perm(w[0], w[1], 0x7362);
  const uint32 low23 = __byte_perm(w[2], w[3], 0x5140), high23 = __byte_perm(w[2], w[3], 0x7362);
  return {__byte_perm(low01, low23, 0x5410), __byte_perm(low01, low23, 0x7632),
          __byte_perm(high01, high23, 0x5410), __byte_perm(high01, high23, 0x7632)};
}

INLINE Pack<uint32, 2> columns_of(Pack<uint32, 2> w) {
  return {__byte_perm(w[0], w[1], 0x5410), __byte_perm(w[0], w[1], 0x7632)};
}

template <class T, int Width>
struct RegisterTransposed : Runs<T, Width> {
  static constexpr int rows_in_word = 4 / sizeof(T), span = 16;  // a thread's rows and positions
  SmallDivisor words;                                            // across the rows
  Index spans, positions;
  Index row_pitch;     // an odd number of vectors, so that neighbouring threads miss in the banks
  Index positions_at;  // in shared memory
  SmallMap position_run, position_offset;

  INLINE void build_tables() const {
#pragma unroll 1
    for (int entry = threadIdx.x; entry < int(spans) * span; entry += block_threads()) {
      const int position = min(entry, int(positions) - 1);
      const uint16 at = this->run_at(position_run(position)).origin + position_offset(position);
      store_shared(int(positions_at) + 2 * entry, at);
    }
  }

  INLINE int row_start(unsigned row) const {
    const int line = row % rows_in_word * int(words.value) + row / rows_in_word;
    return int(this->data_at) + line * int(row_pitch);
  }

  // The block has a thread for each word of each span, so its registers hold the whole tile.
  INLINE void rearrange() const {
    const int part = words.quotient(threadIdx.x), word = threadIdx.x - part * int(words.value);
    const bool live = part < int(spans);
    Pack<Pack<uint32, span / rows_in_word>, rows_in_word> rows;
    if (live) {
      const uint32 base = shared_address(0) + 4 * word;
      UNROLL for (int i = 0; i < span / rows_in_word; ++i) {
        const int first = int(positions_at) + 2 * (part * span + i * rows_in_word);
        const auto entries = load_shared<Pack<uint32, rows_in_word / 2>>(first);
        const auto columns = columns_of(generate<rows_in_word>([&](int j) {
          const uint32 address = add_entry(entries[j / 2], j % 2, base), aligned = address & ~3;
          return word_from(read_shared<uint32>(aligned), read_shared<uint32>(aligned + 4), address);
        }));
        UNROLL for (int j = 0; j < rows_in_word; ++j) rows[j][i] = columns[j];
      }
    }
    __syncthreads();
    if (live) {
      UNROLL for (int j = 0; j < rows_in_word; ++j) {
        const int at = row_start(word * rows_in_word + j) + part * span * sizeof(T);
        const auto vectors = bit_cast<Pack<uint4, sizeof(T)>>(rows[j]);
        UNROLL for (int k = 0; k < int(sizeof(T)); ++k) store_shared(at + 16 * k, vectors[k]);
      }
    }
    __syncthreads();
  }

  template <int N>
  INLINE Pack<Pack<T, N>, 1> read(const char*, const Pack<TilePlace, 1>& places) const {
    const int at = row_start(places[0].row) + places[0].position * sizeof(T);
    if constexpr (N == 1) {
      return {load_shared<Pack<T, 1>>(at)};
    } else {
      constexpr int bytes = N * sizeof(T);
      using Words = Pack<uint32, bytes / 4>;
      const Words low = load_shared<Words>(at & -bytes);
      const Words high = load_shared<Words>((at & -bytes) + bytes);
      return {bit_cast<Pack<T, N>>(words_from(low, high, at))};
    }
  }
};
