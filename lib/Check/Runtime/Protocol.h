// The numbers that the checking code in a module and its runtime agree on.

#ifndef AD_CHECK_RUNTIME_PROTOCOL_H
#define AD_CHECK_RUNTIME_PROTOCOL_H

// NOLINTBEGIN(performance-enum-size): the runtime is C.

/// What a process is to do. Only the program's own process gets `StepNone`.
enum CheckStep { StepNone, StepSurvey, StepPrimal, StepDerivative };

enum CheckFlags {
  CheckForward = 1,
  /// The request has no seeds yet, so the check chooses some.
  CheckOwnSeeds = 2,
  /// The function computes with `float`, at least in part.
  CheckSingle = 4,
  /// It computes with nothing wider.
  CheckOnlySingle = 8,
};

/// What an access to memory moves. A float is given by its size in bytes.
enum CheckKind { KindUntyped = 0, KindPointer = 1, KindExtended = 10 };

/// The number that stands for the function's result, among its arguments.
enum { CheckResult = 0 };

// NOLINTEND(performance-enum-size)

#endif // AD_CHECK_RUNTIME_PROTOCOL_H
