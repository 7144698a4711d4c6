// O0 planned forward_wide
static int fuel_191;
static double f0_191(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k);
union T6_191 {
  struct {
    double m2;
    double m3;
  };
  struct {
    double *m4;
    long m5;
  };
};
NOINLINE static union T6_191 pass10_191(union T6_191 x) { return x; }
static double f0_191(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    switch (2 + 2 * (depth & 1)) {
    case 2:;
      {
        union T6_191 v8;
        union T6_191 *v9 = (union T6_191 *)malloc(sizeof(union T6_191));
        int tag7 = q[2] > 0.881 * 0.501;
        if (tag7) {
          v8.m2 = q[((depth + 3) & 3)];
          v8.m3 = c;
        } else {
          v8.m4 = p;
          v8.m5 = depth + 1;
        }
        (*v9) = pass10_191(v8);
        if (tag7) {
          a += 0.3 * sin((double)(*v9).m2 - (double)(*v9).m3);
        } else {
          p[((depth + 0) & 3)] +=
              0.3 * sin((double)(*v9).m4[2] - (double)(*v9).m5);
        }
        free(v9);
      }
      break;
    default:;
      break;
    case 1:;
    case 0:;
      break;
    }
  }
  return a + 0.5 * b * c;
}
static double program_191(double *x, struct outside *o, const double *k) {
  fuel_191 = 6;
  return f0_191(x, x + 2, x[7], 2, o, k);
}
