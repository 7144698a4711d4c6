// Runs each derivative of a batch in a process of its own, compares it with the
// oracle, and prints a line: the program's name, a verdict and the details.
//
// The function that is differentiated is a program's result plus a weighted sum
// of the memory that it leaves, so the shadows of written memory carry seeds.

#define HARNESS
#include "oracle.h"

typedef long double extended;
#include "job.h"
#include "world.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

extern const trial trials[];

namespace {

using oracle::INPUTS;
using Numbers = double (*)(int input);

// Multiples of 1/64, which floats hold exactly.
double coarse(double x) { return round(64 * x) / 64; }
double zero(int) { return 0; }
double direction(int i) { return coarse(cos(2.3 * i + 0.1)); }
double otherDirection(int i) { return coarse(sin(1.1 * i + 0.7)); }
double weight(int i) { return coarse(0.9 + 0.5 * sin(0.8 * i)); }
double garbage(int) { return NAN; }

/// Whether the caller's pointers lead to one array, as at the second point.
bool overlaps = false;

/// One set of arguments, each in a block of its own as far as a program knows.
struct World {
  double x[8], data[4], pointee[4];
  float y[4];
  struct record record;
  struct body body;
  cell cells[2];
  number numbers[2];
  extended precise[2];
  struct outside outside;

  struct Slot {
    void *address;
    int size;
  } slots[INPUTS];
  int count = 0;

  template <class T>
  void add(T &scalar) {
    slots[count++] = {&scalar, sizeof(T)};
  }
  template <class T, int N>
  void add(T (&array)[N]) {
    for (T &element : array)
      add(element);
  }

  World() {
    add(x), add(y), add(data), add(pointee), add(record.x), add(record.y);
    add(body.mass), add(body.position), add(body.velocity), add(cells[0].value);
    add(numbers[0].whole), add(numbers[1].halves), add(precise);
    link();
  }

  void link() {
    outside = {y, &record, &body, cells, numbers, precise};
    record.tag = body.id = 3;
    record.data = overlaps ? body.velocity : data;
    cells[1].pointer = overlaps ? body.velocity : pointee;
  }

  double get(int i) const {
    auto [address, size] = slots[i];
    return size == 4   ? *static_cast<float *>(address)
           : size == 8 ? *static_cast<double *>(address)
                       : *static_cast<extended *>(address);
  }

  template <class Function>
  void fill(Function numbers) {
    for (int i = 0; i < count; ++i) {
      auto [address, size] = slots[i];
      if (size == 4)
        *static_cast<float *>(address) = numbers(i);
      else if (size == 8)
        *static_cast<double *>(address) = numbers(i);
      else
        *static_cast<extended *>(address) = numbers(i);
    }
  }
};

[[noreturn]] void finish() {
  fflush(stdout);
  _exit(0);
}

long heapInUse() {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

/// So that a shadow which nothing has cleared does not start as zero by luck.
__attribute__((noinline)) void dirtyStack() {
  char area[1 << 15];
  memset(area, 0x47, sizeof area);
  asm volatile("" : : "r"(area) : "memory");
}

/// One program at one point.
class Check {
public:
  Check(const trial &subject, int point) : subject(subject), point(point) {
    consultOracle();
    for (int i = 0; i < 4; ++i)
      job.x[i] = worlds[i].x, job.o[i] = &worlds[i].outside;
    job.k = constants;
  }

  /// The first run may leave tape storage with the thread; the second may not.
  void run() {
    runMode();
    long before = heapInUse();
    runMode();
    if (long growth = heapInUse() - before; growth > 0 && !leaks) {
      printf("leak %ld bytes a call\n", growth);
      finish();
    }
  }

  /// Whether the program does more to the seeds than pass them on.
  bool hasGradient() const {
    for (int i = 0; i < INPUTS; ++i)
      if (result.gradient[i] != 0)
        return true;
    return false;
  }

private:
  double input(int i) const {
    double value = sin(1.7 * i + 2.9 * point + 0.4);
    return worlds[0].slots[i].size == 4 ? float(value) : value;
  }

  void consultOracle() {
    World w;
    for (int i = 0; i < INPUTS; ++i) {
      oracle::Jet jet{input(i), direction(i), {}, {}};
      jet.gradient[i] = 1;
      oracle::store(w.slots[i].address, w.slots[i].size, jet);
    }
    oracle::Double k[4] = {constants[0], constants[1], constants[2],
                           constants[3]};
    using Program = oracle::Double (*)(void *, void *, void *);
    long before = heapInUse();
    oracle::Double value = Program(subject.oracle)(w.x, &w.outside, k);
    leaks = heapInUse() > before;
    result = oracle::load(&value, 8);
    for (int i = 0; i < INPUTS; ++i)
      memory[i] = oracle::load(w.slots[i].address, w.slots[i].size);
    // Derivatives are summed in another order, in the program's own precision.
    tolerance = oracle::usedSingle ? 2e-5 : 1e-10;
  }

  void expect(const char *what, int index, double got, double want,
              double scale) {
    if (fabs(got - want) <= tolerance * fmax(1, scale))
      return;
    printf("wrong %s %d is %.12g, not %.12g\n", what, index, got, want);
    finish();
  }

  using Row = double (oracle::Jet::*)[INPUTS];

  /// Checks a gradient, or a Hessian times `direction`, for these seeds.
  void expectAdjoints(const World &shadow, Row row, Numbers seeds) {
    double want[INPUTS], scale = oracle::steepest;
    for (int i = 0; i < INPUTS; ++i) {
      want[i] = (result.*row)[i];
      for (int j = 0; j < INPUTS; ++j)
        want[i] += seeds(j) * (memory[j].*row)[i];
      scale = fmax(scale, fabs(want[i]));
    }
    for (int i = 0; i < INPUTS; ++i)
      expect("adjoint", i, shadow.get(i), want[i], scale);
  }

  /// Checks the tangents of the memory and, as the last number, of the result.
  void expectTangents(const World &shadow, double tangent, Row row,
                      Numbers along) {
    for (int j = 0; j <= INPUTS; ++j) {
      double want = 0, scale = oracle::steepest;
      for (int i = 0; i < INPUTS; ++i) {
        double term = ((j < INPUTS ? memory[j] : result).*row)[i] * along(i);
        want += term;
        scale = fmax(scale, fabs(term));
      }
      expect("tangent", j, j < INPUTS ? shadow.get(j) : tangent, want, scale);
    }
  }

  void call(step which) {
    job.step = which;
    dirtyStack();
    subject.derivative(&job);
  }

  /// Makes the call that runs the primal, with these contents of the shadows.
  void start(Numbers first, Numbers second = zero, Numbers third = zero) {
    for (World &world : worlds)
      world.link();
    worlds[0].fill([&](int i) { return input(i); });
    worlds[1].fill(first), worlds[2].fill(second), worlds[3].fill(third);
    call(RECORD);
    for (int i = 0; i < INPUTS; ++i)
      expect("primal", i, worlds[0].get(i), memory[i].value, 1);
    if (!strstr(subject.mode, "_over_"))
      expect("primal", INPUTS, job.results[0], result.value, 1);
  }

  /// A second half may not read the caller's primal memory.
  void replay(step which, Numbers numbers) {
    worlds[0].fill(garbage);
    bool forward = which == FORWARD_KEEP || which == FORWARD_FREE;
    if (forward)
      worlds[1].link();
    worlds[1].fill(numbers);
    call(which);
    if (forward)
      expectTangents(worlds[1], job.results[1], gradient, numbers);
    else
      expectAdjoints(worlds[1], gradient, numbers);
  }

  bool is(const char *mode) const { return !strcmp(subject.mode, mode); }

  void runMode() {
    if (is("forward") || is("forward_wide")) {
      start(direction, otherDirection);
      expectTangents(worlds[1], job.results[1], gradient, direction);
      if (is("forward_wide"))
        expectTangents(worlds[2], job.results[2], gradient, otherDirection);
    } else if (is("reverse") || is("reverse_wide")) {
      start(weight, direction);
      expectAdjoints(worlds[1], gradient, weight);
      if (is("reverse_wide"))
        expectAdjoints(worlds[2], gradient, direction);
    } else if (strstr(subject.mode, "_over_")) {
      runNested();
    } else {
      runSplit();
    }
  }

  void runSplit() {
    start(zero);
    if (is("reused_reverse"))
      replay(REVERSE_KEEP, weight), replay(REVERSE_KEEP, direction);
    if (is("reused_forward"))
      replay(FORWARD_KEEP, direction), replay(FORWARD_KEEP, weight);
    if (is("split_forward") || is("reused_reverse"))
      replay(FORWARD_FREE, direction);
    else
      replay(REVERSE_FREE, weight);
  }

  /// World 1 is the inner shadow; 2 and 3 are the outer shadows of 0 and 1.
  void runNested() {
    if (is("forward_over_forward")) {
      start(direction, otherDirection, zero);
      expectTangents(worlds[3], job.results[1], curvature, otherDirection);
    } else if (is("forward_over_reverse")) {
      start(weight, direction, zero);
      expectAdjoints(worlds[1], gradient, weight);
      expectAdjoints(worlds[3], curvature, weight);
    } else if (is("reverse_over_forward")) {
      start(direction, zero, weight);
      expectAdjoints(worlds[3], gradient, weight);
      expectAdjoints(worlds[2], curvature, weight);
    } else {
      start(weight, zero, direction);
      expectAdjoints(worlds[1], gradient, weight);
      expectAdjoints(worlds[2], curvature, weight);
    }
  }

  static constexpr Row gradient = &oracle::Jet::gradient;
  static constexpr Row curvature = &oracle::Jet::curvature;
  const double constants[4] = {0.45, -0.2, 0.85, -1.05};
  const trial &subject;
  int point;
  World worlds[4];
  struct job job = {};
  oracle::Jet result, memory[INPUTS];
  double tolerance;
  bool leaks;
};

[[noreturn]] void runTrial(const trial &subject) {
  rlimit seconds = {10, 10}, none = {0, 0};
  setrlimit(RLIMIT_CPU, &seconds);
  setrlimit(RLIMIT_CORE, &none);
  dup2(STDOUT_FILENO, STDERR_FILENO);
  bool hasGradient = false;
  for (int point = 0; point < 2; ++point) {
    overlaps = point == 1;
    Check check(subject, point);
    check.run();
    hasGradient |= check.hasGradient();
  }
  puts(hasGradient ? "right" : "right, and zero");
  finish();
}

} // namespace

int main() {
  for (const trial *subject = trials; subject->name; ++subject) {
    printf("@%s ", subject->name);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0)
      runTrial(*subject);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
      return 1;
    if (WIFSIGNALED(status))
      printf("fault: %s\n", strsignal(WTERMSIG(status)));
  }
}
