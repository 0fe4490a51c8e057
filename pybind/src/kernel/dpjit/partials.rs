//! The buffer in which each group of a reduction leaves its result.
//!
//! Only the compiler knows a reduction's type, so the buffer holds bits. It has a row for each reduction:
//! a slot with the code of the dtype, and then a slot for each group, which starts with its result.

use numpy::npyffi::PY_ARRAY_API;
use numpy::{PyArray2, PyArrayDescrMethods, PyArrayMethods};
use outline::{Combiner, Shares, Work};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use runtime::{DeviceType, Queue, UsmKind};

use crate::arrays::{self, Array};
use crate::kernel::call;
use crate::once::Once;
use crate::runtime::select_queue;

/// The words in the largest element.
const SLOT: usize = 2;

pub struct Partials<'py> {
    shares: Shares,
    buffer: Bound<'py, PyAny>,
}

impl<'py> Partials<'py> {
    /// For `count` reductions over `shape`, which is not empty, of arrays that are on `queue`.
    pub fn new(
        py: Python<'py>,
        shape: &[i64],
        work: Work,
        count: usize,
        queue: Option<&Queue>,
    ) -> PyResult<Self> {
        super::size_of(shape)?;
        let info = match queue {
            Some(queue) => Some(queue.device().info()),
            None if call::names_a_device(py) => Some(select_queue(py, None, None)?.0.device().info()),
            None => None,
        };
        let shares = match info.filter(|info| info.device_type != DeviceType::Cpu) {
            Some(info) => Shares::on_gpu(shape, info.max_group_size as i64),
            None => Shares::on_cpu(shape, work),
        };
        let extents = [count, SLOT * (1 + shares.groups as usize)];
        let buffer = match queue.filter(|queue| !queue.device().is_native_cpu()) {
            None => PyArray2::<u64>::zeros(py, extents, false).into_any(),
            Some(queue) => {
                let extents = extents.map(|extent| extent as i64);
                Array::allocate(py, queue, UsmKind::Device, jit_core::DType::UInt64, &extents, None)?
                    .into_bound_py_any(py)?
            }
        };
        Ok(Self { shares, buffer })
    }

    pub fn range(&self) -> dispatch::Range {
        let Shares { groups, lanes, .. } = self.shares;
        dispatch::Range {
            rank: 1,
            global: [(groups * lanes) as u64, 1, 1],
            local: Some([lanes as u64, 1, 1]),
        }
    }

    /// The arguments that every reducing kernel has, after its extents.
    pub fn arguments(&self) -> PyResult<[Bound<'py, PyAny>; 4]> {
        let number = |value: i64| value.into_bound_py_any(self.buffer.py());
        let Shares { across, height, width, .. } = self.shares;
        Ok([number(across)?, number(height)?, number(width)?, self.buffer.clone()])
    }

    /// Each reduction's result, as a NumPy scalar.
    pub fn finish(self, combiners: impl Iterator<Item = Combiner>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        static DTYPES: Once<Py<PyTuple>> = Once::new();
        static COMBINE: Once<Py<PyAny>> = Once::new();
        const MODULE: &str = "syclone._dpjit._reducing";
        let py = self.buffer.py();
        let buffer = match self.buffer.cast_into::<PyArray2<u64>>() {
            Ok(buffer) => buffer,
            Err(device) => arrays::asnumpy(&device.into_inner())?.cast_into()?,
        };
        let result = |(row, combiner): (usize, Combiner)| {
            let code = buffer.get_owned([row, 0]).expect("each reduction has a row");
            let dtype = DTYPES
                .import(py, MODULE, "DTYPES")?
                .get_item(code as usize)?
                .cast_into::<numpy::PyArrayDescr>()?;
            if self.shares.groups > 1 {
                let arguments = (<&str>::from(combiner), buffer.get_item(row)?, dtype);
                return COMBINE.import(py, MODULE, "combine")?.call1(arguments);
            }
            // SAFETY: the buffer is C-ordered with rows of two slots, and an element fits a slot. NumPy
            // copies it, and takes no reference to the dtype.
            unsafe {
                let element = buffer.data().add((2 * row + 1) * SLOT).cast();
                let scalar =
                    PY_ARRAY_API.PyArray_Scalar(py, element, dtype.as_dtype_ptr(), std::ptr::null_mut());
                Bound::from_owned_ptr_or_err(py, scalar)
            }
        };
        combiners.enumerate().map(result).collect()
    }
}
