// The ways to reach an array in global memory, given places in the result's flat order.
// Each struct is also the parameter block that the planner fills for it.
//
// read<N>(handle, places) gives N elements for each place. It takes all of a thread's places, so
// that every load is issued before any is used.
#pragma once
#include "common/index.cuh"
#include "common/tuple.cuh"
#include "math/numbers.cuh"

template <class T>
struct Accessor {
  using Element = T;
  using Handle = char*;  // what the kernel is passed for it on each call
  static constexpr bool staged = false;
  static constexpr bool by_elements = false;  // of an output: it has `write_one`, not `offset`
  // Whether a read may wait on memory before it returns, and so should follow the other reads.
  static constexpr bool may_wait = false;
};

struct FlatPlace {
  Index index;

  INLINE Index flat() const { return index; }
};

template <class Place, int Count>
INLINE Pack<Index, Count> flat_indices(const Pack<Place, Count>& places) {
  return generate<Count>([&](int i) { return places[i].flat(); });
}

// A value passed with the launch.
template <class T>
struct Scalar : Accessor<T> {
  using Handle = T;
  Index unused;

  template <int N, class Place, int Count>
  INLINE auto read(T value, const Pack<Place, Count>&) const {
    return Pack<Pack<T, N>, Count>::filled(Pack<T, N>::filled(value));
  }
};

// One element in memory, broadcast everywhere.
template <class T>
struct Single : Accessor<T> {
  Index unused;

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>&) const {
    return Pack<Pack<T, N>, Count>::filled(Pack<T, N>::filled(load<T>(data)));
  }
};

// Contiguous in the result's order, with aligned vectors.
template <class T>
struct Dense : Accessor<T> {
  Index unused;

  template <class Place>
  INLINE uint64 offset(const Place& place) const {
    return uint64(place.flat()) * sizeof(T);
  }

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>& places) const {
    return generate<Count>([&](int i) { return load<Pack<T, N>>(data + offset(places[i])); });
  }
};

// Any outer strides, but each vector is contiguous and aligned.
template <class T>
struct Rows : Accessor<T> {
  IndexMap map;

  template <class Place>
  INLINE Offset offset(const Place& place) const {
    return map(place.flat());
  }

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>& places) const {
    const auto starts = map(flat_indices(places));
    return generate<Count>([&](int i) { return load<Pack<T, N>>(data + starts[i]); });
  }
};

// Constant within each vector, so that a power takes one logarithm a vector.
template <class T>
struct Repeated : Accessor<T> {
  IndexMap map;

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>& places) const {
    const auto starts = map(flat_indices(places));
    return generate<Count>([&](int i) { return Pack<T, N>::filled(load<T>(data + starts[i])); });
  }
};

template <class T, int N, int Count, class OffsetOf>
INLINE auto gather(const char* data, OffsetOf offset_of) {
  return generate<Count>(
      [&](int i) { return generate<N>([&](int j) { return load<T>(data + offset_of(i, j)); }); });
}

// Vectors that are contiguous, and aligned only as their elements are.
template <class T, int N, int Count>
INLINE auto read_unaligned(const char* data, const Pack<Offset, Count>& starts, Bounds bounds) {
  constexpr int words = N * sizeof(T) / 4;
  if constexpr (sizeof(T) < 4 && words > 0) {
    // Narrow elements come as the aligned words that cover them, shifted into place.
    const auto skipped = generate<Count>([&](int i) { return misalignment(data + starts[i], 3); });
    bool inside = true;
    UNROLL for (int i = 0; i < Count; ++i) inside &=
        bounds.hold(starts[i] - skipped[i], 4 * words + 4);
    if (inside) {
      return generate<Count>([&](int i) {
        const char* aligned = data + (starts[i] - skipped[i]);
        const auto covering =
            generate<words + 1>([&](int k) { return load<uint32>(aligned + 4 * k); });
        return bit_cast<Pack<T, N>>(generate<words>(
            [&](int k) { return word_from(covering[k], covering[k + 1], skipped[i]); }));
      });
    }
  }
  return gather<T, N, Count>(data,
                             [&](int i, int j) { return int64(starts[i]) + j * int(sizeof(T)); });
}

// Any strides and alignment. Its cases are run-time branches, so that new shapes compile nothing.
template <class T>
struct Strided : Accessor<T> {
  static constexpr bool may_wait = true;
  enum Regime { ALIGNED_ROWS, WHOLE_ROWS, LONG_ROWS, SHORT_ROWS };
  IndexMap map;
  Index regime, row_length;
  Divisor by_row_length;
  Offset step;
  Bounds bounds;

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>& places) const {
    const auto flats = flat_indices(places);
    if (N > 1 && regime == SHORT_ROWS) {
      return generate<Count>([&](int i) {
        const auto offsets = map(generate<N>([&](int j) { return flats[i] + j; }));
        return generate<N>([&](int j) { return load<T>(data + offsets[j]); });
      });
    }
    const auto starts = map(flats);
    if (N == 1 || regime == ALIGNED_ROWS) {
      return generate<Count>([&](int i) { return load<Pack<T, N>>(data + starts[i]); });
    }
    auto in_row = Pack<int, Count>::filled(N);  // elements of each vector before its row ends
    bool whole = true;
    if (regime == LONG_ROWS) {
      UNROLL for (int i = 0; i < Count; ++i) {
        in_row[i] = min((by_row_length.quotient(flats[i]) + 1) * row_length - flats[i], Index(N));
        whole &= in_row[i] == N;
      }
    }
    if (whole && step == sizeof(T)) return read_unaligned<T, N>(data, starts, bounds);
    if (whole && step == 0) {
      return generate<Count>([&](int i) { return Pack<T, N>::filled(load<T>(data + starts[i])); });
    }
    const auto lasts = map(generate<Count>([&](int i) { return flats[i] + (N - 1); }));
    return gather<T, N, Count>(data, [&](int i, int j) {
      return (j < in_row[i] ? starts[i] : lasts[i] - (N - 1) * step) + j * step;
    });
  }
};

// An output whose vectors are not aligned, or not contiguous.
template <class T>
struct Scattered : Accessor<T> {
  static constexpr bool by_elements = true;
  IndexMap map;

  template <class Place>
  INLINE void write_one(char* data, const Place& place, int j, T value) const {
    store(data + map(place.flat() + j), value);
  }
};

// An output of one bool, zeroed beforehand: the reduction `any` over every axis.
struct Any : Accessor<Bool> {
  static constexpr bool by_elements = true;
  Index unused;

  template <class Place>
  INLINE void write_one(char* data, const Place&, int, Bool value) const {
    if (value.bits) store(data, uint8(1));
  }
};

// Writes the `chosen` elements one by one, unless that is all. Blending them into a whole vector
// would undo another stream's writes to the rest.
template <bool Predicated, class Output, class Place, class T, int N>
INLINE void write(const Output& output, char* data, const Place& place, Pack<T, N> values,
                  Pack<Bool, N> chosen, bool live) {
  if constexpr (Output::by_elements) {
    UNROLL for (int j = 0; j < N; ++j) {
      if (live && chosen[j].bits) output.write_one(data, place, j, values[j]);
    }
  } else if constexpr (Predicated) {
    write_global_if(live & (chosen[0].bits != 0), data + output.offset(place),
                    bit_cast<Raw<sizeof(T)>>(values));
  } else {
    char* address = data + output.offset(place);
    bool all = true;
    UNROLL for (int j = 0; j < N; ++j) all &= chosen[j].bits != 0;
    if (all) return store(address, values);
    UNROLL for (int j = 0; j < N; ++j) {
      if (chosen[j].bits) store(address + j * sizeof(T), values[j]);
    }
  }
}

// For a chunk that reaches outside its array, on its way to shared memory.
template <class T>
INLINE void copy_chunk_by_elements(int target, const char* data, Offset chunk, Bounds bounds) {
  // The whole block waits for each turn; but more loads at once would set the kernel's registers.
  constexpr int size = sizeof(T), count = size < 4 ? 4 : size < 16 ? 2 : 1;
#pragma unroll 1
  for (int part = 0; part < 16; part += count * size) {
    store_shared(target + part, generate<count>([&](int i) {
                   const Offset at = chunk + part + i * size;
                   return bounds.hold(at, size) ? load<T>(data + at) : T{};
                 }));
  }
}
