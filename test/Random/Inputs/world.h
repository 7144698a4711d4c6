// The caller's memory, which every random program takes. The oracle compiles
// this with its own `double`, `float` and `extended`, of the same sizes.

#ifndef WORLD_H
#define WORLD_H

struct record {
  double x;
  int tag;
  float y;
  double *data;
};

struct body {
  double mass;
  float position[4];
  int id;
  double velocity[4];
};

union cell {
  double value;
  double *pointer;
};

union number {
  double whole;
  float halves[2];
};

// Before and after a call, cells[0] holds a value and cells[1] a pointer, and
// numbers[0] a double and numbers[1] two floats.
struct outside {
  float *y;
  struct record *record;
  struct body *body;
  union cell *cells;
  union number *numbers;
  extended *precise;
};

#endif
