// A loop of small steps as one kernel. Each step is a launch of untuned.cuh, with a barrier for
// the launch's end.
//
// The host has run the loop's own Python, and has left a tape with a row for each time that a part
// of the body comes round. A row is the part's number, and then whatever changes between its turns:
// an extent, addresses and scalars. All else is in the fixed words.
#pragma once
#include "untuned.cuh"

// The blocks of a launch, which are all resident at once if there are several.
struct Grid {
  unsigned* arrivals;
  bool was_spread;  // whether the last step had work for more than the first block

  INLINE Index threads() const { return gridDim.x * blockDim.x; }
  INLINE bool spreads(Index work) const { return gridDim.x > 1 && work > blockDim.x; }

  INLINE void wait(bool for_all) const { for_all ? wait_for_grid(arrivals) : __syncthreads(); }

  // Before a step that has work for so many threads.
  INLINE void begin(Index work) {
    wait(was_spread || spreads(work));
    was_spread = spreads(work);
  }
};

// ---- What a step does. `extent` replaces the planned one if it is `Ragged`. ----

template <class Functor, class Traversal, class... Accessors>
struct Mapping {
  using Handles = Tuple<typename Accessors::Handle...>;
  Planned<Traversal, Accessors...> plan;

  static INLINE void prepare() { Functor::prepare(); }

  // If it `Overlaps`, the grid has a thread for each element, and all read before any writes.
  template <bool Overlaps, bool Ragged>
  INLINE void run(Grid& grid, const Handles& handles, Index extent) const {
    const Index count = Ragged ? extent : plan.traversal.count;
    grid.begin(count);
    const auto before_writing = [&] {
      if constexpr (Overlaps) grid.wait(grid.spreads(count));
    };
    Index thread = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
    do {
      map_element<Functor>(plan, handles, thread, count, before_writing);
    } while (!Overlaps && ((thread += grid.threads()) & -32) < count);
  }
};

template <class Before, class Reducer, class After, class Traversal, class... Accessors>
struct Reducing {
  using Handles = Tuple<typename Accessors::Handle...>;
  Planned<Traversal, Accessors...> plan;

  static INLINE void prepare() { Before::prepare(), After::prepare(); }

  template <bool, bool Ragged>
  INLINE void run(Grid& grid, const Handles& handles, Index extent) const {
    Traversal walk = plan.traversal;
    if constexpr (Ragged) {
      walk.length = extent;
      walk.lane_bits = min(walk.lane_bits, Index(31 - __clz(extent | 1)));
    }
    const Index work = walk.results << walk.lane_bits;
    grid.begin(work);
#pragma unroll 1
    for (Index first = blockIdx.x * blockDim.x; first < work; first += grid.threads()) {
      if (first >= grid.threads()) __syncthreads();  // the lanes' slots are used again
      reduce_lanes<Before, Reducer, After>(plan, walk, handles, first + threadIdx.x);
    }
  }
};

// ---- Where a step finds its operands ----

struct Words {
  const Index *fixed, *row;
};

// From that word on, in the row or else in the fixed words.
template <int Word, bool InRow>
struct From {
  template <class Handle>
  static INLINE void read(Handle& handle, Words words, Offset offset) {
    memcpy(&handle, __builtin_assume_aligned((InRow ? words.row : words.fixed) + Word, 4),
           sizeof(Handle));
    if constexpr (same<Handle, char*>) handle += offset;
  }
};

struct Zeros {
  template <class Handle>
  static INLINE void read(Handle& handle, Words, Offset) {
    handle = {};
  }
};

template <class Work, bool Overlaps, bool Ragged, class Numbers, class... Sources>
struct LoopStep;

template <class Work, bool Overlaps, bool Ragged, int... I, class... Sources>
struct LoopStep<Work, Overlaps, Ragged, Indices<I...>, Sources...> {
  Work work;
  Offset offsets[sizeof...(Sources)];

  static INLINE void prepare() { Work::prepare(); }

  INLINE void run(Grid& grid, Words words) const {
    typename Work::Handles handles;
    (Sources::read(get<I>(handles), words, offsets[I]), ...);
    work.template run<Overlaps, Ragged>(grid, handles, Ragged ? words.row[1] : 0);
  }
};

// ---- The loop ----

// Steps that always follow one another. Its rows have so many words.
template <int RowWords, class Numbers, class... Steps>
struct Part;

template <int RowWords, int... I, class... Steps>
struct Part<RowWords, Indices<I...>, Steps...> {
  Tuple<Steps...> steps;

  static INLINE void prepare() { (Steps::prepare(), ...); }

  // Returns the next row.
  INLINE const Index* run(Grid& grid, Words words) const {
    (get<I>(steps).run(grid, words), ...);
    return words.row + RowWords;
  }
};

template <int FixedWords, int TapeWords, class... Parts>
struct Taped {
  Tuple<Parts...> parts;
  Index fixed[FixedWords];  // they begin with the address of the workspace
  Index length;             // of the tape
  Index tape[TapeWords];
};

template <int I = 0, class... Parts>
INLINE const Index* run_part(const Tuple<Parts...>& parts, Grid& grid, Words words) {
  if constexpr (I + 1 < sizeof...(Parts)) {
    if (words.row[0] != I) return run_part<I + 1>(parts, grid, words);
  }
  return get<I>(parts).run(grid, words);
}

template <int Threads, int FixedWords, int TapeWords, class... Parts>
__global__ void __launch_bounds__(Threads, 1)
    loop(const __grid_constant__ Taped<FixedWords, TapeWords, Parts...> given) {
  (Parts::prepare(), ...);
  char* workspace;
  From<0, false>::read(workspace, {given.fixed}, 0);
  Grid grid = {reinterpret_cast<unsigned*>(workspace), false};
#pragma unroll 1
  for (const Index* row = given.tape; row != given.tape + given.length;) {
    row = run_part(given.parts, grid, {given.fixed, row});
  }
}
