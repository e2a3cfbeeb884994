// Exact integer powers, modulo 2^bits, by repeated squaring.
#pragma once
#include "math/numbers.cuh"

template <class T, int N>
INLINE Pack<T, N> integer_power(Pack<T, N> x, Pack<T, N> y) {
  using Word = Choose<sizeof(T) == 8, uint64, uint32>;
  Pack<Word, N> square, exponent, product;
  Word remaining = 0;
  UNROLL for (int i = 0; i < N; ++i) {
    // An unchecked negative exponent truncates to 0, but for the bases 1 and -1.
    const bool vanishes = y[i] < 0 && x[i] != 1 && x[i] != T(-1);
    exponent[i] = y[i] < 0 ? y[i] & 1 : y[i];
    square[i] = x[i];
    product[i] = vanishes ? 0 : exponent[i] & 1 ? square[i] : 1;
    remaining |= exponent[i];
  }
#pragma unroll 1
  while (remaining >>= 1) {
    UNROLL for (int i = 0; i < N; ++i) {
      square[i] *= square[i];
      exponent[i] >>= 1;
      if (exponent[i] & 1) product[i] *= square[i];
    }
  }
  return convert_all<T>(product);
}
