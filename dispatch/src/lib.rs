//! One launch: arguments, signature, cache, back end, queue.

mod arguments;
mod build;
mod cache;
mod declared;
mod device_code;
mod gpu;
mod inspect;
mod launch;
mod placement;
pub mod profile;
mod run;
mod tune;
mod variants;

use std::sync::{PoisonError, RwLock, RwLockReadGuard};
use std::thread::{self, ThreadId};

use jit_core::{Diagnostic, Fault, Library, Text};

pub use arguments::{Arguments, Array, Range};
pub use cache::Kernel;
pub use cpu_backend::Descriptor as DebuggerDescriptor;
pub use inspect::Stage;
pub use placement::argument_name;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Typing(#[from] Diagnostic),
    /// The launch was refused before anything ran.
    #[error("{0}")]
    Launch(String),
    #[error("{0}")]
    LocalMemoryInRange(String),
    #[error(transparent)]
    Fault(Fault),
    #[error(transparent)]
    Runtime(#[from] runtime::Error),
    #[error("the process is exiting")]
    Exiting,
    #[error("{0}")]
    Internal(String),
}

/// The program that launches kernels.
pub trait Host: Library {
    /// Whether the user has asked to stop.
    fn interrupted(&self) -> bool;

    /// Shows what a kernel printed.
    fn print(&self, lines: Vec<Text>);
}

/// Held for reading by whatever may compile. It names the thread that is ending the process, once one is.
static CACHES: RwLock<Option<ThreadId>> = RwLock::new(None);

/// Waits for the compiles in progress, and refuses every other thread's launches from now on: exit
/// destroys the statics of LLVM and of the drivers, under any thread that is still using them.
pub fn prepare_for_exit() {
    *CACHES.write().unwrap_or_else(PoisonError::into_inner) = Some(thread::current().id());
}

#[inline]
fn using_caches() -> Result<RwLockReadGuard<'static, Option<ThreadId>>> {
    let guard = CACHES.read().unwrap_or_else(PoisonError::into_inner);
    if guard.is_some_and(|exiting| exiting != thread::current().id()) {
        Err(Error::Exiting)
    } else {
        Ok(guard)
    }
}

impl From<jit_core::codegen::Error> for Error {
    fn from(error: jit_core::codegen::Error) -> Self {
        Self::Internal(error.0)
    }
}
