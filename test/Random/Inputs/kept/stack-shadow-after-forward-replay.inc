// O0 planned reused_forward
static int fuel_64;
static double f0_64(double *p, double *q, double a, int depth,
                    struct outside *o, const double *k);
double g1_64[4];
static double f0_64(double *p, double *q, double a, int depth,
                    struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    for (int i = 0; i < 4; ++i)
      g1_64[i] = p[i] * 0.9;
    {
      o->record->y = o->y[((depth + 2) & 3)];
      struct record r = *o->record;
      r.x = sin(r.x * b);
      r.tag ^= 1;
      *o->record = r;
    }
    p[((depth + 2) & 3)] += 0.3 * sin(g1_64[2]);
  }
  return a + 0.5 * b * c;
}
static double program_64(double *x, struct outside *o, const double *k) {
  fuel_64 = 6;
  return f0_64(x, x + 4, x[7], 2, o, k);
}
