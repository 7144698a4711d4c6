// What the processes of one check share.

#ifndef AD_CHECK_RUNTIME_STATE_H
#define AD_CHECK_RUNTIME_STATE_H

#include "Protocol.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/// A float that goes into the function, comes out of it, or both.
typedef struct {
  /// Null unless it lies behind a pointer.
  char *primal, *shadow;
  /// Its place in the argument; negative if further pointers lead to it.
  long index;
  int argument, kind;
  bool isInput, isOutput, isGuess;
  /// Before the call: its value, and its tangent or seed.
  double value, given;
  /// Its part in the direction that is being checked.
  double along;
  /// How far the next run moves it, or which tangent that run gets.
  double direction;
  /// What the last run left in it, and what the runs before did.
  double outcome, center, above, below, derivative;
  /// The estimate of a long step.
  double coarse;
} Cell;

enum { MaxCells = 1 << 22 };

typedef struct {
  const char *place, *function;
  int flags;
  enum CheckStep step;
  /// Whether the last run came to its end.
  bool finished;
  /// Whether all runs have been judged, and what came of it.
  bool isComplete, isUnclear, disagreed;
  /// Why there can be no verdict, and the name that the reason ends with.
  const char *obstacle, *culprit;
  /// Inputs by value come first, then memory, then outputs by value.
  long count, firstInMemory, firstOutput;
  Cell cells[MaxCells];
} Check;

/// Null in the program's own process.
static Check *check;

#endif // AD_CHECK_RUNTIME_STATE_H
