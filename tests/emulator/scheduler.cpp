// Runs a grid on the CPU: one block at a time, a fibre for each thread, switching at barriers.
// In a cooperative launch, each block runs as far as it can before the next begins.
#include <fenv.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include <memory>
#include <vector>

struct Coordinate {
  unsigned x;
};
struct Span {
  const char *low, *high;
};
struct HeldCopy {
  void* target;
  int size;
  char bytes[16];
};
using Entry = bool (*)(const void* const*, int);

static const int max_threads = 1024, stack_bytes = 1 << 16;
enum Status { RUNNING, AT_GRID_BARRIER, FINISHED };
struct Block {
  ucontext_t fibres[max_threads] = {};
  Status statuses[max_threads];
  char stacks[max_threads][stack_bytes];
};
static ucontext_t scheduler;
static std::vector<std::unique_ptr<Block>> blocks;  // those that are resident
static Block* block;
static bool is_cooperative;
static std::vector<HeldCopy> held[max_threads];
alignas(16) static char shared_memory[227 << 10];
static unsigned shuffled[2][max_threads], shuffles[max_threads];
static char fault[200];

static Entry entry;
static const void* const* arguments;
static const Span* spans;  // the first `outputs` of them may be written
static Span workspace;
static char* written;  // for each of its bytes
static int plan_bytes, outputs, span_count, shared_bytes;

static void report(const char* what, long place, int size) {
  snprintf(fault, sizeof fault, "%s: %d bytes at %ld", what, size, place);
}

// Ends the grid from one of its threads, which might otherwise loop on rubbish for minutes.
static void trap(const char* what, long place, int size) {
  report(what, place, size);
  setcontext(&scheduler);
}

// As compute-sanitizer's initcheck does.
static void follow_workspace(const char* address, int size, bool writing) {
  if (address < workspace.low || address >= workspace.high) return;
  char* marks = written + (address - workspace.low);
  if (writing) memset(marks, 1, size);
  if (memchr(marks, 0, size)) trap("read of unwritten workspace", address - workspace.low, size);
}

extern "C" {
Coordinate threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads() { swapcontext(&block->fibres[threadIdx.x], &scheduler); }

void wait_for_grid(unsigned* arrivals) {
  if (!is_cooperative || *arrivals) trap("a grid's barrier that cannot end", (long)arrivals, 4);
  block->statuses[threadIdx.x] = AT_GRID_BARRIER;
  __syncthreads();
}

// Stricter than a GPU, in that the whole block must call it. Turns alternate between two arrays, so
// that a thread which has gone on to the next does not overwrite what another has yet to read.
unsigned shuffle_down(unsigned word, int distance) {
  if (blockDim.x % 32) trap("a shuffle in a partial warp", blockDim.x, 4);
  unsigned* words = shuffled[shuffles[threadIdx.x]++ % 2];
  words[threadIdx.x] = word;
  __syncthreads();
  return threadIdx.x % 32 + distance < 32 ? words[threadIdx.x + distance] : word;
}

void check_global(const char* address, int size, bool writing) {
  if ((unsigned long)address % size) trap("misaligned access", (long)address, size);
  for (int i = 0; i < (writing ? outputs : span_count); ++i) {
    if (address < spans[i].low || address + size > spans[i].high) continue;
    return follow_workspace(address, size, writing);
  }
  trap(writing ? "write out of bounds" : "read out of bounds", (long)address, size);
}

void* locate_shared(int offset, int size) {
  if (offset < 0 || offset > shared_bytes - size || offset % size) {
    trap("bad shared access", offset, size);
  }
  return shared_memory + offset;
}

// An asynchronous copy lands as late as the hardware may let it: when its own thread waits.
void hold_back_copy(void* target, const void* bytes, int size) {
  HeldCopy copy = {target, size};
  memcpy(copy.bytes, bytes, size);
  held[threadIdx.x].push_back(copy);
}

void finish_copies() {
  for (const HeldCopy& copy : held[threadIdx.x]) memcpy(copy.target, copy.bytes, copy.size);
  held[threadIdx.x].clear();
}

static void run_thread() {
  if (!entry(arguments, plan_bytes)) trap("the parameters have the wrong size", 0, plan_bytes);
  block->statuses[threadIdx.x] = FINISHED;
}

// A GPU does not flush subnormals just because its caller's thread does.
static void capture_default_context(ucontext_t& fibre) {
  fenv_t callers;
  fegetenv(&callers);
  fesetenv(FE_DFL_ENV);
  getcontext(&fibre);
  fesetenv(&callers);
}

static void start_block() {
  for (unsigned t = 0; t < blockDim.x; ++t) {
    ucontext_t& fibre = block->fibres[t];
    if (!fibre.uc_link) capture_default_context(fibre);
    fibre.uc_stack.ss_sp = block->stacks[t];
    fibre.uc_stack.ss_size = stack_bytes;
    fibre.uc_link = &scheduler;
    makecontext(&fibre, run_thread, 0);
    shuffles[t] = 0;
    held[t].clear();
  }
}

// Until its threads have finished, or wait for the grid.
static Status run_block() {
  memset(shared_memory, 0xcd, shared_bytes);
  Status* statuses = block->statuses;
  do {
    for (threadIdx.x = 0; threadIdx.x < blockDim.x && !fault[0]; ++threadIdx.x) {
      statuses[threadIdx.x] = RUNNING;
      swapcontext(&scheduler, &block->fibres[threadIdx.x]);
      if (!fault[0] && statuses[threadIdx.x] != statuses[0]) {
        report("a barrier that some threads miss", 0, 0);
      }
    }
  } while (!fault[0] && statuses[0] == RUNNING);
  return statuses[0];
}

// For the grids that follow.
void watch_workspace(const char* start, long size, char* marks) {
  workspace = {start, start + size}, written = marks;
}

// Returns the first fault, or an empty string.
const char* run_grid(Entry kernel, unsigned grid, unsigned threads, int shared,
                     const void* const* bytes, int first_bytes, const Span* arrays, int array_count,
                     int output_count, bool cooperative) {
  entry = kernel, arguments = bytes, plan_bytes = first_bytes, spans = arrays;
  outputs = output_count, span_count = array_count, shared_bytes = shared, blockDim.x = threads,
  fault[0] = 0;
  if (!grid || threads > max_threads || shared > int(sizeof shared_memory)) return "bad launch";
  gridDim.x = grid, is_cooperative = cooperative;
  for (bool is_first = true, waits = true; waits && !fault[0]; is_first = false) {
    unsigned waiting = 0;
    for (blockIdx.x = 0; blockIdx.x < grid && !fault[0]; ++blockIdx.x) {
      const unsigned resident = cooperative ? blockIdx.x : 0;
      if (resident == blocks.size()) blocks.emplace_back(new Block);
      block = blocks[resident].get();
      if (is_first) start_block();
      waiting += run_block() == AT_GRID_BARRIER;
    }
    waits = waiting;
    if (waits && waiting < grid && !fault[0]) report("a barrier that some blocks miss", 0, 0);
  }
  return fault;
}
}
