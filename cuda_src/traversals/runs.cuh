// Brings a tile's input into shared memory. It arrives as `runs`, stretches of input memory, in
// the aligned 16-byte chunks that cover them.
#pragma once
#include "traversals/tile.cuh"

struct alignas(16) Run {
  const char* chunks;  // the first of those that lie wholly inside the array
  uint16 target;       // where it goes in shared memory
  uint16 origin;       // where the run's element at offset 0 then lies
  uint16 bytes;        // from `chunks` to the run's end, or to its tail
  uint16 tail;         // the bytes of a last chunk that reaches outside the array
};

template <class T, int Width>
struct Runs : Accessor<T> {
  static constexpr bool staged = true;
  // Runs keep their place within a 32-byte sector; a sector split between two requests is slow.
  static constexpr int sector_mask = 31;
  Offset across_step, along_step;  // along_step is 0 unless that range lies within the runs
  Offset core_low, core_bytes;
  Index core_runs, runs_follow_along, run_count;
  Bounds bounds;
  SmallDivisor lanes;  // a team of so many neighbouring threads takes a run at a time
  Index teams;
  // Runs lie `pitch` apart, and `group_padding` more after each group, to spread over the banks.
  Index pitch, group_bits, group_padding;
  Index data_at, runs_at;  // in shared memory
  SmallMap block_offset;
  IndexMap run_offset;

  INLINE Run run_at(int run) const { return load_shared<Run>(int(runs_at) + run * sizeof(Run)); }

  INLINE void locate(const char* data, const Window& window) const {
    const int across_reach = (window.across_count - 1) * int(across_step);
    const int along_reach = (window.along_count - 1) * int(along_step);
    const int low = int(core_low) + min(across_reach, 0) + min(along_reach, 0);
    const int bytes = int(core_bytes) + abs(across_reach) + abs(along_reach);
    const int wanted = int(core_runs) * (runs_follow_along ? window.along_count : 1);
    const Index first_run = runs_follow_along ? window.along * core_runs : 0;
    const Offset corner = block_offset(blockIdx.x) + Offset(window.across) * across_step +
                          Offset(window.along) * along_step + low;
#pragma unroll 1
    for (unsigned run = threadIdx.x; run < run_count; run += block_threads()) {
      const int slot =
          int(data_at) + run * int(pitch) + (run >> int(group_bits)) * int(group_padding);
      Run entry = {data, uint16(slot), uint16(slot), 0, 0};
      if (int(run) < wanted && window.across_count) {
        const Offset start = corner + run_offset(first_run + run);
        const int skipped = misalignment(data + start, sector_mask);
        entry = {data + (start - skipped), uint16(slot), uint16(slot + skipped - low),
                 uint16(skipped + bytes), 0};
        if (!bounds.hold(start - skipped, entry.bytes + 15)) trim(entry, data, start - skipped);
      }
      store_shared(int(runs_at) + run * sizeof(Run), entry);
    }
  }

  // A run at either end of the array gives up the chunks that reach outside it.
  INLINE void trim(Run& run, const char* data, Offset start) const {
#pragma unroll 1
    for (; run.bytes > 0 && !bounds.hold(start, 16); start += 16) {
      copy_chunk_by_elements<T>(run.target, data, start, bounds);
      run.chunks += 16, run.target += 16, run.bytes = max(run.bytes - 16, 0);
    }
    const int last = (run.bytes - 1) & ~15;
    if (run.bytes > 0 && !bounds.hold(start + last, 16)) {
      run.tail = run.bytes - last, run.bytes = last;
    }
  }

  // Not in `trim`, where the whole block would wait for it with nothing else in flight.
  INLINE void load_tail(const Run& run, int lane) const {
#pragma unroll 1
    for (int at = run.bytes + lane; at < run.bytes + run.tail; at += lanes.value) {
      store_shared(run.target + at, load<uint8>(run.chunks + at));
    }
  }

  INLINE void start_loads() const {
    const int team = lanes.quotient(threadIdx.x), lane = threadIdx.x - team * int(lanes.value);
    if (team >= int(teams)) return;
#pragma unroll 1
    for (int index = team; index < int(run_count); index += int(teams)) {
      const Run run = run_at(index);
#pragma unroll 1
      for (unsigned at = 16 * lane; int(at) < run.bytes; at += 16 * lanes.value) {
        start_copy<uint4>(shared_address(run.target) + at, run.chunks + at);
      }
      if (run.tail) load_tail(run, lane);
    }
  }
};
