// The backward pass of a power: a weight times its slopes by the base, the exponent, or both.
#include "common/traversals.cuh"
#include "power/mathematics.cuh"
#include "power/slopes.cuh"

template <class Traversal, class Target, class Weight, class Base, class Exponent>
struct SlopesPlan {
  Traversal traversal;
  Target target;
  Weight weight;
  Base base;
  Exponent exponent;
};

template <bool ByBase, bool ByExponent, class Plan>
struct SlopesJob {
  using Result = typename decltype(Plan::target)::Element;
  using Number = SlopeNumber<Result>;

  const Plan& plan;
  char* out;     // the first slope that is wanted
  char* second;  // laid out alike, if both are
  typename decltype(Plan::weight)::Handle weight;
  typename decltype(Plan::base)::Handle base;
  typename decltype(Plan::exponent)::Handle exponent;

  template <class Visit>
  INLINE void for_inputs(Visit visit) const {
    visit(plan.weight, weight);
    visit(plan.base, base);
    visit(plan.exponent, exponent);
  }

  INLINE void prepare() const { Mathematics<Number, false>::prepare(); }

  // An operand is first rounded as the power itself would round it.
  template <class T>
  static INLINE Number widened(T value) {
    return convert<Number>(convert<Result>(value));
  }

  template <int N, bool FirstInBlock, class Place, int Count>
  INLINE void process(const Pack<Place, Count>& places, const Pack<bool, Count>& live) const {
    const auto w = plan.weight.template read<N>(weight, places);
    const auto x = plan.base.template read<N>(base, places);
    const auto y = plan.exponent.template read<N>(exponent, places);
    if constexpr (FirstInBlock) prepare();
    UNROLL for (int i = 0; i < Count; ++i) {
      if (!live[i]) continue;
      Pack<Result, N> by_base, by_exponent;
      UNROLL for (int j = 0; j < N; ++j) {
        const auto slopes = weighted_slopes(widened(w[i][j]), widened(x[i][j]), widened(y[i][j]));
        by_base[j] = convert<Result>(slopes.by_base);
        by_exponent[j] = convert<Result>(slopes.by_exponent);
      }
      const auto offset = plan.target.offset(places[i]);
      store(out + offset, ByBase ? by_base : by_exponent);
      if constexpr (ByBase && ByExponent) store(second + offset, by_exponent);
    }
  }
};

template <bool ByBase, bool ByExponent, class Traversal, class Target, class Weight, class Base,
          class Exponent>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    slopes(const __grid_constant__ SlopesPlan<Traversal, Target, Weight, Base, Exponent> plan,
           char* out, char* second, typename Weight::Handle weight, typename Base::Handle base,
           typename Exponent::Handle exponent) {
  using Plan = SlopesPlan<Traversal, Target, Weight, Base, Exponent>;
  plan.traversal.run(
      SlopesJob<ByBase, ByExponent, Plan>{plan, out, second, weight, base, exponent});
}
