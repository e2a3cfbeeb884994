// Walks the result box by box, for operands that no one tile suits: inputs in several orders, a
// mask, or an output with gaps. A box is long in every array's innermost axes.
//
// If `Ragged`, the result's rows begin anywhere. Each row's vectors then move up to aligned
// addresses, and the elements that they leave at its two ends, the residue, are taken apart.
// A sector that two blocks each write half of costs a read from DRAM. So a box may hold a halo of
// the next one's elements: its rows then move up to sectors, and only the array's ends are residue.
//
// If `Paired`, the input is permuted by its own inverse. A block takes two boxes that mirror each
// other, and reads both before it writes either. So m + m.T reads m once; and with no halo, the
// result may replace the input.
#pragma once
#include "traversals/boxed.cuh"

// How far a box sticks out along one axis.
struct Overhang {
  Index last_whole_start;
  Index unit;  // of the axis' field in the coordinates

  INLINE Index of(Index start) const { return (start - min(start, last_whole_start)) * unit; }
};

// An axis that boxes divide.
struct DividedAxis {
  Index extent;  // of the array, or 0 if there is no such axis
  Overhang own, mirrored;
  SmallMap block_start;
};

// A block's box, or the mirror image of it.
struct alignas(16) Side {
  Index corner;
  uint32 overhang;
  uint8 has_heads;  // whether the elements before its rows' first vectors are its own to store
  uint8 number, other, count;
};

template <int Width, int Unroll, int Resident, bool Ragged, bool Paired>
struct Boxes {
  static constexpr int max_threads = box_threads, min_blocks = Resident;
  static constexpr int max_divided_axes = 4;  // as in cupyops/_traversals/boxes/bits.py
  Index turns;                                // a multiple of Unroll
  Index overhang, top_bits;                   // Outline's, but for the divided axes
  Index row_lanes;                            // vectors in a row
  Index halo;                                 // elements
  Index head, lead_mask;  // the result is aligned `head` elements in, and each lead_mask + 1 on
  SmallMap block_flat, mirror_flat;
  BitSteps flat, coordinates;
  DividedAxis divided[max_divided_axes];

  template <class Map>
  INLINE void run(const Map& map) const {
    // Finding a box takes as long as a thread's share of moving it, so one thread a side does that.
    if (threadIdx.x <= Paired) {
      const Side side = find_side(threadIdx.x);
      store_shared(sizeof(Side) * threadIdx.x, side);
      if (side.count) {
        map.for_staged([&](const auto& input, const char* data) {
          input.locate(data, side.corner, threadIdx.x);
        });
      }
    }
    __syncthreads();
    const int sides = side_at(0).count;
    if (!sides) return;
    const auto for_sides = [&](auto visit) {
#pragma unroll 1
      for (int number = 0; number < (Paired ? sides : 1); ++number) {
        visit(number, Outline{side_at(number).overhang, uint32(top_bits)});
      }
    };

    map.for_staged(
        [&](const auto& input, const char* data) { input.start_loads(data, for_sides); });
    map.for_staged([](const auto& input, const char*) { input.keep_own_slot(); });
    const Index own_flat = flat.of_thread();
    const uint32 own_coordinates = coordinates.of_thread();
    map.prepare();
    finish_copies();
    __syncthreads();
    for_sides([&](int number, Outline outline) {
      Side side = side_at(number);
      if constexpr (!Paired) side.number = side.other = 0;
      side.corner += own_flat, outline.overhang += own_coordinates;  // to the thread's first vector
      store_vectors(map, side, outline);
      if constexpr (Ragged) store_residue(map, side, outline);
    });
  }

  INLINE Side side_at(int number) const { return load_shared<Side>(sizeof(Side) * number); }

  // Its count is 0 if the block has nothing to do.
  INLINE Side find_side(bool mirrored) const {
    const Index own = block_flat(blockIdx.x), image = Paired ? mirror_flat(blockIdx.x) : own;
    if (image < own) return {};  // the mirror's block takes both
    const bool two = image != own;
    Side side = {mirrored ? image : own, uint32(overhang), !halo, mirrored,
                 two && !mirrored,       uint8(1 + two)};
    UNROLL for (int k = 0; k < max_divided_axes; ++k) {
      const DividedAxis& axis = divided[k];
      if (!axis.extent) break;
      const Index start = axis.block_start(blockIdx.x);
      if (start >= axis.extent) return {};  // it only fills out a group of boxes
      const Overhang along = mirrored ? axis.mirrored : axis.own;
      side.overhang += along.of(start);
      side.has_heads |= !start && along.unit == 1;
    }
    return side;
  }

  INLINE int row_extent() const { return int(row_lanes) * Width; }

  // With the halo. The axis of ragged rows has the lowest field, and adds nothing to `coordinates`.
  INLINE int row_length(Outline outline) const {
    const int field = halo ? 2 * row_extent() : row_extent();
    return field - int(outline.overhang & (2 * field - 1));
  }

  INLINE int own_lane() const { return threadIdx.x & (int(row_lanes) - 1); }

  // Elements from `index` up to an aligned one.
  INLINE int lead(Index index) const { return Ragged ? int((head - index) & lead_mask) : 0; }

  template <class Map>
  INLINE void store_vectors(const Map& map, Side side, Outline outline) const {
    const int lane_start = own_lane() * Width;
    const int most_lead = row_length(outline) - (lane_start | int(lead_mask)) - 1;
#pragma unroll 1
    for (int first = 0; first < int(turns); first += Unroll) {
      const auto places = generate<Unroll>([&](int i) {
        const Index nominal = side.corner + flat.by_turn[first] + flat.by_turn[i];
        const int shift = lead(nominal - lane_start);
        const bool live = outline.holds(coordinates.by_turn[first] + coordinates.by_turn[i]) &&
                          (!Ragged || shift <= most_lead);
        // Idle threads reread the first vector, which keeps the loads free of branches.
        const Index index = live ? nominal + shift : head;
        return BoxPlace{index, live, side.number, side.other, first, i, shift};
      });
      map.template process<Width, false>(places,
                                         generate<Unroll>([&](int i) { return places[i].live; }));
    }
  }

  // A row's lanes share the residue of all their turns.
  template <class Map>
  INLINE void store_residue(const Map& map, Side side, Outline outline) const {
    const int length = row_length(outline), lane_start = own_lane() * Width;
    if (!side.has_heads && length == row_extent() + int(halo)) return;
    const Index own_row = side.corner - lane_start;
    // A row has an aligned stretch's worth of residue, or at most two.
    const int doublings = (lead_mask >= Width) + (halo || length & int(lead_mask));
#pragma unroll 1
    for (unsigned item = own_lane(); item < (int(turns) * Width << doublings); item += row_lanes) {
      const int turn = item / Width >> doublings, rank = item - (turn * Width << doublings);
      const Index row = own_row + flat.by_turn[turn];
      const int before = lead(row), end = min(length, before + row_extent());
      const int position = rank + (rank < before ? 0 : max(end - before, 0) & ~int(lead_mask));
      if (position < end && (side.has_heads || rank >= before) &&
          outline.holds(coordinates.by_turn[turn])) {
        const int shift = position - lane_start;
        const BoxPlace place = {row + position, true, side.number, side.other, turn, 0, shift};
        map.template process<1, false>(Pack<BoxPlace, 1>{place}, Pack<bool, 1>{true});
      }
    }
  }
};
