// Walks the result in pairs of bricks, for a permutation that is its own inverse and keeps the
// shape. Each brick is the other's mirror image, and a block reads both before it writes either.
// So the result may replace the input, and m + m.T reads m once.
#pragma once
#include "common/bits.cuh"
#include "common/operands.cuh"

struct PairPlace {
  Index index;
  int side, mirror_side;      // 0 or 1
  int first_turn, next_turn;  // they share no bit, and the second is a constant

  INLINE Index flat() const { return index; }
};

// A brick lies in shared memory in its own order, but for a swizzle that spreads a warp's reads
// over the banks. So a slot's parts combine by exclusive or.
struct Slots {
  BitSteps steps;

  INLINE int of(int first_turn, int next_turn) const {
    return steps.of_thread<true>() ^ steps.by_turn[first_turn] ^ steps.by_turn[next_turn];
  }
};

// The input as it lies, which Mirrored has brought into shared memory.
template <class T>
struct Unmirrored : Operand<T> {
  Index side_bytes;
  Slots own;

  template <int N, int Count>
  INLINE auto read(const char*, const Pack<PairPlace, Count>& places) const {
    return generate<Count>([&](int i) {
      const int slot = own.of(places[i].first_turn, places[i].next_turn);
      return load_shared<Pack<T, N>>(places[i].side * int(side_bytes) + slot);
    });
  }
};

// The permuted input.
template <class T>
struct Mirrored : Unmirrored<T> {
  static constexpr bool staged = true;
  Slots mirror;
  Offset by_element[16];  // of a vector, in the mirror

  template <int N, int Count>
  INLINE void start_loads(const char* data, const Pack<PairPlace, Count>& places,
                          const Pack<bool, Count>& live) const {
    using Word = Raw<N * sizeof(T)>;
    const auto address = [&](int i) { return data + uint64(places[i].index) * sizeof(T); };
    const auto slot = [&](int i) {
      const int within = this->own.of(places[i].first_turn, places[i].next_turn);
      return places[i].side * int(this->side_bytes) + within;
    };
    if constexpr (sizeof(Word) < 4) {
      const auto words = generate<Count>([&](int i) { return uint32(load<Word>(address(i))); });
      UNROLL for (int i = 0; i < Count; ++i) {
        if (live[i]) store_shared(slot(i), Word(words[i]));
      }
    } else {
      UNROLL for (int i = 0; i < Count; ++i) {
        if (live[i]) start_copy<Word>(shared_address(slot(i)), address(i));
      }
    }
  }

  template <int N, int Count>
  INLINE auto read(const char*, const Pack<PairPlace, Count>& places) const {
    return generate<Count>([&](int i) {
      const int start = places[i].mirror_side * int(this->side_bytes);
      const int slot = mirror.of(places[i].first_turn, places[i].next_turn);
      return generate<N>([&](int j) { return load_shared<T>(start + (slot ^ by_element[j])); });
    });
  }
};

template <int Width, int Unroll, int Resident>
struct Pairs {
  static constexpr int max_threads = brick_threads, min_blocks = Resident;
  static constexpr int seam_count = 2;
  Index turns;                     // a multiple of Unroll
  Index overhang, top_bits;        // Outline's, but for the seams
  Index mirror_units[seam_count];  // the field_unit of each seam's mirror image
  SmallMap block_flat, mirror_flat;
  BitSteps flat, coordinates;
  Seam seams[seam_count];

  template <class Job>
  INLINE void run(const Job& job) const {
    const Index corner = block_flat(blockIdx.x), mirror_corner = mirror_flat(blockIdx.x);
    if (mirror_corner < corner) return;  // the mirror's block takes both
    Outline outline = {uint32(overhang), uint32(top_bits)}, mirror_outline = outline;
    UNROLL for (int k = 0; k < seam_count; ++k) {
      const Index outside = seams[k].outside();
      outline.overhang += outside * seams[k].field_unit;
      mirror_outline.overhang += outside * mirror_units[k];
    }
    const uint32 inside[] = {outline.turns_inside(coordinates),
                             mirror_outline.turns_inside(coordinates)};
    const int sides = corner == mirror_corner ? 1 : 2;
    const auto for_places = [&](auto visit) {
#pragma unroll 1
      for (int side = 0; side < sides; ++side) {
        const Index own_flat = (side ? mirror_corner : corner) + flat.of_thread();
        uint32 left = side ? inside[1] : inside[0];
#pragma unroll 1
        for (int first = 0; first < int(turns); first += Unroll, left >>= Unroll) {
          const auto live = generate<Unroll>([&](int i) { return bool(left & 1u << i); });
          const auto places = generate<Unroll>([&](int i) {
            const Index index = live[i] ? own_flat + flat.by_turn[first] + flat.by_turn[i] : corner;
            return PairPlace{index, side, sides - 1 - side, first, i};
          });
          visit(places, live);
        }
      }
    };

    for_places([&](const auto& places, const auto& live) {
      for_staged(job, [&](const auto& input, const char* data) {
        input.template start_loads<Width>(data, places, live);
      });
    });
    job.prepare();
    finish_copies();
    __syncthreads();
    for_places([&](const auto& places, const auto& live) {
      job.template process<Width, false>(places, live);
    });
  }
};
