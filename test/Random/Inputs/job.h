// What the harness and the requests for one program's derivative share.

#ifndef JOB_H
#define JOB_H

// The steps of the split modes.
enum step { RECORD, REVERSE_KEEP, REVERSE_FREE, FORWARD_KEEP, FORWARD_FREE };

// Set 0 of `x` and `o` is the primal, and the others are shadows.
struct job {
  double *x[4];
  struct outside *o[4];
  const double *k;
  enum step step;
  void *tape;
  // The value, then a tangent per lane.
  double results[3];
};

struct trial {
  const char *name, *mode;
  void (*derivative)(struct job *);
  // The same program, compiled with oracle.h.
  void *oracle;
};

#endif
