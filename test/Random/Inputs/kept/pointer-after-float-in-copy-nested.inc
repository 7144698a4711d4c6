// O0 planned forward_over_reverse
static double program_halves(double *x, struct outside *o, const double *k) {
  int depth = o->body->id - 1;
  double read = o->record->data[depth] * x[0];
  struct record r = *o->record;
  r.x = sin(r.x * read);
  r.tag ^= 1;
  *o->record = r;
  return read * read;
}
