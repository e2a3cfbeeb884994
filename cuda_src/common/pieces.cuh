// One of several arrays that lie end to end in each of the result's rows. It reads as zero bits
// outside its own stretch, so the pieces combine by `or`, and the result is written whole.
#pragma once
#include "common/accessors.cuh"

template <class T>
struct Piece : Accessor<T> {
  static constexpr bool may_wait = true;
  IndexMap map;  // from its own flat order
  Index row_length;
  Divisor by_row_length;
  Index begin, length;  // within a row
  Index contiguous;     // whether each stretch is
  Bounds bounds;

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>& places) const {
    return generate<Count>([&](int i) { return read_vector<N>(data, places[i].flat()); });
  }

  template <int N>
  INLINE Pack<T, N> read_vector(const char* data, Index flat) const {
    const Index row = by_row_length.quotient(flat), end = begin + length;
    Index column = flat - row * row_length;
    Pack<T, N> values = {};
    if (column + N <= begin || (column >= end && column + N <= row_length + begin)) return values;

    // Its elements in this vector are consecutive ones of its own.
    Index next = row * length + (min(max(column, begin), end) - begin);
    if (contiguous && column >= begin && column + N <= end) {
      return read_unaligned<T, N>(data, Pack<Offset, 1>{map(next)}, bounds)[0];
    }
    Pack<bool, N> owned;
    const auto offsets = map(generate<N>([&](int j) {
      owned[j] = column - begin < length;
      column = column + 1 == row_length ? 0 : column + 1;
      const Index own = next;
      next += owned[j];
      return own;
    }));
    UNROLL for (int j = 0; j < N; ++j) {
      if (owned[j]) values[j] = load<T>(data + offsets[j]);
    }
    return values;
  }
};

// Two pieces of one element each become one word, so that they are stored together.
template <class T, int N>
INLINE auto side_by_side(Pack<T, N> a, Pack<T, N> b) {
  return generate<N>([&](int i) { return bit_cast<Raw<2 * sizeof(T)>>(Pack<T, 2>{a[i], b[i]}); });
}

template <class T, int N>
INLINE Pack<T, N> bitwise_or(Pack<T, N> a, Pack<T, N> b) {
  constexpr int bytes = sizeof(a), word = bytes < 4 ? bytes : 4;
  using Words = Pack<Raw<word>, bytes / word>;
  const Words x = bit_cast<Words>(a), y = bit_cast<Words>(b);
  return bit_cast<Pack<T, N>>(
      generate<bytes / word>([&](int i) { return Raw<word>(x[i] | y[i]); }));
}
