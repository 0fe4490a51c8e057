//! The typing rules: the type of an arithmetic result, and the type of a value where paths meet.

use std::sync::Arc;

use super::value::Ty;
use crate::ir::Scalar;
use crate::{ArrayType, Constant, DType, Kind, Layout, ScalarType};

use ScalarType::Typed;

/// The rules for one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Rules {
    pub fp64: bool,
}

impl ScalarType {
    pub(crate) const BOOL: Self = Typed(DType::Bool);
    pub(crate) const INT64: Self = Typed(DType::Int64);
    pub(crate) const UINT32: Self = Typed(DType::UInt32);
    pub(crate) const UINT64: Self = Typed(DType::UInt64);

    pub fn kind(self) -> Kind {
        match self {
            Typed(dtype) => dtype.kind(),
            Self::Int => Kind::Signed,
            Self::Float => Kind::Float,
            Self::Complex => Kind::Complex,
        }
    }

    pub fn is_complex(self) -> bool {
        self.kind() == Kind::Complex
    }

    /// Bools count as integers.
    pub fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Bool | Kind::Signed | Kind::Unsigned)
    }

    pub(crate) fn is_signed(self) -> bool {
        self.kind() == Kind::Signed
    }

    pub(crate) fn is_weak(self) -> bool {
        !matches!(self, Typed(_))
    }

    /// The type of a complex number's parts; any other type is its own.
    pub(crate) fn component(self) -> Self {
        match self {
            Typed(dtype) => Typed(dtype.component()),
            Self::Complex => Self::Float,
            Self::Int | Self::Float => self,
        }
    }

    /// The complex type with parts of this float type.
    pub(crate) fn complexified(self) -> Self {
        match self.component() {
            Typed(DType::Float64) => Typed(DType::Complex128),
            Typed(_) => Typed(DType::Complex64),
            Self::Int | Self::Float | Self::Complex => Self::Complex,
        }
    }

    /// The type in which a value of this type alone is computed.
    pub(crate) fn arithmetic(self) -> Self {
        promote(self, self)
    }

    /// The type in which a math function of it is computed.
    pub(crate) fn floating(self) -> Self {
        promote(self, Self::Float)
    }
}

impl DType {
    /// The least and the greatest value of an integer type.
    pub fn limits(self) -> (i128, i128) {
        let bits = if self == Self::Bool { 1 } else { 8 * self.size() };
        if self.kind() == Kind::Signed {
            (-1 << (bits - 1), (1 << (bits - 1)) - 1)
        } else {
            (0, (1 << bits) - 1)
        }
    }

    /// The machine type in which one component is stored.
    pub(crate) fn stored(self) -> Scalar {
        match self.component() {
            Self::Float32 => Scalar::F32,
            Self::Float64 => Scalar::F64,
            other => Scalar::int(other.size()),
        }
    }
}

/// The type in which `a + b` is computed.
pub fn promote(a: ScalarType, b: ScalarType) -> ScalarType {
    let either = |ty: ScalarType| a.component() == ty || b.component() == ty;
    if a.is_integer() && b.is_integer() {
        return match (a, b) {
            _ if either(ScalarType::UINT64) => ScalarType::UINT64,
            (ScalarType::Int, ScalarType::Int) => ScalarType::Int,
            (ScalarType::UINT32 | ScalarType::Int, ScalarType::UINT32 | ScalarType::Int) => {
                ScalarType::UINT32
            }
            _ => ScalarType::INT64,
        };
    }
    let real = if either(Typed(DType::Float64)) {
        Typed(DType::Float64)
    } else if either(Typed(DType::Float32)) || either(Typed(DType::Float16)) {
        Typed(DType::Float32)
    } else {
        ScalarType::Float
    };
    if a.is_complex() || b.is_complex() { real.complexified() } else { real }
}

impl Rules {
    /// The widest float type: that of `float(x)`, and the one in which weak floats are computed.
    pub fn float(self) -> DType {
        if self.fp64 { DType::Float64 } else { DType::Float32 }
    }

    /// The dtype in which a value of this type is held.
    pub fn dtype(self, ty: ScalarType) -> DType {
        match ty {
            Typed(dtype) => dtype,
            ScalarType::Int => DType::Int64,
            ScalarType::Float => self.float(),
            ScalarType::Complex => self.dtype(Typed(self.float()).complexified()),
        }
    }

    /// The machine type of one component. A float16 is held as its bits.
    pub fn machine(self, ty: ScalarType) -> Scalar {
        if ty == ScalarType::BOOL { Scalar::Bool } else { self.dtype(ty).stored() }
    }

    /// The machine types of a value's parts.
    pub fn parts(self, ty: &Ty) -> Vec<Scalar> {
        if let Ty::Compound(_, members) = ty {
            return members.iter().flat_map(|member| self.parts(member)).collect();
        }
        let mut parts = vec![ty.scalar().map_or(Scalar::I64, |ty| self.machine(ty)); ty.width()];
        if let Ty::Array(..) = ty {
            parts[0] = Scalar::Bool;
        }
        parts
    }

    /// What a variable becomes on entering a loop that updates it from its own value.
    pub fn accumulator(self, ty: &Ty) -> Ty {
        ty.map(&mut |ty| match ty.scalar() {
            Some(ScalarType::Int) => Ty::Counter,
            Some(weak @ (ScalarType::Float | ScalarType::Complex)) => Ty::Number(Typed(self.dtype(weak))),
            Some(Typed(_)) | None => ty.clone(),
        })
    }

    /// The type that holds every value of `a` and of `b`, if there is one.
    pub fn join(self, a: &Ty, b: &Ty) -> Option<Ty> {
        match (a, b) {
            _ if a == b => Some(a.clone()),
            (Ty::Compound(shape, first), Ty::Compound(other, second))
                if shape == other && first.len() == second.len() =>
            {
                let members = first.iter().zip(&**second).map(|(a, b)| self.join(a, b));
                Some(Ty::Compound(shape.clone(), members.collect::<Option<_>>()?))
            }
            (Ty::Array(first, roots), Ty::Array(second, more)) => {
                let layout = if first.layout == second.layout { first.layout } else { Layout::A };
                let mut roots = [&roots[..], more].concat();
                roots.sort();
                roots.dedup();
                let ty = ArrayType { layout, ..*first };
                (ty == ArrayType { layout, ..*second }).then(|| Ty::Array(ty, roots.into()))
            }
            _ => self.join_numbers(a, b),
        }
    }

    fn join_numbers(self, a: &Ty, b: &Ty) -> Option<Ty> {
        let (first, second) = (a.scalar()?, b.scalar()?);
        let ty = match (choices(a), choices(b)) {
            (Some(some), Some(more)) if !first.is_complex() && !second.is_complex() => {
                let mut all = some.to_vec();
                all.extend(more.iter().filter(|constant| !some.contains(constant)).cloned());
                return Some(choice(promote(first, second), all));
            }
            (Some(constants), _) if fits(constants, second) => return Some(run_time(b)),
            (_, Some(constants)) if fits(constants, first) => return Some(run_time(a)),
            _ if *a == Ty::Counter && second == ScalarType::UINT64 => second,
            _ if *b == Ty::Counter && first == ScalarType::UINT64 => first,
            _ => self.join_scalars(first, second)?,
        };
        let counts = ty == ScalarType::INT64 && (*a == Ty::Counter || *b == Ty::Counter);
        Some(if counts { Ty::Counter } else { Ty::Number(ty) })
    }

    fn join_scalars(self, a: ScalarType, b: ScalarType) -> Option<ScalarType> {
        if a == b {
            return Some(a);
        }
        if a.is_integer() && b.is_integer() {
            return if !a.is_signed() && !b.is_signed() {
                [a, b].into_iter().max_by_key(|&ty| self.dtype(ty).limits())
            } else {
                (promote(a, b) != ScalarType::UINT64).then_some(ScalarType::INT64)
            };
        }
        let promoted = promote(a, b);
        let lossless =
            if promoted.is_weak() { a.is_weak() && b.is_weak() } else { !a.is_weak() && !b.is_weak() };
        if lossless && !a.is_integer() && !b.is_integer() {
            Some(promoted)
        } else {
            Some(promote(promoted, Typed(self.float())))
        }
    }
}

/// The same type, but with no number known at compile time.
pub fn run_time(ty: &Ty) -> Ty {
    ty.map(&mut |ty| match (ty, ty.scalar()) {
        (Ty::Const(constant), Some(scalar)) => choice(scalar, vec![constant.clone()]),
        _ => ty.clone(),
    })
}

fn choice(ty: ScalarType, mut constants: Vec<Constant>) -> Ty {
    if !matches!(ty, ScalarType::Int | ScalarType::Float) {
        return Ty::Number(ty);
    }
    // Sorted, so that a loop's types settle whatever the order in which its constants arrive.
    constants.sort_by_key(|constant| (constant.as_int(), constant.as_float().map(f64::to_bits)));
    Ty::Choice(ty, Arc::from(constants))
}

/// The Python constants that a value of this type can be.
fn choices(ty: &Ty) -> Option<&[Constant]> {
    match ty {
        Ty::Const(constant) if !matches!(constant, Constant::Bool(_)) => Some(std::slice::from_ref(constant)),
        Ty::Choice(_, constants) => Some(constants),
        _ => None,
    }
}

fn fits(constants: &[Constant], ty: ScalarType) -> bool {
    let dtype = Rules { fp64: true }.dtype(ty);
    let holds = |value: f64, exactly: bool| {
        let rounded = match dtype.component() {
            DType::Float16 => half::f16::from_f64(value).to_f64(),
            DType::Float32 => f64::from(value as f32),
            _ => value,
        };
        let near = !exactly && dtype != DType::Float16 && rounded.is_finite() && rounded != 0.0;
        rounded == value || value.is_nan() || near
    };
    constants.iter().all(|constant| match (constant, constant.as_int()) {
        (_, Some(value)) if ty.is_integer() => {
            let (least, most) = dtype.limits();
            dtype != DType::Bool && (least..=most).contains(&value)
        }
        (_, Some(value)) => holds(value as f64, true),
        (Constant::Float(bits), _) => !ty.is_integer() && holds(f64::from_bits(*bits), false),
        (Constant::Complex(re, im), _) => {
            ty.is_complex() && [re, im].iter().all(|bits| holds(f64::from_bits(**bits), false))
        }
        _ => false,
    })
}
