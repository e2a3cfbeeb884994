// Correctly rounded float16 and bfloat16 powers.
//
// The hardware's log2 and exp2 decide all but a few results in a thousand. Those are redone in
// float32, and the few that then land on a rounding boundary go on to correct.cuh.
#pragma once
#include "power/correct.cuh"
#include "power/faithful.cuh"

// These products round to 16 bits as the exact ones do, for every base; the tests try them all.
INLINE bool is_square_or_cube(float y) { return y == 2 || y == 3; }
INLINE float square_or_cube(float x, float y) {
  return ieee_multiply(ieee_multiply(x, x), y == 2 ? 1.0f : x);
}

// |x|^y where the hardware's estimate could round either way.
template <class T>
INLINE T careful_half_power(float x, float y) {
  if (is_square_or_cube(y)) return convert<T>(square_or_cube(x, y));
  const auto attempt = Faithful<float>::attempt(x, y);
  const float power = attempt.usual() ? attempt.value : attempt.finish(x, y);
  // Its error is under one float32 ulp, so it misleads only by being a boundary itself.
  constexpr uint32 below_boundary = same<T, Half> ? 0xfff : 0x7fff;
  if ((top_word(power) & below_boundary) != 0 || !is_positive_finite(power)) {
    return convert<T>(power);
  }
  return correct_narrow_power<T>(float_to_double(x), float_to_double(y));
}

// The interval that holds |x|^y, given the hardware's error bounds.
template <class T>
INLINE Pack<float, 2> bracket_power(float x, float y) {
  constexpr bool subnormals = same<T, Bfloat>;  // float16's are normal in float32
  // bfloat16's is doubled to cover the coarse rounding of subnormal float32 values.
  constexpr float unit = subnormals ? 0x1p-21f : 0x1p-22f;
  const float t = ieee_multiply(y, approximate_log2<subnormals>(x));
  const float power = approximate_exp2<subnormals>(t);
  const float error = fma(fabs(t), 0.87f * unit, fma(fabs(y), 0.7f * unit, 1.25f * unit));
  // The cap keeps 0 and infinity decided. It is over an ulp, so it decides nothing else.
  const float capped = fmin(error, 0x1p-6f);
  // An fma for the lower end would subtract infinity from itself.
  return {ieee_multiply(power, 1 - capped), ieee_fma(power, capped, power)};
}

// A run-time index would move the words out of registers, so this permutes bytes instead.
template <class T, int Words>
INLINE float element_at(Pack<uint32, Words> words, unsigned index) {
  const uint32 picks = 0x10 + 0x22 * (index & 3);
  const uint32 low = __byte_perm(words[0], words[1 % Words], picks);
  const uint32 high = __byte_perm(words[2 % Words], words[3 % Words], picks);
  return convert<float>(T{uint16(index & 4 ? high : low)});
}

// The two repairs are calls on packed words, which keeps the usual path's registers few.

// Each lane takes its own next undecided element, so a warp seldom loops twice.
template <class T, int Words>
__device__ __noinline__ Pack<uint32, Words> decide(Pack<uint32, Words> x, Pack<uint32, Words> y,
                                                   Pack<uint32, Words> result, uint32 pending) {
  for (; pending; pending &= pending - 1) {
    const unsigned index = __ffs(pending) - 1;
    const uint32 bits =
        careful_half_power<T>(magnitude(element_at<T>(x, index)), element_at<T>(y, index)).bits;
    const uint32 insertion = index & 1 ? 0x5410 : 0x3254;
    UNROLL for (int i = 0; i < Words; ++i) {
      result[i] = __byte_perm(result[i], bits, index / 2 == i ? insertion : 0x3210);
    }
  }
  return result;
}

template <bool UniformExponent, class T, int N>
__device__ __noinline__ Pack<T, N> with_sign_rules(Pack<T, N> x, Pack<T, N> y, Pack<T, N> sizes) {
  const auto power = [&](int i) {
    return apply_sign_rules(convert<float>(x[i]), convert<float>(y[UniformExponent ? 0 : i]),
                            convert<float>(sizes[i]));
  };
  Pack<uint32, N / 2> result;
  UNROLL for (int i = 0; i < N; i += 2) result[i / 2] = round_two<T>(power(i), power(i + 1));
  return bit_cast<Pack<T, N>>(result);
}

template <bool UniformExponent, class T, int N>
INLINE Pack<T, N> half_power(Pack<T, N> bases, Pack<T, N> exponents) {
  if constexpr (N == 1) {
    return {half_power<UniformExponent>(Pack<T, 2>::filled(bases[0]),
                                        Pack<T, 2>::filled(exponents[0]))[0]};
  } else {
    using Words = Pack<uint32, N / 2>;
    const Pack<float, N> x = convert_all<float>(bases), y = convert_all<float>(exponents);
    Words result, differences;
    if (UniformExponent && is_square_or_cube(y[0])) {
      UNROLL for (int i = 0; i < N; i += 2) {
        result[i / 2] = round_two<T>(square_or_cube(x[i], y[0]), square_or_cube(x[i + 1], y[0]));
      }
      return bit_cast<Pack<T, N>>(result);
    }

    uint32 signs = 0, undecided = 0;
    float total = 0;  // NaN if any result is
    UNROLL for (int i = 0; i < N / 2; ++i) {
      const auto first = bracket_power<T>(magnitude(x[2 * i]), y[2 * i]);
      const auto second = bracket_power<T>(magnitude(x[2 * i + 1]), y[2 * i + 1]);
      result[i] = round_two<T>(first[0], second[0]);
      differences[i] = result[i] ^ round_two<T>(first[1], second[1]);
      undecided |= differences[i];
      signs |= bit_cast<Words>(bases)[i];
      total += first[0] + second[0];
    }
    const bool unusual = (signs & 0x80008000) || total != total;
    if (undecided) {
      uint32 pending = 0;
      UNROLL for (int i = 0; i < N; ++i) {
        if (differences[i / 2] & 0xffffu << 16 * (i % 2)) pending |= 1 << i;
      }
      result = decide<T>(bit_cast<Words>(bases), bit_cast<Words>(exponents), result, pending);
    }
    const Pack<T, N> sizes = bit_cast<Pack<T, N>>(result);
    return unusual ? with_sign_rules<UniformExponent>(bases, exponents, sizes) : sizes;
  }
}
