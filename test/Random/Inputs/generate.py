"""Writes random programs in the common subset of C and C++, over the types of program.h.

Every program ends, and stays within its arrays, each of which has at least four elements. Each
statement is on a line of its own, so that a failing program can be reduced by dropping lines.
"""

import random
from dataclasses import dataclass, replace

PARAMETERS = "(real *p, real *q, real a, int depth)"


@dataclass(frozen=True)
class Scope:
    """What a statement may name, and how much further it may nest."""

    scalars: tuple = ("a", "b", "c")
    arrays: tuple = ("p", "q")
    counters: tuple = ("depth",)
    jumps: tuple = ()
    room: int = 3

    def nest(self, **added):
        fields = {name: getattr(self, name) + (value,) for name, value in added.items()}
        return replace(self, room=self.room - 1, **fields)


class Generator:
    def __init__(self, seed, features=None):
        self.rng = random.Random(seed)
        self.names = 0
        self.function = 0
        # A few features a program, so that a refusal of one does not hide the others.
        self.features = features or self.rng.sample(FEATURES, self.rng.randint(2, 7))

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def constant(self):
        return f"{self.rng.choice([-1, 1]) * self.rng.uniform(0.2, 1.3):.3f}"

    def index(self, s):
        pick = self.rng.random()
        if pick < 0.4:
            return str(self.rng.randrange(4))
        if pick < 0.9:
            return f"({self.rng.choice(s.counters)} + {self.rng.randrange(4)}) & 3"
        return f"BUCKET({self.rng.choice(s.scalars)})"

    def place(self, s):
        if self.rng.random() < 0.5:
            return self.rng.choice(s.scalars)
        return f"{self.array(s)}[{self.index(s)}]"

    def array(self, s):
        return self.rng.choice(s.arrays)

    def condition(self, s):
        test = f"{self.place(s)} {self.rng.choice('<>')} {self.constant()} * 0.5"
        pick = self.rng.random()
        if pick < 0.2:
            return f"({self.index(s)}) != 1"
        if pick < 0.45:
            return f"({test} {self.rng.choice(['&&', '||'])} {self.condition(s)})"
        return test

    def value(self, s, depth=2):
        """An expression that stays moderate however often it is iterated."""
        if depth == 0:
            return self.place(s) if self.rng.random() < 0.9 else f"REAL({self.constant()})"
        x, y = (self.value(s, self.rng.randrange(depth)) for _ in range(2))
        return self.rng.choice(
            [
                f"(0.5 * {x} + 0.4 * {y})",
                f"(0.6 * {x} - 0.3 * {y} + 0.1)",
                f"sin({x} * {y} + {self.constant()})",
                f"({x} * cos({y}))",
                f"({x} / (1.5 + sin({y})) * 0.5)",
                f"exp(-({x} * {x}))",
                f"log(1.1 + fabs({x}))",
                f"(sqrt(1.0 + {x} * {x}) - 0.9)",
                f"fmax({x}, {y} - 0.125)",
                f"({self.condition(s)} ? {x} : {y})",
            ]
        )

    def block(self, s, most=3):
        return [line for _ in range(self.rng.randint(1, most)) for line in self.statement(s)]

    def statement(self, s):
        if s.room <= 0 or self.rng.random() < 0.35:
            return self.assign(s)
        kind = self.rng.choice([*self.features, "branch", "counted"])
        return ["{", *getattr(self, kind)(s), "}"]

    def assign(self, s):
        pick = self.rng.random()
        if pick < 0.07:
            change = f"= REAL({self.constant()})"
        elif pick < 0.17:
            change = f"= {self.place(s)}"
        elif pick < 0.35:
            change = f"+= 0.1 * sin({self.value(s)})"
        else:
            change = f"= {self.value(s)}"
        return [f"{self.place(s)} {change}; // assignment"]

    def fill(self, s, array, size=4):
        return [f"for (int i = 0; i < {size}; ++i) {array}[i] = {self.array(s)}[i & 3] * 0.9;"]

    def branch(self, s):
        first, second = self.block(s.nest()), self.block(s.nest())
        return [f"if ({self.condition(s)}) {{", *first, "} else {", *second, "}"]

    def counted(self, s):
        i, n = self.name("i"), self.rng.choice(["3", "5", f"({self.index(s)})", "depth + 2"])
        head = self.rng.choice(
            [
                f"int {i} = 0, n = {n}; {i} < n; ++{i}",
                f"long {i} = {n}; {i} > 0; --{i}",
                f"unsigned {i} = 1, n = {n}; {i} <= n; {i} += 2",
            ]
        )
        inner = s.nest(counters=i)
        if "leave" in self.features:
            inner = replace(inner, jumps=(*inner.jumps, "break", "continue"))
        return [f"for ({head}) {{", *self.block(inner), "}"]

    def reduction(self, s):
        total, first, second = self.rng.choice(s.scalars), self.array(s), self.array(s)
        term = f"0.1 * sin({first}[i] * {second}[3 - i])"
        target = self.rng.choice([total, f"{self.array(s)}[i]"])
        return [f"for (int i = 0; i < 2 + (depth & 1) * 2; ++i) {target} += {term};"]

    def converge(self, s):
        i = self.name("i")
        test, body = f"++{i} < 5 && {self.condition(s)}", self.block(s.nest(counters=i))
        if self.rng.random() < 0.5:
            return [f"int {i} = 0;", f"while ({test}) {{", *body, "}"]
        return [f"int {i} = 0;", "do {", *body, f"}} while ({test});"]

    def leave(self, s):
        jump = self.rng.choice([*s.jumps, *s.jumps, f"return {self.value(s)}"])
        return [f"if ({self.condition(s)}) {jump};"]

    def skip(self, s):
        label = self.name("out")
        inner = s.nest(jumps=f"goto {label}")
        leave = f"if ({self.condition(s)}) goto {label};"
        return ["{", *self.block(inner), leave, *self.block(inner), "}", f"{label}:;"]

    def irreducible(self, s):
        i, top, middle = self.name("i"), self.name("top"), self.name("middle")
        inner = s.nest(counters=i)
        return [
            f"int {i} = 0;",
            f"if ({self.condition(s)}) goto {middle};",
            *(f"{top}: {{", *self.block(inner, 2), "}"),
            *(f"{middle}: {{", *self.block(inner, 2), "}"),
            f"if (++{i} < 3) goto {top};",
        ]

    def switch(self, s):
        lines = [f"switch (({self.index(s)}) + 2 * (depth & 1)) {{"]
        for label in self.rng.sample(["default", *(f"case {i}" for i in range(6))], 5):
            lines += [f"{label}:;", *self.block(s.nest().nest(), 1)]
            lines += ["break;"] * (self.rng.random() < 0.7)
        return [*lines, "}"]

    def check(self, s):
        return [f"if ({self.place(s)} > 1e30) abort();"]

    def invoke(self, s, callee, depth="depth"):
        arguments = f"{self.array(s)}, {self.array(s)}, {self.value(s, 1)}, {depth}"
        return f"real r = {callee}({arguments}); {self.place(s)} = sin(r);"

    def call(self, s):
        if self.function == 0:
            return self.assign(s)
        return [self.invoke(s, f"f{self.rng.randrange(self.function)}")]

    def indirect(self, s):
        if self.function == 0:
            return self.assign(s)
        f, g = (f"f{self.rng.randrange(self.function)}" for _ in range(2))
        table = f"static const function table[4] = {{{f}, {g}, {g}, f0}};"
        return [table, self.invoke(s, f"table[{self.index(s)}]")]

    def recurse(self, s):
        call = self.invoke(s, f"f{self.function}", "depth - 1")
        return [f"if (depth > 0 && fuel > 0) {{ --fuel; {call} }}"]

    def alias(self, s):
        r = self.name("r")
        choice = f"real *{r} = {self.condition(s)} ? {self.array(s)} : {self.array(s)};"
        return [choice, *self.block(s.nest(arrays=r))]

    def swap(self, s):
        return ["real *other = p; p = q; q = other;"]

    def table(self, s):
        """A pointer that is active or constant, depending on the run."""
        choice = f"const real *r = {self.condition(s)} ? constants : {self.array(s)};"
        return [choice, f"{self.place(s)} = sin(r[{self.index(s)}] * {self.place(s)});"]

    def stack(self, s):
        t, size = self.name("t"), self.rng.choice(["4", "6", "4 + (depth & 3)"])
        return [f"real {t}[{size}];", *self.fill(s, t), *self.block(s.nest(arrays=t))]

    def heap(self, s):
        h = self.name("h")
        if self.rng.random() < 0.3:
            lines = [f"real *{h} = (real *)calloc(4, sizeof(real));"]
        else:
            lines = [f"real *{h} = (real *)malloc(4 * sizeof(real));", *self.fill(s, h)]
        lines += self.block(s.nest(arrays=h))
        if self.rng.random() < 0.4:
            lines += [f"{h} = (real *)realloc({h}, 64 * sizeof(real));"]
            lines += self.block(s.nest(arrays=h))
        return [*lines, f"{self.place(s)} += 0.1 * {h}[{self.index(s)}];", f"free({h});"]

    def scratch(self, s):
        return self.block(s.nest(arrays="workspace"))

    def copy(self, s):
        to, source = self.array(s), self.array(s)
        shifted = f"{to} + {self.rng.randrange(2)}, {source} + {self.rng.randrange(2)}"
        count = self.rng.choice(["3", f"({self.index(s)})"])
        if self.rng.random() < 0.3:
            return [f"memset({to} + 1, 0, {count} * sizeof(real));"]
        return [f"memmove({shifted}, {count} * sizeof(real));"]

    def record(self, s):
        u, v = self.name("u"), self.name("u")
        inner = s.nest(scalars=f"{v}.x", arrays=f"{v}.data", counters=f"{v}.tag")
        copy = self.rng.choice([f"{v} = {u};", f"memcpy(&{v}, &{u}, sizeof {u});", f"{v} = scale({u}, a);"])
        return [
            f"struct record {u}, {v};",
            f"{u}.x = {self.value(s)}; {u}.tag = depth; {u}.data = {self.array(s)};"
            f" {u}.y = NARROW({self.place(s)}); {copy}",
            *self.block(inner),
            f"{self.place(s)} = sin({v}.x + WIDEN({v}.y));",
        ]

    def pair(self, s):
        turned = f"struct pair z = turn(make_pair({self.value(s)}, {self.value(s)}));"
        return [turned, f"{self.place(s)} = sin(z.re);", f"{self.place(s)} = cos(z.im);"]

    def union(self, s):
        test, i = self.condition(s), self.index(s)
        return [
            "union cell cells[2]; int boxed = 0;",
            f"if ({test}) {{ boxed = 1; cells[0].pointer = {self.array(s)}; }} else cells[0].value = {self.value(s)};",
            "memcpy(&cells[1], &cells[0], sizeof cells[0]);",
            f"{self.place(s)} = sin(boxed ? cells[1].pointer[{i}] : cells[1].value);",
        ]

    def chain(self, s):
        return [
            "struct node *head = 0;",
            f"for (int i = 0, n = {self.index(s)}; i <= n; ++i)"
            f" head = push(head, {self.array(s)}[i] * {self.place(s)});",
            f"{self.place(s)} = sin(drain(head));",
        ]

    def single(self, s):
        x, y = (f"NARROW({self.value(s, 1)})" for _ in range(2))
        return [
            f"single low[2] = {{{x}, {y}}};",
            "low[depth & 1] = MULTIPLY(low[0], low[1]);",
            f"{self.place(s)} = sin(WIDEN(low[0]) - 0.5 * WIDEN(low[1]));",
        ]

    def program(self):
        calls = {"call", "indirect"} & set(self.features)
        lines = [f"// {' '.join(self.features)}"]
        for self.function in range(3 if calls else 1):
            s = Scope(room=2 if calls else 3)
            lines += [
                f"static real f{self.function}{PARAMETERS} {{",
                "real b = 0.7 * p[1], c = q[2] - 0.2 * a;",
                *self.block(s, 4),
                *self.block(s, 3),
                "return a + 0.5 * b * c;",
                "}",
            ]
        lines += ["static real program(real *x) {", "fuel = 5;"]
        if "scratch" in self.features:
            lines += ["for (int i = 0; i < 4; ++i) workspace[i] = x[i] * x[i + 4];"]
        overlap = self.rng.choice([4, 4, 2])
        return "\n".join([*lines, f"return f{self.function}(x, x + {overlap}, x[7], 2);", "}\n"])


FEATURES = """
    reduction converge leave skip irreducible switch check call indirect recurse alias swap table
    stack heap scratch copy record pair union chain single
""".split()
