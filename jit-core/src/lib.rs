//! Typing, the IR and its passes, the LLVM lowering and the caches.

pub mod codegen;
mod constant;
pub mod disk;
mod dtype;
mod function;
pub mod signature;
pub mod syntax;

pub use constant::{CaptureId, Constant, ExceptionClass, Namespace, Record, Refusal};
pub use dtype::{DType, Kind};
pub use function::{CacheInfo, Function, Library, Options, Role, Template};
pub use signature::{
    ArgumentType, ArrayType, Declaration, Declared, ItemType, Layout, ScalarType, Signature, Space,
};
