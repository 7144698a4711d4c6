"""Random C programs: their structs, unions and arenas, and the functions around the statements."""

from collections.abc import Sequence
from dataclasses import dataclass

from c_control import PARAMETERS, Lines, Scope
from c_memory import MemoryGenerator
from generator import Program

FEATURES = """
    nested reduction independent stencil walk converge leave search skip irreducible switch guard discard inactive
    call indirect recurse variadic alias address swap maybe_active stack heap matrix realloc global_array
    global_pointer overwrite sort pair linked pointer_bits sign_bits mantissa_bits carried_bits single
    extended complex vector caller_struct caller_union caller_retyped struct_copy struct_pieces
    member_array union_widths union_pointer arena
""".split()

# The declaration of each kind of field, and the scope's list that it joins.
FIELDS = {
    "double": ("double {}", "scalars"),
    "float": ("float {}", "singles"),
    "int": ("int {}", ""),
    "char": ("char {}", ""),
    "long": ("long {}", ""),
    "doubles": ("double {}[4]", "arrays"),
    "floats": ("float {}[4]", "rows"),
    "pointer": ("double *{}", "arrays"),
}


@dataclass(frozen=True)
class Field:
    kind: str
    name: str

    def declare(self) -> str:
        return FIELDS[self.kind][0].format(self.name) + ";"


class CGenerator(MemoryGenerator):
    def __init__(self, seed: int, omitted: frozenset[int] = frozenset(), features: Sequence[str] = ()) -> None:
        super().__init__(seed, omitted, features, FEATURES)
        self.declarations = []

    def fields(self, *kinds: str) -> list[Field]:
        return [Field(kind, self.name("m")) for kind in kinds]

    def define(self, keyword: str, members: str) -> str:
        name = f"{keyword} {self.symbol(self.name('T'))}"
        self.declarations.append(f"{name} {{ {members} }};")
        return name

    def define_struct(self, *required: str) -> tuple[str, list[Field]]:
        kinds = [*required, *self.rng.choices([*FIELDS, "double", "float"], k=self.rng.randint(1, 3))]
        self.rng.shuffle(kinds)
        fields = self.fields(*kinds)
        return self.define("struct", " ".join(field.declare() for field in fields)), fields

    def allocate(self, s: Scope, type_: str) -> tuple[str, Lines, Lines, Scope]:
        """An object somewhere: its name, the lines before and after its use, and the scope in between."""
        v, where = self.name("v"), self.rng.random()
        if where < 0.45:
            return v, [f"{type_} {v};"], [], s
        if where < 0.7:
            return f"{v}[{v}i]", [f"{type_} {v}[4]; int {v}i = {self.index(s)};"], [], s
        if where < 0.9:
            return f"(*{v})", [f"{type_} *{v} = ({type_} *)malloc(sizeof({type_}));"], [f"free({v});"], s
        self.declarations.append(f"static {type_} {self.symbol(v)};")
        return self.symbol(v), [], [], s.without_calls()

    def initialise(self, s: Scope, prefix: str, fields: list[Field]) -> Lines:
        lines = []
        for field in fields:
            at = prefix + field.name
            if field.kind == "doubles":
                lines.append(self.fill(s, at))
            elif field.kind == "floats":
                lines.append(f"for (int i = 0; i < 4; ++i) {at}[i] = (float){self.array(s)}[i];")
            else:
                values = {"double": self.value(s, 1), "float": self.single_value(s), "pointer": self.array(s)}
                lines.append(f"{at} = {values.get(field.kind, 'depth + 1')};")
        return lines

    def work_on(self, s: Scope, prefix: str, fields: list[Field]) -> Lines:
        """Statements that may use the fields, then one that reads them all."""
        inner, terms = s.nest(), []
        for field in fields:
            at, role = prefix + field.name, FIELDS[field.kind][1]
            inner = inner.add(**{role or "counters": at})
            terms.append(f"(double){at}[{self.index(s)}]" if role in ("arrays", "rows") else f"(double){at}")
        return [*self.block(inner), self.absorb(s, " - ".join(terms))]

    def copy_whole(self, type_: str, to: str, source: str) -> Lines:
        how = self.pick("assign", "memcpy", "value", "pointer")
        if how in ("assign", "memcpy"):
            return [f"{to} = {source};" if how == "assign" else f"memcpy(&{to}, &{source}, sizeof({type_}));"]
        helper, inline = self.symbol(self.name("pass")), self.pick("NOINLINE ", "")
        if how == "value":
            self.declarations.append(f"{inline}static {type_} {helper}({type_} x) {{ return x; }}")
            return [f"{to} = {helper}({source});"]
        self.declarations.append(f"{inline}static void {helper}({type_} *to, const {type_} *x) {{ *to = *x; }}")
        return [f"{helper}(&{to}, &{source});"]

    def copy_pieces(self, type_: str, fields: list[Field], to: str, source: str) -> Lines:
        cut = f"__builtin_offsetof({type_}, {self.pick(*fields).name})"
        return self.pick(
            [f"memcpy(&{to}.{f.name}, &{source}.{f.name}, sizeof {to}.{f.name});" for f in fields],
            [
                f"memcpy((char *)&{to} + {cut}, (char *)&{source} + {cut}, sizeof({type_}) - {cut});",
                f"memcpy(&{to}, &{source}, {cut});",
            ],
            [f"copy_bytes(&{to}, &{source}, sizeof({type_}));"],
            [f"copy_words(&{to}, &{source}, sizeof({type_}));"],
            [f"{{ char wire[sizeof({type_}) + 3]; memcpy(wire + 3, &{source}, sizeof({type_}));"]
            + [f"memcpy(&{to}, wire + 3, sizeof({type_})); }}"],
        )

    def struct_copy(self, s: Scope, in_pieces: bool = False) -> Lines:
        type_, fields = self.define_struct(self.pick("double", "float"))
        source, before, after, s = self.allocate(s, type_)
        to, also_before, also_after, s = self.allocate(s, type_)
        return [
            *(before + also_before),
            *self.initialise(s, f"{source}.", fields),
            *(self.copy_pieces(type_, fields, to, source) if in_pieces else self.copy_whole(type_, to, source)),
            *self.work_on(s, f"{to}.", fields),
            *(after + also_after),
        ]

    def struct_pieces(self, s: Scope) -> Lines:
        return self.struct_copy(s, in_pieces=True)

    def member_array(self, s: Scope) -> Lines:
        """An array member that is reached through a plain pointer, in a struct that is copied."""
        kind, real, role = self.pick(("floats", "float", "rows"), ("doubles", "double", "arrays"))
        type_, fields = self.define_struct(kind, self.pick("double", "float", "pointer"))
        member = next(field for field in fields if field.kind == kind)
        v, before, after, s = self.allocate(s, type_)
        r, copy = self.name("r"), self.name("v")
        return [
            *before,
            *self.initialise(s, f"{v}.", fields),
            f"{real} *{r} = {v}.{member.name};",
            f"for (int i = 0; i < 2 + depth; ++i) {r}[i] *= ({real})cos({self.place(s)});",
            *self.block(s.nest(**{role: r}), 1),
            f"{type_} {copy};",
            *self.copy_whole(type_, copy, v),
            *self.work_on(s.nest(), f"{copy}.", fields),
            *after,
        ]

    def union(self, s: Scope, *shapes: tuple[str, ...]) -> Lines:
        members = [self.fields(*shape) for shape in shapes]
        declared = (f"struct {{ {' '.join(field.declare() for field in member)} }};" for member in members)
        type_, tag = self.define("union", " ".join(declared)), self.name("tag")
        source, before, after, s = self.allocate(s, type_)
        to, also_before, also_after, s = self.allocate(s, type_)
        first, second = self.rng.sample(members, 2)

        def either(one: Lines, other: Lines) -> Lines:
            return [f"if ({tag}) {{", *one, "} else {", *other, "}"]

        lines = [*before, *also_before, f"int {tag} = {self.condition(s)};"]
        lines += either(self.initialise(s, f"{source}.", first), self.initialise(s, f"{source}.", second))
        if self.chance(0.3):
            lines += self.initialise(s, f"{to}.", first)
        lines += self.copy_whole(type_, to, source)
        lines += either(self.work_on(s.nest(), f"{to}.", first), self.work_on(s.nest(), f"{to}.", second))
        if self.chance(0.4):
            lines += [*self.initialise(s, f"{to}.", second), *self.work_on(s.nest().nest(), f"{to}.", second)]
        return lines + after + also_after

    def union_widths(self, s: Scope) -> Lines:
        wide = self.pick(("double",), ("double",), ("double", "double"), ("int", "double"), ("doubles",))
        # Clang 22 itself loses half of the double in `union { double; struct { float; double; }; }` when it
        # passes one by value, so that struct has no padding here.
        narrow = self.pick(("float",), ("float", "float"), ("int", "float"), ("floats",), ("float", "float", "double"))
        return self.union(s, wide, narrow)

    def union_pointer(self, s: Scope) -> Lines:
        real = self.pick(("double",), ("double",), ("float",), ("float", "float"), ("double", "double"), ("floats",))
        other = self.pick(("pointer",), ("pointer",), ("pointer", "long"), ("double", "pointer"), ("long",))
        return self.union(s, real, other)

    def arena(self, s: Scope) -> Lines:
        """Storage that is handed out, reset, and handed out again for another type."""
        pool = self.name("pool")
        if on_heap := self.chance(0.6):
            lines = [f"struct arena {pool} = {{(char *)malloc(512), 0}};"]
        else:
            lines = [f"char {pool}s[512] __attribute__((aligned(16))); struct arena {pool} = {{{pool}s, 0}};"]
        for _ in range(2):
            (type_, fields), v = self.define_struct(self.pick("double", "float")), self.name("v")
            lines += [f"{type_} *{v} = ({type_} *)take(&{pool}, sizeof({type_}));"]
            lines += [*self.initialise(s, f"{v}->", fields), *self.work_on(s.nest(), f"{v}->", fields)]
            # Clang assumes that accesses of two types are unordered, unless bytes are written in between.
            lines += [f"memset({pool}.base, {self.pick(0, 255)}, {pool}.used); {pool}.used = 0;"] * self.chance(0.7)
        return lines + [f"free({pool}.base);"] * on_heap

    def define_function(self, last: bool) -> Lines:
        s = Scope(room=3 if last else 1)
        body = self.block(s)
        while last and self.pending:
            body += self.statement(s, self.pending.pop())
        return [
            f"static double {self.symbol(f'f{self.function}')}{PARAMETERS} {{",
            "double b = 0.7 * p[1], c = q[2] - 0.2 * a, total = 0.0;",
            *body,
            *self.block(s, 1),
            "return a + 0.5 * b * c + total;",
            "}",
        ]

    def first_call(self, callee: str) -> Lines:
        """The arrays are the caller's and may overlap, or else the input is only read."""
        depth, q = self.pick("2", "o->body->id - 1"), self.pick(4, 4, 2)
        rest = f"x[7], {depth}, o, k)"
        if self.chance(0.55):
            return [f"return {callee}(x, x + {q}, x + 1, {rest};"]
        p = self.pick("work", "work", "o->record->data")
        storage, release = self.pick(("work[8]", ""), ("*work = (double *)malloc(64)", "free(work);"))
        return [
            f"double {storage}; for (int i = 0; i < 8; ++i) work[i] = x[i] * x[7 - i] + 0.1 * (double)i;",
            f"double result = {callee}({p}, work + {q}, x + 1, {rest} + work[1] * work[5];",
            f"{release} return result;",
        ]

    def program(self) -> Program:
        self.functions = self.pick(2, 3) if {"call", "indirect"} & set(self.features) else 1
        self.functions += "recurse" in self.features and self.chance(0.5)
        names = [self.symbol(f"f{i}") for i in range(self.functions)]
        bodies = []
        for self.function in range(self.functions):
            bodies += self.define_function(last=self.function == self.functions - 1)
        lines = [
            f"static int {self.symbol('fuel')};",
            *(f"static double {name}{PARAMETERS};" for name in names),
            *self.declarations,
            *bodies,
            f"static double {self.symbol('program')}(double *{self.pick('', '__restrict ')}x,",
            "struct outside *o, const double *k) {",
            f"{self.symbol('fuel')} = 6;",
            *self.first_call(names[-1]),
            "}\n",
        ]
        return Program(str(self.seed), "\n".join(lines), "", frozenset(self.used), self.parts)
