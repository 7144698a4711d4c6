// Numbers that carry their first and second derivatives. A program that is
// compiled as C++ after this header computes the right answer.
//
// A number is a handle of the size of the type that it replaces: the sign in
// the top bit, and the index of the magnitude in a table. So unions, copies in
// pieces and tricks on the sign bit work on it as they do on the real thing.
// All bits zero is the constant zero.

#ifndef ORACLE_H
#define ORACLE_H

namespace oracle {

struct Single;
struct Extended;

struct Double {
  unsigned long handle;
  Double() = default;
  Double(double);
  explicit Double(Single);
  explicit Double(Extended);
  explicit operator int() const;
};

struct Single {
  unsigned handle;
  Single() = default;
  Single(float);
  explicit Single(Double);
};

struct alignas(16) Extended {
  unsigned long handle;
  Extended() = default;
  Extended(long double);
  explicit Extended(Double);
};

#define ARITHMETIC(T)                                                          \
  T operator+(T, T), operator-(T, T), operator*(T, T), operator/(T, T);        \
  T operator-(T);                                                              \
  void operator+=(T &, T), operator*=(T &, T);                                 \
  bool operator<(T, T), operator>(T, T);
ARITHMETIC(Double)
ARITHMETIC(Single)
ARITHMETIC(Extended)
#undef ARITHMETIC

Double sin(Double), cos(Double), exp(Double), log(Double), sqrt(Double),
    tanh(Double), atan(Double), fabs(Double), floor(Double),
    fmax(Double, Double), fmin(Double, Double), pow(Double, Double),
    copysign(Double, Double), keep_high_bits(Double), halve_by_exponent(Double),
    frozen(Double);
Single sinf(Single), cosf(Single), fabsf(Single), keep_high_bitsf(Single);
Extended sinl(Extended);
int exponent_bits(Double);

/// For the harness.
enum { INPUTS = 37 };
struct Jet {
  long double value;
  /// The derivative along one direction.
  double slope;
  /// The gradient, and the Hessian times that direction.
  double gradient[INPUTS], curvature[INPUTS];
};
/// Reads or writes the number of `size` bytes at `address`.
Jet load(const void *address, int size);
void store(void *address, int size, const Jet &);
/// Whether a float has taken part in arithmetic.
extern bool usedSingle;
/// The largest first or second derivative that any number has had.
extern double steepest;

} // namespace oracle

#ifndef HARNESS
#include "job.h"

extern "C" {
void *malloc(unsigned long), *calloc(unsigned long, unsigned long),
    *realloc(void *, unsigned long), *memset(void *, int, unsigned long),
    *memcpy(void *, const void *, unsigned long),
    *memmove(void *, const void *, unsigned long), free(void *), abort(void),
    qsort(void *, unsigned long, unsigned long,
          int (*)(const void *, const void *));
}

using namespace oracle;
typedef Extended extended;

template <class T, int N, class Integer>
struct Vector {
  typedef Integer Mask __attribute__((vector_size(N * sizeof(T))));
  T lanes[N];
  T &operator[](int i) { return lanes[i]; }
  Mask operator>(Vector other) const {
    Mask mask;
    for (int i = 0; i < N; ++i)
      mask[i] = -(lanes[i] > other[i]);
    return mask;
  }
#define LANEWISE(op)                                                           \
  Vector operator op(Vector other) const {                                     \
    for (int i = 0; i < N; ++i)                                                \
      other[i] = lanes[i] op other[i];                                         \
    return other;                                                              \
  }
  LANEWISE(+)
  LANEWISE(-)
  LANEWISE(*)
  LANEWISE(/)
#undef LANEWISE
};
typedef Vector<Double, 2, long> double2;
typedef Vector<Double, 4, long> double4;
typedef Vector<Single, 4, int> float4;

template <class V, class... Lane>
V SHUFFLE(V x, V y, Lane... lane) {
  int count = sizeof...(lane);
  return {(lane < count ? x[lane] : y[lane - count])...};
}
inline double4 convert(float4 x) {
  return {Double(x[0]), Double(x[1]), Double(x[2]), Double(x[3])};
}
inline float4 convert(double4 x) {
  return {Single(x[0]), Single(x[1]), Single(x[2]), Single(x[3])};
}
#define CONVERT(x, type) convert(x)

struct complex {
  Double re, im;
  complex operator+(complex z) const { return {re + z.re, im + z.im}; }
  complex operator*(complex z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
};
#define COMPLEX(re, im) (complex{re, im})
#define creal(z) ((z).re)
#define cimag(z) ((z).im)

// An MLIR request takes each buffer as a descriptor.
struct Descriptor {
  const void *allocated, *aligned;
  long offset = 0, size = 0, stride = 1;
  Descriptor(const void *at, long size)
      : allocated(at), aligned(at), size(size) {}
};
typedef void *MLIRRequest(int, void *, const Descriptor &, const Descriptor &,
                          const Descriptor &, const Descriptor &,
                          const Descriptor &, const Descriptor &,
                          const Descriptor &, const Descriptor &,
                          const Descriptor &, const Descriptor &);

#define double Double
#define float Single
#include "library.h"

template <MLIRRequest request>
void call_mlir(job *j) {
  j->tape =
      request(j->step, j->tape, {j->results, 3}, {j->k, 4}, {j->x[0], 8},
              {j->o[0]->y, 4}, {j->x[1], 8}, {j->o[1]->y, 4}, {j->x[2], 8},
              {j->o[2]->y, 4}, {j->x[3], 8}, {j->o[3]->y, 4});
}
#endif

#endif
