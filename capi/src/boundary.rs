//! Reading C's pointers, and turning errors into a null result and a message.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{ptr, slice};

use runtime::{Error, Result};

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Why this thread's last failed call failed. The text lasts until its next failure.
///
/// A function that fails returns NULL, or -1 where success is 0.
#[unsafe(no_mangle)]
pub extern "C" fn syclone_last_error() -> *const c_char {
    LAST_ERROR.with_borrow(|message| message.as_ptr())
}

/// Gives `call`'s result, or else records its error and gives `failed`.
pub fn guard<T>(failed: T, call: impl FnOnce() -> Result<T>) -> T {
    let outcome = catch_unwind(AssertUnwindSafe(call));
    outcome.unwrap_or_else(|_| Err(Error::Driver("an internal error in syclone".into()))).unwrap_or_else(
        |error| {
            LAST_ERROR.set(c_string(&error.to_string()));
            failed
        },
    )
}

pub fn status(call: impl FnOnce() -> Result<()>) -> c_int {
    guard(-1, || call().map(|()| 0))
}

/// A handle that [`delete`] takes back.
pub fn create<T>(call: impl FnOnce() -> Result<T>) -> *mut T {
    guard(ptr::null_mut(), || call().map(Box::new).map(Box::into_raw))
}

/// # Safety
/// `handle` is null or came from [`create`], and is not used again.
pub unsafe fn delete<T>(handle: *mut T) {
    if !handle.is_null() {
        // SAFETY: the caller's contract.
        drop(unsafe { Box::from_raw(handle) });
    }
}

/// # Safety
/// `pointer` is null or valid.
pub unsafe fn required<'a, T>(pointer: *const T, what: &str) -> Result<&'a T> {
    // SAFETY: the caller's contract.
    unsafe { pointer.as_ref() }.ok_or_else(|| Error::Invalid(format!("{what} is NULL")))
}

/// # Safety
/// `start` is null or valid for `count` elements.
pub unsafe fn array<'a, T>(start: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    // SAFETY: the caller's contract.
    unsafe { required(start, what).map(|_| slice::from_raw_parts(start, count)) }
}

/// # Safety
/// `text` is null, which reads as empty, or terminated.
pub unsafe fn text<'a>(text: *const c_char) -> Result<&'a str> {
    if text.is_null() {
        return Ok("");
    }
    // SAFETY: the caller's contract.
    unsafe { CStr::from_ptr(text) }.to_str().map_err(|_| Error::Invalid("a string is not UTF-8".into()))
}

pub fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// C has no way to interrupt a wait.
pub fn never() -> bool {
    false
}
