// One run of the function or of its derivative, in a process of its own.

#include "State.h"

#include <sys/mman.h>
#include <unistd.h>

static long nextInput, nextTangent, nextOutput, nextSeed, nextDerivative;

static _Noreturn void giveUp(const char *obstacle, const char *culprit) {
  check->obstacle = obstacle;
  check->culprit = culprit;
  _exit(0);
}

static double readFloat(const char *address, int kind) {
  float narrow;
  double wide;
  long double extended = 0;
  __builtin_memcpy(kind == 4   ? (void *)&narrow
                   : kind == 8 ? (void *)&wide
                               : (void *)&extended,
                   address, kind);
  return kind == 4 ? narrow : kind == 8 ? wide : (double)extended;
}

static void writeFloat(char *address, int kind, double value) {
  // An input may be a constant of the program.
  static uintptr_t writable;
  uintptr_t size = getpagesize(), page = (uintptr_t)address / size * size;
  if (page != writable)
    mprotect((void *)page, size, PROT_READ | PROT_WRITE);
  writable = page;
  float narrow = (float)value;
  long double extended = value;
  __builtin_memcpy(address,
                   kind == 4   ? (void *)&narrow
                   : kind == 8 ? (void *)&value
                               : (void *)&extended,
                   kind);
}

/// Numbers in [0.5, 1.5) without a pattern, so that errors do not cancel.
static double weight(long index) {
  return 0.5 + (double)((uint32_t)index * 2654435761U) / 0x1p32;
}

static Cell *addCell(int argument) {
  if (check->count == MaxCells)
    giveUp("it has more than four million inputs and outputs", "");
  Cell *cell = &check->cells[check->count];
  cell->argument = argument;
  if (check->count++ && cell[-1].argument == argument && !cell[-1].primal)
    cell->index = cell[-1].index + 1;
  return cell;
}

/// Gives the value to use in place of an input.
double input(int argument, double value) {
  if (check->step == StepSurvey) {
    Cell *cell = addCell(argument);
    cell->isInput = true;
    cell->value = value;
    check->firstInMemory = check->count;
  }
  double direction = check->cells[nextInput++].direction;
  return check->step == StepPrimal && direction != 0 ? value + direction
                                                     : value;
}

/// The same for its tangent.
double tangent(double given) {
  Cell *cell = &check->cells[nextTangent++];
  if (check->step == StepSurvey)
    cell->given = given;
  return check->step == StepDerivative ? cell->direction : given;
}

/// Sets up memory, before the call.
void start(void) {
  for (long i = check->firstInMemory; i < check->firstOutput; ++i) {
    Cell *cell = &check->cells[i];
    if (check->step == StepPrimal && cell->direction != 0)
      writeFloat(cell->primal, cell->kind, cell->value + cell->direction);
    if (check->step != StepDerivative)
      continue;
    if (check->flags & CheckForward && cell->isInput)
      writeFloat(cell->shadow, cell->kind, cell->direction);
    else if (check->flags & CheckOwnSeeds && !cell->isGuess)
      writeFloat(cell->shadow, cell->kind, cell->given);
  }
}

/// Gives the seed to use for the next output. Seeds come before the call, so
/// the survey keeps them at the far end until it knows the outputs.
double seed(double given) {
  if (check->flags & CheckOwnSeeds)
    given = weight(nextSeed);
  if (check->step == StepSurvey && nextSeed < MaxCells)
    check->cells[MaxCells - 1 - nextSeed].coarse = given;
  ++nextSeed;
  return given;
}

double output(int argument, double value) {
  if (check->step == StepSurvey) {
    if (!nextOutput)
      check->firstOutput = check->count;
    Cell *cell = addCell(argument);
    if (!nextOutput)
      cell->index = 0;
    cell->isOutput = true;
    cell->given = check->cells[MaxCells - 1 - nextOutput].coarse;
  }
  long index = check->firstOutput + nextOutput++;
  if (index >= check->count)
    giveUp("the size of its result depends on its inputs", "");
  return check->cells[index].outcome = value;
}

/// Takes the tangent of the next output, or the adjoint of the next input.
double derivative(double value) {
  long index =
      (check->flags & CheckForward ? check->firstOutput : 0) + nextDerivative++;
  if (index < check->count)
    check->cells[index].outcome = value;
  return value;
}

/// Reads memory after the call, and ends the process.
void finish(void) {
  if (check->step == StepSurvey && !nextOutput)
    check->firstOutput = check->count;
  for (long i = check->firstInMemory; i < check->firstOutput; ++i) {
    Cell *cell = &check->cells[i];
    cell->outcome =
        readFloat(check->step == StepDerivative ? cell->shadow : cell->primal,
                  cell->kind);
  }
  check->finished = true;
  _exit(0);
}

/// Ends the process before an exception can reach the program's own code.
void abandon(void) { _exit(0); }
