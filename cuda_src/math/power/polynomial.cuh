// Horner's rule, constant term first.
#pragma once
#include "common/pack.cuh"

template <class F>
INLINE F polynomial(F, F last) {
  return last;
}

template <class F, class... Rest>
INLINE F polynomial(F x, F first, F second, Rest... rest) {
  return fma(polynomial(x, second, rest...), x, first);
}
