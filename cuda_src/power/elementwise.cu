// out = base ** exponent where mask, under any traversal.
#include "common/mask.cuh"
#include "common/traversals.cuh"
#include "power/mathematics.cuh"

template <class Traversal, class Target, class Base, class Exponent, class Mask>
struct PowerPlan {
  Traversal traversal;
  Target target;
  Base base;
  Exponent exponent;
  Mask mask;
};

template <class Math, class Plan>
struct PowerJob {
  using Base = decltype(Plan::base);
  using Exponent = decltype(Plan::exponent);
  using Number = typename Math::Number;
  using Result = typename decltype(Plan::target)::Element;
  static constexpr bool masked = !same<decltype(Plan::mask), Everywhere>;
  // A byte has 256 values, so a block works out each one's power once: a gamma curve's usual case.
  static constexpr bool tabulated = sizeof(typename Base::Element) == 1 && !Base::uniform &&
                                    Exponent::uniform && !is_integer<Number>;
  using Answers = Pack<Result, 256>;

  const Plan& plan;
  char* out;
  char* negative;  // a flag to set at a negative integer exponent, or null
  typename Base::Handle base;
  typename Exponent::Handle exponent;
  const char* mask;

  INLINE void prepare() const {
    Math::prepare();
    if constexpr (tabulated) {
      const auto y = plan.exponent.template read<1>(exponent, Pack<FlatPlace, 1>{})[0][0];
#pragma unroll 1
      for (int byte = threadIdx.x; byte < 256; byte += blockDim.x) {
        const auto x = bit_cast<typename Base::Element>(uint8(byte));
        shared_table<Answers>()[byte] = convert<Result>(Math::power_of_one(x, y));
      }
      __syncthreads();
    }
  }

  template <class Visit>
  INLINE void for_inputs(Visit visit) const {
    visit(plan.base, base);
    visit(plan.exponent, exponent);
    visit(plan.mask, mask);
  }

  template <class X, class Y, int N>
  INLINE Pack<Result, N> compute(Pack<X, N> x, Pack<Y, N> y) const {
    if constexpr (tabulated) {
      Pack<Result, N> result;
      UNROLL for (int i = 0; i < N; ++i) result[i] = shared_table<Answers>()[bit_cast<uint8>(x[i])];
      return result;
    } else {
      return convert_all<Result>(Math::template power<Form<Base::repeated, Exponent::uniform>>(
          convert_all<Number>(x), convert_all<Number>(y)));
    }
  }

  template <int N, bool FirstInBlock, class Place, int Count>
  INLINE void process(const Pack<Place, Count>& places, const Pack<bool, Count>& live) const {
    const auto chosen = plan.mask.template read<N>(mask, places);
    if constexpr (FirstInBlock && masked)
      prepare();  // it has a barrier, so before any thread leaves
    if (none_of(chosen)) return;
    decltype(plan.base.template read<N>(base, places)) x;
    if constexpr (!Base::may_wait) x = plan.base.template read<N>(base, places);
    const auto y = plan.exponent.template read<N>(exponent, places);
    if constexpr (Base::may_wait) x = plan.base.template read<N>(base, places);
    if constexpr (FirstInBlock && !masked) prepare();  // while those loads are in flight
    UNROLL for (int i = 0; i < Count; ++i) {
      if (!live[i]) continue;
      if constexpr (is_integer<Number>) {
        if (negative && has_negative<Number>(y[i], chosen[i])) store(negative, uint8(1));
      }
      store_where(out + plan.target.offset(places[i]), compute(x[i], y[i]), chosen[i]);
    }
  }
};

template <class Math, class Traversal, class Target, class Base, class Exponent, class Mask>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    power(const __grid_constant__ PowerPlan<Traversal, Target, Base, Exponent, Mask> plan,
          char* out, char* negative, typename Base::Handle base, typename Exponent::Handle exponent,
          const char* mask) {
  using Plan = PowerPlan<Traversal, Target, Base, Exponent, Mask>;
  plan.traversal.run(PowerJob<Math, Plan>{plan, out, negative, base, exponent, mask});
}
