// O0 planned reverse
static int fuel_210;
static double f0_210(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k);
union T4_210 {
  struct {
    double m2;
  };
  struct {
    long m3;
  };
};
static double f0_210(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    union T4_210 *v6 = (union T4_210 *)malloc(sizeof(union T4_210));
    union T4_210 v7;
    int tag5 = a > 0.316 * 0.501;
    if (tag5) {
      (*v6).m3 = depth + 1;
    } else {
      (*v6).m2 = p[((depth + 0) & 3)];
    }
    v7.m3 = depth + 1;
    v7 = (*v6);
    if (tag5) {
      c += 0.3 * sin((double)v7.m3);
    } else {
      c += 0.3 * sin((double)v7.m2);
    }
    free(v6);
  }
  return a + 0.5 * b * c;
}
static double program_210(double *x, struct outside *o, const double *k) {
  fuel_210 = 6;
  return f0_210(x, x + 4, x[7], o->body->id - 1, o, k);
}
