// Powers that feed one another, one chain a thread: reduce, accumulate and at.
#include "common/index.cuh"
#include "power/mathematics.cuh"

struct Chains {
  Index count, length;
};

INLINE Index chain_of_thread() { return Index(blockIdx.x) * blockDim.x + threadIdx.x; }

// In place on a contiguous (length, count) array: each row becomes the row above to its power.
template <class Math>
__global__ void accumulate(const Chains chains, char* rows) {
  using T = typename Math::Number;
  Math::prepare();
  if (chain_of_thread() >= chains.count) return;
  char* address = rows + chain_of_thread() * sizeof(T);
  T value = load<T>(address);
#pragma unroll 1
  for (Index step = 1; step < chains.length; ++step) {
    address += chains.count * sizeof(T);
    value = Math::power_of_one(value, load<T>(address));
    store(address, value);
  }
}

// `offsets` are sorted, so the first thread of each equal stretch applies its exponents in turn.
template <class Math, class Element>
__global__ void power_at(const Chains chains, char* array, const char* offsets,
                         const char* exponents) {
  using T = typename Math::Number;
  Math::prepare();
  const auto offset_at = [&](Index i) { return load<int64>(offsets + i * sizeof(int64)); };
  Index i = chain_of_thread();
  if (i >= chains.count || (i > 0 && offset_at(i - 1) == offset_at(i))) return;
  const int64 offset = offset_at(i);
  Element value = load<Element>(array + offset);
  for (; i < chains.count && offset_at(i) == offset; ++i) {
    value = convert<Element>(Math::power_of_one(value, load<T>(exponents + i * sizeof(T))));
  }
  store(array + offset, value);
}
