//! What an expression evaluates to while typing: a static type, and the IR values that it leaves open.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::ir::{Mem, Party, Sync, Value};
use crate::status::Segment;
use crate::syntax::Name;
use crate::{ArrayType, Constant, DType, ExceptionClass, ItemType, Record, ScalarType, list};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Ty {
    /// Never a tuple, an array or a NumPy scalar: those are taken apart.
    Const(Constant),
    Number(ScalarType),
    /// A Python int or float that is one of these constants.
    Choice(ScalarType, Arc<[Constant]>),
    /// An int64 that began as a Python int in a loop, and so may still become a uint64.
    Counter,
    /// The array lies in one of these memories, which are sorted.
    Array(ArrayType, Arc<[Mem]>),
    Item(ItemType),
    Group(ItemType, Party),
    Compound(Shape, Arc<[Ty]>),
}

/// What the members of a compound mean.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Tuple(Option<Arc<Record>>),
    /// Start, stop and step, each an integer or `None`.
    Slice,
    /// Start, stop and step, each an int64.
    Range,
    /// A sequence and the first number.
    Enumerate,
    Zip,
    Reversed,
    /// The object that a method was taken from.
    Method(Name),
    /// The element that an `AtomicRef` refers to, as an array of no dimensions.
    Atomic(Sync),
    /// The numbers that an f-string shows.
    Text(Arc<[Segment]>),
    /// An exception's arguments.
    Exception(ExceptionClass),
}

#[derive(Clone, Debug)]
pub struct Val {
    pub ty: Ty,
    /// As many as [`Ty::width`] says, members in order.
    pub parts: SmallVec<[Value; 2]>,
}

/// The parts of an array before its shape and strides.
pub const ARRAY_HEAD: usize = 3;

impl Ty {
    pub const NONE: Self = Self::Const(Constant::None);

    pub fn width(&self) -> usize {
        match self {
            Self::Const(_) | Self::Item(_) | Self::Group(..) => 0,
            Self::Number(ty) => 1 + usize::from(ty.is_complex()),
            Self::Choice(..) | Self::Counter => 1,
            Self::Array(ty, _) => ARRAY_HEAD + 2 * usize::from(ty.rank),
            Self::Compound(_, members) => members.iter().map(Self::width).sum(),
        }
    }

    /// The type that this has in arithmetic, if it is a number.
    pub fn scalar(&self) -> Option<ScalarType> {
        match self {
            Self::Number(ty) | Self::Choice(ty, _) => Some(*ty),
            Self::Counter => Some(ScalarType::INT64),
            Self::Const(Constant::Bool(_)) => Some(ScalarType::BOOL),
            Self::Const(Constant::Int(value)) if (1 << 63..1 << 64).contains(value) => {
                Some(ScalarType::Typed(DType::UInt64))
            }
            Self::Const(Constant::Int(_) | Constant::Flag { .. }) => Some(ScalarType::Int),
            Self::Const(Constant::Float(_)) => Some(ScalarType::Float),
            Self::Const(Constant::Complex(..)) => Some(ScalarType::Complex),
            Self::Const(_) | Self::Array(..) | Self::Item(_) | Self::Group(..) | Self::Compound(..) => None,
        }
    }

    /// The same type with `change` applied to everything in it that is not a compound.
    pub fn map(&self, change: &mut impl FnMut(&Self) -> Self) -> Self {
        let Self::Compound(shape, members) = self else { return change(self) };
        Self::Compound(shape.clone(), members.iter().map(|member| member.map(change)).collect())
    }

    /// The same type in other memories.
    pub fn moved(&self, mut place: impl FnMut(Mem) -> Mem) -> Self {
        self.map(&mut |ty| match ty {
            Self::Array(array, roots) => Self::Array(*array, roots.iter().map(|&mem| place(mem)).collect()),
            other => other.clone(),
        })
    }

    /// The type as users count types: without the values of numbers or the places of arrays.
    pub fn erased(&self) -> Self {
        self.map(&mut |ty| match ty {
            Self::Array(array, _) => Self::Array(*array, Arc::new([])),
            other => other.scalar().map_or_else(|| other.clone(), Self::Number),
        })
    }
}

impl Val {
    pub const NONE: Self = Self { ty: Ty::NONE, parts: SmallVec::new_const() };

    pub fn new(ty: Ty, parts: &[Value]) -> Self {
        Self { ty, parts: parts.into() }
    }

    /// A constant that has no parts. [`Typer::constant`](super::Typer::constant) takes any.
    pub fn of(constant: Constant) -> Self {
        Self::new(Ty::Const(constant), &[])
    }

    pub fn int(value: usize) -> Self {
        Self::of(Constant::Int(value as i128))
    }

    pub fn number(ty: ScalarType, value: Value) -> Self {
        Self::new(Ty::Number(ty), &[value])
    }

    pub fn int64(value: Value) -> Self {
        Self::number(ScalarType::INT64, value)
    }

    pub fn compound(shape: Shape, members: impl IntoIterator<Item = Self>) -> Self {
        let mut parts = SmallVec::new();
        let types = members.into_iter().map(|member| {
            parts.extend(member.parts);
            member.ty
        });
        Self { ty: Ty::Compound(shape, types.collect()), parts }
    }

    pub fn tuple(members: impl IntoIterator<Item = Self>) -> Self {
        Self::compound(Shape::Tuple(None), members)
    }

    pub fn shape(&self) -> Option<&Shape> {
        if let Ty::Compound(shape, _) = &self.ty { Some(shape) } else { None }
    }

    /// A compound's members. Anything else has none.
    pub fn members(&self) -> Vec<Self> {
        let Ty::Compound(_, types) = &self.ty else { return Vec::new() };
        let mut parts = self.parts.iter().copied();
        types
            .iter()
            .map(|ty| Self { ty: ty.clone(), parts: parts.by_ref().take(ty.width()).collect() })
            .collect()
    }

    pub fn as_tuple(&self) -> Option<Vec<Self>> {
        matches!(self.shape(), Some(Shape::Tuple(_))).then(|| self.members())
    }

    /// A tuple's members, or else the value alone.
    pub fn spread(&self) -> Vec<Self> {
        self.as_tuple().unwrap_or_else(|| vec![self.clone()])
    }

    pub fn as_constant(&self) -> Option<&Constant> {
        if let Ty::Const(constant) = &self.ty { Some(constant) } else { None }
    }

    /// A constant that folds as a Python int. A bool does not: its arithmetic is int64's, known or not.
    pub fn python_int(&self) -> Option<i128> {
        self.as_constant().filter(|constant| !matches!(constant, Constant::Bool(_)))?.as_int()
    }

    pub fn is_none(&self) -> bool {
        self.ty == Ty::NONE
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(scalar) = self.scalar() {
            return scalar.fmt(f);
        }
        match self {
            Self::Const(Constant::Str(_)) | Self::Compound(Shape::Text(_), _) => f.write_str("str"),
            Self::Const(constant) => constant.fmt(f),
            Self::Number(_) | Self::Choice(..) | Self::Counter => Ok(()),
            Self::Array(ty, _) => ty.fmt(f),
            Self::Item(item) => item.fmt(f),
            Self::Group(_, Party::WorkGroup) => f.write_str("Group"),
            Self::Group(_, Party::SubGroup) => f.write_str("SubGroup"),
            Self::Compound(Shape::Tuple(record), members) => {
                let name = record.as_ref().map_or("tuple", |record| &record.name);
                let more = if members.len() > 8 { ", ..." } else { "" };
                write!(f, "{name}({}{more})", list(members.iter().take(8)))
            }
            Self::Compound(Shape::Slice, _) => f.write_str("slice"),
            Self::Compound(Shape::Range, _) => f.write_str("range"),
            Self::Compound(Shape::Enumerate, _) => f.write_str("enumerate"),
            Self::Compound(Shape::Zip, _) => f.write_str("zip"),
            Self::Compound(Shape::Reversed, _) => f.write_str("reversed"),
            Self::Compound(Shape::Method(name), _) => write!(f, "the method `{name}`"),
            Self::Compound(Shape::Atomic(_), _) => f.write_str("AtomicRef"),
            Self::Compound(Shape::Exception(class), _) => class.name.fmt(f),
        }
    }
}
