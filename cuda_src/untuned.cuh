// Kernels in which a thread takes one element at a time, from arrays of any strides.
//
// A program waits for these to compile, and the compiler's time goes by the count of functions that
// it inlines. So they use the functors and reducers of map.cuh and reduce.cuh, but not their
// layers.
#pragma once
#include "common/index.cuh"
#include "common/tuple.cuh"
#include "math/numbers.cuh"

// Each accessor has `at`, for one element. segments.cuh has the others.

// A value that is passed with the launch.
template <class T>
struct Passed {
  using Handle = T;
  Index unused;

  INLINE Pack<T, 1> at(T value, Index) const { return {value}; }
};

// An array that lies in memory.
template <class T>
struct Lying {
  using Handle = char*;
  IndexMap map;

  INLINE Pack<T, 1> at(const char* data, Index index) const {
    return load<Pack<T, 1>>(data + map(index));
  }

  INLINE void set(char* data, Index index, Pack<T, 1> value) const {
    store(data + map(index), value);
  }
};

// ---- Element-wise work. The operands are the outputs, the inputs, and perhaps a mask. ----

template <int Threads>
struct Elements {
  static constexpr int max_threads = Threads;
  Index count;
};

template <class Functor, class Plan, class Handles, class Wait, int... Out, int... In>
INLINE void map_element(const Plan& plan, const Handles& handles, Index thread, Index count,
                        Wait before_writing, Indices<Out...>, Indices<In...>) {
  constexpr int first = Functor::outputs, mask = first + Functor::inputs;
  const Index index = min(thread, count - 1);  // an idle thread of a busy warp rereads the last
  bool live = thread < count;
  const auto evaluate = [&] {
    if constexpr (Plan::operand_count > mask) {
      live &= get<mask>(plan.operands).at(get<mask>(handles), index)[0].bits != 0;
    }
    return Functor::apply(get<first + In>(plan.operands).at(get<first + In>(handles), index)...);
  };
  decltype(evaluate()) results;
  if ((thread & -32) < count) results = evaluate();
  before_writing();
  if (live) (get<Out>(plan.operands).set(get<Out>(handles), index, get<Out>(results)), ...);
}

template <class Functor, class Plan, class Handles, class Wait>
INLINE void map_element(const Plan& plan, const Handles& handles, Index thread, Index count,
                        Wait before_writing) {
  map_element<Functor>(plan, handles, thread, count, before_writing,
                       typename CountTo<Functor::outputs>::Type(),
                       typename CountTo<Functor::inputs>::Type());
}

// A block reads all that it needs before it writes. So in a launch of one block, the outputs may
// overlap the inputs in any way.
template <class Functor, class Traversal, class... Accessors>
__global__ void __launch_bounds__(Traversal::max_threads, 1)
    untuned_map(const __grid_constant__ Planned<Traversal, Accessors...> plan,
                typename Accessors::Handle... given) {
  Functor::prepare();
  map_element<Functor>(plan, Tuple<typename Accessors::Handle...>{given...},
                       Index(blockIdx.x) * blockDim.x + threadIdx.x, plan.traversal.count,
                       [] { __syncthreads(); });
}

// ---- Reductions. The operands are as in reduce.cuh. ----

// The elements are seen as [results][length], and a few lanes share each result.
template <int Threads>
struct Lanes {
  static constexpr int max_threads = Threads;
  Index results, length, lane_bits;
};

template <class Before, class Plan, class Handles, int First, int... In>
INLINE auto element_at(const Plan& plan, const Handles& handles, Index index, Indices<First>,
                       Indices<In...>) {
  return Before::apply(get<First + In>(plan.operands).at(get<First + In>(handles), index)...);
}

template <class After, class Plan, class Handles, class Results, int... Out, int... Own,
          int... Other>
INLINE void finish_one(const Plan& plan, const Handles& handles, Index index, const Results& own,
                       Indices<Out...>, Indices<Own...>, Indices<Other...>) {
  constexpr int first = After::outputs;
  const auto results =
      After::apply(Pack<decltype(type_of(get<Own>(own))), 1>{get<Own>(own)}...,
                   get<first + Other>(plan.operands).at(get<first + Other>(handles), index)...);
  (get<Out>(plan.operands).set(get<Out>(handles), index, get<Out>(results)), ...);
}

// Every thread of a block calls it. Each has a slot in shared memory.
template <class Before, class Reducer, class After, class Plan, class Walk, class Handles>
INLINE void reduce_lanes(const Plan& plan, const Walk& walk, const Handles& handles, Index thread) {
  constexpr int first_input = Plan::operand_count - Before::inputs;
  const Index length = walk.length, lanes = 1 << walk.lane_bits;
  const Index result = thread >> walk.lane_bits, lane = thread & (lanes - 1);
  const bool live = result < walk.results;

  auto state = Reducer::identity();
#pragma unroll 1
  for (Index step = lane; live && step < length; step += lanes) {
    const auto element =
        element_at<Before>(plan, handles, result * length + step, Indices<first_input>(),
                           typename CountTo<Before::inputs>::Type());
    const auto own = Reducer::of(element, [](int) { return true; }, [&](int) { return step; });
    state = Reducer::combine(state, own);
  }
  // A thread fills its slot in one round at most, so each round needs just one barrier.
  using State = decltype(state);
  const auto slot = [](Index own) -> State& { return shared_at<State>(own * sizeof(State)); };
#pragma unroll 1
  for (Index distance = lanes / 2; distance; distance /= 2) {
    if (live && lane >= distance && lane < 2 * distance) slot(threadIdx.x) = state;
    distance < 32 ? __syncwarp() : __syncthreads();
    if (live && lane < distance) state = Reducer::combine(state, slot(threadIdx.x + distance));
  }
  if (!live || lane) return;
  finish_one<After>(plan, handles, result, Reducer::result(state, length),
                    typename CountTo<After::outputs>::Type(),
                    typename CountTo<Before::outputs>::Type(),
                    typename CountTo<first_input - After::outputs>::Type());
}

template <class Before, class Reducer, class After, class Traversal, class... Accessors>
__global__ void __launch_bounds__(Traversal::max_threads, 1)
    untuned_reduce(const __grid_constant__ Planned<Traversal, Accessors...> plan,
                   typename Accessors::Handle... given) {
  Before::prepare();
  After::prepare();
  reduce_lanes<Before, Reducer, After>(plan, plan.traversal,
                                       Tuple<typename Accessors::Handle...>{given...},
                                       blockIdx.x * blockDim.x + threadIdx.x);
}
