// O0 planned reverse
static double program_constant(double *x, struct outside *o, const double *k) {
  int depth = o->body->id - 1;
  double zeros[9] = {0.0}, saved = o->cells[0].value;
  o->cells[0].pointer = zeros;
  memset(x + 3, 0, (depth & 1) * sizeof(double));
  double read = cos(o->cells[0].pointer[depth]);
  o->cells[0].value = saved;
  return read * x[0];
}
