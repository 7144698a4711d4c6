"""Random MLIR programs: vectors, tensors, linalg, affine and complex, and the functions around the statements."""

from collections.abc import Sequence

from generator import Program
from mlir_core import ANY, OPERATORS, PARAMETERS, SIGNATURE, STATE, Scope
from mlir_memory import PLAIN, MemoryGenerator

FEATURES = """
    nested rotate converge switch graph leave inactive single sign_bits stack heap realloc global_array alias
    maybe_active subview reshape arena overwrite swap boxed call recurse indirect vector vector_memory tensor
    tensor_loop linalg_tensor linalg_memory affine complex
""".split()
VECTOR, TENSOR, MATRIX = "vector<4xf64>", "tensor<4xf64>", "tensor<2x2xf64>"
C_PARAMETERS = "(double *p, long p_stride, double *q, long q_stride, double a0, long depth, float *y, const double *k)"


class MLIRGenerator(MemoryGenerator):
    """In the C twin, a vector or a tensor is a `double4`."""

    def __init__(self, seed: int, omitted: frozenset[int] = frozenset(), features: Sequence[str] = ()) -> None:
        super().__init__(seed, omitted, features, FEATURES)

    def lanes(self, mlir: str, lane: str) -> str:
        """An op whose element `i` is the C expression `lane`."""
        name = self.name("t")
        self.emit(f"%{name} = {mlir}", f"double4 {name}; for (int i = 0; i < 4; ++i) {name}[i] = {lane};")
        return name

    def gather(self, s: Scope, dialect: str, type_: str) -> str:
        leaves = [self.math("sin", self.leaf(s)) for _ in range(4)]
        mlir = f"{dialect}.from_elements {', '.join(f'%{x}' for x in leaves)} : {type_}"
        return self.lanes(mlir, f"(double4){{{', '.join(leaves)}}}[i]")

    def elementwise(self, u: str, v: str, type_: str) -> str:
        kind = self.pick("addf", "subf", "mulf")
        both = self.lanes(f"arith.{kind} %{u}, %{v} : {type_}", f"{u}[i] {OPERATORS[kind]} {v}[i]")
        return self.lanes(f"math.sin %{both} : {type_}", f"sin({both}[i])")

    def vector_step(self, s: Scope, u: str, v: str) -> str:
        x, at, order = self.leaf(s), self.index(s), [self.rng.randrange(8) for _ in range(4)]
        kind = self.rng.randrange(6)
        if kind == 0:
            return self.lanes(f"vector.insert %{x}, %{u}[%{at}] : f64 into {VECTOR}", f"i == {at} ? {x} : {u}[i]")
        if kind == 1:
            twin = f"SHUFFLE({u}, {v}, {str(order)[1:-1]})[i]"
            return self.lanes(f"vector.shuffle %{u}, %{v} {order} : {VECTOR}, {VECTOR}", twin)
        if kind == 2:
            return self.elementwise(u, self.lanes(f"vector.broadcast %{x} : f64 to {VECTOR}", x), VECTOR)
        if kind == 3:
            bound = self.op(f"arith.constant dense<0.1371> : {VECTOR}")
            mask = self.op(f"arith.cmpf ogt, %{u}, %{bound} : {VECTOR}")
            return self.lanes(
                f"arith.select %{mask}, %{u}, %{v} : vector<4xi1>, {VECTOR}", f"{u}[i] > 0.1371 ? {u}[i] : {v}[i]"
            )
        if kind == 4:
            return self.lanes(f"vector.fma %{u}, %{v}, %{u} : {VECTOR}", f"{u}[i] * {v}[i] + {u}[i]")
        return self.elementwise(u, v, VECTOR)

    def vector(self, s: Scope) -> None:
        u, v = (self.gather(s, "vector", VECTOR) for _ in range(2))
        for _ in range(3):
            u, v = self.vector_step(s, v, u), u
        kind, symbol = self.pick(("add", " + "), ("mul", " * "))
        self.absorb(
            self.op(f"vector.reduction <{kind}>, %{u} : {VECTOR} into f64", symbol.join(f"{u}[{i}]" for i in range(4)))
        )
        self.absorb(self.op(f"vector.extract %{v}[1] : f64 from {VECTOR}", f"{v}[1]"))

    def vector_memory(self, s: Scope) -> None:
        buffer, at, to, count = self.filled(s, size=8), self.index(s), self.index(s), self.index(s)
        m, type_, other = buffer.name, buffer.type, self.gather(s, "vector", VECTOR)
        mask, pad = self.op(f"vector.create_mask %{count} : vector<4xi1>"), self.leaf(s)
        far = self.plus(at, 3)
        u = self.lanes(
            *self.pick(
                (f"vector.load %{m}[%{at}] : {type_}, {VECTOR}", f"{m}[{at} + i]"),
                (
                    f"vector.transfer_read %{m}[%{far}], %{pad} : {type_}, {VECTOR}",
                    f"{far} + i < 8 ? {m}[{far} + i] : {pad}",
                ),
                (
                    f"vector.maskedload %{m}[%{at}], %{mask}, %{other} : {type_}, vector<4xi1>, {VECTOR} into {VECTOR}",
                    f"i < {count} ? {m}[{at} + i] : {other}[i]",
                ),
            )
        )
        u = self.vector_step(s, u, other)
        mlir, size = self.pick(
            (f"vector.store %{u}, %{m}[%{to}] : {type_}, {VECTOR}", "4"),
            (f"vector.transfer_write %{u}, %{m}[%{to}] : {VECTOR}, {type_}", "4"),
            (f"vector.maskedstore %{m}[%{to}], %{mask}, %{u} : {type_}, vector<4xi1>, {VECTOR}", count),
        )
        self.emit(mlir, f"for (int i = 0; i < {size}; ++i) {m}[{to} + i] = {u}[i];")
        self.use(s, buffer)

    def tensor_step(self, s: Scope, u: str, v: str) -> str:
        x, at, kind = self.leaf(s), self.index(s), self.rng.randrange(5)
        if kind == 0:
            return self.lanes(f"tensor.insert %{x} into %{u}[%{at}] : {TENSOR}", f"i == {at} ? {x} : {u}[i]")
        if kind == 1:
            piece = self.op(f"tensor.extract_slice %{v}[1] [%{at}] [1] : {TENSOR} to tensor<?xf64>")
            piece = self.op(f"arith.mulf %{piece}, %{piece} : tensor<?xf64>")
            mlir = f"tensor.insert_slice %{piece} into %{u}[0] [%{at}] [1] : tensor<?xf64> into {TENSOR}"
            return self.lanes(mlir, f"i < {at} ? {v}[i + 1] * {v}[i + 1] : {u}[i]")
        if kind == 2:
            return self.elementwise(u, self.lanes(f"tensor.splat %{x} : {TENSOR}", x), TENSOR)
        if kind == 3:
            test = self.condition(s)
            mlir = f"scf.if %{test} -> {TENSOR} {{ scf.yield %{u} : {TENSOR} }} else {{ scf.yield %{v} : {TENSOR} }}"
            return self.lanes(mlir, f"{test} ? {u}[i] : {v}[i]")
        return self.elementwise(u, v, TENSOR)

    def extract(self, s: Scope, u: str) -> None:
        at = self.index(s)
        self.absorb(self.op(f"tensor.extract %{u}[%{at}] : {TENSOR}", f"{u}[{at}]"))

    def tensor(self, s: Scope) -> None:
        u, v = (self.gather(s, "tensor", TENSOR) for _ in range(2))
        for _ in range(3):
            u, v = self.tensor_step(s, v, u), u
        self.extract(s, u)
        self.extract(s, v)

    def tensor_loop(self, s: Scope) -> None:
        start, other = (self.gather(s, "tensor", TENSOR) for _ in range(2))
        i, carried, result = self.name("i"), self.name("t"), self.name("t")
        bounds = f"%{self.integer(0)} to %{self.plus('depth', 1)} step %{self.integer(1)}"
        self.emit(
            f"%{result} = scf.for %{i} = {bounds} iter_args(%{carried} = %{start}) -> {TENSOR} {{",
            f"double4 {result} = {start}; for (long {i} = 0; {i} <= depth; ++{i}) {{ double4 {carried} = {result};",
        )
        step = self.pick(self.tensor_step, self.linalg_step)
        following = self.elementwise(step(s.nest(i), carried, other), carried, TENSOR)
        self.emit(f"scf.yield %{following} : {TENSOR}\n}}", f"{result} = {following}; }}")
        self.extract(s, result)

    def generic(self, inputs: str, output: str, read: str, x: str) -> str:
        """`output[i] = sin(first[i] * second[read] * x) + output[i]`."""
        maps = ", ".join(f"affine_map<(i) -> ({index})>" for index in ("i", read, "i"))
        return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
ins({inputs}) outs({output}) {{
^body(%first: f64, %second: f64, %old: f64):
%product = arith.mulf %first, %second : f64
%scaled = arith.mulf %product, %{x} : f64
%sine = math.sin %scaled : f64
%new = arith.addf %sine, %old : f64
linalg.yield %new : f64
}}"""

    def linalg_step(self, s: Scope, u: str, v: str) -> str:
        kind, x = self.rng.randrange(3), self.leaf(s)
        if kind == 0:
            read = self.pick("i", "3 - i")
            mlir = self.generic(f"%{u}, %{v} : {TENSOR}, {TENSOR}", f"%{v} : {TENSOR}", read, x)
            return self.lanes(f"{mlir} -> {TENSOR}", f"sin({u}[i] * {v}[{read}] * {x}) + {v}[i]")
        if kind == 1:
            empty = self.op("tensor.empty() : tensor<f64>")
            start = self.op(f"linalg.fill ins(%{x} : f64) outs(%{empty} : tensor<f64>) -> tensor<f64>")
            dot = self.op(
                f"linalg.dot ins(%{u}, %{v} : {TENSOR}, {TENSOR}) outs(%{start} : tensor<f64>) -> tensor<f64>"
            )
            mlir = f"linalg.broadcast ins(%{dot} : tensor<f64>) outs(%{u} : {TENSOR}) dimensions = [0]"
            return self.lanes(mlir, " + ".join([x, *(f"{u}[{j}] * {v}[{j}]" for j in range(4))]))
        a, b = (
            self.op(f"tensor.expand_shape %{t} [[0, 1]] output_shape [2, 2] : {TENSOR} into {MATRIX}") for t in (u, v)
        )
        product = self.op(f"linalg.matmul ins(%{a}, %{b} : {MATRIX}, {MATRIX}) outs(%{a} : {MATRIX}) -> {MATRIX}")
        twin = f"{u}[i] + {u}[i & 2] * {v}[i & 1] + {u}[i | 1] * {v}[i | 2]"
        return self.lanes(f"tensor.collapse_shape %{product} [[0, 1]] : {MATRIX} into {TENSOR}", twin)

    def linalg_tensor(self, s: Scope) -> None:
        u, v = (self.gather(s, "tensor", TENSOR) for _ in range(2))
        self.extract(s, self.elementwise(self.linalg_step(s, self.linalg_step(s, u, v), u), v, TENSOR))

    def linalg_memory(self, s: Scope) -> None:
        u, v = (self.first_four(self.pick(*s.buffers)) for _ in range(2))
        out, x, read = self.filled(s), self.leaf(s), self.pick("i", "3 - i")
        if self.chance(0.3):
            self.emit(
                f"linalg.fill ins(%{x} : f64) outs(%{out.name} : {PLAIN})",
                f"for (int i = 0; i < 4; ++i) {out.name}[i] = {x};",
            )
        twin = f"{out.name}[i] += sin({u.element('i')} * {v.element(read)} * {x});"
        mlir = self.generic(f"%{u.name}, %{v.name} : {u.type}, {v.type}", f"%{out.name} : {PLAIN}", read, x)
        self.emit(mlir, f"for (int i = 0; i < 4; ++i) {twin}")
        self.use(s, out)

    def affine(self, s: Scope) -> None:
        buffer, i, inside, (start, step) = (
            self.filled(s, size=8),
            self.name("i"),
            self.fresh(),
            self.pick((0, 1), (1, 2)),
        )
        m, read, write = buffer.name, self.pick("{}", "{} + 2", "7 - {}"), self.pick("{}", "{} + 1")
        with self.region_op() as results:
            self.emit(
                f"{results} affine.for %{i} = {start} to 5 step {step}"
                f" iter_args({self.carried(inside)}) -> ({STATE}) {{",
                f"for (long {i} = {start}; {i} < 5; {i} += {step}) {{",
            )
            self.restore(inside)
            x = self.op(f"affine.load %{m}[{read.format('%' + i)}] : {buffer.type}", f"{m}[{read.format(i)}]")
            y = self.combine(x, self.leaf(s))
            self.emit(
                f"affine.store %{y}, %{m}[{write.format('%' + i)}] : {buffer.type}", f"{m}[{write.format(i)}] = {y};"
            )
            self.block(s.nest(i).add(buffer), 1)
            self.leave_with("affine.yield")
            self.emit("}", "}")
        self.use(s, buffer)

    def complex(self, s: Scope) -> None:
        a, b, c, d = (self.math("sin", self.leaf(s)) for _ in range(4))
        z, w = (self.op(f"complex.create %{re}, %{im} : complex<f64>") for re, im in ((a, b), (c, d)))
        result = self.op(f"complex.add %{self.op(f'complex.mul %{z}, %{w} : complex<f64>')}, %{z} : complex<f64>")
        twin = f"COMPLEX({a}, {b}) * COMPLEX({c}, {d}) + COMPLEX({a}, {b})"
        self.absorb(self.op(f"complex.re %{result} : complex<f64>", f"creal({twin})"))
        self.absorb(self.op(f"complex.im %{result} : complex<f64>", f"cimag({twin})"))

    def define_function(self, last: bool) -> None:
        s, name = Scope(room=3 if last else 1), self.symbol(self.function)
        self.emit(
            f"func.func private @{name}({PARAMETERS}) -> f64 {{",
            f"static double {name}{C_PARAMETERS} {{ double a, b, c;",
        )
        self.state = ["a0", self.load(s.buffers[0], self.integer(1)), self.load(s.buffers[1], self.integer(2))]
        self.block(s)
        while last and self.pending:
            self.statement(s, self.pending.pop())
        self.block(s, 1)
        result = self.binary("addf", self.state[0], self.binary("mulf", *self.state[1:]))
        self.emit(f"return %{result} : f64\n}}", f"return {result}; }}")

    def program(self) -> Program:
        seed, functions = self.seed, self.pick(2, 3) if {"call", "indirect"} & set(self.features) else 1
        self.emit(f'memref.global "private" @global_{seed} : {PLAIN} = dense<0.0>', f"static double global_{seed}[4];")
        self.emit(f'memref.global "private" constant @constants_{seed} : {PLAIN} = dense<[0.3, -0.8, 1.1, 0.6]>')
        for self.function in range(functions):
            self.define_function(last=self.function == functions - 1)
        # The second buffer may overlap the first.
        offset, stride, f = *self.pick((4, 1), (4, 1), (2, 1), (1, 2)), self.symbol(self.function)
        window = f"memref<4xf64, strided<[{stride}], offset: {offset}>>"
        self.emit(
            f"""func.func private @program_{seed}(%x: memref<8xf64>, %y: memref<4xf32>, %k: {PLAIN}) -> f64 {{
%depth = arith.constant 2 : index
%window = memref.subview %x[{offset}] [4] [{stride}] : memref<8xf64> to {window}
%p = memref.cast %x : memref<8xf64> to {ANY}
%q = memref.cast %window : {window} to {ANY}
%a = memref.load %x[%depth] : memref<8xf64>
%result = func.call @{f}(%p, %q, %a, %depth, %y, %k) : {SIGNATURE}
return %result : f64
}}
""",
            f"static double program_{seed}(double *x, struct outside *o, const double *k) {{"
            f" return {f}(x, 1, x + {offset}, {stride}, x[2], 2, o->y, k); }}\n",
        )
        return Program(str(seed), "\n".join(self.c), "\n".join(self.mlir), frozenset(self.used), self.parts)
