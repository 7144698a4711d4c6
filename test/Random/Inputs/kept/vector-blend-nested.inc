// O0 planned forward_over_forward
static double program_blend(double *x, struct outside *o, const double *k) {
  int depth = o->body->id - 1;
  float4 u = {(float)x[0], (float)x[1], (float)x[2], (float)x[3]};
  float4 v = {(float)x[4], (float)x[5], (float)x[6], (float)x[7]};
  int4 m = u > v;
  u = BITS(float4, (m & BITS(int4, u)) | (~m & BITS(int4, v)));
  return (double)(u[0] * u[depth] * v[1]);
}
