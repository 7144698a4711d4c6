// O0 planned reused_forward
static int fuel_39;
static double f0_39(double *p, double *q, double a, int depth,
                    struct outside *o, const double *k);
static double f0_39(double *p, double *q, double a, int depth,
                    struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    struct list h1 = {0, 0, 0};
    for (int i = 0; i < 5 + depth; ++i)
      append(&h1, q[i & 3] * cos(q[0]));
    p[((depth + 1) & 3)] += 0.3 * sin(h1.data[0]);
    free(h1.data);
  }
  return a + 0.5 * b * c;
}
static double program_39(double *x, struct outside *o, const double *k) {
  fuel_39 = 6;
  return f0_39(x, x + 4, x[7], 2, o, k);
}
