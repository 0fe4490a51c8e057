//! Values known at compile time: literals, captured globals and closure cells, and `Literal` arguments.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::syntax::Name;
use crate::{DType, Function, Kind};

/// Equality is by type and bits, so 2, 2.0 and `True` all differ, and so do 0.0 and -0.0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Constant {
    None,
    Ellipsis,
    Bool(bool),
    /// A Python int, or a member of an enum with integer values.
    Int(i128),
    /// The bits of a Python float.
    Float(u64),
    /// The bits of a Python complex number's two parts.
    Complex(u64, u64),
    /// A NumPy scalar, as the words that a launch would pass for it.
    Scalar(DType, [u64; 2]),
    Str(Name),
    Tuple(Arc<[Constant]>, Option<Arc<Record>>),
    /// A member of a `FlagEnum`. It acts as an integer; `class` is the enum's `__name__`.
    Flag {
        class: Name,
        value: i64,
    },
    /// A dtype or a scalar type, such as `np.float32`. Calling it casts.
    DType(DType),
    /// A named tuple's class. Calling it makes one.
    Record(Arc<Record>),
    /// An exception class.
    Exception(ExceptionClass),
    /// Something that the compiler may know by its qualified name: a function such as `builtins.abs`,
    /// `math.erf`, `numpy.minimum` or `kernel_api.AtomicRef`. dpnp's functions carry NumPy's names.
    Builtin(Name),
    Function(Arc<Function>),
    /// A captured array, which each launch passes by reference.
    Array(CaptureId),
    /// A module, class or other object, with those of its attributes that the function names.
    Namespace(Arc<Namespace>),
    /// A value that kernels cannot use. It is an error only if typing reaches it.
    Unsupported(Arc<Refusal>),
}

/// The class of a named tuple.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Record {
    pub name: Name,
    pub fields: Vec<Name>,
    /// Those of the last fields.
    pub defaults: Vec<Constant>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ExceptionClass {
    pub name: Name,
    /// How the host finds the class again. `None` for one of Python's builtins.
    pub handle: Option<u64>,
}

/// Names one place where an array is captured. It stays the same when that place is rebound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CaptureId(pub u64);

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Namespace {
    /// A noun phrase for messages, such as "the module `math`".
    pub description: String,
    /// Set for a module whose functions are builtins, such as `math`: `getattr` then finds
    /// `math.erf` although the function never names it.
    pub builtins: Option<Name>,
    pub attributes: BTreeMap<Name, Constant>,
}

/// Why a name or an attribute cannot be used.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    /// The whole message, such as "`helper` is a plain Python function".
    pub message: String,
    pub help: Option<String>,
}

impl Constant {
    /// The value of an integer. Bools and flags count as integers.
    pub fn as_int(&self) -> Option<i128> {
        match *self {
            Self::Bool(truth) => Some(truth.into()),
            Self::Int(int) => Some(int),
            Self::Flag { value, .. } => Some(value.into()),
            Self::Scalar(dtype, [word, _]) if dtype.kind() == Kind::Signed => Some((word as i64).into()),
            Self::Scalar(dtype, [word, _]) if matches!(dtype.kind(), Kind::Bool | Kind::Unsigned) => {
                Some(word.into())
            }
            _ => None,
        }
    }

    /// The value of a real number.
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Float(bits) | Self::Scalar(DType::Float64, [bits, _]) => Some(f64::from_bits(bits)),
            Self::Scalar(DType::Float32, [bits, _]) => Some(f32::from_bits(bits as u32).into()),
            Self::Scalar(DType::Float16, [bits, _]) => Some(half::f16::from_bits(bits as u16).into()),
            _ => self.as_int().map(|int| int as f64),
        }
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("None"),
            Self::Ellipsis => f.write_str("..."),
            Self::Bool(truth) => f.write_str(if *truth { "True" } else { "False" }),
            Self::Int(int) => int.fmt(f),
            Self::Float(bits) => write!(f, "{:?}", f64::from_bits(*bits)),
            Self::Complex(re, im) => write!(f, "({}{:+}j)", f64::from_bits(*re), f64::from_bits(*im)),
            Self::Scalar(dtype, words) => match (self.as_int(), self.as_float()) {
                (Some(int), _) => int.fmt(f),
                (None, Some(float)) => write!(f, "{float:?}"),
                (None, None) => {
                    let [re, im] = words.map(|word| Self::Scalar(dtype.component(), [word, 0]));
                    write!(f, "complex({re}, {im})")
                }
            },
            Self::Str(text) => text.fmt(f),
            Self::Tuple(members, _) => write!(f, "({})", crate::list(members.iter())),
            Self::Flag { class, value } => write!(f, "{class}({value})"),
            Self::DType(dtype) => write!(f, "the type {dtype}"),
            Self::Record(record) => write!(f, "the class `{}`", record.name),
            Self::Exception(class) => write!(f, "the class `{}`", class.name),
            Self::Builtin(name) => write!(f, "`{}`", name.trim_start_matches("builtins.")),
            Self::Function(function) => {
                write!(f, "the function `{}`", function.template.definition.source.name)
            }
            Self::Array(_) => f.write_str("an array"),
            Self::Namespace(namespace) => namespace.description.fmt(f),
            Self::Unsupported(_) => f.write_str("a value that kernels cannot use"),
        }
    }
}
