//! What can go wrong in the runtime.

use std::sync::Arc;

use crate::DriverKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A work-item's failure, as its [`Completion`](crate::Completion) reported it.
pub type Fault = Arc<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A filter string is malformed, or no device matches it.
    #[error("{0}")]
    NoDevice(String),
    /// A request that no device could honour.
    #[error("{0}")]
    Invalid(String),
    /// A launch's range does not fit itself or the device.
    #[error("{0}")]
    Range(String),
    /// A launch's arguments do not fit its kernel or the device.
    #[error("{0}")]
    Arguments(String),
    /// A program is damaged or does not compile.
    #[error("{0}")]
    Build(String),
    /// This device cannot do what others can.
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot allocate {bytes} bytes")]
    OutOfMemory { bytes: usize },
    /// A driver call failed.
    #[error("{0}")]
    Driver(String),
    #[error(
        "this {0} object was made before a fork and cannot be used in the child; \
         start worker processes with the `spawn` method"
    )]
    Forked(DriverKind),
    #[error("the wait was interrupted")]
    Interrupted,
    #[error("{0}")]
    Fault(Fault),
}
