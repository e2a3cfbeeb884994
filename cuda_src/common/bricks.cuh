// Walks the result brick by brick, for arrays that no one tile suits: inputs in several orders, a
// mask, or an output with gaps.
//
// A brick is a box that is long in every array's innermost axes. Each input that disagrees with
// the result is read in its own order, element by element, into shared memory in the result's.
#pragma once
#include "common/operands.cuh"

struct BrickPlace {
  Index index;
  int rank;  // within the brick, in the result's order

  INLINE Index flat() const { return index; }
};

constexpr int brick_threads = 256;

// A thread's next few ranks. Those past the end repeat the last, which keeps loads free of
// branches.
template <int Count>
INLINE Pack<uint32, Count> ranks_from(int first, int size) {
  return generate<Count>([&](int i) { return uint32(min(first + i * brick_threads, size - 1)); });
}

template <class T>
struct Bricked : Operand<T> {
  static constexpr bool staged = true;
  static constexpr int unroll = sizeof(T) > 8 ? 4 : 8;
  Index data_at;  // in shared memory
  IndexMap corner_offset;
  SmallMap offset, rank;  // of each element, counted in this input's order

  // A word of padding after each 32, and another after each 1024, spreads any stride over the
  // banks.
  INLINE int slot(unsigned rank) const {
    constexpr int word = sizeof(T) < 4 ? 4 : sizeof(T);
    const unsigned at = rank * sizeof(T);
    return int(data_at) + at + (at / 128 + at / 4096) * word;
  }

  INLINE void load_brick(const char* data, Index corner, int size) const {
    data += corner_offset(corner);
#pragma unroll 1
    for (int first = threadIdx.x; first < size; first += unroll * brick_threads) {
      const auto own = ranks_from<unroll>(first, size);
      const auto offsets = offset(own);
      const auto values = generate<unroll>([&](int i) { return load<T>(data + offsets[i]); });
      const auto ranks = rank(own);
      UNROLL for (int i = 0; i < unroll; ++i) {
        if (first + i * brick_threads < size) store_shared(slot(ranks[i]), values[i]);
      }
    }
  }

  template <int N, int Count>
  INLINE auto read(const char*, const Pack<BrickPlace, Count>& places) const {
    return generate<Count>([&](int i) { return load_shared<Pack<T, 1>>(slot(places[i].rank)); });
  }
};

// An axis that bricks divide. The last one steps back to fit, and skips what its neighbour stores.
struct Seam {
  Index last_start, flat_step;
  SmallMap block_start;
};

template <int Unroll>
struct Bricks {
  static constexpr int max_threads = brick_threads, min_blocks = 1;
  static constexpr int seam_count = 4, field_bits = 8;  // of each seam in `coordinates`
  Index size;                                           // elements in a brick
  SmallMap block_flat, flat, coordinates;
  Seam seams[seam_count];

  template <class Job>
  INLINE void run(const Job& job) const {
    // The top bit of a field survives subtracting the step back if the element is this brick's own.
    constexpr uint32 top_bits = 0x80808080;
    Index corner = block_flat(blockIdx.x);
    uint32 steps_back = 0;
    UNROLL for (int k = 0; k < seam_count; ++k) {
      if (!seams[k].flat_step) break;
      const Index start = seams[k].block_start(blockIdx.x);
      const Index back = start - min(start, seams[k].last_start);
      corner -= back * seams[k].flat_step;
      steps_back |= uint32(back) << k * field_bits;
    }
    for_staged(job, [&](const auto& input, const char* data) {
      input.load_brick(data, corner, int(size));
    });
    job.prepare();
    __syncthreads();

#pragma unroll 1
    for (int first = threadIdx.x; first < int(size); first += Unroll * brick_threads) {
      const auto ranks = ranks_from<Unroll>(first, int(size));
      const auto flats = flat(ranks);
      auto live = generate<Unroll>([&](int i) { return first + i * brick_threads < int(size); });
      if (steps_back) {
        const auto fields = coordinates(ranks);
        UNROLL for (int i = 0; i < Unroll; ++i) {
          live[i] &= (~((uint32(fields[i]) | top_bits) - steps_back) & top_bits) == 0;
        }
      }
      job.template process<1, false>(
          generate<Unroll>([&](int i) { return BrickPlace{corner + flats[i], int(ranks[i])}; }),
          live);
    }
  }
};
