// The one element-wise kernel: any functor, under any traversal, with an accessor for each operand.
//
// The operands are the functor's outputs, its inputs, and then the mask if there is one.
// cupyops/_graph writes the functor, which has the constants that Map reads, `prepare()` and
// `apply(inputs...)`. A traversal calls Map's `for_staged`, `prepare` and `process`.
#pragma once
#include "common/accessors.cuh"

// A thread whose mask is all false reads nothing more, so long false stretches save their time.
template <int N, int Count>
INLINE bool none_of(const Pack<Pack<Bool, N>, Count>& chosen) {
  uint32 any = 0;
  UNROLL for (int i = 0; i < Count; ++i) {
    UNROLL for (int j = 0; j < N; ++j) any |= chosen[i][j].bits;
  }
  return !any;
}

template <class Functor, class OutputIndices, class InputIndices, class... Accessors>
struct Map;

template <class Functor, int... Out, int... In, class... Accessors>
struct Map<Functor, Indices<Out...>, Indices<In...>, Accessors...> {
  static constexpr int outputs = Functor::outputs, mask = outputs + Functor::inputs;
  static constexpr bool masked = sizeof...(Accessors) > mask;
  template <int I>
  using AccessorAt = TypeAt<I, Accessors...>;
  using Result = typename AccessorAt<0>::Element;

  const Tuple<Accessors...>& operands;
  Tuple<typename Accessors::Handle...> handles;

  INLINE const char* out() const { return handles.head; }

  // Visits the operands that pass through shared memory.
  template <int I = outputs, class Visit>
  INLINE void for_staged(Visit visit) const {
    if constexpr (AccessorAt<I>::staged) visit(get<I>(operands), get<I>(handles));
    if constexpr (I + 1 < sizeof...(Accessors)) for_staged<I + 1>(visit);
  }

  template <int I, int N, class Places>
  INLINE auto read(const Places& places) const {
    return get<I>(operands).template read<N>(get<I>(handles), places);
  }

  // Every thread of a block calls this once. A byte has 256 values, so where nothing else varies
  // the block works out each one's result: a gamma curve's usual case.
  INLINE void prepare() const {
    Functor::prepare();
    if constexpr (Functor::tabulated_input >= 0) {
#pragma unroll 1
      for (int byte = threadIdx.x; byte < 256; byte += blockDim.x) {
        shared_table<Pack<Result, 256>>()[byte] = Functor::apply(sample<In>(byte)...).head[0];
      }
      __syncthreads();
    }
  }

  template <int I>
  INLINE auto sample(uint8 byte) const {
    if constexpr (I == Functor::tabulated_input) {
      return bit_cast<Pack<typename AccessorAt<outputs + I>::Element, 1>>(byte);
    } else {
      return read<outputs + I, 1>(Pack<FlatPlace, 1>{})[0];
    }
  }

  template <int N, class Values>
  INLINE auto compute(const Values& values, int i) const {
    if constexpr (Functor::tabulated_input >= 0) {
      const auto bytes = get<Functor::tabulated_input>(values)[i];
      return tuple_of(generate<N>(
          [&](int j) { return shared_table<Pack<Result, 256>>()[bit_cast<uint8>(bytes[j])]; }));
    } else {
      return Functor::apply(get<In>(values)[i]...);
    }
  }

  template <int I, bool Waiting, int N, class Values, class Places>
  INLINE void read_if(Values& values, const Places& places) const {
    if constexpr (AccessorAt<outputs + I>::may_wait == Waiting) {
      get<I>(values) = read<outputs + I, N>(places);
    }
  }

  // Computes N elements at each live place. If `Prepares`, it does that too, at the best moment.
  template <int N, bool Prepares, class Place, int Count>
  INLINE void process(const Pack<Place, Count>& places, const Pack<bool, Count>& live) const {
    auto chosen = Pack<Pack<Bool, N>, Count>::filled(Pack<Bool, N>::filled({1}));
    if constexpr (masked) {
      chosen = read<mask, N>(places);
      if constexpr (Prepares) prepare();  // it has a barrier, so before any thread leaves
      if (none_of(chosen)) return;
    }
    Tuple<Pack<Pack<typename AccessorAt<outputs + In>::Element, N>, Count>...> values;
    (read_if<In, false, N>(values, places), ...);
    (read_if<In, true, N>(values, places), ...);
    if constexpr (Prepares && !masked) prepare();  // while those loads are in flight

    // A branch round a cheap element would take its loads in with it, to wait there one by one.
    constexpr bool predicated = Functor::cheap && N == 1 && Count > 1 && !same<Place, FlatPlace>;
    UNROLL for (int i = 0; i < Count; ++i) {
      if (!predicated && !live[i]) continue;
      const auto results = compute<N>(values, i);
      (write<predicated>(get<Out>(operands), get<Out>(handles), places[i], get<Out>(results),
                         chosen[i], live[i]),
       ...);
    }
  }
};

template <class Functor, class Traversal, class... Accessors>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    map(const __grid_constant__ Given<Planned<Traversal, Accessors...>> given,
        typename Accessors::Handle... handles) {
  using Outputs = typename CountTo<Functor::outputs>::Type;
  using Inputs = typename CountTo<Functor::inputs>::Type;
  const auto& plan = plan_from<Planned<Traversal, Accessors...>>(given);
  plan.traversal.run(
      Map<Functor, Outputs, Inputs, Accessors...>{plan.operands, tuple_of(handles...)});
}
