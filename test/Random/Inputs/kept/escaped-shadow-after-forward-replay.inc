// O0 planned reused_forward
static double program_escaped(double *x, struct outside *o, const double *k) {
  int depth = o->body->id - 1;
  double local[4], *block = (double *)malloc(32), saved = o->cells[0].value;
  for (int i = 0; i < 4; ++i)
    local[i] = sin(x[i]), block[i] = x[i] * x[7 - i];
  o->cells[0].pointer = x[0] > 0 ? local : block;
  memset(x + 3, 0, (depth & 1) * sizeof(double));
  double read = o->cells[0].pointer[depth] * local[depth] * block[depth];
  o->cells[0].value = saved;
  free(block);
  return read;
}
