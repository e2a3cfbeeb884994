// The kernel of tools/probes.py, and its subjects. Each subject turns a Row into an outcome.
#include "math/power/mathematics.cuh"

struct Rows {
  uint32 count;
};

template <class Subject, class>
__global__ void probe(Rows plan, char* outcomes, const char* rows) {
  using Row = typename Subject::Row;
  Subject::Math::prepare();
  const uint64 index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= plan.count) return;
  const auto outcome = Subject::of(load<Row>(rows + sizeof(Row) * index));
  const auto words = bit_cast<Pack<uint64, sizeof(outcome) / 8>>(outcome);
  UNROLL for (int i = 0; i < sizeof(outcome) / 8; ++i) {
    store(outcomes + sizeof(outcome) * index + 8 * i, words[i]);
  }
}

// ---- One phase of the correctly rounded float64 power on its own, for tools/phases.py ----

// The power is within `error` of the terms' sum, both times 2^exponent.
struct Outcome {
  Bracket bracket;
  double exponent, error;
  double terms[last_phase_words];
};

struct Phase {
  using Math = Mathematics<double, true>;
  using Row = Pack<double, 2>;  // x and y
};

struct First : Phase {
  static INLINE Outcome of(Row pair) {
    const Estimate power = Estimate::of(pair[0], pair[1]);
    const double error = power.error * power.high;
    return {power.bracket(), double(power.exponent()), error, {power.high, power.low}};
  }
};

template <int Words>
struct Slow : Phase {
  static INLINE Outcome of(Row pair) {
    const LongPower<Words> power(pair[0], pair[1]);
    Outcome outcome = {power.bracket(), double(power.exponent), power.error};
    UNROLL for (int i = 0; i < Words; ++i) {
      outcome.terms[i] = ldexp(double(power.significand.word[i]), -32 * i);
    }
    return outcome;
  }
};

using Second = Slow<second_phase_words>;
using Last = Slow<last_phase_words>;

// ---- The 16-bit rounding test on the worst GPU that PTX allows, for tools/brackets.py ----

// Errs as far as it may. Each direction is 1 for upwards, or -1.
struct WorstFunctions {
  int log_direction, exp_direction;

  template <bool KeepSubnormals>
  INLINE float log2_of_abs(float x) const {
    if (top_word(x) == top_word(1.f)) return 0;
    const double exact = log2(float_to_double(x));
    const double limit = exact + log_direction * 0x1p-22 * fmax(fabs(exact), 1.0);
    const float nearest = double_to_float(limit);
    const bool beyond = (nearest - limit) * log_direction > 0;
    return add_to_top(nearest, beyond ? (limit < 0 ? log_direction : -log_direction) : 0);
  }

  INLINE float exp2(float t) const {
    const float nearest = double_to_float(::exp2(float_to_double(t)));
    if (is_normal(nearest)) {
      return from_top<float>(min(top_word(nearest) + 2 * exp_direction, 0x7f800000u));
    }
    return t < 0 ? 0 : nearest;
  }
};

// For one exponent and every positive, finite base, counts the brackets that exclude the right
// result, and the mistakes of the method that takes over where a bracket does not decide.
template <class T>
struct Brackets {
  using Math = Mathematics<T, false>;
  using Row = T;

  static INLINE Pack<uint32, 2> of(T exponent) {
    const float y = convert<float>(exponent);
    const uint16 infinite = convert<T>(infinity<float>()).bits;
    uint32 escaped = 0, mistaken = 0;
    for (uint16 bits = 1; bits < infinite; ++bits) {
      const float x = convert<float>(T{bits});
      const double t = float_to_double(y) * log2(float_to_double(x));
      uint16 right = t < 0 ? 0 : infinite;
      if (fabs(t) < 160) {
        right = correct_narrow_power<T>(float_to_double(x), float_to_double(y)).bits;
      }

      const float lower = bracket_power<T>(x, y, WorstFunctions{sign_of(y) ? -1 : 1, 1})[0];
      const float upper = bracket_power<T>(x, y, WorstFunctions{sign_of(y) ? 1 : -1, -1})[1];
      // A NaN stands beside an infinite upper end, and is taken as decided.
      const uint16 lowest = lower != lower ? infinite : convert<T>(lower).bits;
      escaped += lowest > right || convert<T>(upper).bits < right;

      const float careful = convert<float>(careful_half_power<T>(x, y));
      mistaken += convert<T>(apply_unit_rules(x, y, careful)).bits != right;
    }
    return {escaped, mistaken};
  }
};
