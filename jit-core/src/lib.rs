//! Typing, the IR and its passes, the LLVM lowering and the caches.

mod dtype;

pub use dtype::{DType, Kind};
