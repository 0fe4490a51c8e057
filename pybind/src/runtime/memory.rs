//! The base of `MemoryUSMDevice`, `MemoryUSMShared` and `MemoryUSMHost`.

use std::ffi::{c_int, c_void};

use jit_core::DType;
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use runtime::UsmKind;

use super::queue::require_queue;
use super::{blocking, device};
use crate::arrays::{self, Array};
use crate::errors::InvalidValueError;

/// Bytes of unified shared memory. `_array` is the same memory as a `uint8` array.
#[pyclass(module = "syclone.runtime.memory", name = "_Memory", frozen, subclass)]
pub struct Memory {
    #[pyo3(get, name = "_array")]
    pub array: Py<Array>,
}

#[pymethods]
impl Memory {
    /// Allocates `source` bytes or, if `source` is USM already, shares the bytes that it spans.
    #[new]
    fn new(
        source: &Bound<'_, PyAny>,
        usm_type: &str,
        alignment: i64,
        queue: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (py, kind) = (source.py(), arrays::usm_kind(usm_type)?);
        let array = match arrays::view(source)?.filter(|view| view.queue.is_some()) {
            Some(view) => Array::sharing(source, view.spanned_bytes())?,
            None => {
                let bytes: i64 = source.extract()?;
                if bytes <= 0 {
                    return Err(InvalidValueError::new_err(format!("cannot allocate {bytes} bytes")));
                }
                let queue = match queue {
                    Some(queue) => require_queue(queue)?,
                    None => {
                        let device = device::select(py, None)?;
                        blocking(py, |_| device.default_queue().cloned())?
                    }
                };
                let alignment = usize::try_from(alignment).ok().filter(|&alignment| alignment > 0);
                Array::allocate(py, &queue, kind, DType::UInt8, &[bytes], alignment)?
            }
        };
        if array.kind != kind {
            return Err(InvalidValueError::new_err(format!("this is USM {} memory, not {kind}", array.kind)));
        }
        Ok(Self { array: Py::new(py, array)? })
    }

    unsafe fn __getbuffer__(
        this: &Bound<'_, Self>,
        buffer: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let Array { view, kind } = this.get().array.get();
        if *kind == UsmKind::Device {
            return Err(PyBufferError::new_err("USM device memory has no buffer; use copy_to_host()"));
        }
        let (start, size) = (view.address as *mut c_void, view.shape[0] as isize);
        // SAFETY: the host can reach these bytes for as long as `this` lives, and the buffer holds `this`.
        match unsafe {
            ffi::PyBuffer_FillInfo(buffer, this.as_ptr(), start, size, (!view.writable).into(), flags)
        } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
