// Every instruction that plain C++ cannot name, and every access to array memory.
// The tests' CPU emulator defines this guard and supplies the same functions.
#ifndef CUPYOPS_HARDWARE
#define CUPYOPS_HARDWARE

// Stops the compiler turning a short, rare branch into predicated instructions, which every
// thread would have to issue.
__device__ __forceinline__ void keep_branch() { asm volatile(""); }

// The same value, which the compiler then keeps rather than work out again in each turn of a loop.
// All of a warp's threads must call it together.
template <class T>
__device__ __forceinline__ T kept(T value) {
  return __shfl_xor_sync(~0u, value, 0);
}

// The word of the thread so much further on in the warp, all of whose threads call it together.
__device__ __forceinline__ unsigned shuffle_down(unsigned word, int distance) {
  return __shfl_down_sync(~0u, word, distance);
}

// Likewise, that of the warp's first thread.
__device__ __forceinline__ unsigned shuffle_from_first(unsigned word) {
  return __shfl_sync(~0u, word, 0);
}

// For a loop of one turn that has to stay a loop.
__device__ __forceinline__ int unknown_one() { return gridDim.z; }

// A warp's lanes may come back from a recursive function at different times. ptxas assumes that
// they do not, and keeps a loop's counter in a register that they share. It would drop the wait
// too, but for the branch: every thread takes that, since no block has a third dimension.
template <class Work>
__device__ __forceinline__ void together_again(Work work) {
  if (threadIdx.z != 0) return;
  const unsigned lanes = __activemask();
  work();
  __syncwarp(lanes);
}

// The compiler must take these for new values, which become known here and together.
#define OPAQUE(Type, constraint)                                                             \
  __device__ __forceinline__ void make_opaque(Type& x) { asm volatile("" : constraint(x)); } \
  __device__ __forceinline__ void make_opaque(Type& x, Type& y) {                            \
    asm volatile("" : constraint(x), constraint(y));                                         \
  }
OPAQUE(unsigned short, "+h")
OPAQUE(unsigned, "+r")
OPAQUE(unsigned long long, "+l")
OPAQUE(float, "+f")
OPAQUE(double, "+d")
#undef OPAQUE

// A barrier for all the threads of a cooperative launch. The count starts at 0. Between them the
// blocks add 2^31 to it, so its top bit turns over just as the last arrives, and it needs no reset.
__device__ __forceinline__ void wait_for_grid(unsigned* arrivals) {
  __syncthreads();
  if (threadIdx.x == 0) {
    const unsigned share = blockIdx.x ? 1 : 0x80000000 - (gridDim.x - 1);
    unsigned before, now;
    asm volatile("atom.release.gpu.add.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(arrivals), "r"(share)
                 : "memory");
    do {
      asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(now) : "l"(arrivals) : "memory");
    } while (int(before ^ now) >= 0);
  }
  __syncthreads();
}

// ---- Memory ----

template <class Word>
__device__ __forceinline__ Word read_global(const char* address) {
  return *reinterpret_cast<const Word*>(address);
}

template <class Word>
__device__ __forceinline__ void write_global(char* address, Word word) {
  *reinterpret_cast<Word*>(address) = word;
}

__device__ __forceinline__ void prefetch_to_l2(const char* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// With no branch, since the compiler would move the word's load into one, to wait there alone.
template <class Word>
__device__ __forceinline__ void write_global_if(bool wanted, char* address, Word word) {
#define STORE_IF(type, ...)                                                                       \
  asm volatile("{.reg .pred p; setp.ne.u32 p, %0, 0; @p st.global." type ";}" ::"r"(int(wanted)), \
               "l"(address), __VA_ARGS__)
  if constexpr (sizeof(Word) == 1) STORE_IF("u8 [%1], %2", "r"(unsigned(word)));
  if constexpr (sizeof(Word) == 2) STORE_IF("u16 [%1], %2", "h"(word));
  if constexpr (sizeof(Word) == 4) STORE_IF("u32 [%1], %2", "r"(word));
  if constexpr (sizeof(Word) == 8) STORE_IF("v2.u32 [%1], {%2, %3}", "r"(word.x), "r"(word.y));
  if constexpr (sizeof(Word) == 16) {
    STORE_IF("v4.u32 [%1], {%2, %3, %4, %5}", "r"(word.x), "r"(word.y), "r"(word.z), "r"(word.w));
  }
#undef STORE_IF
}

// The launch's dynamic shared memory, addressed in bytes.
template <class T>
__device__ __forceinline__ T& shared_at(int offset) {
  extern __shared__ __align__(16) char dynamic_shared[];
  return *reinterpret_cast<T*>(dynamic_shared + offset);
}

// Shared memory's own 32-bit addresses, for sums that would otherwise each add its base.
__device__ __forceinline__ unsigned shared_address(int offset) {
  return __cvta_generic_to_shared(&shared_at<char>(offset));
}

template <class Word>
__device__ __forceinline__ Word read_shared(unsigned address) {
  return *static_cast<const Word*>(__cvta_shared_to_generic(address));
}

// Starts a copy of 4, 8 or 16 bytes into shared memory. From sm_80 on it holds no registers, so a
// whole tile can be in flight at once; and the L2 cache fetches the whole line, for the neighbours.
template <class Word>
__device__ __forceinline__ void start_copy(unsigned target, const char* address) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(Word) == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16;" ::"r"(target), "l"(address));
  } else {
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %2;" ::"r"(target), "l"(address),
                 "n"(sizeof(Word)));
  }
#else
  *static_cast<Word*>(__cvta_shared_to_generic(target)) = read_global<Word>(address);
#endif
}

// Of 16 bytes, with no branch.
__device__ __forceinline__ void start_copy_if(bool wanted, unsigned target, const char* address) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "{.reg .pred p; setp.ne.u32 p, %0, 0; @p cp.async.cg.shared.global.L2::128B [%1], [%2], "
      "16;}" ::"r"(int(wanted)),
      "r"(target), "l"(address));
#else
  if (wanted) start_copy<uint4>(target, address);
#endif
}

__device__ __forceinline__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The four bytes that begin `skipped` % 4 into `low`, and go on into `high`.
__device__ __forceinline__ unsigned word_from(unsigned low, unsigned high, unsigned skipped) {
  asm("prmt.b32.f4e %0, %0, %1, %2;" : "+r"(low) : "r"(high), "r"(skipped));
  return low;
}

// ---- float32 operations that keep subnormals ----
// CuPy always compiles with -ftz=true, which reaches every operator and intrinsic but not PTX.

__device__ __forceinline__ float ieee_multiply(float a, float b) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float ieee_add(float a, float b) {
  asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float ieee_fma(float a, float b, float c) {
  asm("fma.rn.f32 %0, %0, %1, %2;" : "+f"(a) : "f"(b), "f"(c));
  return a;
}

// a * (1 - fraction) and a * (1 + fraction), each rounded once.
__device__ __forceinline__ float ieee_shrink(float a, float fraction) {
  asm("{.reg .f32 f; neg.f32 f, %1; fma.rn.f32 %0, %0, f, %0;}" : "+f"(a) : "f"(fraction));
  return a;
}

__device__ __forceinline__ float ieee_grow(float a, float fraction) {
  asm("fma.rn.f32 %0, %0, %1, %0;" : "+f"(a) : "f"(fraction));
  return a;
}

// |a| * b + c, clamped to [0, 1].
__device__ __forceinline__ float saturating_abs_fma(float a, float b, float c) {
  asm("{.reg .f32 a; abs.f32 a, %0; fma.rn.sat.f32 %0, a, %1, %2;}" : "+f"(a) : "f"(b), "f"(c));
  return a;
}

__device__ __forceinline__ float ieee_reciprocal(float a) {
  asm("rcp.rn.f32 %0, %0;" : "+f"(a));
  return a;
}

__device__ __forceinline__ float ieee_sqrt(float a) {
  asm("sqrt.rn.f32 %0, %0;" : "+f"(a));
  return a;
}

__device__ __forceinline__ bool ieee_less(float a, float b) {
  unsigned result;
  asm("set.lt.u32.f32 %0, %1, %2;" : "=r"(result) : "f"(a), "f"(b));
  return result;
}

// These pass over a NaN, and put -0 below +0.
__device__ __forceinline__ float ieee_max(float a, float b) {
  asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ float ieee_min(float a, float b) {
  asm("min.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

__device__ __forceinline__ double ieee_max(double a, double b) { return fmax(a, b); }
__device__ __forceinline__ double ieee_min(double a, double b) { return fmin(a, b); }

__device__ __forceinline__ double float_to_double(float a) {
  double result;
  asm("cvt.f64.f32 %0, %1;" : "=d"(result) : "f"(a));
  return result;
}

__device__ __forceinline__ float double_to_float(double a) {
  float result;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(a));
  return result;
}

// The same two as CuPy's own kernels have them.
__device__ __forceinline__ double flushing_float_to_double(float a) { return a; }
__device__ __forceinline__ float flushing_double_to_float(double a) { return a; }

// ---- Short floats, as bit patterns ----

__device__ __forceinline__ float half_to_float(unsigned short bits) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(bits));
  return result;
}

// Two roundings in one instruction where the device has it; `low` lands in the low 16 bits.
__device__ __forceinline__ unsigned floats_to_halves(float low, float high) {
  unsigned result;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(result) : "f"(low), "f"(high));
#else
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(result)
      : "f"(low), "f"(high));
#endif
  return result;
}

#if __CUDA_ARCH__ >= 800
#define CUPYOPS_NATIVE_BFLOAT
__device__ __forceinline__ unsigned floats_to_bfloats(float low, float high) {
  unsigned result;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(result) : "f"(low), "f"(high));
  return result;
}
#endif

#if __CUDA_ARCH__ >= 890
#define CUPYOPS_NATIVE_FLOAT8
// To e4m3 or e5m2. What would overflow becomes the largest finite value.
template <bool E4m3>
__device__ __forceinline__ unsigned short saturate_to_float8s(float low, float high) {
  unsigned short result;
  if constexpr (E4m3) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(result) : "f"(low), "f"(high));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(result) : "f"(low), "f"(high));
  }
  return result;
}
#endif

// ---- The special function unit ----

// Errs by at most 2^-22: absolutely between 0.5 and 2, and relatively elsewhere. Keeping
// subnormals costs three more instructions.
template <bool KeepSubnormals>
__device__ __forceinline__ float approximate_log2_of_abs(float a) {
  if constexpr (KeepSubnormals) {
    asm("{.reg .f32 a; abs.f32 a, %0; lg2.approx.f32 %0, a;}" : "+f"(a));
  } else {
    asm("{.reg .f32 a; abs.f32 a, %0; lg2.approx.ftz.f32 %0, a;}" : "+f"(a));
  }
  return a;
}

// Within 1 ulp, or 0 if the result is subnormal.
__device__ __forceinline__ float approximate_reciprocal(float a) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

// The steps of the compiler's own division, less its test for operands near the ends of the range.
__device__ __forceinline__ float ordinary_quotient(float a, float b) {
  const float rough = approximate_reciprocal(b);
  const float reciprocal = __fmaf_rn(rough, __fmaf_rn(-b, rough, 1), rough);
  const float quotient = __fmul_rn(a, reciprocal);
  return __fmaf_rn(reciprocal, __fmaf_rn(-b, quotient, a), quotient);
}

// Within 2 ulp of the correctly rounded result, or 0 if that is subnormal.
__device__ __forceinline__ float approximate_exp2(float a) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(a));
  return a;
}

#endif
