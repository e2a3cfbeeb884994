// A plan arrives as a kernel's first argument, or is compiled in. A specialised plan folds the
// index arithmetic into constants, which saves a microsecond a launch and costs a compilation a
// shape.
#pragma once
#include "common/pack.cuh"

using Index = Choose<INDEX_BITS == 32, uint32, uint64>;
using Offset = Choose<INDEX_BITS == 32, int32, int64>;

#ifdef SPECIALISED_WORDS

constexpr bool specialised = true;
// Only a loop that is unrolled can fold the terms that it indexes.
#define UNROLL_IF_SPECIALISED UNROLL

template <class Plan>
using Given = Index;

template <class Plan>
INLINE Plan plan_from(Index) {
  constexpr Index words[] = {SPECIALISED_WORDS};
  static_assert(sizeof(Plan) == sizeof(words), "the planner packs every field");
  Plan plan;
  memcpy(&plan, words, sizeof(Plan));
  return plan;
}

INLINE int block_threads() { return SPECIALISED_THREADS; }

#else

constexpr bool specialised = false;
#define UNROLL_IF_SPECIALISED _Pragma("unroll 1")

template <class Plan>
using Given = Plan;

template <class Plan>
INLINE const Plan& plan_from(const Plan& given) {
  return given;
}

INLINE int block_threads() { return blockDim.x; }

#endif
