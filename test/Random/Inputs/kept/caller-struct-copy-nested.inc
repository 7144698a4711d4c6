// O0 planned reverse_over_reverse
static int fuel_242;
static double f0_242(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k);
static double f0_242(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    {
      o->record->y = (float)(double)o->y[0];
    }
    o->record->x = sin(o->record->x * o->record->data[BUCKET(b)] + -0.206);
    struct record r = *o->record;
    r.x = sin(r.x * b);
    r.tag ^= 1;
    *o->record = r;
  }
  return a + 0.5 * b * c;
}
static double program_242(double *x, struct outside *o, const double *k) {
  fuel_242 = 6;
  return f0_242(x, x + 4, x[7], o->body->id - 1, o, k);
}
