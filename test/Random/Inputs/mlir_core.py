"""Values and control flow of random MLIR programs. Each op is written twice: as MLIR, and as C for the oracle.

A program has a few variables. Each holds an SSA value at any time, and a loop or a branch passes all of them
on. In the C twin they are plain variables, and every other SSA value is a variable of the same name.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from generator import Generator

C_TYPES = {"f64": "double", "f32": "float", "index": "long", "i1": "bool"}
OPERATORS = {"addf": "+", "subf": "-", "mulf": "*", "divf": "/"}
VARIABLES = ("a", "b", "c")
STATE = "f64, f64, f64"
# The one type that any buffer can be cast to.
ANY = "memref<?xf64, strided<[?], offset: ?>>"
PARAMETERS = f"%p: {ANY}, %q: {ANY}, %a0: f64, %depth: index, %y: memref<4xf32>, %k: memref<4xf64>"
SIGNATURE = f"({ANY}, {ANY}, f64, index, memref<4xf32>, memref<4xf64>) -> f64"


@dataclass(frozen=True)
class Buffer:
    """Four or more doubles. In C, `name` is a pointer and `name_stride` its stride."""

    name: str
    type: str = ANY

    def element(self, index: str) -> str:
        return f"{self.name}[({index}) * {self.name}_stride]"


@dataclass(frozen=True)
class Scope:
    buffers: tuple[Buffer, ...] = (Buffer("p"), Buffer("q"))
    counters: tuple[str, ...] = ("depth",)
    # Whether the enclosing region may have several blocks, and whether it is the function's.
    has_blocks: bool = True
    is_body: bool = True
    room: int = 3

    def nest(self, *counters: str) -> "Scope":
        return replace(self, counters=self.counters + counters, has_blocks=False, is_body=False, room=self.room - 1)

    def add(self, buffer: Buffer) -> "Scope":
        return replace(self, buffers=(*self.buffers, buffer, buffer), room=self.room - 1)


class CoreGenerator(Generator):
    def __init__(self, seed: int, omitted: frozenset[int], features: Sequence[str], known: Sequence[str]) -> None:
        super().__init__(seed, omitted, features, known)
        self.mlir: list[str] = []
        self.c: list[str] = []
        self.state: list[str] = []
        self.function = 0

    def emit(self, mlir: str, c: str = "") -> None:
        self.mlir += [mlir] * bool(mlir)
        self.c += [c] * bool(c)

    def op(self, mlir: str, c: str = "", type_: str = "f64") -> str:
        """Gives the name of the result, without its `%`."""
        name = self.name("v")
        self.emit(f"%{name} = {mlir}", c and f"{C_TYPES[type_]} {name} = {c};")
        return name

    def number(self, text: str, type_: str = "f64") -> str:
        return self.op(f"arith.constant {text} : {type_}", text + "f" * (type_ == "f32"), type_)

    def integer(self, value: int) -> str:
        return self.number(str(value), "index")

    def binary(self, kind: str, x: str, y: str, type_: str = "f64") -> str:
        return self.op(f"arith.{kind} %{x}, %{y} : {type_}", f"{x} {OPERATORS[kind]} {y}", type_)

    def math(self, kind: str, x: str) -> str:
        return self.op(f"math.{kind} %{x} : f64", f"{'fabs' if kind == 'absf' else kind}({x})")

    def plus(self, x: str, value: int) -> str:
        return self.op(f"arith.addi %{x}, %{self.integer(value)} : index", f"{x} + {value}", "index")

    def index(self, s: Scope) -> str:
        if self.chance(0.4):
            return self.integer(self.rng.randrange(4))
        if self.chance(0.85):
            raw = self.plus(self.pick(*s.counters), self.rng.randrange(4))
        else:
            scaled = self.binary("mulf", self.pick(*self.state), self.number("7.3"))
            whole = self.op(f"arith.fptosi %{scaled} : f64 to i32")
            raw = self.op(f"arith.index_cast %{whole} : i32 to index", f"(int){scaled}", "index")
        return self.op(f"arith.andi %{raw}, %{self.integer(3)} : index", f"{raw} & 3", "index")

    def load(self, buffer: Buffer, index: str) -> str:
        return self.op(f"memref.load %{buffer.name}[%{index}] : {buffer.type}", buffer.element(index))

    def store(self, value: str, buffer: Buffer, index: str) -> None:
        self.emit(
            f"memref.store %{value}, %{buffer.name}[%{index}] : {buffer.type}", f"{buffer.element(index)} = {value};"
        )

    def leaf(self, s: Scope) -> str:
        if self.chance(0.1):
            return self.number(self.constant())
        return self.pick(*self.state) if self.chance(0.5) else self.load(self.pick(*s.buffers), self.index(s))

    def condition(self, s: Scope) -> str:
        x, bound = self.leaf(s), self.number(self.constant() + "37")
        predicate, symbol = self.pick(("olt", "<"), ("ogt", ">"))
        half = self.binary("mulf", bound, self.number("0.5"))
        return self.op(f"arith.cmpf {predicate}, %{x}, %{half} : f64", f"{x} {symbol} {half}", "i1")

    def combine(self, x: str, y: str) -> str:
        """A function of two values that stays moderate however often it is iterated."""
        times, kind = partial(self.binary, "mulf"), self.rng.randrange(7)
        if kind == 0:
            return self.binary(self.pick("addf", "subf"), times(x, self.number("0.5")), times(y, self.number("0.4")))
        if kind == 1:
            return self.math(self.pick("sin", "tanh", "atan"), times(x, y))
        if kind == 2:
            return times(x, self.math("cos", y))
        if kind == 3:
            return self.binary("divf", x, self.binary("addf", self.number("2.0"), self.math("sin", y)))
        if kind == 4:
            return self.math(self.pick("log", "sqrt"), self.binary("addf", self.number("1.1"), self.math("absf", x)))
        if kind == 5:
            return self.math("exp", self.op(f"arith.negf %{(square := times(x, x))} : f64", f"-{square}"))
        name, twin = self.pick(("maximumf", "fmax"), ("minnumf", "fmin"))
        y = self.binary("subf", y, self.number("0.1234567"))
        return self.op(f"arith.{name} %{x}, %{y} : f64", f"{twin}({x}, {y})")

    def value(self, s: Scope) -> str:
        x, y = self.leaf(s), self.leaf(s)
        if self.chance(0.15):
            test = self.condition(s)
            return self.op(f"arith.select %{test}, %{x}, %{y} : f64", f"{test} ? {x} : {y}")
        return self.combine(x, y)

    def put(self, s: Scope, value: str) -> None:
        if self.chance(0.5):
            self.store(value, self.pick(*s.buffers), self.index(s))
        else:
            self.set(self.rng.randrange(3), value)

    def set(self, variable: int, value: str) -> None:
        self.state[variable] = value

    def absorb(self, value: str) -> None:
        """Makes `value` count towards the result."""
        variable, term = self.rng.randrange(3), self.binary("mulf", self.math("sin", value), self.number("0.3"))
        self.set(variable, self.binary("addf", self.state[variable], term))

    def block(self, s: Scope, most: int = 2) -> None:
        for _ in range(self.rng.randint(1, most)):
            self.statement(s)

    def statement(self, s: Scope, kind: str = "") -> None:
        part, state, sizes = self.open_part(), list(self.state), (len(self.mlir), len(self.c), len(self.used))
        if not kind and (s.room <= 0 or self.chance(0.6)):
            self.put(s, self.value(s) if self.chance(0.85) else self.leaf(s))
        else:
            kind = kind or self.next_feature()
            self.used.append(kind)
            getattr(self, kind)(s)
        if not self.keeps(part):
            self.state = state
            del self.mlir[sizes[0] :], self.c[sizes[1] :], self.used[sizes[2] :]

    def operands(self) -> str:
        return ", ".join(f"%{name}" for name in self.state)

    def save(self) -> None:
        """Hands the state to the C variables, before control flow."""
        self.emit("", " ".join(f"{variable} = {name};" for variable, name in zip(VARIABLES, self.state)))

    def fresh(self) -> list[str]:
        return [self.name("s") for _ in VARIABLES]

    def restore(self, names: list[str]) -> None:
        self.state = list(names)
        self.emit("", f"double {', '.join(f'{name} = {variable}' for variable, name in zip(VARIABLES, names))};")

    def leave_with(self, terminator: str) -> None:
        self.save()
        self.emit(f"{terminator} {self.operands()} : {STATE}")

    def carried(self, names: list[str]) -> str:
        return ", ".join(f"%{name} = %{start}" for name, start in zip(names, self.state))

    @contextmanager
    def region_op(self) -> Iterator[str]:
        """Around an op that gives the new state. Yields the start of its line."""
        results = self.fresh()
        self.save()
        yield ", ".join(f"%{name}" for name in results) + " ="
        self.restore(results)

    def arm(self, body: Callable[[], None], terminator: str = "scf.yield") -> None:
        state = list(self.state)
        body()
        self.leave_with(terminator)
        self.state = state

    def branch(self, s: Scope) -> None:
        self.choose(self.condition(s), lambda: self.block(s.nest()), lambda: self.block(s.nest()))

    def choose(self, test: str, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
        with self.region_op() as results:
            self.emit(f"{results} scf.if %{test} -> ({STATE}) {{", f"if ({test}) {{")
            self.arm(then)
            self.emit("} else {", "} else {")
            self.arm(otherwise)
            self.emit("}", "}")

    @contextmanager
    def loop(self, start: str, end: str, step: str) -> Iterator[str]:
        i, inside = self.name("i"), self.fresh()
        with self.region_op() as results:
            self.emit(
                f"{results} scf.for %{i} = %{start} to %{end} step %{step}"
                f" iter_args({self.carried(inside)}) -> ({STATE}) {{",
                f"for (long {i} = {start}; {i} < {end}; {i} += {step}) {{",
            )
            self.restore(inside)
            yield i
            self.leave_with("scf.yield")
            self.emit("}", "}")

    def counted(self, s: Scope) -> None:
        start = self.index(s) if self.chance(0.3) else self.integer(0)
        end = self.plus(self.index(s), self.pick(0, 2, 3))
        with self.loop(start, end, self.integer(self.pick(1, 1, 2, 3))) as i:
            self.block(s.nest(i))

    def nested(self, s: Scope) -> None:
        zero, one = self.integer(0), self.integer(1)
        with self.loop(zero, self.plus("depth", 2), one) as i, self.loop(zero, i, one) as j:
            self.block(s.nest(i).nest(j))

    def rotate(self, s: Scope) -> None:
        with self.loop(self.integer(0), self.plus("depth", 1), self.integer(1)) as i:
            self.block(s.nest(i), 1)
            self.state = (
                [self.pick(*self.state) for _ in VARIABLES] if self.chance(0.3) else self.state[1:] + self.state[:1]
            )

    def below(self, x: str, bound: int) -> str:
        return self.op(f"arith.cmpi slt, %{x}, %{self.integer(bound)} : index", f"{x} < {bound}", "i1")

    def converge(self, s: Scope) -> None:
        i, j, before, after, zero = self.name("i"), self.name("i"), self.fresh(), self.fresh(), self.integer(0)
        types = f"({STATE}, index)"
        with self.region_op() as results:
            head = f"{results[:-2]}, %{self.name('i')} = scf.while ({self.carried(before)}, %{i} = %{zero})"
            self.emit(f"{head} : {types} -> {types} {{", f"for (long {i} = 0;; ++{i}) {{")
            self.restore(before)
            self.block(s.nest(i), 1)
            early, wanted = self.below(i, 4), self.condition(s)
            test = self.op(f"arith.andi %{early}, %{wanted} : i1", f"{early} && {wanted}", "i1")
            self.save()
            self.emit(f"scf.condition(%{test}) {self.operands()}, %{i} : {STATE}, index", f"if (!{test}) break;")
            self.emit(f"}} do {{\n^body({self.arguments(after)}, %{j}: index):", f"long {j} = {i};")
            self.restore(after)
            self.block(s.nest(j))
            following = self.plus(j, 1)
            self.save()
            self.emit(f"scf.yield {self.operands()}, %{following} : {STATE}, index\n}}", "}")

    def switch(self, s: Scope) -> None:
        index = self.index(s)
        with self.region_op() as results:
            self.emit(f"{results} scf.index_switch %{index} -> {STATE}", f"switch ({index}) {{")
            for label in [*(f"case {i}" for i in self.rng.sample(range(4), 2)), "default"]:
                self.emit(f"{label} {{", f"{label}: {{")
                self.arm(lambda: self.block(s.nest().nest(), 1))
                self.emit("}", "} break;")
            self.emit("", "}")

    def arguments(self, names: list[str]) -> str:
        return ", ".join(f"%{name}: f64" for name in names)

    def graph(self, s: Scope) -> None:
        """Blocks that branch to each other at random: loops with several exits and entries."""
        if not s.has_blocks:
            with self.region_op() as results:
                self.emit(f"{results} scf.execute_region -> ({STATE}) {{")
                self.graph(replace(s, has_blocks=True))
                self.leave_with("scf.yield")
                self.emit("}")
            return
        labels, end, fuel = [self.name("block") for _ in range(self.pick(2, 3))], self.name("end"), self.name("fuel")
        inner = replace(s, room=s.room - 2)

        def jump(test: str, one: str, other: str, count: str) -> None:
            self.save()
            passed = f"({self.operands()}, %{count} : {STATE}, index)"
            self.emit(
                f"cf.cond_br %{test}, ^{one}{passed}, ^{other}{passed}",
                f"{fuel} = {count}; if ({test}) goto {one}; goto {other}; }}",
            )

        def start(label: str, brace: str = "{") -> str:
            names, count = self.fresh(), self.name("i")
            self.emit(
                f"^{label}({self.arguments(names)}, %{count}: index):", f"{label}:; {brace} long {count} = {fuel};"
            )
            self.restore(names)
            return count

        self.emit("", f"long {fuel}; {{")
        jump(self.condition(s), labels[0], self.pick(*labels), self.integer(0))
        for label in labels:
            count = self.plus(start(label), 1)
            self.block(replace(inner, counters=(*s.counters, count)))
            more = self.name("block")
            jump(self.below(count, 5), more, end, count)
            count = start(more)
            jump(self.condition(s), self.pick(*labels), self.pick(*labels, end), count)
        start(end, brace="")

    def leave(self, s: Scope) -> None:
        if not s.is_body:
            return self.graph(s)
        test, out, rest = self.condition(s), self.name("out"), self.name("rest")
        self.emit(f"cf.cond_br %{test}, ^{out}, ^{rest}\n^{out}:", f"if ({test}) {{")
        result = self.value(s)
        self.emit(f"return %{result} : f64\n^{rest}:", f"return {result}; }}")

    def inactive(self, s: Scope) -> None:
        x = self.leaf(s)
        self.absorb(self.binary("mulf", self.op(f"ad.stop_gradient %{x} : f64", f"frozen({x})"), self.leaf(s)))

    def single(self, s: Scope) -> None:
        i, j, x = self.index(s), self.index(s), self.leaf(s)
        old = self.op(f"memref.load %y[%{i}] : memref<4xf32>", f"y[{i}]", "f32")
        product = self.binary("mulf", old, self.op(f"arith.truncf %{x} : f64 to f32", f"(float){x}", "f32"), "f32")
        new = self.op(f"math.sin %{product} : f32", f"sinf({product})", "f32")
        self.emit(f"memref.store %{new}, %y[%{j}] : memref<4xf32>", f"y[{j}] = {new};")
        self.absorb(self.op(f"arith.extf %{product} : f32 to f64", f"(double){product}"))

    def sign_bits(self, s: Scope) -> None:
        x = self.binary("addf", self.leaf(s), self.number("0.0171"))
        kind, mask, twin = self.pick(("xori", -(2**63), f"-{x}"), ("andi", 2**63 - 1, f"fabs({x})"))
        bits, constant = self.op(f"arith.bitcast %{x} : f64 to i64"), self.op(f"arith.constant {mask} : i64")
        edited = self.op(f"arith.{kind} %{bits}, %{constant} : i64")
        self.absorb(self.op(f"arith.bitcast %{edited} : i64 to f64", twin))
