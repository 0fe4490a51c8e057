//! The native half of `@dpjit`: it hands syntax to `outline`, and runs the kernels that Python makes
//! from the plans. A *site* is the object that a rewritten function calls in place of a loop or an expression.

mod expression_site;
mod loop_site;
mod partials;
mod plans;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

use crate::errors::LaunchError;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<plans::LoopPlan>()?;
    module.add_class::<loop_site::LoopSite>()?;
    module.add_class::<expression_site::ExpressionSite>()?;
    module.add_function(wrap_pyfunction!(plans::plan_loop, module)?)?;
    module.add_function(wrap_pyfunction!(plans::plan_expression, module)?)
}

/// What a site has done, for `explain`.
#[derive(Default)]
struct Tally {
    launches: AtomicU64,
    /// How often it left the work to Python, and why it last did.
    declined: Mutex<(u64, String)>,
}

impl Tally {
    fn launched(&self) {
        self.launches.fetch_add(1, Ordering::Relaxed);
    }

    fn decline(&self, reason: &str) {
        let (count, last) = &mut *self.declined.lock().unwrap_or_else(PoisonError::into_inner);
        *count += 1;
        reason.clone_into(last);
    }

    fn read(&self) -> (u64, u64, String) {
        let (count, reason) = self.declined.lock().unwrap_or_else(PoisonError::into_inner).clone();
        (self.launches.load(Ordering::Relaxed), count, reason)
    }
}

/// The number of elements in a shape.
fn size_of(shape: &[i64]) -> PyResult<i64> {
    let size = shape.iter().try_fold(1i64, |size, &extent| size.checked_mul(extent));
    size.filter(|&size| size < 1 << 62).ok_or_else(|| LaunchError::new_err("this range is too large"))
}

/// One work-item for each element. A kernel takes the first id apart if there are over three dimensions.
fn range_over(shape: &[i64]) -> PyResult<dispatch::Range> {
    let (leading, rest) = shape.split_at(shape.len().saturating_sub(2).max(1));
    let mut global = [size_of(leading)? as u64, 1, 1];
    global[1..].iter_mut().zip(rest).for_each(|(slot, &extent)| *slot = extent as u64);
    Ok(dispatch::Range { rank: 1 + rest.len() as u8, global, local: None })
}
