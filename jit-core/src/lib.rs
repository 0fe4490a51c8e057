//! Typing, the IR and its passes, the LLVM lowering and the caches.

mod analysis;
pub mod codegen;
mod constant;
mod diagnostic;
pub mod disk;
mod dtype;
pub mod explain;
mod facts;
mod function;
mod gpu;
pub mod interface;
pub mod ir;
pub mod llvm;
mod passes;
mod pipeline;
mod positions;
pub mod signature;
mod specialisation;
pub mod status;
pub mod syntax;
mod tiling;
mod typer;

pub use constant::{CaptureId, Constant, ExceptionClass, Namespace, Record, Refusal};
pub use diagnostic::{Diagnostic, suggestion};
pub use dtype::{DType, Kind};
pub use facts::{Facts, GpuFacts, Observation};
pub use function::{CacheInfo, Function, Library, Options, Role, Template};
pub use gpu::{Blocks, Gpu};
pub use pipeline::{Cpu, Machine, Variant};
pub use signature::{
    ArgumentType, ArrayType, Declaration, Declared, ItemType, Layout, ScalarType, Signature, Space,
};
pub use specialisation::Specialisation;
pub use status::{Fault, Piece, Text};
pub use typer::{MergeKind, MergeType, MergeTypes, accepts, declare};

/// The items, with commas between them.
pub fn list(items: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
