// O0 planned forward_over_reverse
static int fuel_54537;
static double f0_54537(double *p, double *q, const double *in, double a, int depth, struct outside *o, const double *k);
static double g4_54537[4], *to5_54537;
union T9_54537 { struct { double m6; }; struct { double m7; double *m8; }; };
static union T9_54537 v11_54537;
static void pass13_54537(union T9_54537 *to, const union T9_54537 *x) { *to = *x; }
static double f0_54537(double *p, double *q, const double *in, double a, int depth, struct outside *o, const double *k) {
double b = 0.7 * p[1], c = q[2] - 0.2 * a, total = 0.0;
{
if (a > 0.936 * 0.501) {
{
for (int i1 = 0, n = depth + 2; i1 < n; ++i1) {
q[1] = (q[((i1 + 1) & 3)] < 0.906 * 0.501 ? sin(in[1] * in[1] + -0.738) : p[3]);
}
}
q[1] += 0.1 * sin(fmin(p[((depth + 3) & 3)], (double)0.706 - 0.1234567));
} else {
{
u64 n2[2] = {0, 0};
n2[depth & 1] = (u64)q ^ 1;
double *r3 = (double *)(n2[depth & 1] ^ 1);
c = fmax(((double)-0.849 / (1.5 + sin(r3[((depth + 1) & 3)])) * 0.5), (0.5 * (double)-0.556 + 0.4 * c) - 0.1234567);
a = (sqrt(1.0 + exp(-(r3[((depth + 3) & 3)] * r3[((depth + 3) & 3)])) * exp(-(r3[((depth + 3) & 3)] * r3[((depth + 3) & 3)]))) - 0.9);
q[0] += 0.3 * sin(r3[((depth + 2) & 3)]);
}
p[0] += 0.1 * sin(fmax(p[3], in[((depth + 1) & 3)] - 0.1234567));
}
}
{
for (int i = 0; i < 4; ++i) g4_54537[i] = p[i] * 0.9;
to5_54537 = ((depth + 3) & 3) != 1 ? g4_54537 : q;
to5_54537[((depth + 1) & 3)] = 0.374;
to5_54537[2] = a;
c += 0.3 * sin(to5_54537[((depth + 1) & 3)]);
}
{
{
union T9_54537 v12[4]; int v12i = ((depth + 3) & 3);
int tag10 = q[3] > 0.935 * 0.501;
if (tag10) {
v11_54537.m6 = exp(-(in[((depth + 0) & 3)] * in[((depth + 0) & 3)]));
} else {
v11_54537.m7 = pow(1.2 + 0.5 * sin(o->record->x), tanh((double)o->record->y));
v11_54537.m8 = p;
}
v12[v12i].m6 = (0.1 * floor(in[3] + 0.317) + 0.8 * o->record->data[((depth + 2) & 3)]);
pass13_54537(&v12[v12i], &v11_54537);
if (tag10) {
p[((depth + 0) & 3)] = sin(v12[v12i].m6 * (0.6 * (double)0.258 - 0.3 * (double)-0.907 + 0.1) + -0.401);
v12[v12i].m6 = sin((double)o->record->y * fmin(o->record->data[((depth + 0) & 3)], b - 0.1234567) + 0.771);
o->record->x += 0.3 * sin((double)v12[v12i].m6);
} else {
v12[v12i].m7 += 0.1 * sin(fmax(o->record->data[BUCKET(v12[v12i].m7)], (double)o->record->y - 0.1234567));
v12[v12i].m8[((depth + 0) & 3)] = fmax(q[0], v12[v12i].m8[1] - 0.1234567);
c += 0.3 * sin((double)v12[v12i].m7 - (double)v12[v12i].m8[((depth + 0) & 3)]);
}
v12[v12i].m7 = log(1.1 + fabs((double)o->record->y));
v12[v12i].m8 = p;
o->record->y = (0.5f * (float)(double)o->record->y - 0.25f * o->record->y);
b += 0.3 * sin((double)v12[v12i].m7 - (double)v12[v12i].m8[BUCKET(o->record->x)]);
}
}
{
double *h14 = (double *)malloc(4 * sizeof(double));
for (int i = 0; i < 4; ++i) h14[i] = q[i] * 0.9;
q[3] = fmax(atan(h14[((depth + 1) & 3)] * c), p[1] - 0.1234567);
{
struct list h15 = {0, 0, 0};
for (int i = 0; i < 5 + depth; ++i) append(&h15, p[i & 3] * cos(p[((depth + 0) & 3)]));
q[((depth + 0) & 3)] += 0.1 * sin(((double)0.450 * cos(a)));
h14[((depth + 1) & 3)] += 0.3 * sin(h15.data[((depth + 0) & 3)]);
free(h15.data);
}
p[2] += 0.3 * sin(h14[2]);
h14 = (double *)realloc(h14, 5 * sizeof(double));
b = exp(-((0.5 * in[2] + 0.4 * h14[((depth + 3) & 3)]) * (0.5 * in[2] + 0.4 * h14[((depth + 3) & 3)])));
{
u64 n16[2] = {0, 0};
n16[depth & 1] = (u64)q | 1;
double *r17 = (double *)(n16[depth & 1] & ~(u64)7);
q[2] += 0.1 * sin((0.5 * h14[1] + 0.4 * in[((depth + 1) & 3)]));
c = (a < -0.761 * 0.501 ? q[((depth + 0) & 3)] : r17[((depth + 3) & 3)]);
c += 0.3 * sin(r17[1]);
}
p[0] += 0.3 * sin(h14[((depth + 0) & 3)]);
free(h14);
}
p[((depth + 0) & 3)] = log(1.1 + fabs(log(1.1 + fabs(a))));
return a + 0.5 * b * c + total;
}
static double program_54537(double *__restrict x,
struct outside *o, const double *k) {
fuel_54537 = 6;
double work[8]; for (int i = 0; i < 8; ++i) work[i] = x[i] * x[7 - i] + 0.1 * (double)i;
double result = f0_54537(work, work + 2, x + 1, x[7], 2, o, k) + work[1] * work[5];
 return result;
}
