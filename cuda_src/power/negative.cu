// Looks for a negative integer exponent, so that the call can raise before it writes.
#include "common/linear.cuh"
#include "common/mask.cuh"
#include "power/integer.cuh"

template <class Traversal, class Exponent, class Mask>
struct SearchPlan {
  Traversal traversal;
  Exponent exponent;
  Mask mask;
};

template <class Number, class Plan>
struct SearchJob {
  const Plan& plan;
  char* found;
  const char* exponent;
  const char* mask;

  template <int N, bool FirstInBlock, class Place, int Count>
  INLINE void process(const Pack<Place, Count>& places, const Pack<bool, Count>& live) const {
    const auto y = plan.exponent.template read<N>(exponent, places);
    const auto chosen = plan.mask.template read<N>(mask, places);
    bool negative = false;
    UNROLL for (int i = 0; i < Count; ++i) negative |=
        live[i] & has_negative<Number>(y[i], chosen[i]);
    if (negative) store(found, uint8(1));
  }
};

template <class Number, class Traversal, class Exponent, class Mask>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    find_negative(const __grid_constant__ SearchPlan<Traversal, Exponent, Mask> plan, char* found,
                  const char* exponent, const char* mask) {
  using Plan = SearchPlan<Traversal, Exponent, Mask>;
  plan.traversal.run(SearchJob<Number, Plan>{plan, found, exponent, mask});
}
