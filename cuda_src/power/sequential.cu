// Powers that feed one another, one chain a thread: reduce, accumulate and at.
#include "common/mask.cuh"
#include "power/mathematics.cuh"

struct Chains {
  Index count, length;
  Index has_initial;
  Index keeps_every_step;  // accumulate does, and reduce only the last
};

// An array that has each chain's first element at `map`, and the others `step` bytes apart.
template <class T>
struct Chained {
  using Element = T;
  Offset step;
  IndexMap map;
};

template <class Target, class Source, class Initial>
struct ChainPlan {
  Chains chains;
  Target target;
  Source source;
  Chained<Bool> mask;
  Initial initial;
};

INLINE Index chain_of_thread() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

// `mask` may be null.
template <class Math, class Target, class Source, class Initial>
__global__ void chain(const __grid_constant__ ChainPlan<Target, Source, Initial> plan, char* out,
                      const char* source, const char* mask, typename Initial::Handle initial) {
  using Number = typename Math::Number;
  Math::prepare();
  const Chains& chains = plan.chains;
  const Index index = chain_of_thread();
  if (index >= chains.count) return;
  out += plan.target.map(index), source += plan.source.map(index);
  if (mask) mask += plan.mask.map(index);
  Number value =
      convert<Number>(plan.initial.template read<1>(initial, Pack<FlatPlace, 1>{})[0][0]);
  const auto deliver = [&] { store(out, convert<typename Target::Element>(value)); };

  typename Source::Element next;
  if (chains.length) next = load<typename Source::Element>(source);
#pragma unroll 1
  for (Index step = 0; step < chains.length; ++step) {
    const Number exponent = convert<Number>(next);
    source += plan.source.step;
    if (step + 1 < chains.length) next = load<typename Source::Element>(source);
    if (step == 0 && !chains.has_initial) {
      value = exponent;
    } else if (!mask || load<Bool>(mask + Offset(step) * plan.mask.step).bits) {
      value = Math::power_of_one(value, exponent);
    }
    if (chains.keeps_every_step) deliver(), out += plan.target.step;
  }
  if (!chains.keeps_every_step) deliver();
}

struct ScatterPlan {
  Chains chains;
};

// `offsets` are sorted, so the first thread of each equal stretch applies its exponents in turn.
template <class Math, class Element>
__global__ void power_at(const ScatterPlan plan, char* array, const char* offsets,
                         const char* exponents) {
  using T = typename Math::Number;
  Math::prepare();
  const auto offset_at = [&](Index i) { return load<int64>(offsets + i * sizeof(int64)); };
  const Index count = plan.chains.count;
  Index i = chain_of_thread();
  if (i >= count || (i > 0 && offset_at(i - 1) == offset_at(i))) return;
  const int64 offset = offset_at(i);
  Element value = load<Element>(array + offset);
  for (; i < count && offset_at(i) == offset; ++i) {
    value = convert<Element>(Math::power_of_one(value, load<T>(exponents + i * sizeof(T))));
  }
  store(array + offset, value);
}
