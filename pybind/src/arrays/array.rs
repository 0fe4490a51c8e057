//! syclone's array: a strided view of unified shared memory.

use jit_core::DType;
use numpy::PyArrayDescr;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyAttributeError, PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule, PyDict, PyTuple};
use runtime::{Device, DriverKind, Memory, Queue, UsmKind};

use super::dlpack::{self, Place};
use super::transfer::{assign, download};
use super::{ArrayView, contiguous_strides, cuda, index, interfaces, usm_kind};
use crate::errors::InvalidValueError;
use crate::kernel::dtype::to_numpy;
use crate::once::intern;
use crate::runtime::{SyclContext, SyclDevice, SyclQueue, blocking, dpctl};

/// An array on a device, made by `asarray`, `empty`, `zeros`, `ones` or `full`.
///
/// It is a container: it has views and assignment, and leaves arithmetic to kernels.
#[pyclass(module = "syclone", frozen)]
pub struct Array {
    /// It always has a queue.
    pub view: ArrayView,
    pub kind: UsmKind,
}

/// A syclone array over the memory of any other array, or `None` if `object` is not one.
#[pyfunction]
pub fn share(object: &Bound<'_, PyAny>) -> PyResult<Option<Array>> {
    super::view(object)?.map(|view| Array::sharing(object, view)).transpose()
}

impl Array {
    /// An uninitialised array in C order.
    pub fn allocate(
        py: Python<'_>,
        queue: &Queue,
        kind: UsmKind,
        dtype: DType,
        shape: &[i64],
        alignment: Option<usize>,
    ) -> PyResult<Self> {
        let strides = contiguous_strides(shape, dtype).ok_or_else(|| {
            InvalidValueError::new_err(format!("the shape {shape:?} has a negative extent, or is too large"))
        })?;
        let bytes = shape.iter().product::<i64>() as usize * dtype.size();
        let memory =
            blocking(py, |_| Memory::aligned(queue, kind, bytes, alignment.unwrap_or(Memory::ALIGNMENT)))?;
        let address = memory.address();
        let owner = PyCapsule::new_with_value(py, memory, c"syclone.memory")?.into_any().unbind();
        let queue = Some(queue.clone());
        Ok(Self {
            view: ArrayView { address, dtype, shape: shape.into(), strides, writable: true, queue, owner },
            kind,
        })
    }

    /// An array over `view`, which is some of the memory of `source`.
    pub fn sharing(source: &Bound<'_, PyAny>, mut view: ArrayView) -> PyResult<Self> {
        let py = source.py();
        if view.queue.is_none() {
            view.queue = Some(blocking(py, |_| Device::native_cpu().default_queue().cloned())?);
            return Ok(Self { view, kind: UsmKind::Host });
        }
        let stated = match source.getattr_opt(intern!(py, "get_usm_type"))? {
            Some(method) => Some(method.call0()?),
            None => source.getattr_opt(intern!(py, "usm_type"))?,
        };
        Ok(Self { view, kind: stated.map_or(Ok(UsmKind::Device), |name| usm_kind(name.extract()?))? })
    }

    pub fn queue(&self) -> &Queue {
        self.view.queue.as_ref().expect("a syclone array has a queue")
    }

    /// Whether its strides are whole elements, as DLPack and SYCL count them.
    fn has_element_strides(&self) -> bool {
        self.view.strides.iter().all(|stride| stride % self.view.dtype.size() as i64 == 0)
    }
}

#[pymethods]
impl Array {
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.view.shape)
    }

    /// In bytes, as in NumPy.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.view.strides)
    }

    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArrayDescr>> {
        to_numpy(py, self.view.dtype)
    }

    /// The address of the first element.
    #[getter]
    fn _address(&self) -> usize {
        self.view.address
    }

    #[getter]
    fn ndim(&self) -> usize {
        self.view.shape.len()
    }

    #[getter]
    pub(super) fn size(&self) -> usize {
        self.view.shape.iter().product::<i64>() as usize
    }

    #[getter]
    fn itemsize(&self) -> usize {
        self.view.dtype.size()
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.size() * self.itemsize()
    }

    #[getter(T)]
    pub(super) fn transposed(&self, py: Python<'_>) -> Self {
        Self { view: self.view.transposed(py), kind: self.kind }
    }

    #[getter]
    fn usm_type(&self) -> &'static str {
        self.kind.into()
    }

    #[getter]
    fn device(&self) -> SyclDevice {
        SyclDevice(self.queue().device())
    }

    #[getter]
    fn sycl_device(&self) -> SyclDevice {
        self.device()
    }

    /// A `dpctl.SyclQueue` if the array is on one of those, which is what dpnp needs to find here.
    #[getter]
    fn sycl_queue<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        match self.queue() {
            queue if runtime::sycl::is_imported(queue) => dpctl::export_queue(py, queue),
            queue => SyclQueue(queue.clone()).into_bound_py_any(py),
        }
    }

    #[getter]
    fn sycl_context(&self) -> SyclContext {
        SyclContext(self.queue().context().clone())
    }

    fn __len__(&self) -> PyResult<usize> {
        let extent =
            self.view.shape.first().ok_or_else(|| PyTypeError::new_err("a 0-d array has no length"))?;
        Ok(*extent as usize)
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        download(py, &self.view)?.is_truthy()
    }

    /// A view, or a NumPy scalar for a full index.
    fn __getitem__<'py>(&self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        match index::select(&self.view, key)? {
            (element, true) => download(key.py(), &element)?.as_any().get_item(()),
            (view, false) => Self { view, kind: self.kind }.into_bound_py_any(key.py()),
        }
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        assign(&Self { view: index::select(&self.view, key)?.0, kind: self.kind }, value)
    }

    /// A copy on the host.
    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Py<PyAny>>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        if copy == Some(false) {
            return Err(PyValueError::new_err(
                "this would copy; numpy.from_dlpack() shares memory where it can",
            ));
        }
        py.import("numpy")?.call_method1("asarray", (download(py, &self.view)?, dtype))
    }

    fn __dlpack_device__(&self) -> Place {
        dlpack::place(self)
    }

    /// The queue's work is over when this returns, so the consumer's `stream` need not wait for it.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        this: &Bound<'py, Self>,
        stream: Option<Py<PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<Place>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        drop(stream);
        let (py, array) = (this.py(), this.get());
        let moves = dl_device.is_some_and(|place| place != dlpack::place(array));
        if moves && dl_device != Some(dlpack::HOST) {
            return Err(PyBufferError::new_err("an array can be exported to its own device or to the host"));
        }
        if !moves && copy != Some(true) && array.has_element_strides() {
            blocking(py, |interrupt| array.queue().wait(interrupt))?;
            return dlpack::export(py, array, max_version, 0);
        }
        if copy == Some(false) {
            return Err(PyBufferError::new_err("this array cannot be exported there without a copy"));
        }
        let queue =
            if moves { blocking(py, |_| Device::native_cpu().default_queue())? } else { array.queue() };
        let duplicate = Self::allocate(py, queue, array.kind, array.view.dtype, &array.view.shape, None)?;
        assign(&duplicate, this)?;
        dlpack::export(py, &duplicate, max_version, dlpack::IS_COPIED)
    }

    /// Only an array of the `sycl` driver has this: other drivers' memory is unknown to SYCL.
    #[getter]
    fn __sycl_usm_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let device = self.queue().device();
        if device.platform().driver_kind() != DriverKind::Sycl || !self.has_element_strides() {
            return Err(PyAttributeError::new_err(format!("this array on {device} is not SYCL memory")));
        }
        blocking(py, |interrupt| self.queue().wait(interrupt))?;
        interfaces::describe(py, &self.view, self.queue())
    }

    /// Only an array of the `cuda` driver has this.
    #[getter]
    fn __cuda_array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let device = self.queue().device();
        if device.platform().driver_kind() != DriverKind::Cuda {
            return Err(PyAttributeError::new_err(format!("this array on {device} is not CUDA memory")));
        }
        blocking(py, |interrupt| self.queue().wait(interrupt))?;
        cuda::describe(py, &self.view)
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<Py<PyAny>> {
        Ok(this.py().import("syclone._describe")?.call_method1("describe", (this,))?.unbind())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyAny>,))> {
        let options = [("device", self.queue().device().to_string()), ("usm_type", self.kind.to_string())];
        let asarray = py.import("syclone")?.getattr("asarray")?;
        let rebuild =
            py.import("functools")?.call_method("partial", (asarray,), Some(&options.into_py_dict(py)?))?;
        Ok((rebuild, (download(py, &self.view)?.into_any(),)))
    }
}
