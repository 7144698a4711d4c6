// O0 planned reverse_over_reverse
static union number pass_words(union number n, int depth) {
  return depth ? pass_words(n, depth - 1) : n;
}
static double program_words(double *x, struct outside *o, const double *k) {
  int depth = o->body->id - 1;
  union number from, to[4];
  if (x[0] > 0)
    from.whole = x[1] * x[2];
  else
    from.halves[0] = (float)x[3], from.halves[1] = (float)(x[4] * x[5]);
  for (int i = 0; i <= depth; ++i)
    to[i] = from = pass_words(from, depth);
  return x[0] > 0 ? sin(to[depth].whole)
                  : (double)(to[depth].halves[0] * to[1].halves[1]);
}
