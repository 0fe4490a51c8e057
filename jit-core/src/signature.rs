//! What a kernel is specialised for, and the words that carry one launch's values.
//!
//! A launch is a flat list of 64-bit words: [`HEADER_WORDS`] for the status block and the ranges,
//! then each argument's words in order, then each captured array's.

use std::fmt;
use std::sync::Arc;

use crate::{CaptureId, Constant, DType, Record, list};

/// The word that holds the address of the status block.
pub const STATUS_WORD: usize = 0;
/// The first of three words for the global range. Dimensions past the range's rank hold 1.
pub const GLOBAL_RANGE_WORD: usize = 1;
/// The first of three words for the local range. They hold 1 in a plain `Range`.
pub const LOCAL_RANGE_WORD: usize = 4;
pub const HEADER_WORDS: usize = 7;
/// The most items in a range, and the longest side of an array. Leaving room below the limit of
/// int64 lets the compiler add to an extent without fear of wrapping.
pub const MAX_EXTENT: u64 = 1 << 62;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    pub item: ItemType,
    pub arguments: Vec<ArgumentType>,
    pub captured: Vec<(CaptureId, ArrayType)>,
    /// Whether the device computes in float64.
    pub fp64: bool,
}

/// The type of the item that a launch's range gives to its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ItemType {
    pub rank: u8,
    /// True for an `NdRange`.
    pub grouped: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ArgumentType {
    /// One word, or two for a complex number. Integers are extended as their type says, and floats
    /// are their own bits. A Python float or complex is always passed as float64.
    Scalar(ScalarType),
    /// The address, then the shape, then the strides in bytes.
    Array(ArrayType),
    Tuple(Vec<ArgumentType>, Option<Arc<Record>>),
    /// No words.
    Constant(Constant),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScalarType {
    Typed(DType),
    /// A Python int that fits int64.
    Int,
    /// A Python float.
    Float,
    /// A Python complex.
    Complex,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayType {
    pub dtype: DType,
    pub rank: u8,
    pub layout: Layout,
    pub space: Space,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Contiguous, with the last dimension fastest. An array that is also Fortran-contiguous is `C`.
    C,
    /// Contiguous, with the first dimension fastest.
    F,
    /// Any strides.
    A,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Local,
    Private,
}

/// A signature given to a decorator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declaration {
    /// `None` where the signature names no result.
    pub result: Option<Declared>,
    pub parameters: Vec<Declared>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Declared {
    /// `void`, or a parameter that must be `None`.
    None,
    Scalar(DType),
    /// Layout `A` accepts any layout.
    Array(ArrayType),
    /// `Item` or `NdItem`. Without a rank it accepts any.
    Item {
        rank: Option<u8>,
        grouped: bool,
    },
    Tuple(Vec<Declared>),
}

impl Signature {
    /// The number of words in a launch.
    pub fn word_count(&self) -> usize {
        let captured = self.captured.iter().map(|&(_, ty)| ArgumentType::Array(ty).words());
        HEADER_WORDS + self.arguments.iter().map(ArgumentType::words).chain(captured).sum::<usize>()
    }
}

impl ArgumentType {
    /// The number of words that a launch passes for it.
    pub fn words(&self) -> usize {
        match self {
            Self::Scalar(ty) => 1 + usize::from(ty.is_complex()),
            Self::Array(ty) => 1 + 2 * usize::from(ty.rank),
            Self::Tuple(members, _) => members.iter().map(Self::words).sum(),
            Self::Constant(_) => 0,
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "({})",
            list([self.item.to_string()].into_iter().chain(self.arguments.iter().map(ToString::to_string)))
        )
    }
}

impl fmt::Display for ArgumentType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar(ty) => ty.fmt(f),
            Self::Array(ty) => ty.fmt(f),
            Self::Tuple(members, record) => {
                write!(f, "{}({})", record.as_ref().map_or("tuple", |record| &record.name), list(members))
            }
            Self::Constant(constant) => constant.fmt(f),
        }
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", list(&self.parameters))
    }
}

impl fmt::Display for Declared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Scalar(dtype) => dtype.fmt(f),
            Self::Array(ty) => ty.fmt(f),
            Self::Item { rank: Some(rank), grouped } => ItemType { rank: *rank, grouped: *grouped }.fmt(f),
            Self::Item { rank: None, grouped } => f.write_str(if *grouped { "NdItem" } else { "Item" }),
            Self::Tuple(members) => write!(f, "tuple({})", list(members)),
        }
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Typed(dtype) => dtype.fmt(f),
            Self::Int => f.write_str("int"),
            Self::Float => f.write_str("float"),
            Self::Complex => f.write_str("complex"),
        }
    }
}

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let space = match self.space {
            Space::Global => "",
            Space::Local => "local ",
            Space::Private => "private ",
        };
        write!(f, "{space}array({}, {}d, {:?})", self.dtype, self.rank, self.layout)
    }
}

impl fmt::Display for ItemType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}d)", if self.grouped { "NdItem" } else { "Item" }, self.rank)
    }
}
