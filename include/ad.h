/* Derivatives of C functions, with types that the compiler checks.
 *
 * Build with -fpass-plugin=ADPlugin.so. Each `f` must be named in the call, and
 * `data` is passed to it as it is and has no derivative. See docs/headers.md.
 */

#ifndef AD_H
#define AD_H

#include <stddef.h>
#include <stdlib.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The plugin replaces these. The names leave a program free to declare Enzyme's
 * own in any way. */
void __enzyme_autodiff_ad(void *, ...);
void __enzyme_fwddiff_ad(void *, ...);
double __enzyme_fwddiff_ad_scalar(void *, ...);
double __enzyme_autodiff_ad_value(void *, ...);
void __enzyme_ad_release_cache(void);
extern int ad_const_ __asm__("enzyme_const");
extern int ad_dup_ __asm__("enzyme_dup");
extern int ad_primal_ __asm__("enzyme_primal_return");

/* On a function or a global: it carries no derivative. */
#define AD_INACTIVE __attribute__((annotate("enzyme_inactive")))

#define AD_INLINE_ static inline __attribute__((always_inline, unused))

/* A function from n numbers to one, and one from n numbers to m. */
typedef double ad_objective(const double *x, size_t n, void *data);
typedef void ad_map(const double *x, size_t n, double *y, size_t m, void *data);

/* Gives x, with derivative zero. */
AD_INACTIVE __attribute__((unused)) static inline double
ad_stop_gradient(double x) {
  return x;
}

/* In the body of a loop: reverse mode keeps about `bytes` bytes of snapshots
 * for that loop and runs its iterations again, instead of taping them all. */
__attribute__((annotate("enzyme_function_like=ad_checkpoint"),
               unused)) static inline void
ad_checkpoint(size_t bytes) {
  (void)bytes;
}

/* Frees the tape storage that this thread keeps between derivatives. */
AD_INLINE_ void ad_release_cache(void) { __enzyme_ad_release_cache(); }

/* Gives f'(x). */
AD_INLINE_ double ad_derivative(double (*f)(double), double x) {
  return __enzyme_fwddiff_ad_scalar((void *)f, ad_dup_, x, 1.0);
}

AD_INLINE_ void ad_clear_(double *x, size_t n) {
  for (size_t i = 0; i < n; ++i)
    x[i] = 0;
}

/* Gives f(x), and writes its n partial derivatives to `gradient`. */
AD_INLINE_ double ad_gradient(ad_objective *f, const double *x, size_t n,
                              void *data, double *gradient) {
  ad_clear_(gradient, n);
  return __enzyme_autodiff_ad_value((void *)f, ad_primal_, ad_dup_, x, gradient,
                                    ad_const_, n, ad_const_, data);
}

/* Writes f(x) to `y`, and its derivative along `dx` to `dy`. */
AD_INLINE_ void ad_jvp(ad_map *f, const double *x, size_t n, double *y,
                       size_t m, void *data, const double *dx, double *dy) {
  ad_clear_(dy, m);
  __enzyme_fwddiff_ad((void *)f, ad_dup_, x, dx, ad_const_, n, ad_dup_, y, dy,
                      ad_const_, m, ad_const_, data);
}

/* Writes f(x) to `y`, and the gradient of the sum of seed[i] * y[i] to `dx`.
 * The seed is used up: its content afterwards is unspecified. */
AD_INLINE_ void ad_vjp(ad_map *f, const double *x, size_t n, double *y,
                       size_t m, void *data, double *seed, double *dx) {
  ad_clear_(dx, n);
  __enzyme_autodiff_ad((void *)f, ad_dup_, x, dx, ad_const_, n, ad_dup_, y,
                       seed, ad_const_, m, ad_const_, data);
}

/* Writes the derivative of y[i] by x[j] to jacobian[i * n + j]. Calls f once
 * for each of the fewer of n and m. Gives 0, or -1 if memory ran out. */
AD_INLINE_ int ad_jacobian(ad_map *f, const double *x, size_t n, size_t m,
                           void *data, double *jacobian) {
  double *y = (double *)calloc(2 * m + n + 1, sizeof(double));
  if (!y)
    return -1;
  double *dy = y + m, *dx = dy + m;
  for (size_t i = 0; m < n && i < m; ++i) {
    ad_clear_(y, 2 * m);
    dy[i] = 1;
    ad_vjp(f, x, n, y, m, data, dy, jacobian + i * n);
  }
  for (size_t j = 0; m >= n && j < n; ++j) {
    ad_clear_(y, m);
    dx[j] = 1;
    ad_jvp(f, x, n, y, m, data, dx, dy);
    dx[j] = 0;
    for (size_t i = 0; i < m; ++i)
      jacobian[i * n + j] = dy[i];
  }
  free(y);
  return 0;
}

#undef AD_INLINE_

#ifdef __cplusplus
}
#endif

#endif /* AD_H */
