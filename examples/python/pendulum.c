// A damped pendulum, and its misfit to observations. fit_pendulum.py fits it.

#include <math.h>

typedef struct {
  double stiffness, damping, start;
} Parameters;

/// Writes the pendulum's angle at `n` times, `dt` apart.
void simulate(const Parameters *p, double dt, int n, double *angles) {
  enum { substeps = 20 };
  double angle = p->start, speed = 0, h = dt / substeps;
  for (int i = 0; i < n; i++) {
    angles[i] = angle;
    for (int step = 0; step < substeps; step++) {
      speed -= h * (p->stiffness * sin(angle) + p->damping * speed);
      angle += h * speed;
    }
  }
}

/// The mean squared difference between the model and `observed`.
double misfit(const Parameters *p, double dt, int n, const double *observed) {
  double angles[n];
  simulate(p, dt, n, angles);
  double sum = 0;
  for (int i = 0; i < n; i++)
    sum += (angles[i] - observed[i]) * (angles[i] - observed[i]);
  return sum / n;
}
