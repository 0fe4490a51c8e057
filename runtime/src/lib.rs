//! SYCL's object model over a small driver trait.
//!
//! [`Platform`], [`Device`], [`Context`], [`Queue`], [`Event`], [`Memory`], [`Program`] and [`Kernel`]
//! are cheap handles that any thread may use. They validate every request, once, and pass it to a
//! thin driver. Drivers load on first use, so `native_cpu` works with none of the others installed.
//!
//! This crate knows nothing of the compiler's IR, of LLVM or of Python.

mod context;
mod device;
mod driver;
mod drivers;
mod error;
mod event;
mod filter;
mod fork;
mod geometry;
mod kernel;
mod layout;
mod ledger;
mod memory;
mod pages;
mod platform;
mod program;
mod queue;
mod search;
mod spirv;
pub mod staging;
mod waiter;

pub use context::Context;
pub use device::{Aspect, Backend, CodeFormat, Device, DeviceInfo, DeviceType};
pub use drivers::native_cpu::{CostEstimate, Entry, INTERRUPTED, Job, NativeTask, Worker, thread_count};
pub use drivers::sycl::interop as sycl;
pub use drivers::{DriverKind, cuda};
pub use error::{Error, Fault, Result};
pub use event::{Completion, Event, EventStatus, Interrupt, KeepAlive, Profile};
pub use fork::PerProcess;
pub use geometry::Geometry;
pub use kernel::{Kernel, KernelArg, KernelInfo, Parameter, Scalar};
pub use layout::Layout;
pub use ledger::{collect_finished, shutdown};
pub use memory::{Memory, UsmKind};
pub use platform::{Platform, PlatformInfo};
pub use program::Program;
pub use queue::{Neighbour, Queue, QueueOptions};
pub use search::{add_package_dirs, package_dirs};

/// Locks a mutex whose data stays consistent even if a holder panicked.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// A number that no other object in this process has.
fn fresh_id() -> u64 {
    static NEXT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

/// Makes handles equal when they refer to one object, which has an `id`.
macro_rules! identified_by_id {
    ($handle:ty) => {
        impl $handle {
            /// A number that is unique in this process, and never reused.
            pub fn id(&self) -> u64 {
                self.0.id
            }
        }

        impl PartialEq for $handle {
            fn eq(&self, other: &Self) -> bool {
                self.id() == other.id()
            }
        }

        impl Eq for $handle {}

        impl std::hash::Hash for $handle {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                self.id().hash(state);
            }
        }

        impl std::fmt::Debug for $handle {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}#{}", stringify!($handle), self.id())
            }
        }
    };
}
use identified_by_id;
