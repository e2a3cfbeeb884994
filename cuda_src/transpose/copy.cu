// A strided copy with a conversion. Every transpose variant is this job under one traversal.
#include "common/conversions.cuh"
#include "common/mask.cuh"
#include "common/traversals.cuh"

template <class Traversal, class Target, class Source, class Mask>
struct CopyPlan {
  Traversal traversal;
  Target target;
  Source source;
  Mask mask;
};

template <class Conversion, class Plan>
struct CopyJob {
  using Result = typename decltype(Plan::target)::Element;
  using Source = decltype(Plan::source);
  const Plan& plan;
  char* out;
  typename Source::Handle in;
  const char* mask;

  template <class Visit>
  INLINE void for_inputs(Visit visit) const {
    visit(plan.source, in);
    visit(plan.mask, mask);
  }

  INLINE void prepare() const {}

  template <int N, bool FirstInBlock, class Place, int Count>
  INLINE void process(const Pack<Place, Count>& places, const Pack<bool, Count>& live) const {
    const auto chosen = plan.mask.template read<N>(mask, places);
    if (none_of(chosen)) return;
    const auto packs = plan.source.template read<N>(in, places);
    UNROLL for (int i = 0; i < Count; ++i) {
      char* address = out + plan.target.offset(places[i]);
      const auto converted = [&] { return Conversion::template apply<Result>(packs[i]); };
      if constexpr (N == 1 && Count > 1 && !same<Place, FlatPlace>) {
        const auto word = bit_cast<Raw<sizeof(Result)>>(converted());
        write_global_if(live[i] & (chosen[i][0].bits != 0), address, word);
      } else if (live[i]) {
        store_where(address, converted(), chosen[i]);
      }
    }
  }
};

template <class Conversion, class Traversal, class Target, class Source, class Mask>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    copy(const __grid_constant__ Given<CopyPlan<Traversal, Target, Source, Mask>> given, char* out,
         typename Source::Handle in, const char* mask) {
  using Plan = CopyPlan<Traversal, Target, Source, Mask>;
  const Plan& plan = plan_from<Plan>(given);
  plan.traversal.run(CopyJob<Conversion, Plan>{plan, out, in, mask});
}
