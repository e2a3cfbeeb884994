// The accessors of inputs that a box holds in shared memory.
//
// An input arrives as runs, in the aligned 16-byte chunks that cover them. Its strides in shared
// memory differ from its own by whole chunks. So every chunk lands aligned, wherever its run
// begins, and an element's place is still a plain sum over its coordinates.
#pragma once
#include "common/accessors.cuh"
#include "traversals/bits.cuh"

// Where one side's box of an input lies.
struct alignas(16) Located {
  int origin;    // the place of its corner, in shared memory
  int interior;  // whether all its chunks are within the array
  int64 lowest;  // byte of its first run, in the array
};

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
  static constexpr bool staged = true;
  Index located_at, own_slots_at;  // in shared memory
  Offset step;                     // along a row
  BitSteps slot;

  INLINE void locate(const char*, Index, int) const {}
  template <class ForSides>
  INLINE void start_loads(const char*, ForSides) const {}

  // An accessor has no register of its own to keep it in.
  INLINE void keep_own_slot() const {
    store_shared(int(own_slots_at) + 4 * threadIdx.x, int(slot.of_thread()));
  }

  template <int N, int Count>
  INLINE auto read(const char*, const Pack<BoxPlace, Count>& places) const {
    const int side = Mirrored ? places[0].other_side : places[0].side;
    const int origin = load_shared<int>(int(located_at) + sizeof(Located) * side);
    const int first = origin + load_shared<int>(int(own_slots_at) + 4 * threadIdx.x) +
                      int(slot.by_turn[places[0].first_turn]);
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
  Index data_at, side_bytes;  // in shared memory
  Index place_mask;           // runs keep their place within so many bytes, less one
  Offset run_low;             // from a run's first element to its lowest byte
  Index run_bytes;
  Index lanes, turns;  // neighbouring threads share a run, and each takes a chunk of it in a turn
  Index chunks;        // that may cover a run
  Bounds bounds, interior;  // the second holds the lowest byte of any box that is interior
  IndexMap corner_offset;
  BitSteps run_offset, run_slot, run_coordinates;

  INLINE void locate(const char* data, Index corner, int side) const {
    const Offset lowest = corner_offset(corner) + run_low;
    const int place = misalignment(data + lowest, int(place_mask));
    const int origin = int(data_at) + side * int(side_bytes) + place - int(run_low);
    store_shared(int(this->located_at) + sizeof(Located) * side,
                 Located{origin, interior.hold(lowest, 0), lowest});
  }

  template <class ForSides>
  INLINE void start_loads(const char* data, ForSides for_sides) const {
    const Offset offset = run_offset.of_thread();
    const int slot = int(run_slot.of_thread()) + int(run_low);
    const uint32 coordinates = run_coordinates.of_thread();
    for_sides([&](int side, Outline outline) {
      const auto box = load_shared<Located>(int(this->located_at) + sizeof(Located) * side);
      outline.overhang += coordinates;
      load_runs(data, Offset(box.lowest) + offset, box.origin + slot, outline, box.interior);
    });
  }

  INLINE void load_runs(const char* data, Offset own_offset, int own_slot, Outline outline,
                        bool interior) const {
    const int lane = threadIdx.x & (int(lanes) - 1);
    // The chunks that every run has, wherever it begins, need no tests.
    const int sure = interior ? min(int(lanes), (int(run_bytes) + 15) / 16) : 0;
    if (lane < sure) {
      const Offset own_chunk = own_offset + 16 * lane;
      const unsigned own_target = shared_address(own_slot + 16 * lane);
#pragma unroll 1
      for (int first = 0; first < int(turns); first += 4) {
        UNROLL for (int turn = first; turn < first + 4; ++turn) {
          const unsigned target = own_target + unsigned(run_slot.by_turn[turn]);
          const Offset chunk = own_chunk + run_offset.by_turn[turn] - int(target & 15);
          const bool held = outline.holds(run_coordinates.by_turn[turn]);
          start_copy_if(held & (turn < int(turns)), target & -16, data + chunk);
        }
      }
    }
    // A run's lanes share the others of all their turns.
    const int others = int(chunks) - sure, bits = others > 1 ? 32 - __clz(others - 1) : 0;
#pragma unroll 1
    for (int item = lane; item < (others ? int(turns) << bits : 0); item += int(lanes)) {
      const int turn = item >> bits, at = 16 * (sure + item - (turn << bits));
      const int slot = own_slot + int(run_slot.by_turn[turn]), skipped = slot & 15;
      if (at >= skipped + int(run_bytes) || !outline.holds(run_coordinates.by_turn[turn])) continue;
      const Offset start = own_offset + run_offset.by_turn[turn] + (at - skipped);
      if (bounds.hold(start, 16)) {
        start_copy<uint4>(shared_address(slot - skipped + at), data + start);
      } else if (start < bounds.high) {
        copy_chunk_by_elements<T>(slot - skipped + at, data, start, bounds);
      }
    }
  }
};
