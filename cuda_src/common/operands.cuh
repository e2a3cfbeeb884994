// The ways to reach an array in global memory, given a place in the result's flat order.
// Each struct is also the parameter block that the planner fills for it.
#pragma once
#include "common/index.cuh"

template <class T>
struct Operand {
  using Element = T;
  using Handle = const char*;  // what the kernel is passed for it on each call
  static constexpr bool uniform = false;
  static constexpr bool staged = false;
  // Whether a read may wait on memory before it returns, and so should follow the other reads.
  static constexpr bool may_wait = false;
};

// A value passed with the launch.
template <class T>
struct Scalar : Operand<T> {
  using Handle = T;
  static constexpr bool uniform = true;
  Index unused;

  template <int N, class Place>
  INLINE Pack<T, N> read(T value, const Place&) const {
    return Pack<T, N>::filled(value);
  }
};

// One element in memory, broadcast everywhere.
template <class T>
struct Single : Operand<T> {
  static constexpr bool uniform = true;
  Index unused;

  template <int N, class Place>
  INLINE Pack<T, N> read(const char* data, const Place&) const {
    return Pack<T, N>::filled(load<T>(data));
  }
};

// Contiguous in the result's order, with aligned vectors.
template <class T>
struct Dense : Operand<T> {
  Index unused;

  template <class Place>
  INLINE uint64 offset(const Place& place) const {
    return uint64(place.flat()) * sizeof(T);
  }

  template <int N, class Place>
  INLINE Pack<T, N> read(const char* data, const Place& place) const {
    return load<Pack<T, N>>(data + offset(place));
  }
};

// Any outer strides, but each vector is contiguous and aligned.
template <class T>
struct Rows : Operand<T> {
  IndexMap map;

  template <class Place>
  INLINE Offset offset(const Place& place) const {
    return map(place.flat());
  }

  template <int N, class Place>
  INLINE Pack<T, N> read(const char* data, const Place& place) const {
    return load<Pack<T, N>>(data + offset(place));
  }
};

// Constant within each vector. The compiler sees that, and takes one logarithm a vector.
template <class T>
struct Repeated : Operand<T> {
  IndexMap map;

  template <int N, class Place>
  INLINE Pack<T, N> read(const char* data, const Place& place) const {
    return Pack<T, N>::filled(load<T>(data + map(place.flat())));
  }
};

// Any strides and alignment. Its cases are run-time branches, so that new shapes compile nothing.
template <class T>
struct Strided : Operand<T> {
  static constexpr bool may_wait = true;
  enum Regime { ALIGNED_ROWS, LONG_ROWS, SHORT_ROWS };
  IndexMap map;
  Index regime, row_length;
  Divisor by_row_length;
  Offset step;
  Bounds bounds;

  template <int N, class Place>
  INLINE Pack<T, N> read(const char* data, const Place& place) const {
    const Index flat = place.flat();
    Pack<T, N> pack;
    if (N == 1 || regime == SHORT_ROWS) {
      const Pack<Offset, N> offsets = map.consecutive<N>(flat);
      UNROLL for (int i = 0; i < N; ++i) pack[i] = load<T>(data + offsets[i]);
      return pack;
    }
    const Offset start = map(flat);
    if (regime == ALIGNED_ROWS) return load<Pack<T, N>>(data + start);

    const Index left_in_row = (by_row_length.quotient(flat) + 1) * row_length - flat;
    if (left_in_row >= N) {
      if (step == 0) return Pack<T, N>::filled(load<T>(data + start));
      if (step == sizeof(T)) return read_unaligned<N>(data, start);
    }
    const int left = left_in_row >= N ? N : int(left_in_row);
    const Offset wrapped = left == N ? start : map(flat + left) - left * step;
    UNROLL for (int i = 0; i < N; ++i) {
      pack[i] = load<T>(data + ((i < left ? start : wrapped) + i * step));
    }
    return pack;
  }

  template <int N>
  INLINE Pack<T, N> read_unaligned(const char* data, Offset start) const {
    constexpr int words = N * sizeof(T) / 4;
    if constexpr (sizeof(T) < 4 && words > 0) {
      // Narrow elements come as the aligned words that cover them, shifted into place.
      const int skipped = misalignment(data + start, 3);
      if (bounds.hold(start - skipped, 4 * words + 4)) {
        Pack<uint32, words + 1> covering;
        UNROLL for (int i = 0; i <= words; ++i) {
          covering[i] = load<uint32>(data + (start - skipped) + 4 * i);
        }
        Pack<uint32, words> shifted;
        UNROLL for (int i = 0; i < words; ++i) {
          shifted[i] = __funnelshift_r(covering[i], covering[i + 1], 8 * skipped);
        }
        return bit_cast<Pack<T, N>>(shifted);
      }
    }
    Pack<T, N> pack;
    UNROLL for (int i = 0; i < N; ++i) pack[i] = load<T>(data + start + i * sizeof(T));
    return pack;
  }
};

// Issues all of a thread's loads from one operand before any is used.
template <int N, class Source, class Place, int Count>
INLINE auto read_all(const Source& source, typename Source::Handle handle,
                     const Pack<Place, Count>& places) {
  Pack<Pack<typename Source::Element, N>, Count> packs;
  UNROLL for (int i = 0; i < Count; ++i) packs[i] = source.template read<N>(handle, places[i]);
  return packs;
}
