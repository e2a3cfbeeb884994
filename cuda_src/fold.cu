// Powers that feed one another, one fold a thread: reduce, accumulate and at.
#include "common/accessors.cuh"
#include "math/power/mathematics.cuh"

struct Folds {
  Index count, length;
  Index has_initial;
  Index keeps_every_step;  // accumulate does, and reduce only the last
};

// An array that has each fold's first element at `map`, and the others `step` bytes apart.
template <class T>
struct Folded {
  using Element = T;
  Offset step;
  IndexMap map;
};

template <class Target, class Source, class Initial>
struct FoldPlan {
  Folds folds;
  Target target;
  Source source;
  Folded<Bool> mask;
  Initial initial;
};

INLINE Index fold_of_thread() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

// `mask` may be null.
template <class Math, class Target, class Source, class Initial>
__global__ void fold(const __grid_constant__ FoldPlan<Target, Source, Initial> plan, char* out,
                     const char* source, const char* mask, typename Initial::Handle initial) {
  using Number = typename Math::Number;
  Math::prepare();
  const Folds& folds = plan.folds;
  const Index index = fold_of_thread();
  if (index >= folds.count) return;
  out += plan.target.map(index), source += plan.source.map(index);
  if (mask) mask += plan.mask.map(index);
  Number value =
      convert<Number>(plan.initial.template read<1>(initial, Pack<FlatPlace, 1>{})[0][0]);
  const auto deliver = [&] { store(out, convert<typename Target::Element>(value)); };

  typename Source::Element next;
  if (folds.length) next = load<typename Source::Element>(source);
#pragma unroll 1
  for (Index step = 0; step < folds.length; ++step) {
    const Number exponent = convert<Number>(next);
    source += plan.source.step;
    if (step + 1 < folds.length) next = load<typename Source::Element>(source);
    if (step == 0 && !folds.has_initial) {
      value = exponent;
    } else if (!mask || load<Bool>(mask + Offset(step) * plan.mask.step).bits) {
      value = Math::power_of_one(value, exponent);
    }
    if (folds.keeps_every_step) deliver(), out += plan.target.step;
  }
  if (!folds.keeps_every_step) deliver();
}

struct ScatterPlan {
  Folds folds;
};

// `offsets` are sorted, so the first thread of each equal stretch applies its exponents in turn.
template <class Math, class Element>
__global__ void power_at(const ScatterPlan plan, char* array, const char* offsets,
                         const char* exponents) {
  using T = typename Math::Number;
  Math::prepare();
  const auto offset_at = [&](Index i) { return load<int64>(offsets + i * sizeof(int64)); };
  const Index count = plan.folds.count;
  Index i = fold_of_thread();
  if (i >= count || (i > 0 && offset_at(i - 1) == offset_at(i))) return;
  const int64 offset = offset_at(i);
  Element value = load<Element>(array + offset);
  for (; i < count && offset_at(i) == offset; ++i) {
    value = convert<Element>(Math::power_of_one(value, load<T>(exponents + i * sizeof(T))));
  }
  store(array + offset, value);
}
