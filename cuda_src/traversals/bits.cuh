// The numbering within a box. Its extents are powers of two, so each bit of a number stands for a
// fixed step. The low bits are the thread and the rest its turn, and so any offset takes one
// addition.
#pragma once
#include "common/index.cuh"

// cupyops/_traversals/boxes/bits.py has the same two limits.
constexpr int box_threads = 256, max_box_turns = 32;

struct BitSteps {
  Offset by_lane_bit[5];
  Offset by_warp[box_threads / 32];
  Offset by_turn[max_box_turns];

  INLINE Offset of_thread() const {
    Offset sum = by_warp[threadIdx.x / 32];
    UNROLL for (int bit = 0; bit < 5; ++bit) sum += int(threadIdx.x >> bit & 1) * by_lane_bit[bit];
    return kept(sum);
  }
};

// Where a box sticks out of the array. Coordinates are fields of one word, and adding `overhang`
// carries into a field's top bit if they lie outside.
struct Outline {
  uint32 overhang, top_bits;

  INLINE bool holds(uint32 coordinates) const { return !((overhang + coordinates) & top_bits); }
};
