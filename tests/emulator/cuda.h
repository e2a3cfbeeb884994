// Enough of CUDA for a C++ compiler to build cuda_src/ unchanged. It stands in for
// common/hardware.cuh too, and reports each access to array memory to scheduler.cpp.
#define CUPYOPS_HARDWARE
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__ inline __attribute__((noinline))
#define __launch_bounds__(threads, blocks)
#define __shared__ static

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct Coordinate {
  unsigned x;
};

extern "C" {
extern Coordinate threadIdx, blockIdx, blockDim, gridDim;
void __syncthreads();
void wait_for_grid(unsigned* arrivals);
void check_global(const void* address, int size, bool writing);
void* locate_shared(int offset, int size);
void hold_back_copy(void* target, const void* bytes, int size);
void finish_copies();
unsigned shuffle_down(unsigned word, int distance);
}

inline void __syncwarp() { __syncthreads(); }  // the kernels call it in all warps or in none

template <class T>
T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
T max(T a, T b) {
  return a > b ? a : b;
}
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
inline int __clz(unsigned bits) { return __builtin_clz(bits); }
inline int __clzll(unsigned long long bits) { return __builtin_clzll(bits); }
inline int __ffsll(unsigned long long bits) { return __builtin_ffsll(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (picks >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}
inline unsigned __dp2a_lo(unsigned halves, unsigned bytes, unsigned sum) {
  return sum + (halves & 0xffff) * (bytes & 0xff) + (halves >> 16) * (bytes >> 8 & 0xff);
}

template <class Word>
Word read_global(const char* address) {
  check_global(address, sizeof(Word), false);
  return *(const Word*)address;
}
template <class Word>
void write_global(char* address, Word word) {
  check_global(address, sizeof(Word), true);
  *(Word*)address = word;
}
inline void prefetch_to_l2(const char* address) { check_global(address, 1, false); }
template <class Word>
void write_global_if(bool wanted, char* address, Word word) {
  if (wanted) write_global(address, word);
}
template <class T>
T& shared_at(int offset) {
  return *(T*)locate_shared(offset, sizeof(T));
}
inline unsigned shared_address(int offset) { return offset + 1024; }
template <class Word>
Word read_shared(unsigned address) {
  return shared_at<Word>(address - 1024);
}
template <class Word>
void start_copy(unsigned target, const char* address) {
  const Word word = read_global<Word>(address);
  hold_back_copy(&shared_at<Word>(target - 1024), &word, sizeof word);
}
inline void start_copy_if(bool wanted, unsigned target, const char* address) {
  if (wanted) start_copy<uint4>(target, address);
}
inline unsigned word_from(unsigned low, unsigned high, unsigned skipped) {
  return ((unsigned long long)high << 32 | low) >> skipped % 4 * 8;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> shift;
}
inline unsigned shuffle_from_first(unsigned word) {
  return shuffle_down(word, -(threadIdx.x % 32));
}
inline void keep_branch() {}
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline float __fadd_rn(float a, float b) { return a + b; }
inline double __dadd_rn(double a, double b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline double __dsub_rn(double a, double b) { return a - b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline double __ddiv_rn(double a, double b) { return a / b; }
inline float ordinary_quotient(float a, float b) { return a / b; }
inline int unknown_one() { return 1; }
template <class Work>
void together_again(Work work) {
  work();
}
template <class... T>
void make_opaque(T&...) {}
template <class T>
T kept(T value) {
  return value;
}

inline float ieee_multiply(float a, float b) { return a * b; }
inline float ieee_add(float a, float b) { return a + b; }
inline float ieee_fma(float a, float b, float c) { return fmaf(a, b, c); }
inline float ieee_shrink(float a, float fraction) { return fmaf(a, -fraction, a); }
inline float ieee_grow(float a, float fraction) { return fmaf(a, fraction, a); }
inline float saturating_abs_fma(float a, float b, float c) {
  return fminf(fmaxf(fmaf(fabsf(a), b, c), 0), 1);
}
inline float ieee_reciprocal(float a) { return 1 / a; }
inline float ieee_sqrt(float a) { return sqrtf(a); }
inline bool ieee_less(float a, float b) { return a < b; }
template <class F>
F ieee_max(F a, F b) {
  return a != a || a < b || (a == b && signbit(a)) ? b : a;
}
template <class F>
F ieee_min(F a, F b) {
  return -ieee_max(-a, -b);
}
inline double float_to_double(float a) { return a; }
inline float double_to_float(double a) { return a; }
inline float flushed(float a) { return fabsf(a) < 0x1p-126f ? copysignf(0, a) : a; }
inline double flushing_float_to_double(float a) { return flushed(a); }
inline float flushing_double_to_float(double a) { return flushed(a); }

inline float half_to_float(unsigned short bits) {
  _Float16 half;
  memcpy(&half, &bits, 2);
  return half;
}
inline unsigned floats_to_halves(float low, float high) {
  const _Float16 halves[2] = {_Float16(low), _Float16(high)};
  unsigned bits;
  memcpy(&bits, halves, 4);
  return (low != low ? 0x7fff : bits & 0xffff) | (high != high ? 0x7fff0000 : bits & 0xffff0000);
}

#define CUPYOPS_NATIVE_FLOAT8
template <bool E4m3>
unsigned short saturate_to_float8s(float low, float high) {
  const auto one = [](float x) {
    const int digits = E4m3 ? 3 : 2, lowest = E4m3 ? -6 : -14;
    const float size = fminf(fabsf(x), E4m3 ? 448 : 57344);
    const int exponent = max(size ? ilogbf(size) : lowest, lowest);
    const int bits = ((exponent - lowest) << digits) + rintf(ldexpf(size, digits - exponent));
    return x != x ? 0x7f : bits | (signbit(x) ? 0x80 : 0);
  };
  return one(low) | one(high) << 8;
}

// These err on purpose, by up to about the hardware's bound, to put the rounding test to work.
inline double wobble(float a) {
  unsigned bits;
  memcpy(&bits, &a, 4);
  return (int(bits * 2654435761u) >> 16) / 32768.0;
}
template <bool KeepSubnormals>
float approximate_log2_of_abs(float a) {
  a = fabsf(a);
  const double exact = log2(double(a));
  if (a >= 0.5f && a <= 2) return a == 1 ? 0 : exact + wobble(a) * 0x1.cp-23;
  return exact * (1 + wobble(a) * 0x1p-23);
}
inline float approximate_reciprocal(float a) { return (1 + wobble(a) * 0x1p-24) / a; }
inline float approximate_exp2(float a) {
  return a < -126 ? 0 : exp2(double(a)) * (1 + wobble(a) * 0x1p-23);
}

// Calls a kernel on raw argument bytes; false if the planner packed a struct of the wrong size.
template <class Argument>
Argument argument_from(const void* bytes) {
  Argument argument;
  memcpy(&argument, bytes, sizeof argument);
  return argument;
}
template <class Plan, class... Arguments>
bool call_kernel(void (*kernel)(Plan, Arguments...), const void* const* bytes, int plan_bytes) {
  if (sizeof(Plan) != plan_bytes) return false;
  struct InOrder {
    InOrder(void (*function)(Plan, Arguments...), Plan plan, Arguments... values) {
      function(plan, values...);
    }
  };
  InOrder{kernel, argument_from<Plan>(*bytes++), argument_from<Arguments>(*bytes++)...};
  return true;
}
