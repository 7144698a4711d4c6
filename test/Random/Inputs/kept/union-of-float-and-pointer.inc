// O0 planned reverse
static int fuel_155;
static double f0_155(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k);
union T3_155 {
  struct {
    float m1;
  };
  struct {
    double *m2;
  };
};
static void pass7_155(union T3_155 *to, const union T3_155 *x) { *to = *x; }
static double f0_155(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    union T3_155 v5[4];
    int v5i = ((depth + 0) & 3);
    union T3_155 v6;
    int tag4 = p[BUCKET(c)] < 0.289 * 0.501;
    if (tag4) {
      v5[v5i].m1 = ((float)b * cosf((float)p[3]));
    } else {
      v5[v5i].m2 = p;
    }
    pass7_155(&v6, &v5[v5i]);
    if (tag4) {
      q[BUCKET(a)] += 0.3 * sin((double)v6.m1);
    } else {
      q[((depth + 2) & 3)] += 0.3 * sin((double)v6.m2[2]);
    }
  }
  return a + 0.5 * b * c;
}
static double program_155(double *x, struct outside *o, const double *k) {
  fuel_155 = 6;
  return f0_155(x, x + 4, x[7], 2, o, k);
}
