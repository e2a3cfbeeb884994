// The numbering of a brick's elements. Its extents are powers of two, so each bit of a number
// stands for a fixed step. The low bits are the thread and the rest its turn, and so any offset
// takes one addition.
#pragma once
#include "common/index.cuh"

constexpr int brick_thread_bits = 8, brick_threads = 1 << brick_thread_bits, max_brick_turns = 32;

struct BitSteps {
  Offset by_bit[brick_thread_bits];
  Offset by_turn[max_brick_turns];

  template <bool ExclusiveOr = false>
  INLINE Offset of_thread() const {
    Offset sum = 0;
    UNROLL for (int bit = 0; bit < brick_thread_bits; ++bit) {
      if (threadIdx.x >> bit & 1) sum = ExclusiveOr ? sum ^ by_bit[bit] : sum + by_bit[bit];
    }
    return sum;
  }
};

// Where a brick sticks out of the array. An element's coordinates are fields of one word, and
// adding `overhang` carries into a field's top bit if the element lies outside.
struct Outline {
  uint32 overhang, top_bits;

  // A bit for each of this thread's turns that lies inside.
  INLINE uint32 turns_inside(const BitSteps& coordinates) const {
    if (!overhang) return ~0u;
    const uint32 own = overhang + coordinates.of_thread();
    uint32 inside = 0;
    UNROLL for (int turn = 0; turn < max_brick_turns; ++turn) {
      if (!((own + coordinates.by_turn[turn]) & top_bits)) inside |= 1u << turn;
    }
    return inside;
  }
};

// An axis that bricks divide, so that the last may stick out.
struct Seam {
  Index last_whole_start, brick_extent;
  Index field_unit;  // in the coordinates, or 0 if there is no such seam
  SmallMap block_start;

  // By how many steps this block's brick does.
  INLINE Index outside() const {
    const Index start = block_start(blockIdx.x);
    return start - min(start, last_whole_start);
  }
};
