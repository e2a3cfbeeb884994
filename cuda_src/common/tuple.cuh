// NVRTC has no <tuple> or <utility>. Unlike the standard's, this one keeps its members in order.
#pragma once
#include "common/pack.cuh"

template <class Head, class... Tail>
struct Tuple {
  Head head;
  Tuple<Tail...> tail;
};

template <class Last>
struct Tuple<Last> {
  Last head;
};

template <class Head, class... Tail>
INLINE Tuple<Head, Tail...> tuple_of(Head head, Tail... tail) {
  if constexpr (sizeof...(Tail) == 0) {
    return {head};
  } else {
    return {head, tuple_of(tail...)};
  }
}

template <int I, class Members>
INLINE auto& get(Members& members) {
  if constexpr (I == 0) {
    return members.head;
  } else {
    return get<I - 1>(members.tail);
  }
}

template <int I, class... Members>
using TypeAt = decltype(type_of(get<I>(*static_cast<Tuple<Members...>*>(nullptr))));

template <int... I>
struct Indices {};

template <int Count, int... I>
struct CountTo : CountTo<Count - 1, Count - 1, I...> {};
template <int... I>
struct CountTo<0, I...> {
  using Type = Indices<I...>;
};
