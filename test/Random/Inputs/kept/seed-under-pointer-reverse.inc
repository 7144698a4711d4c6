// O0 planned reverse_over_reverse
static double program_seed_backwards(double *x, struct outside *o, const double *k) {
  int depth = o->body->id - 1;
  double saved = o->cells[0].value;
  o->cells[0].pointer = x;
  memset(x + 3, 0, (depth & 1) * sizeof(double));
  double read = sin(o->cells[0].pointer[depth] * saved);
  o->cells[0].value = saved * read;
  return read;
}
