// Walks the result brick by brick, for arrays that no one tile suits: inputs in several orders, a
// mask, or an output with gaps.
//
// A brick is a box that is long in every array's innermost axes. Each input that disagrees with
// the result is read in its own order, element by element, into shared memory in the result's.
//
// Its extents are powers of two, so each bit of an element's number stands for a fixed step. The
// low bits are the thread and the rest its turn, and so any offset takes one addition.
#pragma once
#include "common/operands.cuh"

constexpr int brick_thread_bits = 8, max_brick_turns = 32;

struct BitSum {
  Offset by_bit[brick_thread_bits];
  Offset by_turn[max_brick_turns];

  INLINE Offset of_thread() const {
    Offset sum = 0;
    UNROLL for (int bit = 0; bit < brick_thread_bits; ++bit) {
      if (threadIdx.x >> bit & 1) sum += by_bit[bit];
    }
    return sum;
  }
};

// Where a brick sticks out of the array. An element's coordinates are fields of one word, and
// adding `overhang` carries into a field's top bit if the element lies outside.
struct Outline {
  uint32 overhang, top_bits;

  INLINE bool holds(uint32 coordinates) const { return !((coordinates + overhang) & top_bits); }
};

struct BrickPlace {
  Index index;
  int thread_rank, turn_rank;  // the two parts of its number, in the result's order

  INLINE Index flat() const { return index; }
};

template <class T>
struct Bricked : Operand<T> {
  static constexpr bool staged = true;
  static constexpr int turns_at_once = 16;
  Index data_at;  // in shared memory
  IndexMap corner_offset;
  BitSum offset, slot, coordinates;  // of each element, numbered in this input's order

  // A word of padding after each 32, and another after each 1024, spreads any stride over the
  // banks.
  static INLINE int slot_of(unsigned rank) {
    constexpr int word = sizeof(T) < 4 ? 4 : sizeof(T);
    const unsigned at = rank * sizeof(T);
    return at + (at / 128 + at / 4096) * word;
  }

  INLINE void start_loads(const char* data, Index corner, Outline outline, int turns) const {
    data += corner_offset(corner) + offset.of_thread();
    const int own_slot = int(data_at) + int(slot.of_thread());
    outline.overhang += coordinates.of_thread();
    UNROLL for (int first = 0; first < max_brick_turns; first += turns_at_once) {
      if (first >= turns) break;
      Pack<T, turns_at_once> values = {};
      UNROLL for (int i = 0; i < turns_at_once; ++i) {
        if (!outline.holds(coordinates.by_turn[first + i])) continue;
        const char* address = data + offset.by_turn[first + i];
        if constexpr (sizeof(T) < 4) {
          values[i] = load<T>(address);
        } else {
          start_copy<Raw<sizeof(T)>>(shared_address(own_slot) + slot.by_turn[first + i], address);
        }
      }
      UNROLL for (int i = 0; i < turns_at_once; ++i) {
        if (sizeof(T) < 4 && outline.holds(coordinates.by_turn[first + i])) {
          store_shared(own_slot + int(slot.by_turn[first + i]), values[i]);
        }
      }
    }
  }

  template <int N, int Count>
  INLINE auto read(const char*, const Pack<BrickPlace, Count>& places) const {
    return generate<Count>([&](int i) {
      const int own_slot = int(data_at) + slot_of(places[i].thread_rank);
      return load_shared<Pack<T, 1>>(own_slot + slot_of(places[i].turn_rank));
    });
  }
};

// An axis that bricks divide, so that the last may stick out.
struct Seam {
  Index last_whole_start, brick_extent;
  Index field_unit;  // in the coordinates
  SmallMap block_start;
};

template <int Unroll>
struct Bricks {
  static constexpr int max_threads = 1 << brick_thread_bits, min_blocks = 1;
  static constexpr int seam_count = 4;  // one for each array
  Index turns;
  Index overhang, top_bits;  // Outline's, but for the seams
  SmallMap block_flat;
  BitSum flat, coordinates;
  Seam seams[seam_count];

  template <class Job>
  INLINE void run(const Job& job) const {
    Outline outline = {uint32(overhang), uint32(top_bits)};
    UNROLL for (int k = 0; k < seam_count; ++k) {
      if (!seams[k].field_unit) break;
      const Index start = seams[k].block_start(blockIdx.x);
      const Index outside = start - min(start, seams[k].last_whole_start);
      if (outside >= seams[k].brick_extent) return;  // it only fills out a group of bricks
      outline.overhang += outside * seams[k].field_unit;
    }
    const Index corner = block_flat(blockIdx.x);
    for_staged(job, [&](const auto& input, const char* data) {
      input.start_loads(data, corner, outline, int(turns));
    });
    job.prepare();
    const Index own_flat = corner + flat.of_thread();
    outline.overhang += coordinates.of_thread();
    finish_copies();
    __syncthreads();

#pragma unroll 1
    for (int first = 0; first < int(turns); first += Unroll) {
      const auto live =
          generate<Unroll>([&](int i) { return outline.holds(coordinates.by_turn[first + i]); });
      // Those outside read the corner, which keeps the loads free of branches.
      const auto places = generate<Unroll>([&](int i) {
        const int turn = min(first + i, int(turns) - 1);
        const Index index = live[i] ? own_flat + flat.by_turn[first + i] : corner;
        return BrickPlace{index, int(threadIdx.x), turn * max_threads};
      });
      job.template process<1, false>(places, live);
    }
  }
};
