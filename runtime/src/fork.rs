//! State that must not cross a `fork`.
//!
//! A child has none of its parent's threads, and inherits locks in whatever state they were in.

use std::marker::PhantomData;
use std::ptr;
use std::sync::Once;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

/// Identifies a process among its ancestors, without the system call that `getpid` makes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Generation(u32);

static FORKS: AtomicU32 = AtomicU32::new(0);

impl Generation {
    pub fn current() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Ordering::Relaxed);
        }
        static REGISTER: Once = Once::new();
        REGISTER.call_once(|| {
            // SAFETY: the handler only touches an atomic, which is async-signal-safe.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        });
        Self(FORKS.load(Ordering::Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Ordering::Relaxed)
    }
}

/// A value that each process makes for itself. A child abandons its parent's without touching it.
pub struct PerProcess<T> {
    slot: AtomicPtr<(Generation, T)>,
    owns: PhantomData<T>,
}

impl<T: Default> PerProcess<T> {
    #[inline]
    pub fn get(&self) -> &T {
        let seen = self.slot.load(Ordering::Acquire);
        // SAFETY: a published pointer stays valid until `self` is dropped.
        match unsafe { seen.as_ref() } {
            Some((generation, value)) if generation.is_current() => value,
            _ => self.replace(seen),
        }
    }

    #[cold]
    fn replace(&self, stale: *mut (Generation, T)) -> &T {
        let fresh = Box::into_raw(Box::new((Generation::current(), T::default())));
        if self.slot.compare_exchange(stale, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread won, so `fresh` was never shared.
            drop(unsafe { Box::from_raw(fresh) });
        }
        self.get()
    }
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self { slot: AtomicPtr::new(ptr::null_mut()), owns: PhantomData }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let slot = *self.slot.get_mut();
        // SAFETY: the pointer is null or came from `Box::into_raw`, and nothing borrows it any more.
        unsafe {
            if slot.as_ref().is_some_and(|(generation, _)| generation.is_current()) {
                drop(Box::from_raw(slot));
            }
        }
    }
}
