//! A C library over the runtime. `include/syclone.h` is generated from these sources.
//!
//! # Safety
//! Every function has one contract: a pointer is null, which is an error unless its comment allows it,
//! or else it is valid for its type. A handle is live, a string is terminated, and an array is as long
//! as its count says.

#![allow(clippy::missing_safety_doc)]

mod boundary;
mod device;
mod memory;
mod program;
mod queue;
mod submit;
