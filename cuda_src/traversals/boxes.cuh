// Walks the result box by box, for operands that no one tile suits: inputs in several orders, a
// mask, or an output with gaps. A box is long in every array's innermost axes.
//
// If `Ragged`, the result's rows begin anywhere. Each row's vectors then move up to aligned
// addresses, and the elements that they leave at its two ends, the residue, are taken apart.
//
// If `Paired`, the input is permuted by its own inverse. A block takes two boxes that mirror each
// other, and reads both before it writes either. So the result may replace the input, and m + m.T
// reads m once.
#pragma once
#include "traversals/boxed.cuh"

// An axis that boxes divide, so that the last may stick out.
struct DividedAxis {
  Index last_whole_start, box_extent;
  Index unit, mirror_unit;  // of its field in the coordinates, or 0 if there is no such axis
  SmallMap block_start;
};

template <int Width, int Unroll, int Resident, bool Ragged, bool Paired>
struct Boxes {
  static constexpr int max_threads = box_threads, min_blocks = Resident;
  static constexpr int max_divided_axes = 4;  // as in cupyops/_plan/boxes/bits.py
  Index turns;                                // a multiple of Unroll
  Index overhang, top_bits;                   // Outline's, but for the divided axes
  Index row_lanes;                            // vectors in a row
  Index head;                                 // elements before the result's first aligned vector
  SmallMap block_flat, mirror_flat;
  BitSteps flat, coordinates;
  DividedAxis divided[max_divided_axes];

  template <class Map>
  INLINE void run(const Map& map) const {
    const Index corner = block_flat(blockIdx.x);
    const Index mirror_corner = Paired ? mirror_flat(blockIdx.x) : corner;
    if (mirror_corner < corner) return;  // the mirror's block takes both
    Outline outline = {uint32(overhang), uint32(top_bits)}, mirror_outline = outline;
    UNROLL for (int k = 0; k < max_divided_axes; ++k) {
      if (!divided[k].unit) break;
      const Index start = divided[k].block_start(blockIdx.x);
      const Index outside = start - min(start, divided[k].last_whole_start);
      if (outside >= divided[k].box_extent) return;  // it only fills out a group of boxes
      outline.overhang += outside * divided[k].unit;
      mirror_outline.overhang += outside * divided[k].mirror_unit;
    }
    const int sides = corner == mirror_corner ? 1 : 2;
    const auto for_sides = [&](auto visit) {
#pragma unroll 1
      for (int side = 0; side < sides; ++side) {
        visit(side ? mirror_corner : corner, side ? mirror_outline : outline, side);
      }
    };

    for_sides([&](Index own_corner, Outline own_outline, int side) {
      map.for_staged([&](const auto& input, const char* data) {
        input.start_loads(data, own_corner, own_outline, side);
      });
    });
    map.prepare();
    finish_copies();
    __syncthreads();
    for_sides([&](Index own_corner, Outline own_outline, int side) {
      const Index own_flat = own_corner + flat.of_thread();
      store_vectors(map, own_flat, own_outline, side, sides - 1 - side);
      if constexpr (Ragged) store_residue(map, own_flat, own_outline, side, sides - 1 - side);
    });
  }

  // For ragged rows, whose axis has the lowest field and adds nothing to the coordinates.
  INLINE int row_length(Outline outline) const {
    const int extent = int(row_lanes) * Width;
    return extent - int(outline.overhang & (2 * extent - 1));
  }

  INLINE int own_lane() const { return threadIdx.x & (int(row_lanes) - 1); }

  // Elements from `index` up to an aligned vector.
  INLINE int lead(Index index) const { return Ragged ? int(head - index) & (Width - 1) : 0; }

  template <class Map>
  INLINE void store_vectors(const Map& map, Index own_flat, Outline outline, int side,
                            int other_side) const {
    const uint32 own_coordinates = coordinates.of_thread();
    const int most_lead = row_length(outline) - (own_lane() + 1) * Width;
#pragma unroll 1
    for (int first = 0; first < int(turns); first += Unroll) {
      const uint32 first_coordinates = own_coordinates + coordinates.by_turn[first];
      const auto places = generate<Unroll>([&](int i) {
        const Index nominal = own_flat + flat.by_turn[first] + flat.by_turn[i];
        const int shift = lead(nominal);
        const bool live = outline.holds(first_coordinates + coordinates.by_turn[i]) &&
                          (!Ragged || shift <= most_lead);
        // Idle threads reread the first vector, which keeps the loads free of branches.
        return BoxPlace{live ? nominal + shift : head, live, side, other_side, first, i, shift};
      });
      map.template process<Width, false>(places,
                                         generate<Unroll>([&](int i) { return places[i].live; }));
    }
  }

  // A row's lanes share the residue of all their turns.
  template <class Map>
  INLINE void store_residue(const Map& map, Index own_flat, Outline outline, int side,
                            int other_side) const {
    const uint32 own_coordinates = coordinates.of_thread();
    const int length = row_length(outline), lane_start = own_lane() * Width;
    const int doubled = length % Width != 0;  // then a row's residue may be longer than a vector
#pragma unroll 1
    for (unsigned item = own_lane(); item < (int(turns) * Width << doubled); item += row_lanes) {
      const int turn = item / Width >> doubled, rank = item - (turn * Width << doubled);
      const Index nominal = own_flat + flat.by_turn[turn];
      const int before = lead(nominal);
      const int position = rank + (rank < before ? 0 : max(length - before, 0) & -Width);
      if (position < length && outline.holds(own_coordinates + coordinates.by_turn[turn])) {
        const int shift = position - lane_start;
        const BoxPlace place = {nominal + shift, true, side, other_side, turn, 0, shift};
        map.template process<1, false>(Pack<BoxPlace, 1>{place}, Pack<bool, 1>{true});
      }
    }
  }
};
