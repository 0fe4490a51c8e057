"""What the generator may use at one point of a kernel.

Expressions have a kind, which is just enough of their type to keep a kernel well typed:
"int" (any integer but the next two), "uint32", "uint64", "bool", "float" and "complex".
"""

from dataclasses import dataclass, replace

KINDS = {
    "int": ("int8", "int16", "int32", "int64", "uint8", "uint16", "int32", "int64"),
    "uint32": ("uint32",),
    "uint64": ("uint64",),
    "bool": ("bool",),
    "float": ("float16", "float32", "float64", "float32", "float32"),
    "complex": ("complex64", "complex128"),
}
COMMON_KINDS = ("int",) * 9 + ("float",) * 6 + ("uint32", "uint32", "uint64", "bool", "bool", "complex")

# The elements that a work-item has to itself in each row of an owned or private array.
ROW = 4


def kind_of(dtype):
    return next(kind for kind, dtypes in KINDS.items() if dtype in dtypes)


@dataclass(frozen=True)
class Variable:
    name: str
    kind: str
    # The same for every item of a group.
    uniform: bool = False
    assignable: bool = True


@dataclass(frozen=True)
class Array:
    """An array, and how it is used without a race.

    "input": never written. "tile": read by the whole group, between barriers. "sum": only changed by
    the atomic `operation`. The rest belong to one item: "rows" `[i, j]`, "columns" `[j, i]`, "flat"
    `[i * ROW + j]`, "grid" `[x, y, z]`, and "row" `[j]`, which is a view or a private array.
    """

    name: str
    dtype: str
    use: str
    rank: int = 1
    operation: str = ""
    private: bool = False

    @property
    def kind(self):
        return kind_of(self.dtype)

    @property
    def owned(self):
        return self.use in ("rows", "columns", "flat", "grid", "row")


@dataclass(frozen=True)
class Helper:
    name: str
    parameters: tuple[str, ...]
    result: str
    # The dtypes of an input and a row, which follow the scalar parameters, or nothing.
    arrays: tuple[str, ...]


@dataclass(frozen=True)
class Scope:
    variables: tuple[Variable, ...] = ()
    arrays: tuple[Array, ...] = ()
    helpers: tuple[Helper, ...] = ()
    # The names of the item's global ids. A helper has none.
    ids: tuple[str, ...] = ()
    # Whether the whole group gets here together.
    convergent: bool = True
    # Whether a barrier may be placed here.
    barriers: bool = False
    # Which `break` and `continue` are allowed: None, "together" or "any".
    exits: str | None = None
    # Which `return` is allowed, in the same terms, and the kind that it returns.
    returns: str | None = None
    result: str | None = None
    loops: int = 0

    def but(self, **changes):
        return replace(self, **changes)

    def adding(self, *things):
        return self.but(
            variables=self.variables + tuple(thing for thing in things if isinstance(thing, Variable)),
            arrays=self.arrays + tuple(thing for thing in things if isinstance(thing, Array)),
        )

    def uniform_part(self):
        """Only what gives every item of a group the same value."""
        return self.but(
            variables=tuple(variable for variable in self.variables if variable.uniform),
            arrays=tuple(array for array in self.arrays if array.use in ("input", "tile")),
            helpers=(),
            ids=(),
        )

    def divergent(self):
        return self.but(convergent=False)
