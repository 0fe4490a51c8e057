//! Values known at compile time: literals, captured globals and closure cells, and `Literal` arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::syntax::Name;
use crate::{DType, Function};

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
