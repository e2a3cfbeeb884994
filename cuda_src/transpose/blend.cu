// out = alpha * source + beta * addend, under any traversal. Each operation is NumPy's: it works in
// the dtype that its own two operands promote to, and rounds once.
#include "common/numbers.cuh"
#include "common/traversals.cuh"

// In place of an operand that was left out.
struct Absent : Scalar<Bool> {};

INLINE float rounded_product(float a, float b) { return ieee_multiply(a, b); }
INLINE float rounded_sum(float a, float b) { return ieee_add(a, b); }
INLINE double rounded_product(double a, double b) { return a * b; }
INLINE double rounded_sum(double a, double b) { return a + b; }

template <class F>
INLINE F negated(F x) {
  return bit_cast<F>(bit_cast<Choose<same<F, float>, uint32, uint64>>(x) ^
                     Choose<same<F, float>, uint32, uint64>(1) << (8 * sizeof(F) - 1));
}

// float32 has over twice the digits of the shorter floats, so rounding through it changes nothing.
template <class T>
constexpr bool works_in_float = is_16_bit_float<T> || is_8_bit_float<T>;

struct Multiply {
  template <class T>
  INLINE T operator()(T a, T b) const {
    if constexpr (same<T, Bool>) {
      return {a.bits && b.bits};
    } else if constexpr (is_integer<T>) {
      return T(uint64(a) * uint64(b));
    } else if constexpr (is_complex<T>) {
      return {rounded_sum(rounded_product(a.re, b.re), negated(rounded_product(a.im, b.im))),
              rounded_sum(rounded_product(a.re, b.im), rounded_product(a.im, b.re))};
    } else {
      return rounded_product(a, b);
    }
  }
};

struct Add {
  template <class T>
  INLINE T operator()(T a, T b) const {
    if constexpr (same<T, Bool>) {
      return {a.bits || b.bits};
    } else if constexpr (is_integer<T>) {
      return T(uint64(a) + uint64(b));
    } else if constexpr (is_complex<T>) {
      return {rounded_sum(a.re, b.re), rounded_sum(a.im, b.im)};
    } else {
      return rounded_sum(a, b);
    }
  }
};

template <class T, class Operation, class A, class B, int N>
INLINE Pack<T, N> apply(Operation operation, Pack<A, N> a, Pack<B, N> b) {
  using Working = Choose<works_in_float<T>, float, T>;
  const auto x = convert_all<Working>(convert_all<T>(a));
  const auto y = convert_all<Working>(convert_all<T>(b));
  return convert_all<T>(generate<N>([&](int i) { return operation(x[i], y[i]); }));
}

// The dtypes of the two products and of their sum.
template <class Scaled, class Weighted, class Sum, bool Conjugates>
struct Steps {
  using ScaledSource = Scaled;
  using WeightedAddend = Weighted;
  using Total = Sum;
  static constexpr bool conjugates = Conjugates;
};

template <class Traversal, class Target, class Source, class Alpha, class Addend, class Beta>
struct BlendPlan {
  Traversal traversal;
  Target target;
  Source source;
  Alpha alpha;
  Addend addend;
  Beta beta;
};

template <class Steps, class Plan>
struct BlendJob {
  using Result = typename decltype(Plan::target)::Element;
  using Total = typename Steps::Total;

  const Plan& plan;
  char* out;
  const char* source;
  typename decltype(Plan::alpha)::Handle alpha;
  typename decltype(Plan::addend)::Handle addend;
  typename decltype(Plan::beta)::Handle beta;

  template <class Visit>
  INLINE void for_inputs(Visit visit) const {
    visit(plan.source, source);
    visit(plan.alpha, alpha);
    visit(plan.addend, addend);
    visit(plan.beta, beta);
  }

  INLINE void prepare() const {}

  template <class T, class A, int N>
  static INLINE auto scale(Pack<T, N> values, Pack<A, N> factors) {
    if constexpr (Steps::conjugates) {
      UNROLL for (int i = 0; i < N; ++i) values[i].im = negated(values[i].im);
    }
    if constexpr (same<decltype(Plan::alpha), Absent>) {
      return values;
    } else {
      return apply<typename Steps::ScaledSource>(Multiply(), factors, values);
    }
  }

  template <class S, class A, class B, int N>
  static INLINE Pack<Total, N> add(Pack<S, N> scaled, Pack<A, N> addends, Pack<B, N> weights) {
    if constexpr (same<decltype(Plan::addend), Absent>) {
      return convert_all<Total>(scaled);
    } else if constexpr (same<decltype(Plan::beta), Absent>) {
      return apply<Total>(Add(), scaled, addends);
    } else {
      const auto weighted = apply<typename Steps::WeightedAddend>(Multiply(), weights, addends);
      const auto sums = apply<Total>(Add(), scaled, weighted);
      // As in BLAS, a weight of 0 hides even a NaN.
      return generate<N>([&](int i) {
        return convert<Bool>(weights[i]).bits ? sums[i] : convert<Total>(scaled[i]);
      });
    }
  }

  template <int N, bool FirstInBlock, class Place, int Count>
  INLINE void process(const Pack<Place, Count>& places, const Pack<bool, Count>& live) const {
    const auto addends = plan.addend.template read<N>(addend, places);
    const auto factors = plan.alpha.template read<N>(alpha, places);
    const auto weights = plan.beta.template read<N>(beta, places);
    const auto values = plan.source.template read<N>(source, places);
    UNROLL for (int i = 0; i < Count; ++i) {
      const auto totals = add(scale(values[i], factors[i]), addends[i], weights[i]);
      if (live[i]) store(out + plan.target.offset(places[i]), convert_all<Result>(totals));
    }
  }
};

template <class Steps, class Traversal, class Target, class Source, class Alpha, class Addend,
          class Beta>
__global__ void __launch_bounds__(Traversal::max_threads, Traversal::min_blocks)
    blend(const __grid_constant__ BlendPlan<Traversal, Target, Source, Alpha, Addend, Beta> plan,
          char* out, const char* source, typename Alpha::Handle alpha,
          typename Addend::Handle addend, typename Beta::Handle beta) {
  using Plan = BlendPlan<Traversal, Target, Source, Alpha, Addend, Beta>;
  plan.traversal.run(BlendJob<Steps, Plan>{plan, out, source, alpha, addend, beta});
}
