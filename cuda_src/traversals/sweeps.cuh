// Walks rows of whole vectors, a team to each, as often as sweep.cuh asks.
#pragma once
#include "traversals/teams.cuh"

// Each lane keeps so many batches `Held` in registers, which cover a row. With none, it rereads.
template <int Width, int Unroll, int Held, int Threads, int Resident>
struct Sweeps : Teams<true, Width, Unroll, 1, Threads, Resident> {
  using Team = typename Teams<true, Width, Unroll, 1, Threads, Resident>::Team;
  static constexpr int width = Width, unroll = Unroll, held = Held, warp = 32;
  Index stage_bytes;  // of shared memory
  Index lead;         // elements from a thread's own to those that it prefetches

  INLINE int lane() const { return threadIdx.x & (this->lanes() - 1); }
  INLINE int step(int i) const { return lane() + i * this->lanes(); }
  INLINE int steps() const { return this->length / Width; }

  // Idle places reread the last step.
  INLINE auto batch(Team team, int number) const {
    return generate<Unroll>([&](int i) {
      return FlatPlace{team.first_element + min(step(number * Unroll + i), steps() - 1) * Width};
    });
  }

  // It tells `visit` the number of each batch that is held.
  template <class Visit>
  INLINE void for_row(Team team, Visit visit) const {
    if (!team.live || lane() >= steps()) return;
    if constexpr (Held == 0) {
      this->for_batches(steps(), 0, lane(), team.first_element, Width,
                        [&](auto... given) { visit(0, given...); });
    }
    UNROLL for (int number = 0; number < Held; ++number) {
      const auto own = [&](int i) { return step(number * Unroll + i); };
      if (own(0) >= steps()) break;
      const bool whole = steps() >= this->lanes() * Unroll * (number + 1);
      visit(number, batch(team, number), whole, [&](int i) { return own(i) < steps(); }, own);
    }
  }

  // Gives each lane the state of its whole team. Every thread of the block calls it.
  template <class Reducer, class State>
  INLINE State all_reduce(State state, int stage) const {
    using Words = WordsOf<uint32, State>;
    constexpr int words = sizeof(Words) / 4;
    if (this->lanes() == 1) return state;
    const int part_bits = min(int(this->lane_bits), 5);  // a part is a team's lanes in one warp
    const auto combine_neighbours = [&](int count) {
#pragma unroll 1
      for (int distance = count / 2; distance; distance /= 2) {
        const auto own = to_words<Words>(state);
        const auto other = generate<words>([&](int k) { return shuffle_down(own[k], distance); });
        state = Reducer::combine(state, from_words<State>(other));
      }
    };
    combine_neighbours(1 << part_bits);
    // Each stage has places of its own, so one barrier is enough.
    const auto place = [&](int thread, int word) {
      return stage * int(stage_bytes) + 4 * ((thread >> part_bits) * words + word);
    };
    if (lane() % warp == 0) {
      const auto own = to_words<Words>(state);
      UNROLL for (int k = 0; k < words; ++k) store_shared(place(threadIdx.x, k), own[k]);
    }
    __syncthreads();
    // Each warp combines its team's parts for itself, with a lane for each.
    const int parts = this->lanes() >> part_bits;
    const int thread = threadIdx.x - lane() + (threadIdx.x & (parts - 1)) * warp;
    state = from_words<State>(
        generate<words>([&](int k) { return load_shared<uint32>(place(thread, k)); }));
    if (parts == 1) return state;
    combine_neighbours(parts);
    const auto own = to_words<Words>(state);
    return from_words<State>(generate<words>([&](int k) { return shuffle_from_first(own[k]); }));
  }
};
