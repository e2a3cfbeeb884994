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
struct Side {
  Index corner;
  Outline outline;
  bool has_heads;  // whether the elements before its rows' first vectors are its own to store
  int number, other;
};

template <int Width, int Unroll, int Resident, bool Ragged, bool Paired>
struct Boxes {
  static constexpr int max_threads = box_threads, min_blocks = Resident;
  static constexpr int max_divided_axes = 4;  // as in cupyops/_plan/boxes/bits.py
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
    Side own = {block_flat(blockIdx.x), {uint32(overhang), uint32(top_bits)}, !halo, 0, 0};
    Side mirror = own;
    if constexpr (Paired) {
      mirror.corner = mirror_flat(blockIdx.x);
      if (mirror.corner < own.corner) return;  // the mirror's block takes both
      own.other = mirror.number = mirror.corner != own.corner;
    }
    UNROLL for (int k = 0; k < max_divided_axes; ++k) {
      const DividedAxis& axis = divided[k];
      if (!axis.extent) break;
      const Index start = axis.block_start(blockIdx.x);
      if (start >= axis.extent) return;  // it only fills out a group of boxes
      own.outline.overhang += axis.own.of(start);
      mirror.outline.overhang += axis.mirrored.of(start);
      own.has_heads |= !start && axis.own.unit == 1;
      mirror.has_heads |= !start && axis.mirrored.unit == 1;
    }
    const auto for_sides = [&](auto visit) {
#pragma unroll 1
      for (int number = 0; number <= own.other; ++number) visit(number ? mirror : own);
    };

    for_sides([&](Side side) {
      map.for_staged([&](const auto& input, const char* data) {
        input.start_loads(data, side.corner, side.outline, side.number);
      });
    });
    map.prepare();
    finish_copies();
    __syncthreads();
    for_sides([&](Side side) {
      store_vectors(map, side);
      if constexpr (Ragged) store_residue(map, side);
    });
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
  INLINE void store_vectors(const Map& map, Side side) const {
    const Index own_flat = side.corner + flat.of_thread();
    const uint32 own_coordinates = coordinates.of_thread();
    const int lane_start = own_lane() * Width;
    const int most_lead = row_length(side.outline) - lane_start - Width;
#pragma unroll 1
    for (int first = 0; first < int(turns); first += Unroll) {
      const uint32 first_coordinates = own_coordinates + coordinates.by_turn[first];
      const auto places = generate<Unroll>([&](int i) {
        const Index nominal = own_flat + flat.by_turn[first] + flat.by_turn[i];
        const int shift = lead(nominal - lane_start);
        const bool live = side.outline.holds(first_coordinates + coordinates.by_turn[i]) &&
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
  INLINE void store_residue(const Map& map, Side side) const {
    const int length = row_length(side.outline), lane_start = own_lane() * Width;
    if (!side.has_heads && length == row_extent() + int(halo)) return;
    const Index own_row = side.corner + flat.of_thread() - lane_start;
    const uint32 own_coordinates = coordinates.of_thread();
    const int doublings = halo ? 2 : length % Width != 0;  // of a vector, to hold a row's residue
#pragma unroll 1
    for (unsigned item = own_lane(); item < (int(turns) * Width << doublings); item += row_lanes) {
      const int turn = item / Width >> doublings, rank = item - (turn * Width << doublings);
      const Index row = own_row + flat.by_turn[turn];
      const int before = lead(row), end = min(length, before + row_extent());
      const int position = rank + (rank < before ? 0 : max(end - before, 0) & -Width);
      if (position < end && (side.has_heads || rank >= before) &&
          side.outline.holds(own_coordinates + coordinates.by_turn[turn])) {
        const int shift = position - lane_start;
        const BoxPlace place = {row + position, true, side.number, side.other, turn, 0, shift};
        map.template process<1, false>(Pack<BoxPlace, 1>{place}, Pack<bool, 1>{true});
      }
    }
  }
};
