// Comparing derivatives with finite differences, and reporting the outcome.
//
// Every run is a fork of the program as it stands before the request. So the
// function may overwrite and free what it likes, and the program sees none of
// it.

#include "State.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define fabs __builtin_fabs
#define isfinite __builtin_isfinite

/// Leaves the comparison at once in a process that is to do a run.
#define TRY(call)                                                              \
  do {                                                                         \
    call;                                                                      \
    if (isRun)                                                                 \
      return;                                                                  \
  } while (0)

static bool isRun;
/// Seconds after which a run is taken to loop for ever; zero for no limit.
static unsigned patience;

static void waitFor(pid_t child) {
  while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
    continue;
}

/// Keeps a run from reading, writing or opening files.
static void isolate(void) {
  int nothing = open("/dev/null", O_RDWR);
  for (int stream = 0; stream < 3; ++stream)
    dup2(nothing, stream);
  if (syscall(SYS_close_range, 3, ~0U, 0) < 0)
    for (int stream = 3; stream < 1024; ++stream)
      close(stream);
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
  alarm(patience);
}

static void run(enum CheckStep step) {
  check->step = step;
  check->finished = false;
  pid_t child = fork();
  isRun = child == 0;
  if (isRun)
    isolate();
  waitFor(child);
}

static double larger(double a, double b) { return a > b ? a : b; }

static double scaleOf(const Cell *cell) {
  return cell->value == 0 ? 1 : larger(fabs(cell->value), 1e-3);
}

/// What was measured of one number: an output in forward mode, and the sum of
/// all times their seeds in reverse mode.
typedef struct {
  double derivative, estimate;
  const Cell *output;
  bool disagrees;
} Finding;

/// Runs the function `step` times the direction to either side.
static void runBothSides(double step) {
  for (int side = 0; side < 2; ++side) {
    for (long i = 0; i < check->count; ++i)
      check->cells[i].direction = (side ? -step : step) * check->cells[i].along;
    TRY(run(StepPrimal));
    for (long i = 0; i < check->count; ++i) {
      Cell *cell = &check->cells[i];
      *(side ? &cell->below : &cell->above) =
          check->finished ? cell->outcome : __builtin_nan("");
    }
  }
}

typedef struct {
  double slope, coarse;
  /// Bounds on the errors from rounding, and from curvature or a kink.
  double noise, bend;
} Estimate;

static void addOutput(Estimate *sum, Cell *cell, double factor, double step) {
  double epsilon = check->flags & CheckSingle ? 0x1p-23 : 0x1p-52;
  double slope = (cell->above - cell->below) / (2 * step);
  sum->slope += factor * slope;
  sum->coarse += factor * cell->coarse;
  sum->noise += fabs(factor * cell->center) * 8 * epsilon / step;
  sum->bend +=
      fabs(factor * (cell->above + cell->below - 2 * cell->center)) / step;
  cell->coarse = slope;
}

/// A tolerable derivative is within the error of a poor estimate, as at a kink.
typedef enum { Agrees, Tolerable, Unclear, Disagrees } Verdict;

static Verdict judge(Estimate estimate, double derivative, bool isRefined) {
  double tolerance = check->flags & CheckSingle ? 2e-3 : 1e-6;
  double allowed = tolerance * fabs(estimate.slope) + estimate.noise;
  double error = fabs(estimate.slope - derivative);
  if (error <= allowed)
    return Agrees;
  allowed += 4 * fabs(estimate.slope - estimate.coarse) + estimate.bend;
  if (!isRefined || !isfinite(allowed))
    return Unclear;
  return error <= allowed ? Tolerable : Disagrees;
}

/// Judges the last two runs. In reverse mode, `finding` has the derivative.
static Verdict judgeAll(Finding *finding, double step, bool isRefined) {
  Estimate sum = {0};
  Verdict worst = Agrees;
  for (long i = 0; i < check->count; ++i) {
    Cell *cell = &check->cells[i];
    if (!cell->isOutput)
      continue;
    if (!(check->flags & CheckForward)) {
      if (cell->given != 0)
        addOutput(&sum, cell, cell->given, step);
      continue;
    }
    Estimate own = {0};
    addOutput(&own, cell, 1, step);
    Verdict verdict = judge(own, cell->derivative, isRefined);
    if (verdict > worst)
      worst = verdict,
      *finding = (Finding){cell->derivative, own.slope, cell, false};
  }
  if (check->flags & CheckForward)
    return worst;
  finding->estimate = sum.slope;
  return judge(sum, finding->derivative, isRefined);
}

/// Differences along the cells' `along`, of which `reach` moves some input by
/// its own size. Only two steps that bear each other out can disagree.
static void compare(Finding *finding, double reach) {
  bool isSingle = check->flags & CheckSingle;
  double step = reach * (isSingle ? 1e-2 : 1e-5);
  Verdict verdict = Unclear;
  for (int attempt = 0;
       attempt < 4 && (verdict == Unclear || verdict == Tolerable); ++attempt) {
    TRY(runBothSides(step));
    verdict = judgeAll(finding, step, attempt % 2);
    step /= attempt % 2 && !isSingle ? 64 : 4;
  }
  finding->disagrees = verdict == Disagrees;
  check->isUnclear |= verdict == Unclear;
}

static void describe(char *text, size_t size, const Cell *cell) {
  bool isAlone = !cell->primal && cell->index == 0 &&
                 (cell == &check->cells[check->count - 1] || cell[1].primal ||
                  cell[1].index == 0);
  int used = isAlone ? 0
             : cell->index < 0
                 ? snprintf(text, size, "a float behind ")
                 : snprintf(text, size, "element %ld of ", cell->index);
  snprintf(text + used, size - used,
           cell->argument == CheckResult ? "the result" : "argument %d",
           cell->argument);
}

static void report(const Finding *finding, const Cell *input) {
  char text[64];
  describe(text, sizeof text, finding->output ? finding->output : input);
  check->disagreed = true;
  if (finding->output)
    dprintf(2,
            "%swarning: the derivative of '%s' disagrees with finite "
            "differences in argument %d: the tangent of %s is %.9g, but they "
            "give %.9g\n",
            check->place, check->function, input->argument, text,
            finding->derivative, finding->estimate);
  else
    dprintf(2,
            "%swarning: the derivative of '%s' disagrees with finite "
            "differences in argument %d: the gradient of %s (at %.9g) is %.9g, "
            "but they give %.9g\n",
            check->place, check->function, input->argument, text, input->value,
            finding->derivative, finding->estimate);
}

static void runDerivative(void) {
  TRY(run(StepDerivative));
  if (!check->finished)
    check->obstacle = "its derivative does not return";
  for (long i = 0; i < check->count; ++i)
    check->cells[i].derivative = check->cells[i].outcome;
}

static bool belongsTo(const Cell *cell, int argument) {
  return cell->isInput && cell->argument == argument;
}

/// Checks the part of the given direction that lies in one argument.
static void checkTangents(int argument) {
  double reach = __builtin_inf();
  const Cell *moved = NULL;
  for (long i = 0; i < check->count; ++i) {
    Cell *cell = &check->cells[i];
    cell->direction = cell->along = belongsTo(cell, argument) ? cell->given : 0;
    if (cell->along != 0 && scaleOf(cell) / fabs(cell->along) < reach)
      reach = scaleOf(cell) / fabs(cell->along), moved = cell;
  }
  if (!moved)
    return;
  TRY(runDerivative());
  Finding finding = {0};
  if (!check->obstacle)
    TRY(compare(&finding, reach));
  if (finding.disagrees)
    report(&finding, moved);
}

/// Checks the gradient of the argument's cells in [first, last), in up to
/// `parts` groups. It narrows the first that disagrees down to one cell.
static void checkGradients(int argument, long first, long last, long parts,
                           bool *found) {
  long size = (last - first + parts - 1) / parts;
  for (long from = first; from < last && !*found; from += size) {
    long to = from + size < last ? from + size : last, moved = 0;
    const Cell *only = NULL;
    Finding finding = {0};
    for (long i = 0; i < check->count; ++i) {
      Cell *cell = &check->cells[i];
      cell->along = 0;
      if (i < from || i >= to || !belongsTo(cell, argument))
        continue;
      cell->along = weight(i) * scaleOf(cell);
      finding.derivative += cell->along * cell->derivative;
      ++moved, only = cell;
    }
    if (moved)
      TRY(compare(&finding, 1));
    if (finding.disagrees && moved > 1) {
      TRY(checkGradients(argument, from, to, 2, found));
    } else if (finding.disagrees) {
      // What the shadow held before is no part of the gradient.
      double before =
          only->primal && only->center == only->value ? only->given : 0;
      finding.derivative = only->derivative - before;
      finding.estimate = finding.estimate / only->along - before;
      report(&finding, only);
      *found = true;
    }
  }
}

static void checkArgument(int argument) {
  enum { MaxGroups = 16 };
  long first = check->count, last = 0;
  for (long i = 0; i < check->count; ++i)
    if (belongsTo(&check->cells[i], argument))
      first = first < i ? first : i, last = i + 1;
  bool found = false;
  if (check->flags & CheckForward)
    checkTangents(argument);
  else if (first < last)
    checkGradients(argument, first, last, MaxGroups, &found);
}

/// Whether bytes of unknown type look like a float, not like an integer.
static bool isPlausible(double value, int kind) {
  double limit = kind == 4 ? 1e20 : 1e100;
  return fabs(value) < limit && fabs(value) > 1 / limit;
}

/// Reads memory as it is before the call, and leaves out what cannot be moved.
static int completeSurvey(void) {
  int lastArgument = 0;
  for (long i = 0; i < check->count; ++i) {
    Cell *cell = &check->cells[i];
    cell->center = cell->outcome;
    if (cell->primal) {
      cell->value = readFloat(cell->primal, cell->kind);
      cell->given = check->flags & CheckOwnSeeds && !cell->isGuess
                        ? weight(i)
                        : readFloat(cell->shadow, cell->kind);
    }
    if (cell->isGuess) {
      bool hasTangent =
          check->flags & CheckForward && isPlausible(cell->given, cell->kind);
      cell->isInput &= isPlausible(cell->value, cell->kind) ||
                       (cell->value == 0 && hasTangent);
      cell->isOutput =
          cell->center == 0 || isPlausible(cell->center, cell->kind);
    }
    cell->isInput &= isfinite(cell->value) && isfinite(cell->given);
    cell->isOutput &= isfinite(cell->center);
    if (cell->argument > lastArgument)
      lastArgument = cell->argument;
  }
  return lastArgument;
}

static void checkAll(void) {
  static const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGALRM, SIGCHLD};
  for (size_t i = 0; i < sizeof faults / sizeof *faults; ++i)
    signal(faults[i], SIG_DFL);
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  time_t begun = time(NULL);
  TRY(run(StepSurvey));
  patience = 30 + 30 * (time(NULL) - begun);
  if (!check->finished && !check->obstacle)
    check->obstacle = "it does not return, or needs a file";
  if (check->obstacle)
    return;
  int lastArgument = completeSurvey();
  if (!(check->flags & CheckForward))
    TRY(runDerivative());
  for (int argument = 0; argument <= lastArgument && !check->obstacle;
       ++argument)
    TRY(checkArgument(argument));
  if (check->isUnclear && !check->obstacle)
    check->obstacle = "finite differences are not defined here";
}

enum { SaidAgrees = 1, SaidUnchecked = 2, SaidDisagrees = 4 };

static void conclude(const Check *done, int *said) {
  if (done->disagreed) {
    *said |= SaidDisagrees;
  } else if (done->obstacle || !done->isComplete) {
    if (!(*said & SaidUnchecked))
      dprintf(2, "%swarning: the derivative of '%s' is not checked: %s%s\n",
              done->place, done->function,
              done->obstacle
                  ? done->obstacle
                  : "no process could be started, or a shadow is invalid",
              done->culprit ? done->culprit : "");
    *said |= SaidUnchecked;
  } else if (!(*said & SaidAgrees)) {
    dprintf(2,
            "%snote: the derivative of '%s' agrees with finite differences\n",
            done->place, done->function);
    *said |= SaidAgrees;
  }
}

/// Checks a request. Like `fork`, it returns in each process: with the step to
/// run, and at last in the program. `said` is what has been reported of it.
int begin(const char *place, const char *function, int flags, int *said) {
  if (check || *said & SaidDisagrees)
    return StepNone;
  int error = errno;
  Check *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (shared == MAP_FAILED) {
    dprintf(
        2, "%swarning: the derivative of '%s' is not checked: memory ran out\n",
        place, function);
    errno = error;
    return StepNone;
  }
  shared->place = place;
  shared->function = function;
  shared->flags = flags;
  pid_t child = fork();
  if (child == 0) {
    check = shared;
    checkAll();
    if (isRun)
      return (int)check->step;
    check->isComplete = true;
    _exit(0);
  }
  waitFor(child);
  conclude(shared, said);
  munmap(shared, sizeof *shared);
  errno = error;
  return StepNone;
}
