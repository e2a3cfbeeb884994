// Under another library's options the compiler fuses a product with a later sum, even across an
// empty `asm`. An exclusive or with a zero that it cannot know keeps each operation's rounding.
#pragma once
#include "math/numbers.cuh"

template <class T>
INLINE T sealed(T x) {
  if constexpr (is_complex<T>) {
    return {sealed(x.re), sealed(x.im)};
  } else if constexpr (is_integer<T>) {
    // ptxas 13.0 drops the sign of a negated operand when it makes a three-way minimum or maximum.
    return x ^ T(unknown_one() - 1);
  } else {
    auto words = bit_cast<Pack<uint32, sizeof(T) / 4>>(x);
    words[0] ^= unknown_one() - 1;
    return bit_cast<T>(words);
  }
}

template <class T, int N>
INLINE Pack<T, N> seal(Pack<T, N> x) {
  return generate<N>([&](int i) { return sealed(x[i]); });
}
