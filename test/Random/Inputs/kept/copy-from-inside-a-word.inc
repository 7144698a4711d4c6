// O0 everything forward_over_reverse
static double program_inside(double *x, struct outside *o, const double *k) {
  double *p = o->record->data;
  for (int i = 0; i < 4; ++i) {
    struct body r = *o->body;
    r.position[0] = (float)sin(r.mass * x[i]);
    *o->body = r;
    p[(i + 2) & 3] = 0.65;
  }
  return x[0] * p[1];
}
