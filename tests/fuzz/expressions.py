"""Random expressions. Each can fault only in the one way that its kernel is allowed to."""

from .scope import KINDS, ROW

_SMALL = (0, 1, 1, 2, 2, 3, 4, 5, 7, 8, 16, 31, 100, 255)
_LARGE = (32767, 46341, 65536, 1103515245, 2**31 - 1, 2**31, 2**32 - 1)
_FLOATS = ("0.0", "1.0", "0.5", "2.0", "0.1", "-1.5", "3.25", "1e-3", "1e10", "16777217.0")
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class Expressions:
    def __init__(self, rng, fault):
        self.rng = rng
        self.fault = fault

    def of(self, kind, scope, depth=None):
        depth = self.rng.choice((0, 1, 1, 2, 2, 3)) if depth is None else depth
        if depth <= 0:
            return self._leaf(kind, scope)

        def sub(wanted=kind):
            return self.of(wanted, scope, depth - self.rng.choice((1, 1, 2)))

        roll = self.rng.random()
        helpers = [helper for helper in scope.helpers if helper.result == kind]
        if roll < 0.08:
            return f"({sub()} if {self.condition(scope, depth - 1)} else {sub()})"
        if roll < 0.11:
            return f"({sub()}, {sub()}, {sub()})[{sub('int')} % 3]"
        if roll < 0.25 and helpers and (call := self._call(self.rng.choice(helpers), scope, sub)):
            return call
        return self.rng.choice(getattr(self, f"_{kind}_forms")(sub))()

    def condition(self, scope, depth=1):
        """A test that is often true and often false, and often what range analysis looks at."""
        rng = self.rng
        counters = [v.name for v in scope.variables if v.kind == "int" and not v.assignable]
        if not counters or rng.random() < 0.4:
            return self.of("bool", scope, max(depth, 1))
        x, y = rng.choice(counters), rng.choice(counters)
        return rng.choice(
            (
                f"{x} % {rng.choice((2, 3, 5))} == {rng.choice((0, 1))}",
                f"{x} {rng.choice(_COMPARISONS)} {rng.choice(_SMALL)}",
                f"{x} + {rng.choice(_SMALL)} {rng.choice(_COMPARISONS)} {y}",
                f"{rng.choice((0, 1, 2))} <= {x} < {y}",
                f"{x} & {rng.choice((1, 2, 4, 16))} != 0",
            )
        )

    def risky(self, fault, chance=0.2):
        return self.fault == fault and self.rng.random() < chance

    def element(self, array, scope, depth=1):
        """A subscript of `array` that `scope` can use without a race."""
        name = array.name
        if array.use in ("input", "tile", "sum"):
            terms = [self._index(f"{name}.shape[{axis}]", array, scope, depth) for axis in range(array.rank)]
        elif array.use == "grid":
            terms = list(scope.ids)
        else:
            column = self._column(array, scope, depth)
            shapes = {"rows": ["i", column], "columns": [column, "i"], "row": [column]}
            terms = shapes.get(array.use, [f"i * {ROW} + {column}"])
        return terms

    def subscript(self, array, scope, depth=1):
        terms = self.element(array, scope, depth)
        return array.name + (f"[{']['.join(terms)}]" if self.rng.random() < 0.1 else f"[{', '.join(terms)}]")

    def stored(self, dtype, scope):
        """A value that an array of `dtype` takes."""
        kind = next(kind for kind, dtypes in KINDS.items() if dtype in dtypes)
        if self.rng.random() < 0.7:
            return self.of(kind, scope)
        if kind in ("int", "uint32", "uint64") and self.rng.random() < 0.3:
            return self._fitting(self.of("float", scope), 0, 127)
        return self.of(self.rng.choice(("int", "uint32", "uint64", "bool")), scope)

    def _column(self, array, scope, depth):
        rng = self.rng
        # In a flat array, a column outside the row is another item's element.
        if array.use != "flat" and self.risky(IndexError, 0.1):
            return f"{self.of('int', scope, 0)} % {ROW + 1}"
        if rng.random() < 0.55:
            return str(rng.randrange(0 if array.use == "flat" else -1, ROW))
        return rng.choice((f"{{}} % {ROW}", f"({{}} & {ROW - 1})")).format(self.of("int", scope, depth - 1))

    def _index(self, size, array, scope, depth):
        rng = self.rng
        counters = [v.name for v in scope.variables if v.kind == "int" and not v.assignable] or ["0"]
        linear = f"{rng.choice(counters)} * {rng.choice((1, 1, 2, 3, -1))} + {rng.choice(counters)}"
        if self.risky(IndexError):
            return rng.choice((linear, f"{rng.choice(counters)} + {rng.choice(_SMALL)}"))
        if array.use == "input" and scope.ids and rng.random() < 0.6:
            # A vector has at least `2 * total + 8` elements, and a matrix is 4 past every id.
            if array.rank == 1:
                return rng.choice(
                    ("i", "i", f"i + {rng.randrange(8)}", "2 * i", "2 * i + 1", "i - 1", "i // 2")
                )
            return rng.choice(scope.ids) + rng.choice(("", "", " + 1", " + 3", " - 1"))
        value = f"({linear})" if rng.random() < 0.5 else self.of("int", scope, depth - 1)
        forms = (
            f"{value} % {size}",
            f"min(max({value}, 0), {size} - 1)",
            f"-1 - {value} % {size}",
            "0",
            "-1",
        )
        return rng.choices(forms, (5, 3, 1, 1, 0.5))[0]

    def _leaf(self, kind, scope):
        rng = self.rng
        variables = [variable.name for variable in scope.variables if variable.kind == kind]
        arrays = [array for array in scope.arrays if array.kind == kind and array.use != "sum"]
        roll = rng.random()
        if arrays and roll < (0.3 if variables else 0.8):
            return self.subscript(rng.choice(arrays), scope.but(arrays=scope.arrays[: rng.randrange(3)]), 1)
        if variables and roll < 0.92:
            # Recent variables are preferred, which makes longer chains of dependence.
            return rng.choice(variables[-3:] if rng.random() < 0.4 else variables)
        if kind == "int":
            return str(rng.choice(_SMALL)) if rng.random() < 0.8 else f"(-{rng.choice(_SMALL)})"
        if kind == "float":
            return f"({rng.choice(_FLOATS)})"
        if kind == "bool":
            return f"({self._leaf('int', scope)} {rng.choice(_COMPARISONS)} {rng.choice(_SMALL)})"
        if kind == "complex":
            return f"complex({self._leaf('float', scope)}, {self._leaf('float', scope)})"
        return f"np.{kind}({self._leaf('int', scope)})"

    def _call(self, helper, scope, sub):
        arguments = [sub(kind) for kind in helper.parameters]
        for dtype, use in zip(helper.arrays, ("input", "row"), strict=False):
            names = [a.name for a in scope.arrays if (a.dtype, a.use, a.rank) == (dtype, use, 1)]
            if not names:
                return None
            arguments.append(self.rng.choice(names))
        return f"{helper.name}({', '.join(arguments)})"

    def _constant(self):
        return self.rng.choice(_SMALL if self.rng.random() < 0.75 else _LARGE)

    def _divisor(self, sub, kind):
        if self.risky(ZeroDivisionError, 0.5):
            return f"({sub(kind)} % 37)"
        return self.rng.choice((lambda: str(self._constant() or 6), lambda: f"({sub(kind)} | 1)"))()

    def _count(self, sub):
        if self.risky(ValueError, 0.5):
            return f"({sub('int')} % 70 - 1)"
        return self.rng.choice(
            (lambda: str(self.rng.choice((1, 2, 5, 16, 31, 32))), lambda: f"({sub('int')} % 70)")
        )()

    def _fitting(self, value, low, high):
        """Clamp a float so that it can be made an integer. `max` with NaN second gives its first."""
        if self.risky(OverflowError, 0.5):
            return f"max({low}.0, {value})"
        return f"min(max({low}.0, {value}), {high}.0)"

    def _integer_forms(self, sub, kind):
        pick = self.rng.choice
        # A constant on the left would fold exactly, and could leave the kind.
        left = (lambda: f"np.int64({sub()})") if kind == "int" else sub
        return [
            *[lambda: f"({sub()} {pick('++--*&|^')} {sub()})"] * 5,
            *[lambda: f"({sub()} {pick('+-**&|^')} {self._constant()})"] * 4,
            *[lambda: f"({sub()} {pick(('//', '%'))} {self._divisor(sub, kind)})"] * 2,
            lambda: f"({left()} << {self._count(sub)})",
            lambda: f"({sub()} >> {self._count(sub)})",
            lambda: f"({pick('-~')}{sub()})",
            lambda: f"{pick(('min', 'max', 'np.minimum', 'np.maximum'))}({sub()}, {sub()})",
            lambda: f"np.{pick(KINDS[kind])}({sub(pick(('int', 'int', 'uint32', 'uint64', 'bool')))})",
            lambda: f"({left()} ** {pick((2, 3, '(' + sub('int') + ' & 7)'))})",
        ]

    def _int_forms(self, sub):
        pick = self.rng.choice
        rounding = ("int", "math.floor", "math.ceil", "round", "np.int32")
        return [
            *self._integer_forms(sub, "int"),
            lambda: f"abs({sub()})",
            lambda: f"({sub()} {pick(('and', 'or'))} {sub()})",
            lambda: f"({sub('bool')} {pick('+-*')} {sub()})",
            lambda: f"({sub('uint32')} {pick('+-*^')} np.int32({sub()}))",
            lambda: f"({sub('uint32')} if {sub('bool')} else np.int16({sub()})) * np.int8(1)".join("()"),
            lambda: f"{pick(rounding)}({self._fitting(sub('float'), -70000, 70000)})",
            lambda: f"divmod({sub()}, {self._divisor(sub, 'int')})[{pick('01')}]",
            lambda: f"min(np.int64({sub()}), {sub('uint64')})",
        ]

    def _uint32_forms(self, sub):
        forms = self._integer_forms(sub, "uint32")
        # `uint32 ** int64` is an int64.
        forms[-1] = lambda: f"({sub()} ** {self.rng.choice((2, 3, 5))})"
        if self.fault is OverflowError:
            forms.append(lambda: f"({sub()} + big)")
        return forms

    def _uint64_forms(self, sub):
        pick = self.rng.choice
        return [
            *self._integer_forms(sub, "uint64"),
            lambda: f"({sub()} {pick('+-*^')} {sub(pick(('int', 'uint32')))})",
            lambda: f"({sub()} * 0x9E3779B97F4A7C15)",
            lambda: f"max({sub()}, np.int64({sub('int')}))",
        ]

    def _bool_forms(self, sub):
        pick = self.rng.choice

        def number():
            return sub(pick(("int", "int", "float", "uint32", "uint64")))

        return [
            *[lambda: f"({sub('int')} {pick(_COMPARISONS)} {sub('int')})"] * 3,
            *[lambda: f"({sub('float')} {pick(_COMPARISONS)} {sub('float')})"] * 2,
            lambda: f"({number()} {pick(_COMPARISONS)} {number()})",
            lambda: f"({number()} {pick(_COMPARISONS)} {number()} {pick(_COMPARISONS)} {number()})",
            *[lambda: f"({sub()} {pick(('and', 'or', 'and', 'or', '&', '|', '^'))} {sub()})"] * 3,
            lambda: f"(not {pick((sub, number))()})",
            lambda: f"({sub('int')} {pick(('in', 'not in'))} (0, 3, {sub('int')}))",
            lambda: f"math.{pick(('isnan', 'isinf', 'isfinite'))}({sub('float')})",
        ]

    def _float_forms(self, sub):
        pick = self.rng.choice

        def integer():
            return sub(pick(("int", "int", "int", "uint32", "uint64", "bool")))

        return [
            *[lambda: f"({sub()} {pick('++--**/')} {sub()})"] * 7,
            *[lambda: f"({sub()} {pick('+-*/')} {integer()})"] * 2,
            lambda: f"({sub()} {pick(('//', '%'))} {sub()})",
            lambda: f"({sub('int')} / {self._divisor(sub, 'int')})",
            lambda: f"({sub()} ** {pick((2, 3, 4))})",
            lambda: f"(-{sub()})",
            lambda: f"{pick(('abs', 'math.sqrt', 'np.floor', 'np.ceil', 'np.rint', 'np.trunc'))}({sub()})",
            *[lambda: f"{pick(('min', 'max'))}({sub()}, {pick((sub, sub, integer))()})"] * 2,
            lambda: f"{pick(('np.float32', 'np.float64', 'np.float16', 'float'))}({pick((sub, integer))()})",
            lambda: f"(({sub()} if {sub('bool')} else {sub('int')}) * 1.0)",
            lambda: f"{sub('complex')}.{pick(('real', 'imag'))}",
        ]

    def _complex_forms(self, sub):
        pick = self.rng.choice
        return [
            *[lambda: f"({sub()} {pick('+-*/')} {sub()})"] * 2,
            lambda: f"({sub()} {pick('+-*')} {sub('float')})",
            lambda: f"complex({sub('float')}, {sub('float')})",
            lambda: f"(-{sub()})",
        ]
