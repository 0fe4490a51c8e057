//! Everything between a decorated Python function and `dispatch`.

pub mod dtype;
mod local;
mod range;

use pyo3::prelude::*;

pub use local::{LocalAccessor, WorkGroupMemory};
pub use range::{NdRange, Range};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Range>()?;
    module.add_class::<NdRange>()?;
    module.add_class::<LocalAccessor>()?;
    module.add_class::<WorkGroupMemory>()
}
