// The accessors of inputs that a box holds in shared memory.
//
// An input arrives as runs, in the aligned 16-byte chunks that cover them. Its strides in shared
// memory differ from its own by whole chunks. So every chunk lands aligned, wherever its run
// begins, and an element's place is still a plain sum over its coordinates.
#pragma once
#include "common/accessors.cuh"
#include "traversals/bits.cuh"

struct BoxPlace {
  Index index;
  bool live;
  int side, other_side;       // in a pair of boxes, 0 or 1
  int first_turn, next_turn;  // they share no bit, and the second is a constant
  int shift;                  // elements along the row, from the start of the thread's vector

  INLINE Index flat() const { return index; }
};

// Reads a box that is in shared memory. `Whole` vectors lie together there, and are aligned.
// If `Mirrored`, it is the other box of a pair, which another accessor has brought.
template <class T, bool Whole, bool Mirrored>
struct InBox : Accessor<T> {
  Index origins_at;  // for each side, the place of the box's corner
  Offset step;       // along a row
  BitSteps slot;

  template <int N, int Count>
  INLINE auto read(const char*, const Pack<BoxPlace, Count>& places) const {
    const int side = Mirrored ? places[0].other_side : places[0].side;
    const int origin = load_shared<int>(int(origins_at) + 4 * side);
    const int first = origin + int(slot.of_thread()) + int(slot.by_turn[places[0].first_turn]);
    return generate<Count>([&](int i) {
      const BoxPlace& place = places[i];
      const int own = first + int(slot.by_turn[place.next_turn]) + place.shift * int(step);
      const int at = place.live ? own : Whole ? 0 : origin;
      if constexpr (Whole) {
        return load_shared<Pack<T, N>>(at);
      } else {
        return generate<N>([&](int j) { return load_shared<T>(at + j * int(step)); });
      }
    });
  }
};

template <class T, bool Whole>
struct Boxed : InBox<T, Whole, false> {
  static constexpr bool staged = true;
  Index data_at, side_bytes;  // in shared memory
  Index place_mask;           // runs keep their place within so many bytes, less one
  Offset run_low;             // from a run's first element to its lowest byte
  Index run_bytes, lanes;     // neighbouring threads share a run
  Index turns;
  Bounds bounds;
  IndexMap corner_offset;
  BitSteps run_offset, run_slot, run_coordinates;

  INLINE void start_loads(const char* data, Index corner, Outline outline, int side) const {
    const Offset lowest = corner_offset(corner) + run_low;
    const int base =
        int(data_at) + side * int(side_bytes) + misalignment(data + lowest, int(place_mask));
    if (threadIdx.x == 0) store_shared(int(this->origins_at) + 4 * side, base - int(run_low));
    const Offset own_offset = lowest + run_offset.of_thread();
    const int own_slot = base + int(run_slot.of_thread());
    const int own_chunk = 16 * (threadIdx.x & (int(lanes) - 1));
    const uint32 own_coordinates = run_coordinates.of_thread();
#pragma unroll 1
    for (int turn = 0; turn < int(turns); ++turn) {
      if (!outline.holds(own_coordinates + run_coordinates.by_turn[turn])) continue;
      const int slot = own_slot + int(run_slot.by_turn[turn]), skipped = slot & int(place_mask);
      const Offset start = own_offset + run_offset.by_turn[turn] - skipped;
      const int bytes = skipped + int(run_bytes);
      const bool inside = bounds.hold(start, bytes + 15);
#pragma unroll 1
      for (int at = own_chunk; at < bytes; at += 16 * int(lanes)) {
        if (at + 16 <= skipped) continue;
        if (inside || bounds.hold(start + at, 16)) {
          start_copy<uint4>(shared_address(slot - skipped) + at, data + (start + at));
        } else if (start + at < bounds.high) {
          copy_chunk_by_elements<T>(slot - skipped + at, data, start + at, bounds);
        }
      }
    }
  }
};
