"""Statements of random MLIR programs that use buffers and calls."""

from dataclasses import replace

from mlir_core import ANY, SIGNATURE, STATE, Buffer, CoreGenerator, Scope

PLAIN = "memref<4xf64>"


class MemoryGenerator(CoreGenerator):
    def view(self, mlir: str, type_: str, pointer: str, stride: str = "1") -> Buffer:
        name = self.name("m")
        self.emit(f"%{name} = {mlir}", f"double *{name} = {pointer}; long {name}_stride = {stride};")
        return Buffer(name, type_)

    def erase_type(self, buffer: Buffer) -> Buffer:
        if buffer.type == ANY:
            return buffer
        return self.view(
            f"memref.cast %{buffer.name} : {buffer.type} to {ANY}", ANY, buffer.name, f"{buffer.name}_stride"
        )

    def allocate(self, how: str, type_: str, size: int, operands: str = "") -> Buffer:
        storage = self.name("storage")
        self.emit("", f"double {storage}[{size}];")
        return self.view(f"memref.{how}({operands}) : {type_}", type_, storage)

    def fill(self, s: Scope, buffer: Buffer, size: int = 4) -> None:
        with self.loop(self.integer(0), self.integer(size), self.integer(1)) as i:
            low = self.op(f"arith.andi %{i}, %{self.integer(3)} : index", f"{i} & 3", "index")
            self.store(self.binary("mulf", self.load(self.pick(*s.buffers), low), self.number("0.9")), buffer, i)

    def use(self, s: Scope, buffer: Buffer) -> None:
        # An early return would skip what frees the buffer.
        self.block(replace(s.add(buffer), is_body=False))
        self.absorb(self.load(buffer, self.index(s)))

    def free(self, buffer: Buffer) -> None:
        self.emit(f"memref.dealloc %{buffer.name} : {buffer.type}")

    def filled(self, s: Scope, how: str = "alloca", size: int = 4) -> Buffer:
        buffer = self.allocate(how, f"memref<{size}xf64>", size)
        self.fill(s, buffer, size)
        return buffer

    def stack(self, s: Scope) -> None:
        if self.chance(0.6):
            return self.use(s, self.filled(s))
        with self.region_op() as results:
            self.emit(f"{results} memref.alloca_scope -> ({STATE}) {{")
            self.use(s.nest(), self.filled(s))
            self.leave_with("memref.alloca_scope.return")
            self.emit("}")

    def heap(self, s: Scope) -> None:
        buffer = self.allocate("alloc", "memref<?xf64>", 8, f"%{self.plus(self.index(s), 4)}")
        self.fill(s, buffer)
        self.use(s, buffer)
        self.free(buffer)

    def realloc(self, s: Scope) -> None:
        small = self.filled(s, "alloc")
        self.use(s, small)
        large = self.view(f"memref.realloc %{small.name} : {PLAIN} to memref<32xf64>", "memref<32xf64>", small.name)
        self.use(s, large)
        self.free(large)

    def global_array(self, s: Scope) -> None:
        name = f"global_{self.seed}"
        buffer = self.view(f"memref.get_global @{name} : {PLAIN}", PLAIN, name)
        self.fill(s, buffer)
        self.use(s, buffer)

    def alias(self, s: Scope) -> None:
        x, y = (self.erase_type(self.pick(*s.buffers)) for _ in range(2))
        self.use(s, self.select(s, x, y))

    def select(self, s: Scope, x: Buffer, y: Buffer) -> Buffer:
        test = self.condition(s)
        mlir = self.pick(
            f"arith.select %{test}, %{x.name}, %{y.name} : {ANY}",
            f"scf.if %{test} -> {ANY} {{ scf.yield %{x.name} : {ANY} }} else {{ scf.yield %{y.name} : {ANY} }}",
        )
        return self.view(mlir, ANY, f"{test} ? {x.name} : {y.name}", f"{test} ? {x.name}_stride : {y.name}_stride")

    def maybe_active(self, s: Scope) -> None:
        name = f"constants_{self.seed}"
        mlir, twin = self.pick(
            (f"memref.get_global @{name} : {PLAIN}", "constants"), (f"memref.cast %k : {PLAIN} to {PLAIN}", "k")
        )
        table = self.erase_type(self.view(mlir, PLAIN, f"(double *){twin}"))
        chosen = self.select(s, table, self.erase_type(self.pick(*s.buffers)))
        self.absorb(self.binary("mulf", self.load(chosen, self.index(s)), self.leaf(s)))

    def subview(self, s: Scope) -> None:
        whole, offset, stride = self.filled(s, size=16), self.index(s), self.pick(1, 2, 3)
        type_ = f"memref<4xf64, strided<[{stride}], offset: ?>>"
        mlir = f"memref.subview %{whole.name}[%{offset}] [4] [{stride}] : {whole.type} to {type_}"
        self.use(s.add(whole), self.view(mlir, type_, f"{whole.name} + {offset}", str(stride)))

    def reshape(self, s: Scope) -> None:
        """A row or a column of a buffer that is seen as a matrix."""
        whole, at, matrix = self.filled(s, size=16), self.index(s), "memref<4x4xf64>"
        square = self.op(
            self.pick(
                f"memref.expand_shape %{whole.name} [[0, 1]] output_shape [4, 4] : {whole.type} into {matrix}",
                f"memref.reinterpret_cast %{whole.name} to offset: [0], sizes: [4, 4], strides: [4, 1]"
                f" : {whole.type} to {matrix}",
            )
        )
        window, step, stride = self.pick((f"[%{at}, 0] [1, 4]", 4, 1), (f"[0, %{at}] [4, 1]", 1, 4))
        type_ = f"memref<4xf64, strided<[{stride}], offset: ?>>"
        mlir = f"memref.subview %{square}{window} [1, 1] : {matrix} to {type_}"
        self.use(s.add(whole), self.view(mlir, type_, f"{whole.name} + {at} * {step}", str(stride)))

    def arena(self, s: Scope) -> None:
        """Bytes that hold floats first, and doubles later."""
        pool, shift = self.op("memref.alloc() : memref<64xi8>"), self.integer(self.pick(0, 8))
        floats, x = self.op(f"memref.view %{pool}[%{self.integer(8)}][] : memref<64xi8> to memref<4xf32>"), self.leaf(s)
        narrow, i = self.op(f"arith.truncf %{x} : f64 to f32"), self.index(s)
        self.emit(f"memref.store %{narrow}, %{floats}[%{i}] : memref<4xf32>")
        again = self.op(f"memref.load %{floats}[%{i}] : memref<4xf32>")
        self.absorb(self.op(f"arith.extf %{again} : f32 to f64", f"(double)(float){x}"))
        self.emit("", f"double {pool}[4];")
        doubles = self.view(f"memref.view %{pool}[%{shift}][] : memref<64xi8> to {PLAIN}", PLAIN, pool)
        self.fill(s, doubles)
        self.use(s, doubles)
        self.emit(f"memref.dealloc %{pool} : memref<64xi8>")

    def first_four(self, buffer: Buffer) -> Buffer:
        source, type_ = self.erase_type(buffer), "memref<4xf64, strided<[?], offset: ?>>"
        mlir = f"memref.subview %{source.name}[0] [4] [1] : {ANY} to {type_}"
        return self.view(mlir, type_, source.name, f"{source.name}_stride")

    def copy(self, source: Buffer, to: Buffer) -> None:
        twin = f"for (int i = 0; i < 4; ++i) {to.element('i')} = {source.element('i')};"
        self.emit(f"memref.copy %{source.name}, %{to.name} : {source.type} to {to.type}", twin)

    def overwrite(self, s: Scope) -> None:
        between = self.allocate("alloca", PLAIN, 4)
        self.copy(self.first_four(self.pick(*s.buffers)), between)
        self.use(s, between)
        self.copy(between, self.first_four(self.pick(*s.buffers)))

    def swap(self, s: Scope) -> None:
        """A loop that carries two buffers and swaps them."""
        x, y = self.erase_type(self.filled(s)), self.erase_type(self.pick(*s.buffers))
        i, u, v, inside = self.name("i"), self.name("m"), self.name("m"), self.fresh()
        bounds = f"%{self.integer(0)} to %{self.plus('depth', 1)} step %{self.integer(1)}"
        with self.region_op() as results:
            carried = f"{self.carried(inside)}, %{u} = %{x.name}, %{v} = %{y.name}"
            self.emit(
                f"{results[:-2]}, %{u}s:2 = scf.for %{i} = {bounds} iter_args({carried}) -> ({STATE}, {ANY}, {ANY}) {{"
            )
            self.emit("", f"for (long {i} = 0; {i} <= depth; ++{i}) {{")
            for name, odd, even in ((u, y.name, x.name), (v, x.name, y.name)):
                self.emit("", f"double *{name} = {i} & 1 ? {odd} : {even};")
                self.emit("", f"long {name}_stride = {i} & 1 ? {odd}_stride : {even}_stride;")
            self.restore(inside)
            self.block(replace(s.nest(i), buffers=(Buffer(u), Buffer(v))), 3)
            self.save()
            self.emit(f"scf.yield {self.operands()}, %{v}, %{u} : {STATE}, {ANY}, {ANY}\n}}", "}")

    def boxed(self, s: Scope) -> None:
        """A buffer of buffers."""
        box, type_ = self.name("box"), f"memref<4x{ANY}>"
        self.emit(f"%{box} = memref.alloca() : {type_}", f"double *{box}[4]; long {box}_strides[4];")
        for slot in range(4):
            item = self.erase_type(self.pick(*s.buffers)).name
            twin = f"{box}[{slot}] = {item}; {box}_strides[{slot}] = {item}_stride;"
            self.emit(f"memref.store %{item}, %{box}[%{self.integer(slot)}] : {type_}", twin)
        i = self.index(s)
        self.use(s, self.view(f"memref.load %{box}[%{i}] : {type_}", ANY, f"{box}[{i}]", f"{box}_strides[{i}]"))

    def invoke(self, s: Scope, callee: str, twin: str) -> None:
        def call() -> None:
            p, q = (self.erase_type(self.pick(*s.buffers)).name for _ in range(2))
            x, depth = self.leaf(s), self.plus("depth", -1)
            arguments = f"{p}, {p}_stride, {q}, {q}_stride, {x}, {depth}, y, k"
            result = self.op(f"{callee}(%{p}, %{q}, %{x}, %{depth}, %y, %k) : {SIGNATURE}", f"{twin}({arguments})")
            self.put(s, self.math("sin", result))

        # Only the outermost loops call twice over, which bounds the run time.
        self.choose(self.below("depth", 1 if s.room >= 2 else 2), lambda: None, call)

    def symbol(self, function: int) -> str:
        return f"f{function}_{self.seed}"

    def earlier(self) -> str:
        return self.symbol(self.rng.randrange(max(1, self.function)))

    def call(self, s: Scope) -> None:
        callee = self.earlier()
        self.invoke(s, f"func.call @{callee}", callee)

    def recurse(self, s: Scope) -> None:
        callee = self.symbol(self.function)
        self.invoke(s, f"func.call @{callee}", callee)

    def indirect(self, s: Scope) -> None:
        f, g, test = self.earlier(), self.earlier(), self.condition(s)
        one, other = (self.op(f"func.constant @{name} : {SIGNATURE}") for name in (f, g))
        chosen = self.op(f"arith.select %{test}, %{one}, %{other} : {SIGNATURE}")
        self.invoke(s, f"func.call_indirect %{chosen}", f"({test} ? {f} : {g})")
