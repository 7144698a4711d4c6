// O0 planned reused_forward
static int fuel_169;
static double f0_169(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k);
static double f0_169(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    struct record r = *o->record;
    r.x = sin(r.x * b);
    r.tag ^= 1;
    *o->record = r;
  }
  return a + 0.5 * b * c;
}
static double program_169(double *x, struct outside *o, const double *k) {
  fuel_169 = 6;
  return f0_169(x, x + 4, x[7], o->body->id - 1, o, k);
}
