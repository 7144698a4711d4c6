"""Statements of random C programs that use memory, bits and other types than double."""

from c_control import ControlGenerator, Lines, Scope


class MemoryGenerator(ControlGenerator):
    def fill(self, s: Scope, array: str) -> str:
        return f"for (int i = 0; i < 4; ++i) {array}[i] = {self.array(s)}[i] * 0.9;"

    def use(self, s: Scope, array: str) -> Lines:
        return [*self.block(s.nest(arrays=array)), self.absorb(s, f"{array}[{self.index(s)}]")]

    def alias(self, s: Scope) -> Lines:
        r = self.name("r")
        return [f"double *{r} = {self.condition(s)} ? {self.array(s)} : {self.array(s)};", *self.use(s, r)]

    def address(self, s: Scope) -> Lines:
        r = self.name("r")
        choice = f"double *{r} = {self.condition(s)} ? &{self.place(s)} : &{self.place(s)};"
        return [choice, *self.block(s.nest(scalars=f"(*{r})"))]

    def swap(self, s: Scope) -> Lines:
        return ["double *other = p; p = q; q = other;"]

    def maybe_active(self, s: Scope) -> Lines:
        choice = f"const double *r = {self.condition(s)} ? {self.pick('constants', 'k')} : {self.array(s)};"
        if self.chance(0.3):
            return [choice, f"memmove({self.array(s)}, r + 1, 2 * sizeof(double));"]
        return [choice, f"for (int i = 0; i <= depth; ++i) {self.absorb(s, f'r[i] * {self.place(s)}')}"]

    def stack(self, s: Scope) -> Lines:
        t = self.name("t")
        if self.chance(0.25):
            return [f"double {t}[{self.pick(4, 9)}] = {{{self.pick('0.0', '0.5, 0.25, 2.0')}}};", *self.use(s, t)]
        return [f"double {t}[{self.pick('4', '6', '4 + (depth & 3)')}];", self.fill(s, t), *self.use(s, t)]

    def heap(self, s: Scope) -> Lines:
        h = self.name("h")
        if self.chance(0.3):
            return [f"double *{h} = (double *)calloc(4, sizeof(double));", *self.use(s, h), f"free({h});"]
        return [f"double *{h} = (double *)malloc(4 * sizeof(double));", self.fill(s, h), *self.use(s, h), f"free({h});"]

    def matrix(self, s: Scope) -> Lines:
        m = self.name("m")
        return [
            f"double **{m} = (double **)malloc(2 * sizeof(double *));",
            f"for (int j = 0; j < 2; ++j) {{ {m}[j] = (double *)malloc(32); {self.fill(s, f'{m}[j]')} }}",
            f"if ({self.condition(s)}) {{ double *t = {m}[0]; {m}[0] = {m}[1]; {m}[1] = t; }}",
            *self.use(s.add(arrays=f"{m}[0]"), f"{m}[depth & 1]"),
            f"free({m}[0]); free({m}[1]); free({m});",
        ]

    def realloc(self, s: Scope) -> Lines:
        h = self.name("h")
        if self.chance(0.5):
            return [
                f"struct list {h} = {{0, 0, 0}};",
                f"for (int i = 0; i < 5 + depth; ++i) append(&{h}, {self.array(s)}[i & 3] * cos({self.place(s)}));",
                *self.use(s, f"{h}.data"),
                f"free({h}.data);",
            ]
        before, after = self.pick((4, 64), (64, 4), (4, 5))
        return [
            f"double *{h} = (double *)malloc({before} * sizeof(double));",
            self.fill(s, h),
            *self.use(s, h),
            f"{self.pick('', f'if ({self.condition(s)}) ')}{h} = (double *)realloc({h}, {after} * sizeof(double));",
            *self.use(s, h),
            f"free({h});",
        ]

    def global_array(self, s: Scope) -> Lines:
        g = self.symbol(self.name("g"))
        self.declarations.append(f"{self.pick('static ', '')}double {g}[4];")
        if self.chance(0.5):
            return [self.fill(s, g), *self.use(s, g)]
        r = self.name("r")
        return [
            self.fill(s, g),
            f"double *{r} = {self.condition(s)} ? {g} : {self.array(s)};",
            *self.use(s.add(arrays=g), r),
        ]

    def global_pointer(self, s: Scope) -> Lines:
        """A global array that is reached by its name and through a global pointer."""
        g, to = self.symbol(self.name("g")), self.symbol(self.name("to"))
        initialised = self.chance(0.3)
        self.declarations.append(f"static double {g}[4], *{to}{f' = {g}' if initialised else ''};")
        aim = [] if initialised else [f"{to} = {self.pick(g, f'{self.condition(s)} ? {g} : {self.array(s)}')};"]
        return [self.fill(s, g), *aim, *self.use(s.without_calls().add(arrays=g), to)]

    def overwrite(self, s: Scope) -> Lines:
        to, source, count = self.array(s), self.array(s), self.pick("3", self.index(s))
        if self.chance(0.3):
            return [f"memset({to} + 1, 0, {count} * sizeof(double));"]
        return [f"memmove({to} + {self.pick(0, 1)}, {source} + {self.pick(0, 1)}, {count} * sizeof(double));"]

    def sort(self, s: Scope) -> Lines:
        # Distinct keys, since the order of equal ones is unspecified.
        return [
            f"double keys[4]; for (int i = 0; i < 4; ++i) keys[i] = {self.array(s)}[i] + 0.0137 * (double)i;",
            "qsort(keys, 4, sizeof(double), ascending);",
            self.absorb(s, "keys[0] - 0.5 * keys[2]"),
        ]

    def pair(self, s: Scope) -> Lines:
        turned = f"struct pair z = turn(make_pair({self.value(s, 1)}, {self.value(s, 1)}));"
        return [turned, f"{self.place(s)} = sin(z.re);", f"{self.place(s)} = cos(z.im);"]

    def linked(self, s: Scope) -> Lines:
        loop, item = f"for (int i = 0, n = {self.index(s)}; i <= n; ++i)", f"{self.array(s)}[i] * cos({self.place(s)})"
        if self.chance(0.4):
            return ["struct tree *root = 0;", f"{loop} insert(&root, {item});", self.absorb(s, "fell(root)")]
        drain = self.pick("drain(head)", "drain(turn_around(head))")
        return ["struct node *head = 0;", f"{loop} head = push(head, {item});", self.absorb(s, drain)]

    def pointer_bits(self, s: Scope) -> Lines:
        n, r = self.name("n"), self.name("r")
        array, tag = self.array(s), self.index(s)
        made, recovered = self.pick(
            (f"(u64){array}", "{}"),
            (f"(u64){array} + 24", "({} - 24)"),
            (f"(u64){array} | {tag}", "({} & ~(u64)7)"),
            (f"(u64){array} | {tag}", "({0} - ({0} & 7))"),
            (f"(u64){array} ^ 1", "({} ^ 1)"),
            (f"(u64){array} | (u64){tag} << 56", "({} & 0xffffffffffff)"),
            (f"(u64){array} - 3", "(({} + 7) & ~(u64)7)"),
        )
        if self.chance(0.5):
            lines, held = [f"u64 {n} = {made};"], n
        else:
            lines, held = [f"u64 {n}[2] = {{0, 0}};", f"{n}[depth & 1] = {made};"], f"{n}[depth & 1]"
        return [*lines, f"double *{r} = (double *){recovered.format(held)};", *self.use(s, r)]

    def sign_bits(self, s: Scope) -> Lines:
        # The offset keeps clear of the kink at zero, where a mask and fabs may differ.
        x, y = f"{self.value(s, 1)} + 0.0171", self.value(s, 0)
        real, word, sign = self.pick(("double", "u64", "SIGN"), ("float", "u32", "SIGNF"))
        edit = self.pick(
            f"u ^ {sign}",
            f"u & ~{sign}",
            f"u | {sign}",
            f"(u & ~{sign}) | (v & {sign})",
            f"u ^ (v & {sign})",
            "(u & mask) | (v & ~mask)",
            "u ^ ((u ^ v) & mask)",
            "u & mask",
            f"u & {sign} ? v : u",
        )
        lines = [
            f"{real} x = ({real})({x}), y = ({real})({y} - 0.0193);",
            f"{word} u, v, mask = -({word})({self.condition(s)});",
        ]
        lines += self.pick(
            [f"u = BITS({word}, x); v = BITS({word}, y); x = BITS({real}, {edit});"],
            [f"memcpy(&u, &x, sizeof u); memcpy(&v, &y, sizeof v); u = {edit}; memcpy(&x, &u, sizeof u);"],
            [
                f"union {{ {real} value; {word} bits; }} pun;",
                f"pun.value = x; u = pun.bits; pun.value = y; v = pun.bits; pun.bits = {edit}; x = pun.value;",
            ],
        )
        return [*lines, self.absorb(s, "(double)x")]

    def mantissa_bits(self, s: Scope) -> Lines:
        x = f"({self.value(s, 1)} + 0.0171)"
        edited = self.pick(
            f"keep_high_bits({x})",
            f"(double)keep_high_bitsf((float){x})",
            f"halve_by_exponent({x})",
            f"{self.array(s)}[exponent_bits({x}) & 3]",
            f"copysign({x}, {self.place(s)} - 0.0193)",
        )
        return [self.absorb(s, edited)]

    def carried_bits(self, s: Scope) -> Lines:
        """Integers that only carry floats."""
        x, y = self.place(s), self.place(s)
        if self.chance(0.5):
            return [
                f"u64 words[2] = {{BITS(u64, {x}), BITS(u64, {y})}};",
                f"if ({self.condition(s)}) {{ u64 t = words[0]; words[0] = words[1]; words[1] = t; }}",
                f"{self.place(s)} = BITS(double, words[{self.index(s)} & 1]);",
            ]
        return [
            f"u64 both = (u64)BITS(u32, (float){x}) << 32 | BITS(u32, (float){y});",
            self.pick("", "both = both << 32 | both >> 32;"),
            "float halves[2];",
            self.pick(
                "memcpy(halves, &both, 8);",
                "halves[0] = BITS(float, (u32)both); halves[1] = BITS(float, (u32)(both >> 32));",
            ),
            self.absorb(s, "(double)(halves[0] - 0.5f * halves[1])"),
        ]

    def single(self, s: Scope) -> Lines:
        v, row = self.name("v"), self.name("row")
        inner = s.nest(singles=v, rows=row)
        return [
            f"float {v} = {self.single_value(s)}, {row}[4];",
            f"for (int i = 0; i < 4; ++i) {row}[i] = (float){self.array(s)}[i];",
            *self.block(inner, 3),
            self.absorb(s, f"(double)({v} * {row}[{self.index(s)}])"),
        ]

    def extended(self, s: Scope) -> Lines:
        e = self.pick("e", "o->precise")
        return [
            f"extended e[2] = {{(extended){self.value(s, 1)}, (extended){self.place(s)}}};",
            f"for (int i = 0; i <= depth; ++i) {e}[i & 1] = sinl({e}[0] * e[1]) + 0.25L * {e}[1];",
            self.pick("", f"memmove({e}, e + 1, sizeof(extended));"),
            self.absorb(s, f"(double)({e}[0] - e[1] / 3.0L)"),
        ]

    def complex(self, s: Scope) -> Lines:
        z, w = (f"COMPLEX(sin({self.place(s)}), cos({self.place(s)}) * 0.5)" for _ in range(2))
        return [
            f"complex z[2] = {{{z}, {w}}};",
            "z[depth & 1] = z[0] * z[1] + z[0];",
            self.absorb(s, "creal(z[0]) - cimag(z[1])"),
        ]

    def vector(self, s: Scope) -> Lines:
        kind, real, lanes, mask = self.pick(
            ("double2", "double", 2, "long2"), ("double4", "double", 4, ""), ("float4", "float", 4, "int4")
        )

        def gather() -> str:
            return f"({kind}){{{', '.join(f'({real}){self.value(s, 0)}' for _ in range(lanes))}}}"

        def step() -> str:
            order = ", ".join(str(self.rng.randrange(2 * lanes)) for _ in range(lanes))
            steps = [
                "u = u * v / (one + v * v);",
                "v = (u - v) / (one + one);",
                f"u = SHUFFLE(u, v, {order});",
                f"v[{self.index(s)} % {lanes}] = ({real}){self.value(s, 1)};",
                f"if ({self.condition(s)}) u = v;",
            ]
            if real == "double":
                steps += [f"memcpy(&u, {self.array(s)}, sizeof u);", f"memcpy({self.array(s)}, &v, sizeof v);"]
            if lanes == 4:
                other = "float4" if real == "double" else "double4"
                steps.append(f"u = CONVERT(CONVERT(v, {other}), {kind});")
            if mask:
                blend = f"(m & BITS({mask}, u)) | (~m & BITS({mask}, v))"
                steps.append(f"{{ {mask} m = u > v; u = BITS({kind}, {blend}); }}")
            part, chosen = self.open_part(), self.pick(*steps)
            return chosen if self.keeps(part) else ""

        return [
            f"{kind} u = {gather()}, v = {gather()}, one = {{{', '.join(['1.0f'] * lanes)}}};",
            step(),
            f"for (int i = 0; i < {self.pick('1', 'depth + 1')}; ++i) {{",
            *(step(), step(), "}"),
            self.absorb(s, f"(double)(u[0] + v[1] * u[{lanes - 1}])"),
        ]

    def caller_struct(self, s: Scope) -> Lines:
        if self.chance(0.5):
            inner = s.nest(scalars="o->record->x", singles="o->record->y", arrays="o->record->data", rows="o->y")
            copy = "struct record r = *o->record; r.x = sin(r.x * b); r.tag ^= 1; *o->record = r;"
        else:
            inner = s.nest(scalars="o->body->mass", arrays="o->body->velocity", rows="o->body->position")
            copy = self.pick(
                "struct body r = *o->body; r.position[depth & 1] = (float)sin(r.mass * b); *o->body = r;",
                "memcpy(o->y, o->body->position, 4 * sizeof(float));",
            )
        return [*self.block(inner, 3), *[copy] * self.chance(0.5)]

    def caller_union(self, s: Scope) -> Lines:
        if self.chance(0.5):
            inner = s.nest(scalars="o->cells[0].value", arrays="o->cells[1].pointer")
            copy = [
                "union cell copies[2]; memcpy(copies, o->cells, sizeof copies);",
                f"copies[0].value = sin(copies[0].value * copies[1].pointer[{self.index(s)}]);",
                self.pick("o->cells[0] = copies[0];", "memcpy(o->cells, copies, sizeof copies);"),
            ]
        else:
            inner = s.nest(scalars="o->numbers[0].whole", singles="o->numbers[1].halves[depth & 1]")
            copy = [
                "union number copies[2]; for (int i = 0; i < 2; ++i) copies[i] = o->numbers[i];",
                "copies[1].halves[0] = (float)sin(copies[0].whole * (double)copies[1].halves[1]);",
                self.pick("o->numbers[1] = copies[1];", "memcpy(o->numbers, copies, sizeof copies);"),
            ]
        return [*self.block(inner), *copy * self.chance(0.6)]

    def caller_retyped(self, s: Scope) -> Lines:
        """A union of the caller's holds another member for a while."""
        x, i = self.value(s, 1), self.index(s)
        union, own, other, value, read = self.pick(
            ("cells[0]", "value", "pointer", self.array(s), f"o->cells[0].pointer[{i}]"),
            ("cells[1]", "pointer", "value", x, "o->cells[1].value"),
            ("numbers[0]", "whole", "halves[1]", f"(float){x}", "(double)o->numbers[0].halves[1]"),
        )
        return [
            f"__typeof__(o->{union}.{own}) saved = o->{union}.{own};",
            f"o->{union}.{other} = {value};",
            # A store that may alias keeps an optimiser from bypassing the union.
            f"memset({self.pick('p', 'q')} + 3, 0, (depth & 1) * sizeof(double));",
            f"c += 0.3 * sin({read});",
            f"o->{union}.{own} = saved;",
        ]
