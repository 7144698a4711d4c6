// The directions of a wide request run in the lanes of vectors, through loops
// and branches, and give what one request per direction gives.
// RUN: env MLIR_AD_OPTIONS=dump-differentiated %clang -O0 -I%cases -fpass-plugin=%plugin %s -lm -o %t 2>&1 | FileCheck %s
// RUN: %t
// RUN: %clang -O2 -I%cases -fpass-plugin=%plugin %s -lm -o %t && %t

#include "check.h"

extern int enzyme_width, enzyme_dupv;
void __enzyme_fwddiff(void *, ...), __enzyme_autodiff(void *, ...);

enum { WIDTH = 3, INPUTS = 4, OUTPUTS = 2 };

// CHECK-DAG: scf.for {{.*}}vector<3xf64>
// CHECK-DAG: scf.while {{.*}}vector<3xf64>
// CHECK-DAG: scf.if {{.*}}vector<3xf64>
// CHECK-DAG: arith.mulf {{.*}}vector<3xf32>
static void orbit(const double *p, double *out, int steps) {
  double x = p[0], y = p[1];
  for (int i = 0; i < steps; i++) {
    double next = x + 0.1 * (y - p[2] * x * x);
    if (x > y)
      y -= 0.1 * sin(x * p[3]) * y;
    else
      y = (float)y * cosf((float)x);
    x = next;
  }
  while (x * x + y * y < 9) {
    x = 1.3 * x + 0.1 * y * y;
    y = fmax(y * p[2], -y * x);
  }
  out[0] = x;
  out[1] = y * x;
}

static void seed(double *values, int count) {
  for (int i = 0; i < count; i++)
    values[i] = sin(1 + 3 * i);
}

int main(void) {
  double p[INPUTS] = {0.4, 0.9, 0.3, 1.7}, out[OUTPUTS];
  double in[WIDTH][INPUTS], tangents[WIDTH][OUTPUTS];
  double seeds[WIDTH][OUTPUTS], gradients[WIDTH][INPUTS] = {0};
  int steps = (int)opaque(20);
  seed((double *)in, WIDTH * INPUTS);
  seed((double *)seeds, WIDTH * OUTPUTS);
  __enzyme_fwddiff(orbit, enzyme_width, WIDTH, enzyme_dupv, sizeof *in, p, in,
                   enzyme_dupv, sizeof *tangents, out, tangents, steps);
  __enzyme_autodiff(orbit, enzyme_width, WIDTH, enzyme_dupv, sizeof *in, p,
                    gradients, enzyme_dupv, sizeof *seeds, out, seeds, steps);
  seed((double *)seeds, WIDTH * OUTPUTS);
  for (int lane = 0; lane < WIDTH; lane++) {
    double tangent[OUTPUTS], gradient[INPUTS] = {0};
    __enzyme_fwddiff(orbit, p, in[lane], out, tangent, steps);
    __enzyme_autodiff(orbit, p, gradient, out, seeds[lane], steps);
    for (int i = 0; i < OUTPUTS; i++)
      CHECK_CLOSE(tangents[lane][i], tangent[i], 1e-5);
    for (int i = 0; i < INPUTS; i++)
      CHECK_CLOSE(gradients[lane][i], gradient[i], 1e-5);
  }
}
