"""Expressions, control flow and calls of random programs, in the common subset of C and C++.

Every program ends, and stays within its arrays, each of which has at least four elements.
"""

from dataclasses import dataclass, replace

from generator import Generator

Lines = list[str]
PARAMETERS = "(double *p, double *q, const double *in, double a, int depth, struct outside *o, const double *k)"


@dataclass(frozen=True)
class Scope:
    """What a statement may name, and how much further it may nest."""

    scalars: tuple[str, ...] = ("a", "b", "c")
    arrays: tuple[str, ...] = ("p", "q")
    singles: tuple[str, ...] = ()
    rows: tuple[str, ...] = ()  # arrays of floats
    counters: tuple[str, ...] = ("depth",)
    jumps: tuple[str, ...] = ()
    may_call: bool = True
    room: int = 3

    def add(self, **added: str) -> "Scope":
        # Twice, because a new name should be used while it is in scope.
        return replace(self, **{field: getattr(self, field) + (name, name) for field, name in added.items()})

    def nest(self, **added: str) -> "Scope":
        return replace(self.add(**added), room=self.room - 1)

    def without_calls(self) -> "Scope":
        """For code that relies on a global, which a recursive call would change."""
        return replace(self, may_call=False)


class ControlGenerator(Generator):
    function = 0
    functions = 1
    declarations: Lines

    def symbol(self, name: str) -> str:
        """Many programs share a translation unit."""
        return f"{name}_{self.seed}"

    def index(self, s: Scope) -> str:
        draw = self.rng.random()
        if draw < 0.4:
            return str(self.rng.randrange(4))
        if draw < 0.9:
            return f"(({self.pick(*s.counters)} + {self.rng.randrange(4)}) & 3)"
        return f"BUCKET({self.pick(*s.scalars)})"

    def array(self, s: Scope) -> str:
        return self.pick(*s.arrays)

    def place(self, s: Scope) -> str:
        return self.pick(*s.scalars) if self.chance(0.5) else f"{self.array(s)}[{self.index(s)}]"

    def single_place(self, s: Scope) -> str:
        return self.pick(*s.singles, *(f"{row}[{self.index(s)}]" for row in s.rows))

    def condition(self, s: Scope) -> str:
        test = f"{self.place(s)} {self.pick('<', '>')} {self.constant()} * 0.501"
        draw = self.rng.random()
        if draw < 0.2:
            return f"{self.index(s)} != 1"
        if draw < 0.4:
            return f"({test} {self.pick('&&', '||')} {self.condition(s)})"
        return test

    def value(self, s: Scope, depth: int = 2) -> str:
        """An expression that stays moderate however often it is iterated."""
        if depth == 0:
            if (s.singles or s.rows) and self.chance(0.3):
                return f"(double){self.single_place(s)}"
            if self.chance(0.2):
                return f"in[{self.index(s)}]"
            return self.place(s) if self.chance(0.9) else f"(double){self.constant()}"
        part = self.open_part()
        x, y = (self.value(s, self.rng.randrange(depth)) for _ in range(2))
        whole = self.pick(
            f"(0.5 * {x} + 0.4 * {y})",
            f"(0.6 * {x} - 0.3 * {y} + 0.1)",
            f"atan({x} * {y})",
            f"sin({x} * {y} + {self.constant()})",
            f"({x} * cos({y}))",
            f"({x} / (1.5 + sin({y})) * 0.5)",
            f"exp(-({x} * {x}))",
            f"log(1.1 + fabs({x}))",
            f"(sqrt(1.0 + {x} * {x}) - 0.9)",
            f"{self.pick('fmax', 'fmin')}({x}, {y} - 0.1234567)",
            f"({self.condition(s)} ? {x} : {y})",
            self.pick(f"pow(1.2 + 0.5 * sin({x}), tanh({y}))", f"(0.1 * floor({y} + 0.317) + 0.8 * {x})"),
        )
        return whole if self.keeps(part) else x

    def single_value(self, s: Scope) -> str:
        x, y = (
            self.single_place(s) if (s.singles or s.rows) and self.chance(0.6) else f"(float){self.value(s, 0)}"
            for _ in range(2)
        )
        return self.pick(x, f"sinf({x} * {y})", f"(0.5f * {x} - 0.25f * {y})", f"({x} * cosf({y}))")

    def block(self, s: Scope, most: int = 2) -> Lines:
        return [line for _ in range(self.rng.randint(1, most)) for line in self.statement(s)]

    def statement(self, s: Scope, kind: str = "") -> Lines:
        part, declared, used = self.open_part(), len(self.declarations), len(self.used)
        if not kind and (s.room <= 0 or self.chance(0.6)):
            lines = self.assign(s)
        else:
            kind = kind or self.next_feature()
            self.used.append(kind)
            lines = ["{", *getattr(self, kind)(s), "}"]
        if self.keeps(part):
            return lines
        del self.declarations[declared:], self.used[used:]
        return []

    def assign(self, s: Scope) -> Lines:
        if (s.singles or s.rows) and self.chance(0.4):
            return [f"{self.single_place(s)} = {self.single_value(s)};"]
        draw = self.rng.random()
        if draw < 0.07:
            change = f"= {self.constant()}"
        elif draw < 0.17:
            change = f"= {self.place(s)}"
        elif draw < 0.35:
            change = f"+= 0.1 * sin({self.value(s, 1)})"
        else:
            change = f"= {self.value(s)}"
        return [f"{self.place(s)} {change};"]

    def absorb(self, s: Scope, value: str) -> str:
        """Makes `value` count towards the result."""
        return f"{self.place(s)} += 0.3 * sin({value});"

    def branch(self, s: Scope) -> Lines:
        return [f"if ({self.condition(s)}) {{", *self.block(s.nest()), "} else {", *self.block(s.nest()), "}"]

    def counted(self, s: Scope) -> Lines:
        i, n = self.name("i"), self.pick("3", "5", self.index(s), "depth + 2")
        head = self.pick(
            f"int {i} = 0, n = {n}; {i} < n; ++{i}",
            f"long {i} = {n}; {i} > 0; --{i}",
            f"unsigned {i} = 1, n = {n}; {i} <= n; {i} += 2",
        )
        inner = s.nest(counters=i)
        return [f"for ({head}) {{", *self.block(replace(inner, jumps=(*s.jumps, "break", "continue"))), "}"]

    def nested(self, s: Scope) -> Lines:
        i, j = self.name("i"), self.name("j")
        inner = s.nest(counters=i).nest(counters=j)
        bounds = self.pick(f"{j} = 0; {j} < {i}", f"{j} = {i}; {j} < 4", f"{j} = 0; {j} < 3")
        return [
            f"for (int {i} = 0; {i} < 2 + depth; ++{i}) {{",
            f"for (int {bounds}; ++{j}) {{",
            *self.block(inner),
            "}",
            *self.block(s.nest(counters=i).nest(), 1),
            "}",
        ]

    def reduction(self, s: Scope) -> Lines:
        total, first, second = self.pick(*s.scalars), self.array(s), self.array(s)
        term = self.pick(f"0.1 * sin({first}[i] * {second}[3 - i])", f"0.05 * {first}[i] * cos({second}[i])")
        target = self.pick(total, f"{self.array(s)}[i]")
        return [f"for (int i = 0; i < 2 + (depth & 1) * 2; ++i) {target} += {term};"]

    def independent(self, s: Scope) -> Lines:
        """Iterations that only meet in a sum, in which the result may be linear."""
        i, term, outer = self.name("i"), self.name("term"), self.name("x")
        inner = Scope(counters=(*s.counters, i), may_call=s.may_call, room=s.room - 1)
        target = self.pick("total", "total", self.pick(*s.scalars), f"{self.array(s)}[{i} & 3]")
        return [
            f"double {outer} = {self.pick(*s.scalars)};",
            f"for (int {i} = 0; {i} < {self.pick('4', '3 + depth')}; ++{i}) {{ double {term}; {{",
            f"double a = in[{i} & 3], b = {outer}, c = a * k[{i} & 3], own[8], *p = own, *q = own + 4;",
            "for (int i = 0; i < 8; ++i) own[i] = in[i & 3] * (0.3 + 0.1 * (double)i);",
            *self.block(inner),
            f"{term} = {self.value(inner)}; }}",
            f"{self.pick('', '', f'if ({term} > 0.1137) ')}{target} += 0.2 * {term}; }}",
        ]

    def stencil(self, s: Scope) -> Lines:
        """Long enough for the vector loops that an optimiser makes."""
        size, steps = self.pick("19", "13 + depth"), self.pick("1", "3")
        to, finish = self.pick(("v", "double *t = u; u = v; v = t;"), ("u", ""), ("v", "memcpy(u, v, n * 8);"))
        update = self.pick("0.5 * u[i] + 0.25 * (u[i - 1] + u[i + 1])", "u[i] * 0.7 + 0.2 * sin(u[i - 1] * u[i + 1])")
        return [
            f"int n = {size}; double first[20], second[20], *u = first, *v = second, sum = 0.0;",
            f"for (int i = 0; i < n; ++i) u[i] = v[i] = {self.array(s)}[i & 3] * 0.05 * (double)i;",
            f"for (int step = 0; step < {steps}; ++step) {{",
            f"for (int i = 1; i < n - 1; ++i) {to}[i] = {update};",
            f"{finish} }}",
            "for (int i = 0; i < n; ++i) sum += u[i] * u[i];",
            self.absorb(s, "0.2 * sum"),
        ]

    def walk(self, s: Scope) -> Lines:
        w, array = self.name("w"), self.array(s)
        head = self.pick(
            f"*{w} = {array}, *end = {w} + 4; {w} != end; ++{w}", f"*end = {array}, *{w} = end + 3; {w} > end; --{w}"
        )
        return [f"for (double {head}) {{", *self.block(s.nest(scalars=f"(*{w})")), "}"]

    def converge(self, s: Scope) -> Lines:
        i = self.name("i")
        test, body = f"++{i} < 5 && {self.condition(s)}", self.block(s.nest(counters=i))
        if self.chance(0.5):
            return [f"int {i} = 0;", f"while ({test}) {{", *body, "}"]
        return [f"int {i} = 0;", "do {", *body, f"}} while ({test});"]

    def leave(self, s: Scope) -> Lines:
        jump = self.pick(*s.jumps, *s.jumps, f"return {self.value(s)}")
        return [f"if ({self.condition(s)}) {jump};"]

    def search(self, s: Scope) -> Lines:
        i = self.name("i")
        inner = replace(s.nest(counters=i), jumps=(*s.jumps, "break", "continue"))
        return [
            f"for (int {i} = 0; {i} < 4; ++{i}) {{",
            *self.block(inner),
            *self.leave(inner),
            *self.assign(inner),
            "}",
        ]

    def skip(self, s: Scope) -> Lines:
        label = self.name("out")
        inner = s.nest(jumps=f"goto {label}")
        leave = f"if ({self.condition(s)}) goto {label};"
        return ["{", *self.block(inner), leave, *self.block(inner), "}", f"{label}:;"]

    def irreducible(self, s: Scope) -> Lines:
        i, top, middle = self.name("i"), self.name("top"), self.name("middle")
        inner = s.nest(counters=i)
        return [
            f"int {i} = 0;",
            f"if ({self.condition(s)}) goto {middle};",
            *(f"{top}: {{", *self.block(inner), "}"),
            *(f"{middle}: {{", *self.block(inner), "}"),
            f"if (++{i} < 3) goto {top};",
        ]

    def switch(self, s: Scope) -> Lines:
        lines = [f"switch ({self.index(s)} + 2 * (depth & 1)) {{"]
        for label in self.rng.sample(["default", *(f"case {i}" for i in range(6))], 4):
            lines += [f"{label}:;", *self.block(s.nest().nest(), 1)]
            lines += ["break;"] * self.chance(0.7)
        return [*lines, "}"]

    def guard(self, s: Scope) -> Lines:
        return [f"if ({self.place(s)} > 1e30) abort();"]

    def discard(self, s: Scope) -> Lines:
        """A value that is computed and not used adds nothing, even if it is a NaN."""
        root = self.pick("sqrt(t)", "log(t)")
        return [f"double t = {self.place(s)} - 0.013, root = {root};", self.absorb(s, "t > 0.1 ? root : t")]

    def inactive(self, s: Scope) -> Lines:
        return [self.absorb(s, f"frozen({self.value(s, 1)}) * {self.place(s)}")]

    def invoke(self, s: Scope, callee: str, depth: str = "depth") -> Lines:
        if not s.may_call:
            return self.assign(s)
        arrays = f"{self.array(s)}, {self.array(s)}, {self.pick('in', 'in', 'k', self.array(s))}"
        arguments = f"{arrays}, {self.value(s, 1)}, {depth}, o, k"
        call = f"double r = {callee}({arguments}); {self.place(s)} = sin(r);"
        # The fuel bounds the run time, whatever loops the calls are in.
        fuel = self.symbol("fuel")
        return [f"if (depth > 0 && {fuel} > 0) {{ --{fuel}; {call} }}"]

    def earlier(self) -> str:
        return self.symbol(f"f{self.rng.randrange(max(1, self.function))}")

    def call(self, s: Scope) -> Lines:
        return self.invoke(s, self.earlier())

    def indirect(self, s: Scope) -> Lines:
        f, g, table = self.earlier(), self.earlier(), self.symbol(self.name("table"))
        if self.chance(0.5):
            self.declarations.append(
                f"static {self.pick('', 'const ')}__typeof__(&{f}) {table}[4] = {{{f}, {g}, {g}, {f}}};"
            )
            return self.invoke(s, f"{table}[{self.index(s)}]")
        chosen = f"struct {{ double scale; __typeof__(&{f}) run; }} closure = {{b, {self.condition(s)} ? {f} : {g}}};"
        return [chosen, *self.invoke(s, "closure.run"), self.absorb(s, "closure.scale")]

    def recurse(self, s: Scope) -> Lines:
        callee = self.pick(self.function, self.rng.randrange(self.functions))
        return self.invoke(s, self.symbol(f"f{callee}"), "depth - 1")

    def variadic(self, s: Scope) -> Lines:
        values = [self.value(s, 0) for _ in range(self.pick(1, 3, 10))]
        return [self.absorb(s, f"mix({len(values)}, {', '.join(values)})")]
