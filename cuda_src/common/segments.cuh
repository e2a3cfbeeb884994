// Inputs that strides alone cannot describe: rolled and padded arrays, the pieces of a join, and
// tables that are read by arrays of indices. Each has `read` for the tuned kernels, and `at` for
// the untuned ones.
#pragma once
#include "common/accessors.cuh"

// Where an element lies. It is the first of `room` elements that are `step` bytes apart.
struct Spot {
  Offset offset, step;
  Index room;
};

// Along it lie a few stretches of evenly spaced elements.
template <int Segments>
struct SegmentedAxis {
  Divisor by_extent;
  Index ends[Segments];
  Offset origins[Segments], strides[Segments];  // an origin is where position 0 would lie

  INLINE Index extent() const { return ends[Segments - 1]; }

  INLINE Spot operator()(Index position) const {
    Index end = ends[0], origin = origins[0], stride = strides[0];
    UNROLL for (int k = 1; k < Segments; ++k) {
      if (position >= ends[k - 1]) end = ends[k], origin = origins[k], stride = strides[k];
    }
    return {Offset(origin + position * stride), Offset(stride), end - position};
  }
};

template <class Axis, class... Outer>
INLINE Spot spot_along(const Tuple<Axis, Outer...>& axes, Index flat) {
  if constexpr (sizeof...(Outer) == 0) {
    return axes.head(flat);
  } else {
    const Index row = axes.head.by_extent.quotient(flat);
    Spot spot = axes.head(flat - row * axes.head.extent());
    spot.offset += spot_along(axes.tail, row).offset;
    return spot;
  }
}

// It has the count of segments along each axis, innermost first.
template <int... Segments>
struct SegmentedMap {
  Tuple<SegmentedAxis<Segments>...> axes;

  INLINE Spot operator()(Index flat) const { return spot_along(axes, flat); }

  // Of N neighbours, given the first one's spot.
  template <int N>
  INLINE Pack<Offset, N> offsets(Index flat, Spot first) const {
    if (N == 1 || first.room >= N) {
      return generate<N>([&](int j) { return Offset(first.offset + j * first.step); });
    }
    keep_branch();
    return generate<N>([&](int j) { return j ? (*this)(flat + j).offset : first.offset; });
  }
};

template <class T, class Map>
struct Segmented : Accessor<T> {
  static constexpr bool may_wait = true;
  Map map;
  Bounds bounds;

  INLINE Pack<T, 1> at(const char* data, Index index) const {
    return load<Pack<T, 1>>(data + map(index).offset);
  }

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>& places) const {
    constexpr int alignment = N * sizeof(T) < 16 ? N * sizeof(T) : 16;
    const auto spots = generate<Count>([&](int i) { return map(places[i].flat()); });
    const auto starts = generate<Count>([&](int i) { return spots[i].offset; });
    bool contiguous = true;
    int misaligned = 0;
    UNROLL for (int i = 0; i < Count; ++i) {
      contiguous &= (spots[i].room >= N) & (spots[i].step == sizeof(T));
      misaligned |= misalignment(data + starts[i], alignment - 1);
    }
    if (N == 1 || (contiguous && !misaligned)) {
      return generate<Count>([&](int i) { return load<Pack<T, N>>(data + starts[i]); });
    }
    if (contiguous) return read_unaligned<T, N>(data, starts, bounds);
    const auto offsets =
        generate<Count>([&](int i) { return map.template offsets<N>(places[i].flat(), spots[i]); });
    return gather<T, N, Count>(data, [&](int i, int j) { return offsets[i][j]; });
  }
};

// ---- Joins. Every piece is worked out everywhere, and each element keeps its own piece's. ----

// It reads no memory: each element's offset is its value.
template <class Map>
struct PieceNumbers : Accessor<uint8> {
  Map map;
  Index first;

  INLINE Pack<uint8, 1> at(const char*, Index index) const {
    return {uint8(first + map(index).offset)};
  }

  template <int N, class Place, int Count>
  INLINE auto read(const char*, const Pack<Place, Count>& places) const {
    return generate<Count>([&](int i) {
      const auto offsets = map.template offsets<N>(places[i].flat(), map(places[i].flat()));
      return generate<N>([&](int j) { return uint8(first + offsets[j]); });
    });
  }
};

template <int First, class T, int N>
INLINE Pack<T, N> from_piece(Pack<uint8, N> numbers, Pack<T, N> earlier, Pack<T, N> later) {
  return generate<N>([&](int i) { return numbers[i] >= First ? later[i] : earlier[i]; });
}

// ---- Look-ups. A table reads as addresses, which the functor advances and then fetches. ----

template <int Axes>
struct LookedUpAxes {
  Index extents[Axes];
  Offset strides[Axes];
};

template <class T, int Axes>
struct Cursor {
  const char* data;
  Offset offset;
  LookedUpAxes<Axes> axes;
};

template <class T, class Map, int Axes>
struct Table : Accessor<Cursor<T, Axes>> {
  Map map;
  LookedUpAxes<Axes> axes;

  INLINE Pack<Cursor<T, Axes>, 1> at(const char* data, Index index) const {
    return {Cursor<T, Axes>{data, map(index).offset, axes}};
  }

  template <int N, class Place, int Count>
  INLINE auto read(const char* data, const Pack<Place, Count>& places) const {
    return generate<Count>([&](int i) {
      const auto offsets = map.template offsets<N>(places[i].flat(), map(places[i].flat()));
      return generate<N>([&](int j) { return Cursor<T, Axes>{data, offsets[j], axes}; });
    });
  }
};

// As in CuPy, an index out of range wraps round as often as it must. That takes a long division.
template <class Integer>
__device__ __noinline__ Index wrapped(Integer index, Integer extent) {
  const Integer remainder = index % extent;
  return remainder < 0 ? remainder + extent : remainder;
}

template <int Axis, class T, int Axes, class Integer, int N>
INLINE auto advance(Pack<Cursor<T, Axes>, N> cursors, Pack<Integer, N> indices) {
  using Unsigned = Choose<sizeof(Integer) == 8, uint64, Index>;
  using Wide = Choose<same<Integer, uint64>, uint64, int64>;
  const Index extent = cursors[0].axes.extents[Axis];
  bool inside = true;
  auto positions = generate<N>([&](int i) {
    const Unsigned position = Unsigned(indices[i]) + (indices[i] < 0 ? extent : 0);
    inside &= position < extent;
    return Index(position);
  });
  if (!inside) positions = generate<N>([&](int i) { return wrapped<Wide>(indices[i], extent); });
  UNROLL for (int i = 0; i < N; ++i) {
    cursors[i].offset += Offset(positions[i]) * cursors[i].axes.strides[Axis];
  }
  return cursors;
}

template <class T, int Axes, int N>
INLINE Pack<T, N> fetch(Pack<Cursor<T, Axes>, N> cursors) {
  return generate<N>([&](int i) { return load<T>(cursors[i].data + cursors[i].offset); });
}
