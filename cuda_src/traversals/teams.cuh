// Walks a reduction. Its axes are seen as [outer][length][inner], of which `length` is reduced.
//
// A team of lanes shares the elements of one result, and a block is [groups][lanes][columns] of
// threads. If `Along`, inner is 1 and each vector lies along the reduced axes. Otherwise a vector
// lies across `Width` neighbouring results. A long reduction is split between blocks, and then the
// results are [outer][splits][inner], for a later pass. Nothing here depends on timing.
#pragma once
#include "common/accessors.cuh"
#include "reducers/passes.cuh"

// A reduction that is shorter than a batch has a team of one, and the block does the work of
// `Rounds` blocks at once, so as to have enough loads in flight.
template <bool Along, int Width, int Unroll, int Rounds, int Threads, int Resident>
struct Teams {
  static constexpr int max_threads = Threads, min_blocks = Resident;
  static constexpr int results = Along ? 1 : Width;  // of a team
  static constexpr int warp = 32;
  Index outer, length, inner;
  Index count;  // elements behind each result, in all passes
  Index head;   // elements before the first aligned vector
  Index steps_in_split, splits;
  Index columns_first;  // whether neighbouring blocks lie along `inner`, or else along `outer`
  Index blocks, first_blocks;
  Divisor by_splits, by_first_blocks;
  Index groups, lane_bits;
  SmallDivisor columns;
  // `inner` is made of rows, each contiguous. A row's last vector may overlap the one before.
  Index row_length, row_vectors;
  Divisor by_row_vectors;

  struct Team {
    Index first_element, first_result, split;
    bool live;
  };

  INLINE int lanes() const { return 1 << int(lane_bits); }
  INLINE int tier() const { return Along ? threadIdx.x : columns.quotient(threadIdx.x); }

  INLINE Index start_of_vector(Index column) const {
    if constexpr (results == 1) return column;
    const Index row = by_row_vectors.quotient(column);
    return row * row_length + min((column - row * row_vectors) * results, row_length - results);
  }

  // An idle thread gets some team's addresses.
  INLINE Team team_in(Index block) const {
    const Index major = by_first_blocks.quotient(block), minor = block - major * first_blocks;
    const Index row_block = columns_first ? major : minor;
    const Index column_block = columns_first ? minor : major;
    const Index group_block = Rounds > 1 ? row_block : by_splits.quotient(row_block);
    const Index split = Rounds > 1 ? 0 : row_block - group_block * splits;
    const int group = tier() >> int(lane_bits);
    const Index own_outer = group_block * groups + group;
    const Index own_inner = start_of_vector((column_block - tier()) * columns.value + threadIdx.x);
    const Index y = min(own_outer, outer - 1), x = min(own_inner, inner - results);
    const bool live = block < blocks && group < groups && own_outer < outer && own_inner < inner;
    return {y * length * inner + x, (y * splits + split) * inner + x, split, live};
  }

  // Visits one lane's share of a split's steps, `Unroll` at a time.
  template <class Visit>
  INLINE void for_batches(Index steps, Index split, int lane, Index first, Index stride,
                          Visit visit) const {
    const Index end = min(steps, (split + 1) * steps_in_split);
    const Index last = first + (end - 1) * stride, jump = lanes() * stride;
#pragma unroll 1
    for (Index base = split * steps_in_split + lane; base < end; base += lanes() * Unroll) {
      const auto step = [&](int i) { return base + i * lanes(); };
      // Idle places reread the last step, which keeps the loads free of branches.
      const auto places = generate<Unroll>(
          [&](int i) { return FlatPlace{min(first + base * stride + i * jump, last)}; });
      // Nearly every batch is whole, for the whole team, and then needs no selecting.
      const bool whole = base - lane + lanes() * Unroll <= end;
      visit(places, whole, [&](int i) { return step(i) < end; }, step);
    }
  }

  template <class Reduction, class States>
  INLINE void accumulate(const Reduction& of_all, States& states, Team team, int lane) const {
    const Index start = team.first_element, split = team.split;
    if constexpr (Along) {
      Index own_head = head;
      const auto reduction = of_all.along_row(start, own_head);
      const Index lead = (own_head - start) % Width, steps = (length - lead) / Width;
      // The first split also takes the elements on either side of the vectors.
      constexpr int few = Width > 4 ? 4 : Width / 2;
      const int loose = split == 0 ? length - steps * Width : 0;
      const auto position = [&](int number) {
        number = max(min(number, loose - 1), 0);
        return number + (number < lead ? 0 : steps * Width);
      };
      const auto read_loose = [&](int base) {
        return reduction.template evaluate<1>(
            generate<few>([&](int i) { return FlatPlace{start + position(base + i * lanes())}; }));
      };
      decltype(read_loose(0)) ends;
      if (lane < loose) ends = read_loose(lane);  // in flight beside the vectors
      for_batches(steps, split, lane, start + lead, Width,
                  [&](auto places, bool whole, auto live, auto step) {
                    reduction.template add_along<Width>(
                        states[0], reduction.template evaluate<Width>(places), whole, live,
                        [&](int i) { return lead + step(i) * Width; });
                  });
#pragma unroll 1
      for (int base = lane; base < loose; base += lanes() * few) {
        if (base != lane) ends = read_loose(base);
        reduction.template add_along<1>(
            states[0], ends, false, [&](int i) { return base + i * lanes() < loose; },
            [&](int i) { return position(base + i * lanes()); });
      }
    } else {
      for_batches(length, split, lane, start, inner,
                  [&](auto places, bool whole, auto live, auto step) {
                    of_all.template add_across<Unroll>(
                        states, of_all.template evaluate<Width>(places), 0, whole, live, step);
                  });
    }
  }

  // Leaves each team's states with its first lane. Every thread of the block calls it.
  template <class Reducer, class States>
  INLINE void combine_lanes(States& states, int lane, bool live) const {
    using Words = WordsOf<uint32, States>;
    constexpr int words = sizeof(Words) / 4;
    const auto absorb = [&](const Words& given) {
      const auto others = from_words<States>(given);
      UNROLL for (int j = 0; j < results; ++j) states[j] = Reducer::combine(states[j], others[j]);
    };
    // A thread fills its slot in one round at most, so each round needs just one barrier.
    const auto slot = [](int thread, int word) { return 4 * (word * block_threads() + thread); };
    int distance = lanes() / 2;
#pragma unroll 1
    for (; distance >= (Along ? warp : 1); distance /= 2) {
      if (live && lane >= distance && lane < 2 * distance) {
        const auto own = to_words<Words>(states);
        UNROLL for (int k = 0; k < words; ++k) store_shared(slot(threadIdx.x, k), own[k]);
      }
      __syncthreads();
      if (live && lane < distance) {
        const int other = threadIdx.x + distance * int(columns.value);
        absorb(generate<words>([&](int k) { return load_shared<uint32>(slot(other, k)); }));
      }
    }
#pragma unroll 1
    for (; Along && distance; distance /= 2) {
      const auto own = to_words<Words>(states);
      absorb(generate<words>([&](int k) { return shuffle_down(own[k], distance); }));
    }
  }

  template <class Reduction>
  INLINE void run(const Reduction& reduction) const {
    using Reducer = typename Reduction::Reducer;
    const auto empty = Pack<typename Reducer::State, results>::filled(Reducer::identity());
    reduction.prepare();
    if constexpr (Rounds == 1) {
      const Team team = team_in(blockIdx.x);
      const int lane = tier() & (lanes() - 1);
      auto states = empty;
      if (team.live) accumulate(reduction, states, team, lane);
      combine_lanes<Reducer>(states, lane, team.live);
      if (team.live && lane == 0) reduction.finish({team.first_result}, states, count);
    } else {
      const auto teams = generate<Rounds>([&](int r) { return team_in(blockIdx.x * Rounds + r); });
      const auto vectors = reduction.template evaluate<Width>(generate<Rounds * Unroll>([&](int i) {
        const Index step = min(Index(i % Unroll), length - 1);
        return FlatPlace{teams[i / Unroll].first_element + step * inner};
      }));
      UNROLL for (int r = 0; r < Rounds; ++r) {
        auto states = empty;
        reduction.template add_across<Unroll>(
            states, vectors, r * Unroll, false, [&](int i) { return i < length; },
            [](int i) { return i; });
        if (teams[r].live) reduction.finish({teams[r].first_result}, states, count);
      }
    }
  }
};
