// Walks the result brick by brick, for arrays that no one tile suits: inputs in several orders, a
// mask, or an output with gaps.
//
// A brick is a box that is long in every array's innermost axes. Each input that disagrees with
// the result is read in its own order, element by element, into shared memory in the result's.
#pragma once
#include "common/bits.cuh"
#include "common/operands.cuh"

struct BrickPlace {
  Index index;
  // Three parts of its number in the result's order, which share no bit. The last is a constant.
  int thread_rank, first_rank, next_rank;

  INLINE Index flat() const { return index; }
};

template <class T>
struct Bricked : Operand<T> {
  static constexpr bool staged = true;
  Index data_at;  // in shared memory
  IndexMap corner_offset;
  BitSteps offset, slot, coordinates;  // of each element, numbered in this input's order

  // A word of padding after each 32, and another after each 1024, spreads any stride over the
  // banks.
  static INLINE int slot_of(unsigned rank) {
    constexpr int word = sizeof(T) < 4 ? 4 : sizeof(T);
    const unsigned at = rank * sizeof(T);
    return at + (at / 128 + at / 4096) * word;
  }

  template <int Unroll>
  INLINE void start_loads(const char* data, Index corner, Outline outline, int turns) const {
    const Offset own_offset = corner_offset(corner) + offset.of_thread();
    const int own_slot = int(data_at) + int(slot.of_thread());
    uint32 inside = outline.turns_inside(coordinates);
#pragma unroll 1
    for (int first = 0; first < turns; first += Unroll, inside >>= Unroll) {
      const Offset first_offset = own_offset + offset.by_turn[first];
      const int first_slot = own_slot + int(slot.by_turn[first]);
      if constexpr (sizeof(T) < 4) {
        // Those outside read the array's first element, which keeps the loads free of branches.
        const auto values = generate<Unroll>([&](int i) {
          const Offset at = inside & 1u << i ? first_offset + offset.by_turn[i] : 0;
          return uint32(load<Raw<sizeof(T)>>(data + at));
        });
        UNROLL for (int i = 0; i < Unroll; ++i) {
          store_shared(first_slot + int(slot.by_turn[i]), Raw<sizeof(T)>(values[i]));
        }
      } else {
        UNROLL for (int i = 0; i < Unroll; ++i) {
          if (!(inside & 1u << i)) continue;
          const char* address = data + (first_offset + offset.by_turn[i]);
          start_copy<Raw<sizeof(T)>>(shared_address(first_slot) + slot.by_turn[i], address);
        }
      }
    }
  }

  template <int N, int Count>
  INLINE auto read(const char*, const Pack<BrickPlace, Count>& places) const {
    return generate<Count>([&](int i) {
      const int first =
          int(data_at) + slot_of(places[i].thread_rank) + slot_of(places[i].first_rank);
      return load_shared<Pack<T, 1>>(first + slot_of(places[i].next_rank));
    });
  }
};

template <int Unroll, int Resident>
struct Bricks {
  static constexpr int max_threads = brick_threads, min_blocks = Resident;
  static constexpr int seam_count = 4;  // one for each array
  Index turns;                          // a multiple of Unroll
  Index overhang, top_bits;             // Outline's, but for the seams
  SmallMap block_flat;
  BitSteps flat, coordinates;
  Seam seams[seam_count];

  template <class Job>
  INLINE void run(const Job& job) const {
    Outline outline = {uint32(overhang), uint32(top_bits)};
    UNROLL for (int k = 0; k < seam_count; ++k) {
      if (!seams[k].field_unit) break;
      const Index outside = seams[k].outside();
      if (outside >= seams[k].brick_extent) return;  // it only fills out a group of bricks
      outline.overhang += outside * seams[k].field_unit;
    }
    const Index corner = block_flat(blockIdx.x);
    for_staged(job, [&](const auto& input, const char* data) {
      input.template start_loads<Unroll>(data, corner, outline, int(turns));
    });
    job.prepare();
    const Index own_flat = corner + flat.of_thread();
    uint32 inside = outline.turns_inside(coordinates);
    finish_copies();
    __syncthreads();

#pragma unroll 1
    for (int first = 0; first < int(turns); first += Unroll, inside >>= Unroll) {
      const Index first_flat = own_flat + flat.by_turn[first];
      const auto live = generate<Unroll>([&](int i) { return bool(inside & 1u << i); });
      const auto places = generate<Unroll>([&](int i) {
        const Index index = live[i] ? first_flat + flat.by_turn[i] : 0;
        return BrickPlace{index, int(threadIdx.x), first * max_threads, i * max_threads};
      });
      job.template process<1, false>(places, live);
    }
  }
};
