// O0 planned reverse
static int fuel_45167;
static double f0_45167(double *p, double *q, const double *in, double a, int depth, struct outside *o, const double *k);
static double f0_45167(double *p, double *q, const double *in, double a, int depth, struct outside *o, const double *k) {
double b = 0.7 * p[1], c = q[2] - 0.2 * a, total = 0.0;
{
for (int i3 = 0, n = 5; i3 < n; ++i3) {
{
if (a > 0.757 * 0.501) {
{
if (b < 1.290 * 0.501) {
} else {
p[2] = in[((depth + 3) & 3)];
}
}
} else {
{
if (c < -0.978 * 0.501) {
q[((i3 + 1) & 3)] = (0.5 * p[((depth + 0) & 3)] + 0.4 * in[1]);
} else {
}
}
}
}
{
float v4 = (0.5f * (float)(double)-0.663 - 0.25f * (float)a), row5[4];
for (int i = 0; i < 4; ++i) row5[i] = (float)p[i];
c = log(1.1 + fabs(a));
c += 0.3 * sin((double)(v4 * row5[((i3 + 3) & 3)]));
}
}
}
return a + 0.5 * b * c + total;
}
static double program_45167(double *x,
struct outside *o, const double *k) {
fuel_45167 = 6;
double work[8]; for (int i = 0; i < 8; ++i) work[i] = x[i] * x[7 - i] + 0.1 * (double)i;
double result = f0_45167(work, work + 2, x + 1, x[7], 2, o, k) + work[1] * work[5];
 return result;
}
