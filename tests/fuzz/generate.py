"""Makes a whole case from a seed: a kernel, and several launches of it with different sizes and values."""

import math
import random
from dataclasses import dataclass

from syclone.errors import BarrierError

from .memory import LAYOUTS
from .scope import COMMON_KINDS, KINDS, ROW, Array, Helper, Scope, Variable
from .statements import ATOMIC_DTYPES, Statements, indented

_FAULTS = (
    IndexError,
    IndexError,
    ZeroDivisionError,
    ValueError,
    OverflowError,
    UnboundLocalError,
    AssertionError,
)
_BIG = (0, 3, -7, 1000, 46341, 2**30, 2**31 - 40, 2**31 - 1, 2**31, -(2**31), 2**32 + 1, 2**62, -(2**63))
_SCALARS = (
    Variable("n", "int", uniform=True, assignable=False),
    Variable("big", "int", uniform=True, assignable=False),
    Variable("m", "int", uniform=True),
    Variable("f", "float", uniform=True),
)
_ROTATE = """\
@device_func(contract=False)
def rotate(item, tile, value, shift):
    lid = item.get_local_linear_id()
    tile[lid] = value
    group_barrier(item.get_group())
    result = tile[(lid + shift) % item.get_local_linear_range()]
    group_barrier(item.get_group())
    return result
"""


@dataclass(frozen=True)
class Case:
    # Ends with the kernel.
    source: str
    # Scripts that each define `space` and a variable for each of the kernel's parameters.
    launches: tuple[str, ...]


def generate(seed):
    return _Generator(seed).case()


class _Generator:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        # A kernel on small integers alone gets more lanes, and narrower ones.
        self.pixels = rng.random() < 0.12
        self.rank = 1 if self.pixels else rng.choice((1, 1, 1, 2, 2, 3))
        self.grouped = rng.random() < (0.1 if self.pixels else 0.45)
        faults = _FAULTS + (BarrierError,) * 2 * self.grouped
        self.fault = rng.choice(faults) if rng.random() < 0.25 else None
        self.tiles = [
            Array(f"tile{k}", self._dtype(), "tile") for k in range(rng.randint(1, 2) * self.grouped)
        ]
        self.arrays = self._arrays()
        self.layouts = {array.name: "C" if self.pixels else rng.choice(LAYOUTS) for array in self.arrays}
        self.scalar_types = rng.choice(("int", "np.int32", "np.int16")), rng.choice(("float", "np.float32"))
        self.wide = Array("wide", self._dtype(), "rows", 2)
        self.statements = Statements(rng, self.fault, self.tiles, self.wide)

    def case(self):
        helpers, texts = [], [_ROTATE] * self.grouped
        for _ in range(self.rng.choice((0, 0, 1, 2))):
            helper, text = self._helper(tuple(helpers))
            helpers.append(helper)
            texts.append(text)
        texts.append(self._kernel(tuple(helpers)))
        return Case("\n".join(texts), tuple(self._launch() for _ in range(3)))

    def _dtype(self):
        if self.pixels:
            return self.rng.choice(("uint8", "uint8", "int8", "int16", "uint16"))
        return self.rng.choice(KINDS[self.rng.choice(COMMON_KINDS)])

    def _arrays(self):
        rng = self.rng
        arrays = [
            Array(f"in{k}", self._dtype(), "input", rng.choice((1, 1, 2))) for k in range(rng.randint(1, 3))
        ]
        for k in range(rng.randint(1, 3)):
            # Twins can be merged, swapped, or passed the same memory.
            twin = k and rng.random() < 0.6
            use = arrays[-1].use if twin else rng.choice(("rows", "rows", "columns", "flat", "grid", "grid"))
            rank = {"flat": 1, "grid": self.rank}.get(use, 2)
            arrays.append(Array(f"own{k}", arrays[-1].dtype if twin else self._dtype(), use, rank))
        for k in range(rng.choice((0, 0, 0, 1, 1, 2))):
            dtype = arrays[-1].dtype if k and rng.random() < 0.5 else rng.choice(ATOMIC_DTYPES)
            operations = ("add", "add", "add", "min", "max") + ("and", "or", "xor") * ("int" in dtype)
            arrays.append(Array(f"sum{k}", dtype, "sum", rng.choice((1, 1, 2)), rng.choice(operations)))
        return arrays

    def _helper(self, helpers):
        rng, statements = self.rng, self.statements
        variables = [
            Variable(statements.name("a"), rng.choice(COMMON_KINDS)) for _ in range(rng.randint(1, 2))
        ]
        arrays = []
        if rng.random() < 0.5:
            arrays.append(Array("table", self.arrays[0].dtype, "input"))
            if rng.random() < 0.5:
                owned = next(array for array in self.arrays if array.owned)
                arrays.append(Array("row", owned.dtype, "row", private=True))
        helper = Helper(
            statements.name("helper"),
            tuple(variable.kind for variable in variables),
            rng.choice(COMMON_KINDS),
            tuple(array.dtype for array in arrays),
        )
        fixed = (Variable("n", "int", assignable=False), Variable("big", "int", assignable=False))
        scope = Scope(
            (*fixed, *variables), tuple(arrays), helpers, returns="any", result=helper.result, loops=1
        )
        statements.budget = 4
        lines, scope = statements.block(scope.divergent(), rng.randint(1, 3))
        lines.append(f"return {statements.values.of(helper.result, scope)}")
        names = ", ".join(thing.name for thing in (*variables, *arrays))
        header = ["@device_func(contract=False)", f"def {helper.name}({names}, n=3, big=2**31 - 2):"]
        return helper, "\n".join([*header, *indented(lines), ""])

    def _kernel(self, helpers):
        rng, statements = self.rng, self.statements
        ids = tuple("xyz"[: self.rank])
        getter = "get_global_" if self.grouped else "get_"
        lines = [f"i = item.{getter}linear_id()", *(f"{x} = item.{getter}id({k})" for k, x in enumerate(ids))]
        variables = [Variable(name, "int", assignable=False) for name in ("i", *ids)]
        if self.grouped:
            lines += [
                "group = item.get_group()",
                "lid = item.get_local_linear_id()",
                "size = item.get_local_linear_range()",
                # The second is uniform too, but the compiler is unlikely to prove it.
                "gid = " + rng.choice(("group.get_group_linear_id()", "x // item.get_local_range(0)")),
            ]
            variables += [Variable(name, "int", name != "lid", False) for name in ("lid", "size", "gid")]
        scope = Scope((*_SCALARS, *variables), tuple(self.arrays), helpers, ids, barriers=self.grouped)
        statements.budget = rng.choice((3, 5, 8, 12, 18))
        body, scope = statements.block(
            scope.but(returns="together" if self.grouped else "any"), rng.randint(3, 7)
        )
        if self.grouped and rng.random() < 0.4:
            statements.budget = 3
            more, scope = statements.block(scope.divergent().but(barriers=False, returns="any"))
            body += more
        if self.pixels:
            body = self._filter(scope) + body * (rng.random() < 0.3)
            scope = scope.but(variables=())
        shown = [variable for variable in scope.variables if variable.assignable][-6:]
        for column, variable in enumerate(shown):
            parts = {"float": ("",), "complex": (".real", ".imag")}.get(variable.kind)
            body += [
                f"floats[{2 * column + k}, i] = {variable.name}{part}" for k, part in enumerate(parts or ())
            ]
            body += [] if parts else [f"ints[{column}, i] = {variable.name}"]
        names = [thing.name for thing in (*self.arrays, *self.tiles, *_SCALARS)]
        return "\n".join(
            [
                f"def kernel(item, {', '.join(names)}, taps, wide, pixels, ints, floats):",
                *indented(lines + body),
                "",
            ]
        )

    def _filter(self, scope):
        """Arithmetic on neighbouring elements, as in image processing."""
        rng, source = self.rng, self.arrays[0]
        x, y = scope.ids[0], scope.ids[-1]
        places = [f"i + {k}" if source.rank == 1 else f"{x}, {y} + {k}" for k in range(3)]
        terms = [f"in0[{place}]" for place in places]
        for _ in range(rng.randint(2, 7)):
            a, b = rng.choice(terms[-3:]), rng.choice((*terms, "n", "3", "77", "255", "(-200)"))
            forms = (
                *[f"({a} {operator} {b})" for operator in "++--*&^"],
                f"({a} {rng.choice(('>>', '>>', '<<', '//', '%'))} {rng.choice((1, 3, 8, 9, 15))})",
                f"{rng.choice(('min', 'max'))}({a}, {b})",
                f"abs({a})",
                f"({a} if {a} {rng.choice(('<', '==', '>='))} {b} else {b})",
            )
            terms.append(rng.choice(forms))
        return [f"pixels[i] = {terms[-1]}"]

    def _extents(self):
        rng = self.rng
        if self.grouped:
            sizes = {1: (1, 2, 4, 7, 8, 16, 32, 33, 64, 100), 2: (1, 2, 3, 4, 8, 16), 3: (1, 2, 3, 4)}[
                self.rank
            ]
            local = [rng.choice(sizes) for _ in range(self.rank)]
            extent = [size * rng.choice((1, 2, 3) if math.prod(local) < 20 else (1, 1, 2)) for size in local]
        else:
            local, extent = None, [rng.choice((1, 2, 3)) for _ in range(self.rank)]
            extent[rng.randrange(self.rank)] = rng.choice(
                (1, 3, 7, 8, 16, 17, 33, 64, 67, 131)[: 12 - 2 * self.rank]
            )
            if self.rank > 1 and rng.random() < 0.08:
                extent[-2:] = rng.choice(((4, 64), (64, 4), (9, 19), (16, 16)))
                extent[: self.rank - 2] = [1] * (self.rank - 2)
        if rng.random() < 0.004:
            extent[rng.randrange(self.rank)] *= -(-4096 // math.prod(extent))
        return tuple(extent), local and tuple(local)

    def _launch(self):
        rng = self.rng
        extent, local = self._extents()
        total = math.prod(extent)
        lines = [
            f"memory = Memory({rng.randrange(1000)})",
            f"space = NdRange({extent}, {local})"
            if local
            else f"space = Range({', '.join(map(str, extent))})",
        ]
        for previous, array in zip([None, *self.arrays], self.arrays, strict=False):
            lines.append(f"{array.name} = {self._alias(previous, array) or self._fresh(array, extent)}")
        lines += [f"{tile.name} = LocalAccessor({math.prod(local)}, '{tile.dtype}')" for tile in self.tiles]
        lines += [
            f"n = {rng.choice((0, 1, 2, 3, 4, 5, 6, 9))}",
            f"big = {rng.choice(_BIG)}",
            f"m = {self.scalar_types[0]}({rng.choice((0, 1, -1, 5, 64, -300, 32767))})",
            f"f = {self.scalar_types[1]}({rng.choice((0.0, 0.1, -2.5, 3.0, 1e30))})",
            f"taps = memory.array('int8', ({rng.randint(1, 5)},))",
            f"wide = memory.array('{self.wide.dtype}', ({total}, {rng.choice((3, 33, 40, 70)) if total < 140 else 3}))",
            f"pixels = memory.array('{self.wide.dtype}', ({total},))",
            f"ints = memory.array('int64', (6, {total}))",
            f"floats = memory.array('float64', (12, {total}))",
        ]
        return "\n".join(lines)

    def _alias(self, previous, array):
        """Another view of the previous argument's memory, in which each item keeps its own elements."""
        if (
            previous is None
            or (previous.use, previous.rank) != (array.use, array.rank)
            or self.rng.random() < 0.6
        ):
            return None
        if previous.operation != array.operation:
            return None
        if previous.dtype != array.dtype:
            # Reading a float's bits would show which NaN a device makes.
            same_size = {previous.dtype.removeprefix("u"), array.dtype.removeprefix("u")}
            return f"{previous.name}.view('{array.dtype}')" if len(same_size) == 1 and array.owned else None
        mirrors = {"rows": "[:, ::-1]", "columns": "[::-1]", "input": "[::-1]", "sum": "[::-1]"}
        return previous.name + self.rng.choice(("", mirrors.get(array.use, "")))

    def _fresh(self, array, extent):
        rng, total = self.rng, math.prod(extent)
        if array.use == "input" and array.rank == 1:
            shape = (2 * total + rng.choice((8, 8, 9, 40, 4100)),)
        elif array.use == "input":
            shape = tuple(max(extent) + rng.choice((4, 5)) for _ in range(2))
        elif array.use == "sum":
            shape = tuple(rng.choice((1, 2, 5, 16)) for _ in range(array.rank))
        else:
            shapes = {"rows": (total, ROW), "columns": (ROW, total), "flat": (total * ROW,), "grid": extent}
            shape = shapes[array.use]
        layout = self.layouts[array.name]
        if array.use == "input" and array.rank == 2 and max(shape) > 300:
            return f"np.broadcast_to(memory.array('{array.dtype}', {shape[1:]}, '{layout}'), {shape})"
        return f"memory.array('{array.dtype}', {shape}, '{layout}'{', small=True' * (array.use == 'sum')})"
