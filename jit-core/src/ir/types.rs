//! Machine types. Integers have no sign: each operation says how it reads them.

use std::fmt;

use strum::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

/// A scalar, or a vector of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub scalar: Scalar,
    pub lanes: u8,
}

impl Scalar {
    /// The integer type of this many bytes.
    pub fn int(bytes: usize) -> Self {
        match bytes {
            1 => Self::I8,
            2 => Self::I16,
            4 => Self::I32,
            _ => Self::I64,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::I8 => 8,
            Self::I16 => 16,
            Self::I32 | Self::F32 => 32,
            Self::I64 | Self::F64 => 64,
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The constant with every bit set.
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Reads a constant of this type as a signed integer.
    pub fn signed(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        (bits << spare) as i64 >> spare
    }

    /// Reads a constant of this float type.
    pub fn float(self, bits: u64) -> f64 {
        if self == Self::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    /// The constant of this float type that is nearest to `value`.
    pub fn float_bits(self, value: f64) -> u64 {
        if self == Self::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }

    pub fn times(self, lanes: u8) -> Type {
        Type { scalar: self, lanes }
    }
}

impl Type {
    /// As many lanes, of another scalar.
    pub fn of(self, scalar: Scalar) -> Self {
        Self { scalar, ..self }
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        scalar.times(1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_vector() { write!(f, "{}x{}", self.scalar, self.lanes) } else { self.scalar.fmt(f) }
    }
}
