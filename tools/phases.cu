// Runs one phase of the correctly rounded float64 power on its own, for tools/phases.py.
#include "power/mathematics.cuh"

// The power is within `error` of the terms' sum, both times 2^exponent.
struct Outcome {
  Bracket bracket;
  double exponent, error;
  double terms[last_phase_words];
};

struct First {
  static INLINE Outcome of(double x, double y) {
    const Estimate power(close_log(Faithful<double>::normalized(x)), y);
    const double error = power.error * power.high;
    return {power.bracket(), double(power.exponent()), error, {power.high, power.low}};
  }
};

template <int Words>
struct Slow {
  static INLINE Outcome of(double x, double y) {
    const LongPower<Words> power(x, y);
    Outcome outcome = {power.bracket(), double(power.exponent), power.error};
    UNROLL for (int i = 0; i < Words; ++i) {
      outcome.terms[i] = ldexp(double(power.significand.word[i]), -32 * i);
    }
    return outcome;
  }
};

using Second = Slow<second_phase_words>;
using Last = Slow<last_phase_words>;

struct Rows {
  uint32 count;
};

template <class Phase, class>
__global__ void probe(Rows plan, char* outcomes, const char* pairs) {
  Mathematics<double, true>::prepare();
  const uint64 index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= plan.count) return;
  const auto pair = load<Pack<double, 2>>(pairs + 16 * index);
  const auto parts = bit_cast<Pack<uint4, sizeof(Outcome) / 16>>(Phase::of(pair[0], pair[1]));
  UNROLL for (int i = 0; i < sizeof(Outcome) / 16; ++i) {
    store(outcomes + sizeof(Outcome) * index + 16 * i, parts[i]);
  }
}
