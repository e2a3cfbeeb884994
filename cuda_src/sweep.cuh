// Reductions whose results are broadcast back along their rows, as in softmax or a layer norm.
//
// A team sweeps its row once for each stage, and once more to write it. A short row is held in
// registers, and a longer one stays in the cache. Every functor takes all of the kernel's inputs.
// Among those is a Scalar for each stage, which is passed as zero and which that stage fills.
#pragma once
#include "reduce.cuh"
#include "traversals/sweeps.cuh"

// One thread's share of a row.
template <class Walk, class OutputIndices, class InputIndices, class... Accessors>
struct Row;

template <class Walk, int... Out, int... In, class... Accessors>
struct Row<Walk, Indices<Out...>, Indices<In...>, Accessors...> {
  static constexpr int outputs = sizeof...(Out), width = Walk::width, count = Walk::unroll;
  using Inputs = Indices<In...>;
  template <class Before, class Reducer, class After>
  using Reducing = Reduction<Before, Reducer, After, Indices<0>, Inputs, Accessors...>;
  template <int I>
  using Element = typename TypeAt<I, Accessors...>::Element;

  const Walk& walk;
  const typename Walk::Team team;
  const Tuple<Accessors...>& operands;
  Tuple<typename Accessors::Handle...> handles;
  Tuple<Pack<Pack<Element<outputs + In>, width>, count>...> held[Walk::held ? Walk::held : 1];

  template <int I>
  INLINE void hold() {
    UNROLL for (int number = 0; number < Walk::held; ++number) {
      get<I>(held[number]) = get<outputs + I>(operands).template read<width>(
          get<outputs + I>(handles), walk.batch(team, number));
    }
  }

  template <class Other>
  INLINE void prefetch(const Other&, const typename Other::Handle&) const {}

  // Nothing else is in flight while a block reduces, so it asks for a later block's rows.
  template <class T>
  INLINE void prefetch(const Dense<T>& input, char* const& data) const {
    if (team.first_element + walk.length + walk.lead > walk.outer * walk.length) return;
    const auto places = walk.batch(team, 0);
    UNROLL for (int i = 0; i < count; ++i) {
      prefetch_to_l2(data + input.offset(FlatPlace{places[i].flat() + walk.lead}));
    }
  }

  INLINE void load() {
    (hold<In>(), ...);
    if constexpr (Walk::held > 0)
      (prefetch(get<outputs + In>(operands), get<outputs + In>(handles)), ...);
  }

  template <int I, class T>
  INLINE void fill(T value) {
    get<outputs + I>(handles) = value;
    hold<I>();
  }

  template <class Functor>
  INLINE auto evaluate(int number, const Pack<FlatPlace, count>& places) const {
    if constexpr (Walk::held > 0) {
      return generate<count>([&](int i) { return Functor::apply(get<In>(held[number])[i]...); });
    } else {
      return evaluate_at<Functor, width>(operands, handles, places, Inputs());
    }
  }

  template <class Functor>
  INLINE void write_results() const {
    walk.for_row(team, [&](int number, auto places, bool, auto live, auto) {
      const auto results = evaluate<Functor>(number, places);
      UNROLL for (int i = 0; i < count; ++i) {
        if (!live(i)) continue;
        (write<false>(get<Out>(operands), get<Out>(handles), places[i], get<Out>(results[i]),
                      Pack<Bool, width>::filled({1}), true),
         ...);
      }
    });
  }
};

// `Input` is the number of its Scalar.
template <int Input, class Before, class Reducer, class After>
struct ReducingStage {
  static INLINE void prepare() { Before::prepare(), After::prepare(); }

  template <class Row>
  static INLINE void run(Row& row, int number) {
    using Own = typename Row::template Reducing<Before, Reducer, After>;
    Pack<typename Reducer::State, 1> state = {Reducer::identity()};
    row.walk.for_row(row.team, [&](int batch, auto places, bool whole, auto live, auto step) {
      Own::template add_along<Row::width>(state[0], row.template evaluate<Before>(batch, places),
                                          whole, live, [&](int i) { return step(i) * Row::width; });
    });
    state[0] = row.walk.template all_reduce<Reducer>(state[0], number);
    row.template fill<Input>(Own::results_of(state, row.walk.count).head[0]);
  }
};

// Work that is the same all along a row, done once.
template <int Input, class Functor>
struct RowStage {
  static INLINE void prepare() { Functor::prepare(); }

  template <class Row>
  static INLINE void run(Row& row, int) {
    const Pack<FlatPlace, 1> place = {{row.team.first_element}};
    const auto inputs = typename Row::Inputs();
    const auto results = evaluate_at<Functor, 1>(row.operands, row.handles, place, inputs);
    row.template fill<Input>(results[0].head[0]);
  }
};

template <class... Stage>
struct Stages {
  template <class Row>
  static INLINE void run(Row& row) {
    (Stage::prepare(), ...);
    int number = 0;
    (Stage::run(row, number++), ...);
  }
};

template <class Stages, class Functor, class Traversal, class... Accessors>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    sweep(const __grid_constant__ Given<Planned<Traversal, Accessors...>> given,
          typename Accessors::Handle... handles) {
  using Outputs = typename CountTo<Functor::outputs>::Type;
  using Inputs = typename CountTo<Functor::inputs>::Type;
  const auto& plan = plan_from<Planned<Traversal, Accessors...>>(given);
  Row<Traversal, Outputs, Inputs, Accessors...> row{
      plan.traversal, plan.traversal.team_in(blockIdx.x), plan.operands, tuple_of(handles...)};
  row.load();
  Functor::prepare();
  Stages::run(row);
  row.template write_results<Functor>();
}
