// Datatypes other than MPI_DOUBLE, against the serial gradient.
//
// RUN: %openmpi-cc -O2 %s -o %t.openmpi -lm && %openmpi-run 1,2,4 %t.openmpi
// RUN: %mpich-cc -O0 %s -o %t.mpich -lm && %mpich-run 1,2,4 %t.mpich

#include "Inputs/harness.h"

#include <complex.h>
#include <stddef.h>

static void pass(const void *out, int outCount, MPI_Datatype outType, void *in,
                 int inCount, MPI_Datatype inType) {
  MPI_Sendrecv(out, outCount, outType, after(rank), 0, in, inCount, inType,
               before(rank), 0, WORLD, NO_STATUS);
}

/// A column goes out and a row comes in. The type is freed before the reverse sweep.
static void column(double *x, double *y) {
  MPI_Datatype type;
  MPI_Type_vector(4, 1, 2, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  pass(x + 1, 1, type, y, 4, MPI_DOUBLE);
  MPI_Type_free(&type);
}
static double column_is(Table x, Table y, int r, int i) {
  return i < 4 ? x[before(r)][1 + 2 * i] : y[r][i];
}
CASE_IN_ALL_MODES(column)

/// Each of these picks the elements 1, 2, 5 and 6.
enum { Shapes = 8 };
static MPI_Datatype shapes[Shapes];
static int shape;

static void makeShapes(void) {
  MPI_Datatype pair, spaced;
  int two[] = {2, 2}, starts[] = {1, 5};
  MPI_Aint bytes[] = {8, 40};
  MPI_Type_indexed(2, two, starts, MPI_DOUBLE, &shapes[0]);
  MPI_Type_create_hindexed(2, two, bytes, MPI_DOUBLE, &shapes[1]);
  MPI_Type_create_indexed_block(2, 2, starts, MPI_DOUBLE, &shapes[2]);
  MPI_Type_create_hindexed_block(2, 2, bytes, MPI_DOUBLE, &shapes[3]);
  MPI_Type_create_subarray(2, (int[]){2, 4}, two, (int[]){0, 1}, MPI_ORDER_C,
                           MPI_DOUBLE, &shapes[4]);
  MPI_Type_create_subarray(2, (int[]){4, 2}, two, (int[]){1, 0},
                           MPI_ORDER_FORTRAN, MPI_DOUBLE, &shapes[5]);
  MPI_Type_indexed(1, two, starts, MPI_DOUBLE, &pair);
  MPI_Type_create_hvector(2, 1, 32, pair, &shapes[6]);
  MPI_Type_create_resized(pair, 0, 32, &spaced);
  MPI_Type_contiguous(2, spaced, &pair);
  MPI_Type_dup(pair, &shapes[7]);
  for (int k = 0; k < Shapes; k++)
    MPI_Type_commit(&shapes[k]);
}

static void picked(double *x, double *y) {
  pass(x, 1, shapes[shape], y, 1, shapes[(shape + 1) % Shapes]);
  MPI_Bcast(y, 1, shapes[shape], 0, WORLD);
}
static double picked_is(Table x, Table y, int r, int i) {
  return i % 4 == 1 || i % 4 == 2 ? x[before(0)][i] : y[r][i];
}
CASE(picked)

typedef struct {
  int id;
  double position[2];
  char name[8];
  long step;
  double mass;
} Particle;
static MPI_Datatype particle;

static void makeParticle(void) {
  MPI_Type_create_struct(
      5, (int[]){1, 2, 8, 1, 1},
      (MPI_Aint[]){offsetof(Particle, id), offsetof(Particle, position),
                   offsetof(Particle, name), offsetof(Particle, step),
                   offsetof(Particle, mass)},
      (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_CHAR, MPI_LONG, MPI_DOUBLE},
      &particle);
  MPI_Type_commit(&particle);
}

static void particles(double *x, double *y) {
  Particle out[2], *in = malloc(3 * sizeof(Particle));
  for (int k = 0; k < 2; k++)
    out[k] = (Particle){k, {x[4 * k], x[4 * k + 1]}, "helium", 3, x[4 * k + 2]};
  pass(out, 2, particle, in, 3, particle);
  for (int k = 0; k < 2; k++) {
    memcpy(y + 4 * in[k].id, in[k].position, sizeof in[k].position);
    y[4 * in[k].id + 2] = in[k].mass * (double)in[k].step;
  }
  free(in);
}
static double particles_is(Table x, Table y, int r, int i) {
  return i % 4 == 3 ? y[r][i] : x[before(r)][i] * (i % 4 == 2 ? 3 : 1);
}
CASE(particles)

static void widths(double *x, double *y) {
  double complex z = x[0] + I * x[1], sum;
  MPI_Allreduce(&z, &sum, 1, MPI_C_DOUBLE_COMPLEX, MPI_SUM, WORLD);
  y[0] = creal(sum);
  y[1] = cimag(sum);
  long double wide[2] = {x[2], x[3]}, least[2];
  MPI_Allreduce(wide, least, 2, MPI_LONG_DOUBLE, MPI_MIN, WORLD);
  y[2] = (double)least[0];
  y[3] = (double)least[1];
}
static double widths_is(Table x, Table y, int r, int i) {
  double result = x[0][i];
  for (int k = 1; k < size; k++)
    result = i < 2 ? result + x[k][i] : fmin(result, x[k][i]);
  return i < 4 ? result : y[r][i];
}
CASE(widths)

/// Integers, and constants as bytes. The bytes replace active doubles.
static void constants(double *x, double *y) {
  int one = 1, count;
  MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, WORLD);
  double numbers[2] = {count, 2};
  pass(numbers, sizeof numbers, MPI_BYTE, y, N * sizeof(double), MPI_BYTE);
}
static double constants_is(Table x, Table y, int r, int i) {
  return i == 0 ? size : i == 1 ? 2 : y[r][i];
}
CASE(constants)

/// Small integers are exact in single precision.
static float single(const float *x) {
  float got[2], sum;
  pass(x, 2, MPI_FLOAT, got, 2, MPI_FLOAT);
  got[0] *= got[1];
  MPI_Reduce(got, &sum, 1, MPI_FLOAT, MPI_SUM, 0, WORLD);
  return rank == 0 ? sum : 0;
}

int main(int argc, char **argv) {
  start(&argc, &argv);
  makeShapes();
  makeParticle();
  check_column();
  check_modes_column();
  for (shape = 0; shape < Shapes; shape++)
    check_picked();
  check_particles();
  check_widths();
  check_constants();
  float x[] = {3, (float)rank}, found[2] = {0};
  __enzyme_autodiff(single, x, found);
  expect("single", "first", found[0], x[1]);
  expect("single", "second", found[1], x[0]);
  return finish();
}
