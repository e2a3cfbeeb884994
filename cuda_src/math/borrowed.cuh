// Runs another library's scalar code over packs, with the bits that it has in that library.
//
// That code lets the compiler fuse a product with a sum. Which product it picks depends on the
// order in which the arguments became known, and on what it can share between elements. So each
// element of an array arrives as if it had just been loaded, and only a scalar is seen to repeat.
#pragma once
#include "common/tuple.cuh"
#include "math/numbers.cuh"

// Registers cannot be indexed, so a loop that is not unrolled moves the pack along instead.
template <class T, int N>
INLINE void shift_in(Pack<T, N>& pack, T last) {
  UNROLL for (int i = 0; i < N - 1; ++i) pack[i] = pack[i + 1];
  pack[N - 1] = last;
}

template <class T>
INLINE T as_if_loaded(T x) {
  if constexpr (is_complex<T>) {
    make_opaque(x.re, x.im);
  } else if constexpr (same<T, float> || same<T, double>) {
    make_opaque(x);
  } else {
    using Word = Choose<sizeof(T) == 8, uint64, Raw<sizeof(T)>>;
    Choose<sizeof(T) == 1, uint16, Word> in_register = bit_cast<Word>(x);
    make_opaque(in_register);
    x = bit_cast<T>(Word(in_register));
  }
  return x;
}

enum class Origin { LAUNCH, MEMORY, ANYWHERE };  // the last is for code with nothing to fuse

template <Origin From, class T, int N>
struct Argument {
  static constexpr int width = N;
  Pack<T, N> pack;
  T current;

  template <bool Rolled>
  INLINE void advance(int i) {
    current = pack[Rolled || From == Origin::LAUNCH ? 0 : i];
    if constexpr (Rolled && From != Origin::LAUNCH) shift_in(pack, current);
    if constexpr (From == Origin::MEMORY) current = as_if_loaded(current);
  }
};

template <Origin From, class T, int N>
INLINE Argument<From, T, N> argument(Pack<T, N> pack) {
  return {pack};
}

template <class T, int N>
struct Result {
  Pack<T, N> pack;
  T current;

  template <bool Rolled>
  INLINE void keep(int i) {
    if constexpr (Rolled) {
      shift_in(pack, current);
    } else {
      pack[i] = current;
    }
  }
};

// `Routine::run` takes the addresses of one element's arguments and results. If `Rolled`, there is
// one copy of it, in a loop as in the library's own kernel.
template <class Routine, bool Rolled, class... Results>
struct Borrowed {
  template <class First, class... Others>
  static INLINE auto apply(First first, Others... others) {
    return run<First::width>(Result<Results, First::width>{}..., first, others...);
  }

  template <int N, class... Arguments>
  static INLINE auto run(Result<Results, N>... results, Arguments... arguments) {
    const auto element = [&](int i) {
      (arguments.template advance<Rolled>(i), ...);
      const void* const from[] = {&arguments.current...};
      void* const to[] = {&results.current...};
      Routine::run(from, to);
      (results.template keep<Rolled>(i), ...);
    };
    if constexpr (Rolled) {
#pragma unroll 1
      for (int i = 0; i < N; ++i) element(i);
    } else {
      UNROLL for (int i = 0; i < N; ++i) element(i);
    }
    if constexpr (sizeof...(Results) == 1) {
      return (results.pack, ...);
    } else {
      return tuple_of(results.pack...);
    }
  }
};
