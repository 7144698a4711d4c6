// Os planned reverse_over_forward
static int fuel_562;
static double f0_562(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k);
union T6_562 {
  struct {
    double m4;
  };
  struct {
    float m5[4];
  };
};
NOINLINE static void pass10_562(union T6_562 *to, const union T6_562 *x) {
  *to = *x;
}
static double f0_562(double *p, double *q, double a, int depth,
                     struct outside *o, const double *k) {
  double b = 0.7 * p[1], c = q[2] - 0.2 * a;
  {
    for (double *end = q, *w2 = end + 3; w2 > end; --w2) {
      {
        {
          {
            union T6_562 v8[4];
            int v8i = ((depth + 3) & 3);
            union T6_562 v9;
            int tag7 = (*w2) < -1.182 * 0.501;
            if (tag7) {
              for (int i = 0; i < 4; ++i)
                v8[v8i].m5[i] = (float)p[i];
            } else {
              v8[v8i].m4 = (sqrt(1.0 + q[2] * q[2]) - 0.9);
            }
            pass10_562(&v9, &v8[v8i]);
            if (tag7) {
              v9.m5[((depth + 2) & 3)] = (0.5f * (float)a - 0.25f * v9.m5[3]);
              q[1] += 0.3 * sin((double)v9.m5[0]);
            } else {
              q[2] += 0.3 * sin((double)v9.m4);
            }
            v9.m4 = (0.6 * (*w2) - 0.3 * (*w2) + 0.1);
            (*w2) += 0.3 * sin((double)v9.m4);
          }
          if (q[((depth + 1) & 3)] < 1.224 * 0.501)
            goto out3;
        }
      out3:;
      }
    }
  }
  return a + 0.5 * b * c;
}
static double program_562(double *x, struct outside *o, const double *k) {
  fuel_562 = 6;
  return f0_562(x, x + 4, x[7], o->body->id - 1, o, k);
}
