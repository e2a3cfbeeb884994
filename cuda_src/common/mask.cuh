// The `where` argument.
#pragma once
#include "common/numbers.cuh"
#include "common/operands.cuh"

// where=True, which compiles to nothing.
struct Everywhere : Operand<Bool> {
  Index unused;

  template <int N, class Place, int Count>
  INLINE auto read(const char*, const Pack<Place, Count>&) const {
    return Pack<Pack<Bool, N>, Count>::filled(Pack<Bool, N>::filled({1}));
  }
};

// Such a thread reads nothing more, so a mask that is false over long stretches saves their time.
template <int N, int Count>
INLINE bool none_of(const Pack<Pack<Bool, N>, Count>& chosen) {
  uint32 any = 0;
  UNROLL for (int i = 0; i < Count; ++i) {
    UNROLL for (int j = 0; j < N; ++j) any |= chosen[i][j].bits;
  }
  return !any;
}

template <class T, int N>
INLINE void store_where(char* address, Pack<T, N> values, Pack<Bool, N> chosen) {
  bool all = true;
  UNROLL for (int i = 0; i < N; ++i) all &= chosen[i].bits != 0;
  if (all) return store(address, values);
  UNROLL for (int i = 0; i < N; ++i) {
    if (chosen[i].bits) store(address + i * sizeof(T), values[i]);
  }
}
