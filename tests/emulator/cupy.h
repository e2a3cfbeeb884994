// Enough of CuPy's headers for a C++ compiler to build its simpler ufuncs. The bits are the host's.
#pragma once
#include <complex>

namespace thrust = std;

struct float16 {
  _Float16 value;

  float16() = default;
  float16(double x) : value(x) {}
  operator float() const { return value; }
};

#define CUDART_NAN_F nanf("")
