// Comes before the C programs that the plugin compiles. Each macro defines
// `entry` as one mode's derivative of `f`; harness.cpp sets up the shadows.

typedef long double extended;
typedef double _Complex complex;
typedef double double2 __attribute__((vector_size(16)));
typedef double double4 __attribute__((vector_size(32)));
typedef float float4 __attribute__((vector_size(16)));

// Parsing math.h would take longer than compiling a small program.
double sin(double), cos(double), exp(double), log(double), sqrt(double),
    tanh(double), atan(double), fabs(double), floor(double),
    fmax(double, double), fmin(double, double), pow(double, double),
    copysign(double, double), creal(complex), cimag(complex);
float sinf(float), cosf(float), fabsf(float);
extended sinl(extended);

#define SHUFFLE __builtin_shufflevector
#define CONVERT __builtin_convertvector
#define COMPLEX __builtin_complex

#include "job.h"
#include "library.h"

static double keep_high_bits(double x) {
  return BITS(double, BITS(u64, x) & 0xffffffff00000000);
}
static float keep_high_bitsf(float x) {
  union {
    float value;
    u32 bits;
  } u = {x};
  u.bits &= 0xfffff000;
  return u.value;
}
static double halve_by_exponent(double x) {
  if (fabs(x) < 1e-30)
    return 0.5 * x;
  u64 bits;
  memcpy(&bits, &x, 8);
  bits -= (u64)1 << 52;
  memcpy(&x, &bits, 8);
  return x;
}
static int exponent_bits(double x) { return BITS(u64, x) >> 52 & 0x7ff; }

__attribute__((annotate("enzyme_inactive"))) static double frozen(double x) {
  return x;
}

extern int enzyme_dup, enzyme_const, enzyme_width, enzyme_primal_return,
    enzyme_nofree;
struct two {
  double at[2];
};
struct three {
  double at[3];
};
struct recorded {
  void *tape;
  double value;
};
double __enzyme_autodiff(void *, ...);
double __enzyme_fwddiff(void *, ...);
struct two __enzyme_fwddiff_two(void *, ...);
struct three __enzyme_fwddiff_three(void *, ...);
struct recorded __enzyme_augmentfwd(void *, ...);
void __enzyme_reverse(void *, ...);
double __enzyme_fwdsplit(void *, ...);

#define ONE_LANE                                                               \
  enzyme_dup, j->x[0], j->x[1], enzyme_dup, j->o[0], j->o[1], enzyme_const, j->k
#define TWO_LANES                                                              \
  enzyme_width, 2, enzyme_dup, j->x[0], j->x[1], j->x[2], enzyme_dup, j->o[0], \
      j->o[1], j->o[2], enzyme_const, j->k

#define forward(entry, f)                                                      \
  void entry(struct job *j) {                                                  \
    *(struct two *)j->results =                                                \
        __enzyme_fwddiff_two(f, enzyme_primal_return, ONE_LANE);               \
  }
#define reverse(entry, f)                                                      \
  void entry(struct job *j) {                                                  \
    j->results[0] = __enzyme_autodiff(f, enzyme_primal_return, ONE_LANE);      \
  }
#define forward_wide(entry, f)                                                 \
  void entry(struct job *j) {                                                  \
    *(struct three *)j->results =                                              \
        __enzyme_fwddiff_three(f, enzyme_primal_return, TWO_LANES);            \
  }
#define reverse_wide(entry, f)                                                 \
  void entry(struct job *j) {                                                  \
    j->results[0] = __enzyme_autodiff(f, enzyme_primal_return, TWO_LANES);     \
  }

#define DO_REVERSE_KEEP(f)                                                     \
  if (j->step == REVERSE_KEEP)                                                 \
    __enzyme_reverse(f, enzyme_nofree, ONE_LANE, 1.0, j->tape);
#define DO_REVERSE_FREE(f)                                                     \
  if (j->step == REVERSE_FREE)                                                 \
    __enzyme_reverse(f, ONE_LANE, 1.0, j->tape);
#define DO_FORWARD_KEEP(f)                                                     \
  if (j->step == FORWARD_KEEP)                                                 \
    j->results[1] = __enzyme_fwdsplit(f, enzyme_nofree, ONE_LANE, j->tape);
#define DO_FORWARD_FREE(f)                                                     \
  if (j->step == FORWARD_FREE)                                                 \
    j->results[1] = __enzyme_fwdsplit(f, ONE_LANE, j->tape);
#define SPLIT(entry, f, replays)                                               \
  void entry(struct job *j) {                                                  \
    if (j->step == RECORD) {                                                   \
      struct recorded r = __enzyme_augmentfwd(f, ONE_LANE);                    \
      j->tape = r.tape;                                                        \
      j->results[0] = r.value;                                                 \
    }                                                                          \
    replays                                                                    \
  }
#define split_forward(entry, f) SPLIT(entry, f, DO_FORWARD_FREE(f))
#define split_reverse(entry, f) SPLIT(entry, f, DO_REVERSE_FREE(f))
#define reused_reverse(entry, f)                                               \
  SPLIT(entry, f, DO_REVERSE_KEEP(f) DO_FORWARD_FREE(f))
#define reused_forward(entry, f)                                               \
  SPLIT(entry, f, DO_FORWARD_KEEP(f) DO_REVERSE_FREE(f))

#define NESTED(entry, f, outer, inner)                                         \
  static double entry##_inner(double *x, double *dx, struct outside *o,        \
                              struct outside *shadow, const double *k) {       \
    double tangent = 0;                                                        \
    inner(f, enzyme_dup, x, dx, enzyme_dup, o, shadow, enzyme_const, k);       \
    return tangent;                                                            \
  }                                                                            \
  void entry(struct job *j) {                                                  \
    outer(entry##_inner, enzyme_dup, j->x[0], j->x[2], enzyme_dup, j->x[1],    \
          j->x[3], enzyme_dup, j->o[0], j->o[2], enzyme_dup, j->o[1], j->o[3], \
          enzyme_const, j->k);                                                 \
  }
#define forward_over_forward(entry, f)                                         \
  NESTED(entry, f, j->results[1] = __enzyme_fwddiff, tangent = __enzyme_fwddiff)
#define forward_over_reverse(entry, f)                                         \
  NESTED(entry, f, __enzyme_fwddiff, __enzyme_autodiff)
#define reverse_over_forward(entry, f)                                         \
  NESTED(entry, f, __enzyme_autodiff, tangent = __enzyme_fwddiff)
#define reverse_over_reverse(entry, f)                                         \
  NESTED(entry, f, __enzyme_autodiff, __enzyme_autodiff)
