// A few elements that move as one memory access.
#pragma once
#include "common/hardware.cuh"

#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

// NVRTC's small header set has neither <cstdint> nor <type_traits>.
using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;

template <class A, class B>
constexpr bool same = false;
template <class A>
constexpr bool same<A, A> = true;

template <bool Condition, class Then, class Else>
struct Choice {
  using Type = Then;
};
template <class Then, class Else>
struct Choice<false, Then, Else> {
  using Type = Else;
};
template <bool Condition, class Then, class Else>
using Choose = typename Choice<Condition, Then, Else>::Type;

// For decltype, to drop a const and a reference.
template <class T>
__device__ T type_of(const T&);

// The type that a load or store of this many bytes compiles to one instruction with.
template <int Bytes>
using Raw = Choose<
    Bytes == 1, uint8,
    Choose<Bytes == 2, uint16, Choose<Bytes == 4, uint32, Choose<Bytes == 8, uint2, uint4>>>>;

template <class To, class From>
INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast keeps the size");
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

template <class T, int N>
struct Pack {
  // The words make the compiler move narrow elements together, rather than unpack and repack them.
  union {
    T items[N];
    Choose<sizeof(T) < 4 && sizeof(T) * N % 4 == 0, uint32[(sizeof(T) * N + 3) / 4], T[N]> words;
  };

  INLINE T& operator[](int i) { return items[i]; }
  INLINE const T& operator[](int i) const { return items[i]; }

  static INLINE Pack filled(T value) {
    Pack pack;
    UNROLL for (int i = 0; i < N; ++i) pack[i] = value;
    return pack;
  }
};

template <int N, class Make>
INLINE auto generate(Make make) {
  Pack<decltype(make(0)), N> pack;
  UNROLL for (int i = 0; i < N; ++i) pack[i] = make(i);
  return pack;
}

// `address` must be a multiple of sizeof(T), or of 16.
template <class T>
INLINE T load(const char* address) {
  if constexpr (sizeof(T) > 16) {
    return bit_cast<T>(
        generate<sizeof(T) / 16>([&](int i) { return read_global<uint4>(address + 16 * i); }));
  } else {
    return bit_cast<T>(read_global<Raw<sizeof(T)>>(address));
  }
}

template <class T>
INLINE void store(char* address, T value) {
  write_global(address, bit_cast<Raw<sizeof(T)>>(value));
}

template <class T>
INLINE T load_shared(int offset) {
  return bit_cast<T>(shared_at<Raw<sizeof(T)>>(offset));
}

template <class T>
INLINE void store_shared(int offset, T value) {
  shared_at<Raw<sizeof(T)>>(offset) = bit_cast<Raw<sizeof(T)>>(value);
}

// A block's one copy of a table, in static shared memory.
template <class Table>
INLINE Table& shared_table() {
  __shared__ Table table;
  return table;
}

INLINE int misalignment(const char* address, int mask) {
  return int(reinterpret_cast<uint64>(address)) & mask;
}

// word_from for N words: they begin `skipped` % (4 N) bytes into `low`.
template <int N>
INLINE Pack<uint32, N> words_from(Pack<uint32, N> low, Pack<uint32, N> high, unsigned skipped) {
  auto both = generate<2 * N>([&](int i) { return i < N ? low[i] : high[i - N]; });
  // Registers cannot be indexed, so they move by each bit of the distance in turn.
  UNROLL for (int step = N / 2; step; step /= 2) {
    UNROLL for (int i = 0; i < N + step; ++i) both[i] =
        skipped & 4 * step ? both[i + step] : both[i];
  }
  return generate<N>([&](int i) { return word_from(both[i], both[i + 1], skipped); });
}
