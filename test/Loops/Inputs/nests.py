"""Prints a C program of random loop nests, whose indices just meet or just miss each other.

Reverse mode may fuse such loops, read their memory again, tape it once for many reads, or checkpoint
them. Forward mode does none of that, and is the reference. Both may run a loop in lock step, and must
leave memory as a plain call does.

    nests.py FIRST_SEED COUNT
"""

import random
import sys

SWAP = "{ double *c = a; a = b; b = c; }"
DRIVER = r"""
enum { SIZE = 2400, PAD = 8 };
typedef double Function(double *, double *, int, int);
typedef double Derivative(double *, double *, double *, double *, int, int);
static int failures;

static double dot(const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < 2 * SIZE; ++i)
    sum += a[i] * b[i];
  return sum;
}

/* The seeds times the tangents are the adjoints times the direction. */
static void check(int seed, Function *f, Derivative *forward, Derivative *reverse, int hasValue) {
  static const int sizes[][2] = {{5, 4}, {3, 6}, {1, 1}, {4, 0}, {0, 3}, {7, 2}};
  for (int run = 0; run < 12; ++run) {
    int n = sizes[run / 2][0], m = sizes[run / 2][1], y = PAD + (run % 2 ? run / 4 : SIZE);
    double plain[2 * SIZE], memory[2][2 * SIZE], direction[2 * SIZE], seeds[2 * SIZE], shadows[2][2 * SIZE];
    for (int i = 0; i < 2 * SIZE; ++i) {
      plain[i] = memory[0][i] = memory[1][i] = drand48();
      direction[i] = shadows[0][i] = drand48();
      seeds[i] = shadows[1][i] = drand48();
    }
    double value = f(plain + PAD, plain + y, n, m);
    double slope = forward(memory[0] + PAD, shadows[0] + PAD, memory[0] + y, shadows[0] + y, n, m);
    double given = reverse(memory[1] + PAD, shadows[1] + PAD, memory[1] + y, shadows[1] + y, n, m);
    double want = slope + dot(seeds, shadows[0]), got = dot(direction, shadows[1]);
    if (!(fabs(got - want) <= 1e-10 * (1 + fabs(want))) || (hasValue && given != value) ||
        memcmp(plain, memory[0], sizeof plain) || memcmp(plain, memory[1], sizeof plain)) {
      printf("seed %d, run %d: %.17g, expected %.17g\n", seed, run, got, want);
      ++failures;
      return;
    }
  }
}
"""


class Nest:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.seed = seed
        self.pick = self.random.choice
        self.integer = self.pick(["int", "int", "long", "unsigned long"])
        self.style = self.pick(["rows", "any", "grid", *["scratch", "products", "flat"] * 2, *["columns"] * 3])
        self.has_value = self.chance(0.5)

    def chance(self, share):
        return self.random.random() < share

    def mostly(self, usual, *others):
        return usual if self.chance(0.85) else self.pick(others)

    def index(self, writes):
        if self.style == "rows":
            return self.mostly("(i + 1) * m + j" if writes else "i * m + j", "i * m + j", "i * m + j + 1", "j", "i + j")
        if self.style == "scratch":
            return self.mostly("j", "j + 1", "m - 1 - j", "0", "i", "j - 1")
        return self.pick(["j", "i", "i + j", "i * m + j", "j * n + i", "m - j", "2 * j", "1"])

    def read(self):
        array = self.pick("aabx" if self.chance(0.9) else "y")
        return f"{array}[{self.index(False)}]"

    def loop(self, body):
        if self.chance(0.15):
            body = f"if ({self.pick(['m > 2', 'j != 1', 'i > 0', 'j < i', 'x[j] > 0.3'])}) {body}"
        if self.chance(0.1):
            return f"for (long j = (long)m - 1; j >= 0; --j) {body}"
        lower, upper = self.mostly("0", "1", "i", "i + 1"), self.mostly("m", "m + 1", "n", "i", "2")
        return f"for ({self.integer} j = {lower}; j < {upper}; j += {self.mostly(1, 1, 2)}) {body}"

    def product(self):
        """A nest that reads its elements many times, and mostly writes elsewhere."""
        indices = ["j", "k", "j + k", "k - j", "m - j", "k * m + j", "j * n + k", "2 * j + k", "i + j", "i", "3"]
        indices += ["(j + k) % 3", "j * k", "order[j]", "order[k] + j", "order[j + k]", "j / 2 + k"]
        reads = [f"{self.mostly('a', 'b', 'x', 'y')}[{self.pick(indices)}]" for _ in range(2)]
        term = f"sin({reads[0]} * {reads[1]})"
        target = self.mostly(self.pick(["b[k]", "b[j]", "s"]), "a[k]", "a[m + k]", "a[n + m + j]", "y[k]", "a[-1]")
        inner = self.loop(f"{target} += {term};")
        if self.chance(0.3):
            lower, upper = self.pick([("k + 1", "m"), ("0", "k"), ("k", "k + 2"), ("0", "order[k]"), ("0", "order[1]")])
            inner = f"for ({self.integer} j = {lower}; j < {upper}; ++j) {target} += {term};"
        if self.chance(0.15):
            inner = f"if ({self.pick(['k != 0', 'x[k] > 0.5', 'k > i'])}) {{ {inner} }}"
        inner += self.mostly("", "order[k] = (order[k] + 1) % 4;", "if (s > 5) break;", "a[k] *= x[k];", SWAP)
        after = self.pick([SWAP, SWAP, "memcpy(a, b, m * sizeof *a);", "for (int j = 0; j < m; ++j) a[j] = sin(b[j]);"])
        after += self.mostly("", "a = b;", "a = b + 1;", "if (s > 1) b = a;", "order[i] = 2;")
        return f"for ({self.integer} k = 0; k < {self.pick('nm')}; ++k) {{ {inner} }} s += b[1] * a[2]; {after}"

    def columns(self):
        """Sums down columns, which may run in lock step unless one column changes what another reads."""
        inner = ["k * w + j", "k * m + j", "j + k", "k * w + w - j", "order[k] * m + j", "k", "j", "i + k"]

        def read(indices):
            return f"{self.mostly(self.pick('xxa'), 'b', 'y')}[{self.pick(indices)}]"

        def between():
            own = self.mostly("j", "j + 1", "j - 1", "1", "w - j")
            return self.pick(
                [
                    "",
                    f"u = {read([own])};",
                    f"u = sin(u + t); t = t > 0.4 ? t : {read([own])};",
                    f"{self.mostly('b', 'a', 'y')}[{own}] {self.pick(['=', '+='])} sin(t);",
                    f"s {self.mostly('+=', '= 0.5 * s +')} sin(t * u) / w;",
                    f"if ({self.pick(['j % 3', 't > 0.5', 'm > 2'])}) b[{own}] = cos(u * t);",
                ]
            )

        def nest():
            term = f"0.1 * {read(inner[:5])} * {self.pick([read(inner), read(inner), 'u', 'x[1]'])}"
            body = self.mostly(
                f"t += {term};",
                f"t = 0.5 * t + {term};",
                f"{{ double c = t; t = u + {term}; u = c; }}",
                f"b[j] += {term};",
                f"b[j + k] += {term};",
                f"s += {term} / w;",
            )
            if self.chance(0.3):
                step = self.pick(["v * z", "2 * z * v - o", "v * z / (k + 1)", "z / (1 + v * v)", "v * u + z"])
                body = f"{{ t += {read(inner)} * v; double c = {step}; o = v; v = c; }}"
            if self.chance(0.2):
                body = f"if ({self.pick(['k != 1', 'x[k] > 0.3', 'j > k', 'm > 2'])}) {body}"
            upper = self.mostly(self.pick("nm"), "i", "j % 3", "order[1]")
            loop = f"for ({self.integer} k = {self.mostly(0, 1)}; k < {upper}; ++k) {body}"
            around = self.pick(["for (int l = 0; l < n; ++l)", "if (n > m)", "if (j > 2)"])
            return f"{around} {loop}" if self.chance(0.25) else loop

        body = " ".join(between() + nest() for _ in range(self.pick([1, 1, 2]))) + between() + between()
        header = self.mostly(
            f"{self.integer} j = 0; j < w; ++j", "long j = w - 1; j >= 0; --j", "int j = i; j < w; ++j"
        )
        after = self.pick(["", SWAP, "s += b[1] * b[w / 2];"])
        return (
            f"{{ {self.integer} w = {self.pick(['40 * n', 'n + m'])}; "
            f"for ({header}) {{ double t = 0, u = 0.5, z = (j + 1.0) / (w + 2), v = z, o = 1; "
            f"{body} {self.mostly('s += t * u / w;', '', '')} }} {after} }}"
        )

    def relaxation(self):
        """Sweeps a grid in place, whose rows may overlap."""
        near = ["c - 1", "c + 1", "c - 2", "c + w", "c - w", "c + w + 1", "c - w - 1"]
        terms = [f"{self.mostly('a', 'b', 'y', 'x')}[{each}]" for each in self.random.sample(near, 4)]
        header = self.pick(["long j = 0; j < n + 4; ++j", "long j = n + 3; j >= 0; --j"])
        return (
            f"for (long k = 1, w = {self.pick(['n + 6', 'm + 2', 'n + 4'])}; k < m; ++k) for ({header}) "
            f"{{ long c = k * w + j; {self.mostly('a', 'y')}[c] = 0.2 * ({' + '.join(terms)}) + x[c]; }} "
            "s += a[n + 7] * a[m + 4];"
        )

    def statement(self):
        if self.style == "grid":
            return self.relaxation()
        if self.style == "columns":
            return self.columns()
        if self.style == "products":
            return self.product()
        term = f"sin({self.read()} * {self.read()})"
        if self.chance(0.35):
            return self.loop(f"s += {term};")
        target = self.mostly(self.pick("ab"), "a", "y")
        return self.loop(f"{target}[{self.index(True)}] {self.pick(['=', '+='])} {term};")

    def fill(self, array):
        if self.chance(0.2):
            return f"memcpy({array}, x + i, ({self.mostly('m', 'n', '2')}) * sizeof *x);"
        if self.chance(0.15):
            return f"{array}[0] = x[i]; for (int j = 1; j < m; ++j) {array}[j] = {array}[j - 1] * x[j];"
        return self.loop(f"{array}[{self.mostly('j', 'm - 1 - j', 'j + 1')}] = x[i + j] * x[j];")

    def flat(self):
        """One long loop, whose terms may be at a singular point that leaves their derivative zero."""
        indices = ["i", "i + 1", "i + 2", "i - 1", "0", "m", "i + m", "order[i % 16]"]
        body = []
        for _ in range(self.random.randint(1, 3)):
            u, v, w = (f"{self.mostly(self.pick('xxa'), 'y')}[{self.pick(indices)}]" for _ in range(3))
            term = self.pick(
                [f"sin({u} * {v})", f"sqrt(pow({u} - {v}, 2)) * {w}", f"pow({u} - {v}, 3) / (1 + {w} * {w})"]
            )
            target = self.mostly("s +=", "s = s * x[1] +", "b[i] +=", "b[0] +=", "a[i + 1] = 1 + 0.01 *")
            test = self.mostly("", "if (i != m) ", "if (x[i] > 0.4) ", "if (i % 2 && n > 3) ")
            body.append(f"{test}{target} {term};")
        return f"for ({self.integer} i = 1; i < n * (m + 6); ++i) {{ {' '.join(body)} }} s += b[0] * b[2];"

    def outer(self):
        if self.style == "flat":
            return self.flat()
        body = ["ad_checkpoint(0);"] * self.chance(0.25)
        body += [self.fill(array) for array in "ab" if self.style == "scratch" and self.chance(0.95)]
        body += [self.statement() for _ in range(self.random.randint(1, 3))]
        if self.chance(0.1):
            body.append(self.pick(["s *= 0.9;", "if (s > 6) break;", SWAP]))
        return f"for ({self.integer} i = 0; i < n; ++i) {{\n    " + "\n    ".join(body) + "\n  }"

    def program(self):
        on_heap = self.chance(0.5)
        lines = [
            f"{self.integer} n = rows, m = columns;",
            "double *p = malloc(8 * SIZE), *q = malloc(8 * SIZE);" if on_heap else "double p[SIZE], q[SIZE];",
            "double s = 0, *a = p + PAD, *b = q + PAD;",
            "int order[16]; for (int j = 0; j < 16; ++j) order[j] = (j * 3 + rows) % 4;",
            "for (int j = 0; j < SIZE; ++j) p[j] = x[j % 7], q[j] = x[j % 5] * x[0];",
            *(self.outer() for _ in range(self.mostly(1, 2))),
            self.pick(["", "", "", "y[0] = s;", "y[1] += s * x[2];", "s += a[1] * b[0];", "a[1] = 0; s += a[m];"]),
            "free(p), free(q);" * on_heap,
            f"return {self.mostly('s', 's * s', 's * x[1]', 's / (n + 1)')};",
        ]
        name, operands = f"f{self.seed}", "enzyme_dup, x, dx, enzyme_dup, y, dy, enzyme_const, n, enzyme_const, m"
        parameters = "double *x, double *dx, double *y, double *dy, int n, int m"
        reverse = (
            f"return __enzyme_autodiff_value((void *){name}, enzyme_primal_return, {operands});"
            if self.has_value
            else f"__enzyme_autodiff((void *){name}, {operands}); return 0;"
        )
        return (
            f"static double {name}(double *x, double *y, int rows, int columns) {{\n  " + "\n  ".join(lines) + "\n}\n"
            f"static double {name}_forward({parameters}) {{ return __enzyme_fwddiff((void *){name}, {operands}); }}\n"
            f"static double {name}_reverse({parameters}) {{ {reverse} }}\n"
        )


def main(first, count):
    nests = [Nest(seed) for seed in range(first, first + count)]
    for header in ["ad.h", "math.h", "stdio.h", "string.h"]:
        print(f"#include <{header}>")
    print("extern int enzyme_const, enzyme_dup, enzyme_primal_return;")
    print("void __enzyme_autodiff(void *, ...);")
    print("double __enzyme_autodiff_value(void *, ...), __enzyme_fwddiff(void *, ...);")
    print(DRIVER, *(nest.program() for nest in nests), "int main(void) {", sep="\n")
    for nest in nests:
        name = f"f{nest.seed}"
        print(f"  check({nest.seed}, {name}, {name}_forward, {name}_reverse, {int(nest.has_value)});")
    print("  return failures != 0;\n}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
