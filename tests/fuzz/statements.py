"""Random statements that end, and that have no races whatever order the work-items run in."""

from syclone.errors import BarrierError

from .expressions import Expressions
from .scope import COMMON_KINDS, KINDS, ROW, Array, Variable

ATOMIC_DTYPES = ("int32", "int64", "uint32", "uint64", "float32", "float64")
BARRIER = "group_barrier(group)"

_MAX_LOOPS = 2


def indented(lines):
    return [f"    {line}" for line in lines]


class Statements:
    """Each `_form(scope)` returns its lines and the scope after them, or `None` if it cannot be used."""

    def __init__(self, rng, fault, tiles, wide):
        self.rng = rng
        self.fault = fault
        self.tiles = tiles
        self.wide = wide
        self.values = Expressions(rng, fault)
        # How many more statements may be made.
        self.budget = 0
        self._names = 0
        weights = {
            self._define: 5,
            self._assign: 6,
            self._store: 5,
            self._branch: 4,
            self._range_loop: 3,
            self._while_loop: 1.5,
            self._sequence_loop: 1,
            self._leave: 3,
            self._accumulate: 1,
            self._dot_product: 1.5,
            self._row_walk: 2,
            self._recurrence: 1,
            self._bit_loop: 0.5,
            self._swap: 0.7,
            self._view: 1,
            self._private: 1.5,
            self._shared_atomic: 3,
            self._own_atomic: 0.5,
            self._guarded_load: 1,
            self._exchange: 4,
            self._group_function: 2,
            self._tree_sum: 0.7,
            self._local_atomic: 0.7,
            self._explicit_fault: 5,
        }
        # Each kernel has its own mix, so that rare forms sometimes meet.
        self._weights = {form: weight * rng.choice((0.2, 1, 1, 3)) for form, weight in weights.items()}

    def block(self, scope, count=None):
        lines = []
        for _ in range(count or self.rng.randint(1, 3)):
            made = None
            while made is None:
                forms = (
                    self._weights if self.budget > 0 else {self._assign: 1, self._store: 1, self._define: 0.2}
                )
                self.budget -= 1
                made = self.rng.choices(list(forms), list(forms.values()))[0](scope)
                self.budget += made is None
            lines += made[0]
            scope = made[1]
        return lines, scope

    def name(self, prefix):
        self._names += 1
        return f"{prefix}{self._names}"

    def _body(self, scope):
        return indented(self.block(scope)[0])

    def _pick(self, things):
        things = list(things)
        return self.rng.choice(things) if things else None

    def _together(self, scope):
        """Choose whether a construct is the same for the whole group, and what its header may use."""
        together = scope.convergent and self.rng.random() < (0.6 if scope.barriers else 0.35)
        return together, scope.uniform_part() if together else scope

    def _define(self, scope):
        together, usable = self._together(scope)
        variable = Variable(
            self.name("v"), self.rng.choice(COMMON_KINDS), together and self.rng.random() < 0.5
        )
        value = self.values.of(variable.kind, usable if variable.uniform else scope)
        return [f"{variable.name} = {value}"], scope.adding(variable)

    def _assign(self, scope):
        target = self._pick(
            v for v in scope.variables if v.assignable and (scope.convergent or not v.uniform)
        )
        if target is None:
            return None
        operators = ("", "&", "|", "^") if target.kind == "bool" else ("", "", "+", "+", "-", "*")
        operator = self.rng.choice(operators)
        value = self.values.of(target.kind, scope.uniform_part() if target.uniform else scope)
        return [f"{target.name} {operator}= {value}"], scope

    def _store(self, scope):
        array = self._pick(array for array in scope.arrays if array.owned)
        if array is None:
            return None
        target = self.values.subscript(array, scope)
        if array.kind != "bool" and self.rng.random() < 0.35:
            return [f"{target} {self.rng.choice('++-*')}= {self.values.of(array.kind, scope)}"], scope
        return [f"{target} = {self.values.stored(array.dtype, scope)}"], scope

    def _branch(self, scope):
        together, usable = self._together(scope)
        inner = scope if together else scope.divergent()
        lines = [f"if {self.values.condition(usable)}:", *self._body(inner)]
        if self.rng.random() < 0.15:
            lines += [f"elif {self.values.condition(usable)}:", *self._body(inner)]
        if self.rng.random() < 0.4:
            lines += ["else:", *self._body(inner)]
            if self.rng.random() < 0.4 and (array := self._pick(a for a in scope.arrays if a.owned)):
                # Every side ends by storing to one element.
                target, ends = (
                    self.values.subscript(array, scope),
                    [k for k, line in enumerate(lines) if line.startswith("el")],
                )
                for end in reversed([*ends, len(lines)]):
                    lines.insert(end, f"    {target} = {self.values.stored(array.dtype, inner)}")
        return lines, scope

    def _loop(self, scope, together, header, *variables, first=()):
        inner = scope.adding(*variables).but(
            convergent=together, exits="together" if together else "any", loops=scope.loops + 1
        )
        lines = [*header, *indented(first), *self._body(inner)]
        if self.rng.random() < 0.15:
            lines += ["else:", *self._body(scope if together else scope.divergent())]
        return lines, scope

    def _range_loop(self, scope):
        if scope.loops >= _MAX_LOOPS:
            return None
        rng = self.rng
        together, usable = self._together(scope)
        few, start = f"{self.values.of('int', usable, 1)} % {rng.choice((3, 5))}", self.name("s")
        step = f"{few} - 1" if self.values.risky(ValueError, 0.5) else rng.choice((1, 2, 3))
        bounds = rng.choice(
            (
                *[str(rng.choice((1, 2, 3, 4, 5, 9) if scope.loops == 0 else (2, 3, 4)))] * 3,
                *[few] * 2,
                *["n"] * 2,
                f"{few}, n, {step}",
                f"n, {few}, -{rng.choice((1, 2))}",
                f"{start}, {start} + 3",
            )
        )
        header = [f"{start} = {self.values.of('int', usable, 1)} >> 1"] if start in bounds else []
        counter = Variable(self.name("k"), "int", together, assignable=False)
        return self._loop(scope, together, [*header, f"for {counter.name} in range({bounds}):"], counter)

    def _while_loop(self, scope):
        if scope.loops >= _MAX_LOOPS:
            return None
        together, usable = self._together(scope)
        counter = Variable(self.name("w"), "int", together, assignable=False)
        name, test = counter.name, self.values.condition(usable.adding(counter))
        start, header, first = self.rng.choice(
            (
                ("0", f"{name} < 5 and {test}", [f"{name} += 1"]),
                (f"{self.values.of('int', usable, 1)} & 31", f"{name} > 0", [f"{name} //= 2"]),
                ("1", f"{name} < n", [f"{name} *= 2"]),
                ("0", "True", [f"{name} += 1", f"if {name} > 3 or {test}:", "    break"]),
            )
        )
        return self._loop(scope, together, [f"{name} = {start}", f"while {header}:"], counter, first=first)

    def _sequence_loop(self, scope):
        if scope.loops >= _MAX_LOOPS:
            return None
        row, index, element = (
            self._pick(a for a in scope.arrays if a.use == "row"),
            self.name("k"),
            self.name("e"),
        )
        if row is None or self.rng.random() < 0.4:
            kind = self.rng.choice(("int", "float"))
            sequence = f"({self.values.of(kind, scope, 1)}, {self.values.of(kind, scope, 1)})"
        else:
            kind, sequence = row.kind, row.name + self.rng.choice(("", "", "[1:]", "[::-2]", "[:n]"))
        items = self.rng.choice(("enumerate({})", "enumerate(reversed({}))", "zip(range(1, 9, 3), {})"))
        variables = Variable(index, "int", assignable=False), Variable(element, kind)
        return self._loop(scope, False, [f"for {index}, {element} in {items.format(sequence)}:"], *variables)

    def _leave(self, scope):
        word = self.rng.choice(("break", "break", "continue", "continue", "return"))
        allowed = scope.returns if word == "return" else scope.exits
        if allowed is None or (allowed == "together" and not scope.convergent):
            return None
        if word == "return" and scope.result:
            word += f" {self.values.of(scope.result, scope)}"
        together = allowed == "together" and not self.values.risky(BarrierError)
        test = self.values.condition(scope.uniform_part() if together else scope)
        before = self._body(scope.divergent()) if self.rng.random() < 0.3 else []
        return [f"if {test}:", *before, f"    {word}"], scope

    def _accumulate(self, scope):
        """A Python number that takes its type from what is added to it."""
        start, added, kind = self.rng.choice(
            (("0", "uint32", "int"), ("0", "int", "int"), ("0.0", "float", "float"), ("0", "float", "float"))
        )
        total, counter = self.name("t"), Variable(self.name("k"), "int", assignable=False)
        lines = [f"{total} = {start}", f"for {counter.name} in range({self.rng.choice(('n', '3'))}):"]
        lines.append(f"    {total} += {self.values.of(added, scope.adding(counter))}")
        return lines, scope.adding(Variable(total, kind))

    def _dot_product(self, scope):
        """The inner loop of a stencil or a matrix product, whose indices the compiler can prove."""
        inputs = [array for array in scope.arrays if array.use == "input" and array.kind in ("int", "float")]
        if not inputs or not scope.ids or scope.loops >= _MAX_LOOPS:
            return None
        rng, total, k = self.rng, self.name("t"), self.name("k")
        x, y = rng.choice(scope.ids), rng.choice(scope.ids)
        # There are at most 5 taps, which every input has room for.
        indices = {
            1: (f"i + {k}", f"i - {k}", k, f"2 * i + {k}", f"{y} + {k}", "i"),
            2: (f"{x}, {k}", f"{k}, {y}", f"{x} + {k}, {y}", f"{x}, {y} + {k} - 1", f"{x}, {y}"),
        }
        factors = [rng.choice(inputs) for _ in range(rng.randint(1, 2))]
        terms = [f"{array.name}[{rng.choice(indices[array.rank])}]" for array in factors]
        kind = "float" if any(array.kind == "float" for array in factors) else "int"
        start = rng.choice(("0.0", "np.float32(0)") if kind == "float" else ("0", "np.int32(0)"))
        return [
            f"{total} = {start}",
            f"for {k} in range({rng.choice(('len(taps)', 'len(taps)', 'min(n, 5)', '4'))}):",
            f"    {total} += {' * '.join(terms)}{rng.choice(('', f' * taps[{k} % len(taps)]'))}",
        ], scope.adding(Variable(total, kind))

    def _row_walk(self, scope):
        """A long loop along the item's own row of `wide`, whose passes may or may not be independent."""
        if not scope.ids or scope.loops >= _MAX_LOOPS:
            return None
        rng, total, counter = self.rng, self.name("t"), Variable(self.name("k"), "int", assignable=False)
        k, element = counter.name, Variable(self.name("e"), self.wide.kind)
        # Most other arrays would bring a check, which keeps the loop scalar.
        inner = scope.adding(counter, element).but(arrays=scope.arrays * (rng.random() < 0.2), helpers=())
        place, other = rng.choice(
            ((k, k), (k, k), (k, f"{k} + 1"), (f"2 * {k}", f"2 * {k} + 1"), (f"-1 - {k}",) * 2)
        )
        end = "(wide.shape[1] - 1) // 2" if "*" in place else "wide.shape[1] - 1"
        term = self.values.of("int", inner)
        update = rng.choice(
            (*[f"{total} {op}= {term}" for op in "++-^|&"], f"{total} = max({total}, {term})")
        )
        store = f"wide[i, {other}] = {self.values.stored(self.wide.dtype, inner)}"
        body = [f"{element.name} = wide[i, {place}]"]
        for line in rng.choice(((update,), (store,), (update, store))):
            body += rng.choice(([line], [line], [f"if {self.values.condition(inner)}:", f"    {line}"]))
        bounds = rng.choice((end, end, f"n, {end}", f"i % 5, {end}"))
        lines = [f"{total} = np.int64(m)", f"for {k} in range({bounds}):", *indented(body)]
        return lines, scope.adding(Variable(total, "int"))

    def _recurrence(self, scope):
        """A loop that all items would share, but for a test that does not change within it."""
        if scope.loops >= _MAX_LOOPS:
            return None
        rng, total = self.rng, Variable(self.name("t"), self.rng.choice(("int", "int", "float")))
        k, shared = Variable(self.name("k"), "int", True, False), scope.uniform_part()
        header = rng.choice(
            (
                [f"for {k.name} in range({rng.choice(('n', '4 * n'))}):"],
                [f"{k.name} = 1", f"while {k.name} < 4 * n:", f"    {k.name} *= 2"],
            )
        )

        def update():
            value = self.values.of(total.kind, shared.adding(k), 1)
            return f"        {total.name} {rng.choice(('', '+', '-', '*'))}= {value}"

        lines = [f"{total.name} = {self.values.of(total.kind, shared, 0)}", *header]
        lines += [f"    if {self.values.condition(rng.choice((scope, scope, shared.adding(k))))}:", update()]
        return lines + ["    else:", update()] * (rng.random() < 0.4), scope.adding(total)

    def _bit_loop(self, scope):
        """A loop that counts the bits of an integer, or nearly does."""
        rng, x = self.rng, self.name("x")
        kind, dtype = rng.choice((("int", "int64"), ("uint64", "uint64")))
        count, start = Variable(self.name("t"), "int"), self.values.of(kind, scope, 1)
        test, step = (
            rng.choice((x, f"{x} != 0", f"{x} > 0", f"{x} > 1")),
            rng.choice((f"&= {x} - 1", ">>= 1", "//= 2")),
        )
        if kind == "int" and "&" not in step and ">" not in test:
            start = f"({start}) & (2**63 - 1) if n else abs(m) % 999"
        growth = rng.choice(("1", "1", "-3", f"int({x} & 1)", f"int({x} & 2)"))
        body = rng.sample((f"{count.name} += {growth}", f"{x} {step}"), 2)
        lines = [f"{x}, {count.name} = np.{dtype}({start}), 0", f"while {test}:", *indented(body)]
        return [*lines, f"{count.name} += int({x} & 7)"], scope.adding(count)

    def _swap(self, scope):
        first = self._pick(v for v in scope.variables if v.assignable and not v.uniform)
        others = [
            v for v in scope.variables if first and v.assignable and not v.uniform and v.kind == first.kind
        ]
        pairs = [(first.name, other.name) for other in others if other != first]
        rows = [array for array in scope.arrays if array.use == "row" and not array.private]
        pairs += [(a.name, b.name) for a in rows for b in rows if a != b and a.dtype == b.dtype] * 3
        if not pairs:
            return None
        a, b = self.rng.choice(pairs)
        return [f"{a}, {b} = {b}, {a}"], scope

    def _view(self, scope):
        spellings = {"rows": "[i]", "columns": "[:, i]", "flat": f"[i * {ROW}:(i + 1) * {ROW}]", "input": ""}
        first = self._pick(array for array in scope.arrays if array.use in spellings and scope.ids)
        if first is None:
            return None
        alike = (a for a in scope.arrays if (a.dtype, a.use, a.rank) == (first.dtype, first.use, first.rank))
        value, other = (array.name + spellings[array.use] for array in (first, self._pick(alike)))
        if self.rng.random() < 0.6:
            value = f"{value} if {self.values.condition(scope if first.owned else scope.uniform_part())} else {other}"
        elif self.rng.random() < 0.3:
            value += "[::-1]"
        # A view made where the group has parted may differ between items, which an input may not.
        if not first.owned and not scope.convergent:
            return None
        view = Array(self.name("r"), first.dtype, *(("row", 1) if first.owned else ("input", first.rank)))
        return [f"{view.name} = {value}"], scope.adding(view)

    def _private(self, scope):
        array = Array(
            self.name("p"), self.rng.choice(KINDS[self.rng.choice(COMMON_KINDS)]), "row", private=True
        )
        dtype = f"np.{array.dtype.replace('bool', 'bool_')}"
        if self.rng.random() < 0.5:
            return [f"{array.name} = PrivateArray({ROW}, {dtype}, fill_zeros=True)"], scope.adding(array)
        counter = Variable(self.name("k"), "int", assignable=False)
        lines = [f"{array.name} = PrivateArray({ROW}, {dtype})", f"for {counter.name} in range({ROW}):"]
        lines.append(
            f"    {array.name}[{counter.name}] = {self.values.stored(array.dtype, scope.adding(counter))}"
        )
        return lines, scope.adding(array)

    def _atomic_operand(self, array, scope):
        # Small whole numbers add exactly in any order.
        if array.kind == "float":
            return f"{self.values.of('int', scope)} % 16 + 1"
        return self.values.of(self.rng.choice(("int", array.kind)), scope)

    def _reference(self, array, scope):
        terms = self.values.element(array, scope)
        return f"AtomicRef({array.name}, {terms[0] if len(terms) == 1 else '(' + ', '.join(terms) + ')'})"

    def _shared_atomic(self, scope):
        array = self._pick(array for array in scope.arrays if array.use == "sum")
        if array is None:
            return None
        operation = self.rng.choice(("add", "add", "sub")) if array.operation == "add" else array.operation
        return [
            f"{self._reference(array, scope)}.fetch_{operation}({self._atomic_operand(array, scope)})"
        ], scope

    def _own_atomic(self, scope):
        array = self._pick(a for a in scope.arrays if a.owned and not a.private and a.dtype in ATOMIC_DTYPES)
        if array is None:
            return None
        # Float sums may be taken in any order, and these elements are not small whole numbers.
        updates = () if array.kind == "float" else ("add", "sub", "min", "max", "xor", "and")
        methods = ["exchange", *(f"fetch_{update}" for update in updates)]
        call = f"{self.rng.choice(methods)}({self._atomic_operand(array, scope)})"
        old = Variable(self.name("v"), array.kind)
        return [
            f"{old.name} = {self._reference(array, scope)}.{self.rng.choice((call, 'load()'))}"
        ], scope.adding(old)

    def _guarded_load(self, scope):
        """An index that is in range only where its guard holds."""
        array = self._pick(array for array in scope.arrays if array.use == "input" and array.rank == 1)
        if array is None:
            return None
        index = Variable(self.name("j"), "int", assignable=False)
        value = Variable(self.name("v"), array.kind)
        limit = "<=" if self.values.risky(IndexError, 0.5) else "<"
        return [
            f"{index.name} = {self.values.of('int', scope)}",
            f"{value.name} = {self.values.of(array.kind, scope, 0)}",
            f"if 0 <= {index.name} {limit} len({array.name}):",
            f"    {value.name} = {array.name}[{index.name}]",
        ], scope.adding(index, value)

    def _free_tile(self, scope):
        """A tile that nobody is reading, if the group can meet here."""
        if not scope.barriers or not (scope.convergent or self.values.risky(BarrierError, 0.5)):
            return None
        return self._pick(tile for tile in self.tiles if tile not in scope.arrays)

    def _reading(self, tile, scope):
        """Statements that may read all of `tile`, between two barriers that nothing skips."""
        value = Variable(self.name("v"), tile.kind)
        inner = scope.adding(tile).but(exits=None, returns=None)
        lines = [BARRIER, f"{value.name} = {self.values.subscript(tile, inner)}"]
        more, after = (
            self.block(inner.adding(value)) if self.rng.random() < 0.7 else ([], inner.adding(value))
        )
        return [*lines, *more, BARRIER], scope.but(variables=after.variables)

    def _exchange(self, scope):
        tile = self._free_tile(scope)
        if tile is None:
            return None
        value = self.values.stored(tile.dtype, scope)
        if self.rng.random() < 0.2:
            result = Variable(self.name("v"), tile.kind)
            shift = self.values.of("int", scope, 1)
            return [f"{result.name} = rotate(item, {tile.name}, {value}, {shift})"], scope.adding(result)
        lines, scope = self._reading(tile, scope)
        return [f"{tile.name}[{self.rng.choice(('lid', 'lid', 'size - 1 - lid'))}] = {value}", *lines], scope

    def _group_function(self, scope):
        if not scope.barriers or not (scope.convergent or self.values.risky(BarrierError, 0.5)):
            return None
        rng, kind = self.rng, self.rng.choice(("int", "int", "float", "uint32", "bool"))
        party, value = rng.choice(("group", "item.get_sub_group()")), self.values.of(kind, scope)
        member = f"{self.values.of('int', scope.uniform_part(), 1)} % {party}.get_local_linear_range()"
        operators = {"bool": ("bit_or", "bit_xor"), "float": ("plus", "multiplies")}
        operator = "kapi." + rng.choice(operators.get(kind, ("plus", "minimum", "maximum", "bit_xor")))
        function, operand = rng.choice(
            (
                ("group_broadcast", member),
                (
                    "select_from_group",
                    f"{self.values.of('int', scope, 1)} % {party}.get_local_linear_range()",
                ),
                (rng.choice(("shift_group_left", "shift_group_right")), rng.choice((1, 3, 16, "n"))),
                ("permute_group_by_xor", rng.choice((1, 5, 16, "n"))),
                ("reduce_over_group", operator),
                ("inclusive_scan_over_group", operator),
            )
        )
        result = Variable(self.name("v"), kind)
        return [f"{result.name} = kapi.{function}({party}, {value}, {operand})"], scope.adding(result)

    def _tree_sum(self, scope):
        tile = self._free_tile(scope)
        if tile is None or tile.kind == "bool":
            return None
        span, name = self.name("w"), tile.name
        lines = [
            f"{name}[lid] = {self.values.stored(tile.dtype, scope)}",
            f"{span} = size",
            f"while {span} > 1:",
            f"    {BARRIER}",
            f"    if lid < {span} // 2:",
            f"        {name}[lid] += {name}[lid + ({span} + 1) // 2]",
            f"    {span} = ({span} + 1) // 2",
        ]
        more, scope = self._reading(tile, scope)
        return lines + more, scope

    def _local_atomic(self, scope):
        tile = self._free_tile(scope)
        if tile is None or tile.dtype not in ATOMIC_DTYPES:
            return None
        operation = self.rng.choice(
            ("add", "add", "max") if tile.kind == "float" else ("add", "min", "or", "xor")
        )
        update = f"{self._reference(tile, scope)}.fetch_{operation}({self._atomic_operand(tile, scope)})"
        more, scope = self._reading(tile, scope)
        return [f"{tile.name}[lid] = lid % 5", BARRIER, update, *more], scope

    def _explicit_fault(self, scope):
        rare = " and ".join(f"({self.values.condition(scope)})" for _ in range(self.rng.randint(1, 2)))
        value, number = Variable(self.name("v"), "int"), self.values.of("int", scope, 1)
        table = self._pick(array.name for array in scope.arrays if array.use == "input" and array.rank == 1)
        if self.fault is AssertionError:
            return [f"assert not ({rare})"], scope
        if self.fault is ValueError:
            return [f"if {rare}:", "    raise ValueError('rare')"], scope
        if self.fault is BarrierError and scope.barriers:
            return [f"if {rare}:", f"    {BARRIER}"], scope
        if self.fault is IndexError and table:
            return [
                f"if {rare}:",
                f"    {value.name} = {table}[{number} + {self.rng.choice((0, 9, 'n', 'big'))}]",
            ], scope
        lines = {
            UnboundLocalError: [f"if not ({rare}):", f"    {value.name} = {number}"],
            ZeroDivisionError: [f"{value.name} = big // ({number} % 23 - 11)"],
            OverflowError: [f"{value.name} = np.int8({number} % 100 * 1.4)"],
        }.get(self.fault)
        return lines and (lines, scope.adding(value))
