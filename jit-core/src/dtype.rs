//! The element types of arrays and scalars, as users name them.

use strum::{Display, EnumCount, EnumIter, EnumString, IntoStaticStr};

/// An element type. It prints and parses as NumPy's name for it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumCount, EnumIter, EnumString, IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum DType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    Float32,
    Float64,
    Complex64,
    Complex128,
}

/// The family of a [`DType`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
}

impl DType {
    /// The type of this family that takes `size` bytes.
    #[inline]
    pub fn new(kind: Kind, size: usize) -> Option<Self> {
        use DType::*;
        let family: &[Self] = match kind {
            Kind::Bool => &[Bool],
            Kind::Signed => &[Int64, Int32, Int16, Int8],
            Kind::Unsigned => &[UInt8, UInt16, UInt32, UInt64],
            Kind::Float => &[Float32, Float64, Float16],
            Kind::Complex => &[Complex64, Complex128],
        };
        family.iter().copied().find(|dtype| dtype.size() == size)
    }

    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Self::Bool => Kind::Bool,
            Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64 => Kind::Signed,
            Self::UInt8 | Self::UInt16 | Self::UInt32 | Self::UInt64 => Kind::Unsigned,
            Self::Float16 | Self::Float32 | Self::Float64 => Kind::Float,
            Self::Complex64 | Self::Complex128 => Kind::Complex,
        }
    }

    /// Bytes in one element.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::Int8 | Self::UInt8 => 1,
            Self::Int16 | Self::UInt16 | Self::Float16 => 2,
            Self::Int32 | Self::UInt32 | Self::Float32 => 4,
            Self::Int64 | Self::UInt64 | Self::Float64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
        }
    }

    /// The type of a complex number's two parts; any other type is its own component.
    /// An array's address and strides must be multiples of its component's size.
    #[inline]
    pub fn component(self) -> Self {
        match self {
            Self::Complex64 => Self::Float32,
            Self::Complex128 => Self::Float64,
            real => real,
        }
    }
}
