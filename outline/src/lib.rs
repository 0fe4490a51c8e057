//! Finds the parts of a `@dpjit` function that can be kernels, and lays out their launches.
//!
//! [`plan_loop`] and [`plan_expression`] read syntax and know no types. What only a call can show is
//! left to [`Loop::check`] and [`Grid`]. This crate knows nothing of Python objects or devices.

mod accesses;
mod fusion;
mod grid;
mod hazards;
mod linear;
mod liveness;
mod loops;
mod reductions;
mod rows;
mod walk;

use std::collections::HashMap;

use jit_core::syntax::{Source, Span};

pub use fusion::{Fusion, plan_expression};
pub use grid::{Extents, Grid, Shares, Strided, Work, broadcast, is_fortran};
pub use hazards::{Steps, Values};
pub use loops::{Loop, Scope, plan_loop};
pub use reductions::Combiner;
pub use rows::Rowwise;

/// What each call's function is, by the call's span: `prange`, or a name such as `builtins.min`.
/// Of NumPy's functions and their like in other libraries, only those that can be fused are listed.
pub type Callees = HashMap<Span, String>;

/// Why a loop is not a kernel.
#[derive(Debug)]
pub enum Refusal {
    /// Its iterations depend on each other, which is an error. This is the whole message.
    Dependence(String),
    /// It runs in Python, for this reason.
    Python(String),
}

impl Refusal {
    fn dependence(source: &Source, message: &str, places: [Span; 2], help: &str) -> Self {
        let mut lines = places.map(|place| place.line).to_vec();
        lines.sort_unstable();
        lines.dedup();
        let mut text = format!("{message}\n  --> {}:{}, in `{}`", source.file, lines[0], source.name);
        for line in lines {
            let code = line.checked_sub(source.first_line).and_then(|index| source.lines.get(index as usize));
            text += &format!("\n{line} | {}", code.map_or("", String::as_str));
        }
        Self::Dependence(format!("{text}\n   = help: {help}"))
    }
}
