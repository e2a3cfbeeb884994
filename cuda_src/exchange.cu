// Permutes equal parcels of memory in place, by following the permutation's cycles.
//
// A long cycle would leave most of the GPU idle. So one parcel in each `spacing` is a marker, which
// a first launch copies aside. In the second, a block starts at each marker and stops at the next.
// A cycle with no marker is turned by the block of its lowest parcel.
#include "common/index.cuh"

struct Exchange {
  Index parcel_count, parcel_bytes;
  Index parcels_in_array;  // the rest follow in the workspace
  Index spacing;
  Divisor by_spacing;
  Index slices;  // of a parcel: one for each block
  Divisor by_slices;
  IndexMap source_of;  // the parcel that belongs in each place

  // Scattered, since an even spacing can miss every long cycle of a transposition.
  INLINE Index marker_of(Index group) const {
    return group * spacing + __umulhi(uint32(group) * 0x9e3779b1u, uint32(spacing));
  }

  INLINE bool is_marker(Index parcel) const {
    return marker_of(by_spacing.quotient(parcel)) == parcel;
  }

  INLINE bool leads_a_cycle(Index parcel) const {
    Index next = source_of(parcel);
    while (next > parcel && !is_marker(next)) next = source_of(next);
    return next == parcel;
  }
};

struct ExchangePlan {
  Exchange traversal;
};

// One thread's words of any parcel.
template <class Word, int Unroll>
struct Slice {
  uint64 first, end;

  INLINE uint64 at(int i) const { return first + i * blockDim.x * sizeof(Word); }

  INLINE Pack<Word, Unroll> read(const char* parcel) const {
    return generate<Unroll>(
        [&](int i) { return at(i) < end ? load<Word>(parcel + at(i)) : Word{}; });
  }

  INLINE void write(char* parcel, const Pack<Word, Unroll>& words) const {
    UNROLL for (int i = 0; i < Unroll; ++i) write_global_if(at(i) < end, parcel + at(i), words[i]);
  }
};

template <bool SettingAside, class Word, int Unroll, class Traversal>
__global__ void exchange(const __grid_constant__ ExchangePlan given, char* array, char* overflow,
                         char* aside) {
  const Traversal& plan = given.traversal;
  const auto address = [&](Index parcel) {
    return parcel < plan.parcels_in_array
               ? array + uint64(parcel) * plan.parcel_bytes
               : overflow + uint64(parcel - plan.parcels_in_array) * plan.parcel_bytes;
  };
  const auto copy_of = [&](Index marker) {
    return aside + uint64(plan.by_spacing.quotient(marker)) * plan.parcel_bytes;
  };
  const Index item = plan.by_slices.quotient(blockIdx.x), slice = blockIdx.x - item * plan.slices;
  const uint64 first = (uint64(slice) * Unroll * blockDim.x + threadIdx.x) * sizeof(Word);
  const Slice<Word, Unroll> own = {first, plan.parcel_bytes};

  // The markers' blocks come first, since they run longest.
  const Index groups = plan.by_spacing.quotient(plan.parcel_count - 1) + 1;
  const bool from_marker = item < groups;
  const Index start = from_marker ? plan.marker_of(item) : item - groups;
  if (start >= plan.parcel_count || Index(plan.source_of(start)) == start) return;
  if constexpr (SettingAside) return own.write(copy_of(start), own.read(address(start)));
  if (!from_marker && (plan.is_marker(start) || !plan.leads_a_cycle(start))) return;

  Pack<Word, Unroll> last = {};
  if (!from_marker) last = own.read(address(start));
  Index place = start, next = plan.source_of(start);
  for (; next != start && !plan.is_marker(next); place = next, next = plan.source_of(next)) {
    own.write(address(place), own.read(address(next)));
  }
  own.write(address(place), from_marker ? own.read(copy_of(next)) : last);
}
