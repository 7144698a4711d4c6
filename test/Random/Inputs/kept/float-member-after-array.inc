// O0 planned reverse
struct member_after {
  double values[4];
  float last;
};
static double program_member(double *x, struct outside *o, const double *k) {
  int depth = o->body->id - 1;
  struct member_after from[4], to[4];
  for (int i = 0; i < 4; ++i)
    from[depth].values[i] = x[i] * x[7];
  from[depth].last = (float)x[4];
  double *values = from[depth].values;
  for (int i = 0; i <= depth; ++i)
    values[i] *= x[5];
  memcpy(&to[depth].last, &from[depth].last, sizeof(float));
  return (double)to[depth].last * values[1];
}
