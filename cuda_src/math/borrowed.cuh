// Runs another library's scalar code over packs, with the bits that it has in that library.
//
// That code leaves two choices to the compiler: which product to fuse with a sum, and whether a
// comparison flushes subnormals, which ptxas forgets when it merges two predicates. Both depend on
// what surrounds the code. So it is shown what it would see in the library's own kernel: values
// that have just been loaded, results that are stored at once, and if need be a loop of its own.
#pragma once
#include "common/tuple.cuh"
#include "math/numbers.cuh"

// Registers cannot be indexed, so a loop that is not unrolled moves the pack along instead.
template <class T, int N>
INLINE void shift_in(Pack<T, N>& pack, T last) {
  UNROLL for (int i = 0; i < N - 1; ++i) pack[i] = pack[i + 1];
  pack[N - 1] = last;
}

// Where an argument seems to come from. CuPy loads a complex number by parts if it converts it.
// The last is for code that leaves the compiler no choice.
enum class Origin { LAUNCH, MEMORY, MEMORY_BY_PARTS, ANYWHERE };

template <Origin From, class T>
INLINE void as_if_in_memory(T& x) {
  if constexpr (From == Origin::LAUNCH || From == Origin::ANYWHERE) {
  } else if constexpr (From == Origin::MEMORY_BY_PARTS) {
    make_opaque(x.re);
    make_opaque(x.im);
  } else if constexpr (is_complex<T>) {
    make_opaque(x.re, x.im);
  } else if constexpr (same<T, float> || same<T, double>) {
    make_opaque(x);
  } else {
    using Word = Choose<sizeof(T) == 8, uint64, Raw<sizeof(T)>>;
    Choose<sizeof(T) == 1, uint16, Word> in_register = bit_cast<Word>(x);
    make_opaque(in_register);
    x = bit_cast<T>(Word(in_register));
  }
}

template <Origin From, class T, int N>
struct Argument {
  static constexpr int width = N;
  static constexpr bool exact = From == Origin::ANYWHERE;
  Pack<T, N> pack;
  T current;

  INLINE Argument<From, T, 1> operator[](int i) const { return {pack[i]}; }

  template <bool Rolled>
  INLINE void advance(int i) {
    current = pack[Rolled || From == Origin::LAUNCH ? 0 : i];
    if constexpr (Rolled && From != Origin::LAUNCH) shift_in(pack, T{});
    as_if_in_memory<From>(current);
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

  template <bool Rolled, bool Exact>
  INLINE void keep(int i) {
    as_if_in_memory<Exact ? Origin::ANYWHERE : Origin::MEMORY>(current);
    if constexpr (Rolled && N == 1) {
      if (i == 0) pack[0] = current;  // or the work would be moved to after the loop
    } else if constexpr (Rolled) {
      shift_in(pack, current);
    } else {
      pack[i] = current;
    }
  }
};

// The loops round the code: none; one of a single turn for each element; or one for them all, which
// has the least code but must move its packs along.
enum class Loops { NONE, EACH, ONE };

// `Routine::run` takes the addresses of one element's arguments and results.
template <class Routine, Loops Own, class... Results>
struct Borrowed {
  template <class First, class... Others>
  static INLINE auto apply(First first, Others... others) {
    if constexpr (Own == Loops::EACH && First::width > 1) {
      return generate<First::width>([&](int i) { return apply(first[i], others[i]...)[0]; });
    } else {
      return run<First::width>(Result<Results, First::width>{}..., first, others...);
    }
  }

  template <int N, class... Arguments>
  static INLINE auto run(Result<Results, N>... results, Arguments... arguments) {
    constexpr bool rolled = Own != Loops::NONE;
    constexpr bool exact = (Arguments::exact || ...);
    const auto element = [&](int i) {
      (arguments.template advance<rolled>(i), ...);
      const void* const from[] = {&arguments.current...};
      void* const to[] = {&results.current...};
      if constexpr (Routine::may_recurse) {
        together_again([&] { Routine::run(from, to); });
      } else {
        Routine::run(from, to);
      }
      (results.template keep<rolled, exact>(i), ...);
    };
    if constexpr (rolled) {
#pragma unroll 1
      for (int i = 0; i < (N > 1 ? N : unknown_one()); ++i) element(i);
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
