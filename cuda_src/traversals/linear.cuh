// Walks the result in memory order, a few vectors a thread. Serves the flat, rows and gather
// variants, which differ only in their operands.
#pragma once
#include "common/accessors.cuh"

template <int Width, int Unroll, int Threads, int Resident>
struct Linear {
  static constexpr int max_threads = Threads;
  static constexpr int min_blocks = Resident;  // on a multiprocessor, which caps the registers
  Index count;                                 // elements in all
  Index head;                                  // elements before the first aligned vector
  Index vectors;

  template <class Map>
  INLINE void run(const Map& map) const {
    const Index first = Index(blockIdx.x) * (Unroll * Threads);
    if (Width == 1 || first < vectors) {
      Pack<FlatPlace, Unroll> places;
      Pack<bool, Unroll> live;
      UNROLL for (int i = 0; i < Unroll; ++i) {
        const Index vector = first + i * Threads + threadIdx.x;
        live[i] = vector < vectors;
        // Idle threads reread the last vector, which keeps the loads free of branches.
        places[i] = {head + min(vector, vectors - 1) * Width};
      }
      map.template process<Width, true>(places, live);
    } else {
      // One extra block takes the elements on either side of the vectors.
      const Index index = threadIdx.x + (threadIdx.x < head ? 0 : vectors * Width);
      map.template process<1, true>(Pack<FlatPlace, 1>{{min(index, count - 1)}},
                                    Pack<bool, 1>{index < count});
    }
  }
};
