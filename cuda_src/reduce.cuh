// The one reduction kernel: a functor on each element, a reducer, and a functor on each result.
//
// The operands are the outputs of `After`, any inputs that it takes after the reducer's results,
// and then the inputs of `Before`. A reducer has:
//
//   State                        what stands for any number of elements
//   idempotent                   whether an element may come again, at a position no earlier
//   identity()                   the state of none
//   of(batch, live, position)    that of a few. `live(k)` says whether element k counts, and
//                                `position(k)` is its index along the reduced axes
//   combine(a, b)                that of two states' elements together
//   result(state, count)         `count` is that of all the elements along the reduced axes
//
// The kernel's own reducer takes a tuple of batches and gives a tuple of results: see
// reducers/passes.cuh. A traversal calls Reduction's `prepare`, `along_row`, `evaluate`,
// `add_along`, `add_across` and `finish`.
#pragma once
#include "common/accessors.cuh"
#include "reducers/passes.cuh"

template <int I, int N, class Make>
INLINE auto members_at(Make make) {
  return generate<N>([&](int k) {
    const auto tuple = make(k);
    return get<I>(tuple);
  });
}

// From N tuples to a tuple of packs.
template <int N, class Make, int... I>
INLINE auto unzip(Make make, Indices<I...>) {
  return tuple_of(members_at<I, N>(make)...);
}

template <class Packs, int... I>
INLINE auto item_of(const Packs& packs, int item, Indices<I...>) {
  return tuple_of(get<I>(packs)[item]...);
}

struct Always {
  INLINE bool operator()(int) const { return true; }
};

template <class Functor, class Arguments, int... I, class... Others>
INLINE auto apply_to(const Arguments& arguments, Indices<I...>, const Others&... others) {
  return Functor::apply(get<I>(arguments)..., others...);
}

// For each place, a tuple with a pack of N values for each output. The inputs are the last
// operands.
template <class Functor, int N, class... Accessors, class Handles, int Count, int... In>
INLINE auto evaluate_at(const Tuple<Accessors...>& operands, const Handles& handles,
                        const Pack<FlatPlace, Count>& places, Indices<In...>) {
  constexpr int first = sizeof...(Accessors) - Functor::inputs;
  const auto values =
      tuple_of(get<first + In>(operands).template read<N>(get<first + In>(handles), places)...);
  return generate<Count>([&](int i) { return Functor::apply(get<In>(values)[i]...); });
}

// How an input lies along a row. One that is LEADING decides where the row's vectors begin.
enum class RowKind { REPEATED, ALIGNED, LEADING, UNALIGNED };

// An input that is constant or contiguous along each result's elements. Its handle is moved once
// for each result, so that it needs no index map after that.
template <class T, RowKind Kind>
struct InRow : Accessor<T> {
  IndexMap map;

  template <int N, int Count>
  INLINE auto read(const char* data, const Pack<FlatPlace, Count>& places) const {
    const auto start = [&](int i) { return uint64(places[i].flat()) * sizeof(T); };
    if constexpr (Kind == RowKind::REPEATED) {
      return Pack<Pack<T, N>, Count>::filled(Pack<T, N>::filled(load<T>(data)));
    } else if (Kind != RowKind::UNALIGNED || !misalignment(data + start(0), N * sizeof(T) - 1)) {
      return generate<Count>([&](int i) { return load<Pack<T, N>>(data + start(i)); });
    } else {
      return gather<T, N, Count>(data, [&](int i, int j) { return start(i) + j * sizeof(T); });
    }
  }
};

template <class Other>
INLINE void move_to_row(const Other&, typename Other::Handle&, Index, Index&) {}

template <class T, RowKind Kind>
INLINE void move_to_row(const InRow<T, Kind>& input, char*& data, Index start, Index& head) {
  data += input.map(start);
  if constexpr (Kind != RowKind::REPEATED) data -= uint64(start) * sizeof(T);
  if constexpr (Kind == RowKind::LEADING) head = -(misalignment(data, 15) / sizeof(T));
}

template <class Before, class Combining, class After, class OutputIndices, class InputIndices,
          class... Accessors>
struct Reduction;

template <class Before, class Combining, class After, int... Out, int... In, class... Accessors>
struct Reduction<Before, Combining, After, Indices<Out...>, Indices<In...>, Accessors...> {
  using Reducer = Combining;
  using State = typename Reducer::State;
  using Reduced = typename CountTo<Before::outputs>::Type;

  const Tuple<Accessors...>& operands;
  Tuple<typename Accessors::Handle...> handles;

  // Every thread of a block calls this once.
  INLINE void prepare() const {
    Before::prepare();
    After::prepare();
  }

  // For the elements of one result, which begin at `start`.
  INLINE Reduction along_row(Index start, Index& head) const {
    Reduction moved = *this;
    constexpr int last = sizeof...(Accessors) - 1;
    (move_to_row(get<last - In>(operands), get<last - In>(moved.handles), start, head), ...);
    return moved;
  }

  template <int N, int Count>
  INLINE auto evaluate(const Pack<FlatPlace, Count>& places) const {
    return evaluate_at<Before, N>(operands, handles, places, Indices<In...>());
  }

  // Calls `add` with a test of which places count. All do if the batch is `whole`.
  template <class Live, class Add>
  static INLINE void with_live(bool whole, Live live, Add add) {
    if constexpr (Reducer::idempotent) {
      add(Always());
    } else {
      whole ? add(Always()) : add(live);
    }
  }

  // Adds vectors whose N elements all belong to one result. `live` and `position` are by place.
  template <int N, class Vector, int Count, class Live, class Position>
  static INLINE void add_along(State& state, const Pack<Vector, Count>& vectors, bool whole,
                               Live live, Position position) {
    // A variance holds all of a batch's elements in registers, and more than 16 would spill.
    constexpr int few = N * Count > 16 ? 16 / N : Count;
    with_live(whole, live, [&](auto counts) {
      UNROLL for (int i = 0; i < Count; i += few) {
        const auto element = [&](int k) { return item_of(vectors[i + k / N], k % N, Reduced{}); };
        const auto own = Reducer::of(
            unzip<N * few>(element, Reduced{}), [&](int k) { return counts(i + k / N); },
            [&](unsigned k) { return position(i + k / N) + k % N; });
        state = Reducer::combine(state, own);
      }
    });
  }

  // Adds `Count` vectors, from number `first` on, whose elements belong to N neighbouring results.
  template <int Count, int N, class Vectors, class Live, class Position>
  static INLINE void add_across(Pack<State, N>& states, const Vectors& vectors, int first,
                                bool whole, Live live, Position position) {
    with_live(whole, live, [&](auto counts) {
      UNROLL for (int j = 0; j < N; ++j) {
        const auto element = [&](int k) { return item_of(vectors[first + k], j, Reduced{}); };
        const auto batches = unzip<Count>(element, Reduced{});
        states[j] = Reducer::combine(states[j], Reducer::of(batches, counts, position));
      }
    });
  }

  template <int N, class... Others>
  static INLINE auto results_of(const Pack<State, N>& states, Index count,
                                const Others&... others) {
    using Results = typename CountTo<After::inputs - sizeof...(Others)>::Type;
    const auto result = [&](int j) { return Reducer::result(states[j], count); };
    return apply_to<After>(unzip<N>(result, Results{}), Results{}, others...);
  }

  // One of After's other inputs, at N neighbouring results.
  template <int Operand, int N>
  INLINE auto read_beside(FlatPlace place) const {
    const auto places = generate<N>([&](int j) { return FlatPlace{place.flat() + j}; });
    const auto values = get<Operand>(operands).template read<1>(get<Operand>(handles), places);
    return generate<N>([&](int j) { return values[j][0]; });
  }

  template <int N>
  INLINE void finish(FlatPlace place, const Pack<State, N>& states, Index count) const {
    constexpr int others = sizeof...(Accessors) - After::outputs - Before::inputs;
    finish(place, states, count, typename CountTo<others>::Type());
  }

  template <int N, int... Other>
  INLINE void finish(FlatPlace place, const Pack<State, N>& states, Index count,
                     Indices<Other...>) const {
    const auto results =
        results_of(states, count, read_beside<After::outputs + Other, N>(place)...);
    (write<false>(get<Out>(operands), get<Out>(handles), place, get<Out>(results),
                  Pack<Bool, N>::filled({1}), true),
     ...);
  }
};

// An input whose vectors each lie within a row, which may begin anywhere.
template <class T>
struct Unaligned : Accessor<T> {
  IndexMap map;
  Bounds bounds;

  template <int N, int Count>
  INLINE auto read(const char* data, const Pack<FlatPlace, Count>& places) const {
    return read_unaligned<T, N>(data, map(flat_indices(places)), bounds);
  }
};

template <class Before, class Reducer, class After, class Traversal, class... Accessors>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    reduce(const __grid_constant__ Given<Planned<Traversal, Accessors...>> given,
           typename Accessors::Handle... handles) {
  using Outputs = typename CountTo<After::outputs>::Type;
  using Inputs = typename CountTo<Before::inputs>::Type;
  const auto& plan = plan_from<Planned<Traversal, Accessors...>>(given);
  plan.traversal.run(Reduction<Before, Reducer, After, Outputs, Inputs, Accessors...>{
      plan.operands, tuple_of(handles...)});
}
