//! Pure operations.
//!
//! None of them traps, whatever its operands, so a pass may compute one early or for a lane that
//! is switched off. Where a result is called unspecified, the typer has put a check or a select
//! around it. All work lane by lane on vectors unless they say otherwise.

use strum::{EnumString, IntoStaticStr};

use super::{AtomicOp, Value};

/// A little short of the limit of an i32.
pub const ROOMY: i64 = (1 << 31) - (1 << 24);

/// An operation with its operands. Those past the operation's arity are `Value(0)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Expr {
    pub op: Op,
    pub args: [Value; 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// These bits, in every lane.
    Const(u64),
    /// A vector of bools, one for each bit. It is never all true or all false: those are `Const`.
    Mask(u64),
    /// Each lane's own number.
    Iota,
    /// A word of the launch.
    Word(u32),
    /// A value that a device function's caller supplies.
    Param(u32),
    /// The item's index along one dimension: within its group, or within a plain range.
    Id(u8),
    /// The group's index along one dimension.
    GroupId(u8),
    /// The item's position among those of its [`Inst::Tile`](super::Inst::Tile).
    Slot,
    /// Whether any item of the tile lies outside the range.
    Ragged,

    /// Wraps, like `Sub` and `Mul`.
    Add,
    Sub,
    Mul,
    /// Signed addition that stops at the type's limits. It steps a `range`.
    AddSat,
    /// Signed division that rounds down, as Python's `//`. `MIN // -1` wraps. Unspecified for zero.
    FloorDiv,
    /// What `FloorDiv` leaves, as Python's `%`.
    FloorMod,
    /// Unspecified for zero.
    UDiv,
    URem,
    And,
    Or,
    Xor,
    /// The count is taken modulo the width, as in the other shifts.
    Shl,
    LShr,
    AShr,
    SMin,
    SMax,
    UMin,
    UMax,
    /// `(index, extent)`: the index, plus the extent if the index is negative.
    Wrap,

    Eq,
    Ne,
    SLt,
    SLe,
    ULt,
    ULe,
    FEq,
    /// True if either operand is NaN. The other float comparisons are then false.
    FNe,
    FLt,
    FLe,

    FAdd,
    FSub,
    FMul,
    FDiv,
    FNeg,
    /// `a * b + c`, rounded once where the device can do that quickly.
    MulAdd,
    /// A float near 1, times 2 to the power of an i32 that is well within twice the range of its exponents.
    Scale,
    Math(MathFn),

    Trunc,
    SExt,
    /// `SExt` of an i32 that is within [`ROOMY`] of zero for every item that runs, so that a linear
    /// value is still linear after it.
    Extend,
    ZExt,
    SToF,
    UToF,
    /// Truncates. Unspecified if the result does not fit.
    FToS,
    FToU,
    /// Between float32 and float64.
    FCast,
    Bitcast,
    /// The float32 that 16 bits stand for.
    HalfToFloat,
    /// The bits of the float16 nearest to a float32.
    FloatToHalf,

    /// `(condition, then, otherwise)`. A scalar condition may choose between vectors.
    Select,

    /// What the operand is in the first lane of this item's row, running or not. Like `Any`, it
    /// stands only in a tile, or in code that will become one.
    First,
    /// Whether a bool is true in any lane of the tile, running or not.
    Any,
    /// All the lanes of a tile that is one full vector, combined by a commutative operation.
    Reduce(AtomicOp),

    /// A scalar, in every lane.
    Splat,
    /// `(vector, lane)`, where the lane is an i32 within the vector.
    Extract,
    /// A vector of bools as the low bits of an i64, lane 0 lowest.
    MaskBits,
    /// The number of zeros below an integer's lowest set bit.
    TrailingZeros,
    /// The number of zeros above its highest.
    LeadingZeros,
    CountOnes,
    /// Lane `k` is lane `start + k % period * step + k / period` of the two operands laid end to
    /// end, or unspecified past either end.
    Pick {
        start: i16,
        step: i16,
        period: u8,
    },
}

/// A function of floats, with the meaning and the name that C gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum MathFn {
    Acos,
    Acosh,
    Asin,
    Asinh,
    Atan,
    Atan2,
    Atanh,
    Cbrt,
    Ceil,
    Copysign,
    Cos,
    Cosh,
    Erf,
    Erfc,
    Exp,
    Exp2,
    Expm1,
    Fabs,
    Floor,
    Fma,
    Fmod,
    Hypot,
    Lgamma,
    Log,
    Log10,
    Log1p,
    Log2,
    Nextafter,
    Pow,
    Remainder,
    Rint,
    Sin,
    Sinh,
    Sqrt,
    Tan,
    Tanh,
    Tgamma,
    Trunc,
}

impl Expr {
    pub fn new(op: Op, operands: &[Value]) -> Self {
        let mut args = [Value(0); 3];
        args[..operands.len()].copy_from_slice(operands);
        Self { op, args }
    }

    pub fn operands(&self) -> &[Value] {
        &self.args[..self.op.arity()]
    }
}

impl Op {
    pub fn arity(self) -> usize {
        use Op::*;
        match self {
            Const(_) | Mask(_) | Iota | Word(_) | Param(_) | Id(_) | GroupId(_) | Slot | Ragged => 0,
            FNeg | First | Any | Reduce(_) | Trunc | SExt | Extend | ZExt | SToF | UToF | FToS | FToU
            | FCast | Bitcast | HalfToFloat | FloatToHalf | Splat | MaskBits | TrailingZeros
            | LeadingZeros | CountOnes => 1,
            Add
            | Sub
            | Mul
            | AddSat
            | FloorDiv
            | FloorMod
            | UDiv
            | URem
            | And
            | Or
            | Xor
            | Shl
            | LShr
            | AShr
            | SMin
            | SMax
            | UMin
            | UMax
            | Wrap
            | Eq
            | Ne
            | SLt
            | SLe
            | ULt
            | ULe
            | FEq
            | FNe
            | FLt
            | FLe
            | FAdd
            | FSub
            | FMul
            | FDiv
            | Scale
            | Extract
            | Pick { .. } => 2,
            MulAdd | Select => 3,
            Math(function) => function.arity(),
        }
    }

    pub fn compares_integers(self) -> bool {
        matches!(self, Op::Eq | Op::Ne | Op::SLt | Op::SLe | Op::ULt | Op::ULe)
    }

    pub fn compares(self) -> bool {
        self.compares_integers() || matches!(self, Op::FEq | Op::FNe | Op::FLt | Op::FLe)
    }

    /// Whether this is an integer operation whose operands may change places.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | AddSat | And | Or | Xor | SMin | SMax | UMin | UMax | Eq | Ne)
    }

    /// For a `Pick`, the lane of its operands that becomes this one.
    pub fn source(self, lane: u8) -> Option<i64> {
        let Op::Pick { start, step, period } = self else { return None };
        Some(i64::from(start) + i64::from(lane % period) * i64::from(step) + i64::from(lane / period))
    }

    /// Roughly the time it takes, in additions.
    pub fn cost(self) -> usize {
        if let Op::Math(function) = self {
            function.cost()
        } else if matches!(self, Op::FloorDiv | Op::FloorMod | Op::UDiv | Op::URem | Op::FDiv) {
            8
        } else {
            1
        }
    }
}

impl MathFn {
    pub fn arity(self) -> usize {
        use MathFn::*;
        if self == Fma {
            3
        } else if matches!(self, Atan2 | Copysign | Fmod | Hypot | Nextafter | Pow | Remainder) {
            2
        } else {
            1
        }
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether processors have an instruction for it, and so LLVM an exact intrinsic.
    pub fn is_instruction(self) -> bool {
        use MathFn::*;
        matches!(self, Ceil | Copysign | Fabs | Floor | Fma | Rint | Sqrt | Trunc)
    }

    fn cost(self) -> usize {
        if self == Self::Sqrt {
            8
        } else if self.is_instruction() {
            1
        } else {
            24
        }
    }
}
