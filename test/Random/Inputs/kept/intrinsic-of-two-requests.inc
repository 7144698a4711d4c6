// O1 everything reverse
static int fuel_2269;
static double f0_2269(double *p, double *q, const double *in, double a, int depth, struct outside *o, const double *k);
static double f0_2269(double *p, double *q, const double *in, double a, int depth, struct outside *o, const double *k) {
double b = 0.7 * p[1], c = q[2] - 0.2 * a, total = 0.0;
{
extended e[2] = {(extended)q[0], (extended)c};
for (int i = 0; i <= depth; ++i) o->precise[i & 1] = sinl(o->precise[0] * e[1]) + 0.25L * o->precise[1];
memmove(o->precise, e + 1, sizeof(extended));
p[3] += 0.3 * sin((double)(o->precise[0] - e[1] / 3.0L));
}
{
double keys[4]; for (int i = 0; i < 4; ++i) keys[i] = q[i] + 0.0137 * (double)i;
qsort(keys, 4, sizeof(double), ascending);
a += 0.3 * sin(keys[0] - 0.5 * keys[2]);
}
return a + 0.5 * b * c + total;
}
static double program_2269(double *__restrict x,
struct outside *o, const double *k) {
fuel_2269 = 6;
return f0_2269(x, x + 4, x + 1, x[7], o->body->id - 1, o, k);
}
