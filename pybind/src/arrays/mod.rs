//! Arrays: reading anyone's, and syclone's own.

mod array;
mod construct;
mod cuda;
mod dlpack;
mod host;
mod index;
mod interfaces;
mod overlap;
mod strided;
mod transfer;

use jit_core::DType;
use numpy::PyUntypedArray;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use runtime::{Layout, Queue, UsmKind};
use smallvec::{SmallVec, smallvec};

pub use self::array::Array;
pub use self::dlpack::is_lender;
pub use self::host::{describe, element_type, is_numpy_scalar};
pub use self::transfer::asnumpy;

use crate::errors::{InvalidValueError, LaunchError, class_name};
use crate::runtime::Memory;

pub type Extents = SmallVec<[i64; 4]>;

/// An array's elements, where they are, and what keeps them there.
pub struct ArrayView {
    /// The address of the element whose indices are all 0.
    pub address: usize,
    pub dtype: DType,
    pub shape: Extents,
    /// In bytes. Like the address, they are multiples of the size of the dtype's component.
    pub strides: Extents,
    pub writable: bool,
    /// `None` for ordinary host memory.
    pub queue: Option<Queue>,
    pub owner: Py<PyAny>,
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    // This loads NumPy's C API now, as a fork could catch it being loaded later.
    numpy::dtype::<f64>(module.py());
    module.add_class::<Array>()?;
    module.add_function(wrap_pyfunction!(construct::empty, module)?)?;
    module.add_function(wrap_pyfunction!(construct::full, module)?)?;
    module.add_function(wrap_pyfunction!(construct::zeros, module)?)?;
    module.add_function(wrap_pyfunction!(construct::ones, module)?)?;
    module.add_function(wrap_pyfunction!(construct::asarray, module)?)?;
    module.add_function(wrap_pyfunction!(construct::from_dlpack, module)?)?;
    module.add_function(wrap_pyfunction!(overlap::is_displaced, module)?)?;
    module.add_function(wrap_pyfunction!(array::share, module)?)?;
    module.add_function(wrap_pyfunction!(transfer::asnumpy, module)?)
}

/// Describes any array, without copying it, or gives `None` if `object` is not one. A NumPy scalar is not.
///
/// NumPy's and syclone's arrays are read without running any Python code.
#[inline]
pub fn view(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    if let Ok(array) = object.cast::<PyUntypedArray>() {
        host::numpy(array).map(Some)
    } else if let Ok(array) = object.cast::<Array>() {
        Ok(Some(array.get().view.clone_ref(object.py())))
    } else {
        view_by_protocol(object)
    }
}

/// A contiguous array or buffer of any element type that has at least `count` bytes, as those bytes.
pub fn bytes(object: &Bound<'_, PyAny>, count: usize) -> PyResult<ArrayView> {
    let view = match view(object) {
        Ok(Some(view)) => view,
        unusable => match host::raw_bytes(object)? {
            Some(view) => view,
            None => {
                unusable?;
                let found = class_name(object);
                return Err(PyTypeError::new_err(format!(
                    "expected USM (a _Memory), an array or a buffer, not {found}"
                )));
            }
        },
    };
    if !view.layout().is_c_contiguous() && !view.layout().is_f_contiguous() {
        return Err(InvalidValueError::new_err("only a contiguous array can be copied as bytes"));
    }
    let bytes = view.spanned_bytes();
    match bytes.shape[0] as usize {
        size if size < count => {
            Err(InvalidValueError::new_err(format!("cannot use {count} bytes of only {size}")))
        }
        _ => Ok(bytes),
    }
}

pub fn usm_kind(name: &str) -> PyResult<UsmKind> {
    name.parse().map_err(|_| {
        InvalidValueError::new_err(format!("usm_type is 'device', 'shared' or 'host', not '{name}'"))
    })
}

fn view_by_protocol(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    type Reader = fn(&Bound<'_, PyAny>) -> PyResult<Option<ArrayView>>;
    const READERS: [Reader; 6] =
        [dlpack::exchange, interfaces::dpnp, interfaces::sycl, dlpack::import, cuda::import, host::buffer];
    if let Ok(memory) = object.cast::<Memory>() {
        return Ok(Some(memory.get().array.get().view.clone_ref(object.py())));
    }
    // A class has its instances' protocol attributes, but is no array.
    if host::is_numpy_scalar(object) || object.is_instance_of::<pyo3::types::PyType>() {
        return Ok(None);
    }
    READERS.iter().find_map(|read| read(object).transpose()).transpose()
}

impl ArrayView {
    pub fn layout(&self) -> Layout<'_> {
        Layout {
            address: self.address,
            shape: &self.shape,
            strides: &self.strides,
            item_size: self.dtype.size(),
        }
    }

    pub fn clone_ref(&self, py: Python<'_>) -> Self {
        Self {
            shape: Extents::from_slice(&self.shape),
            strides: Extents::from_slice(&self.strides),
            queue: self.queue.clone(),
            owner: self.owner.clone_ref(py),
            ..*self
        }
    }

    /// Where the memory is, for messages.
    pub fn place(&self) -> String {
        self.queue
            .as_ref()
            .map_or_else(|| "host memory".into(), |queue| format!("memory on {}", queue.device()))
    }

    /// Whether `queue` can copy to and from this memory.
    pub fn is_reachable_from(&self, queue: &Queue) -> bool {
        self.queue.as_ref().is_none_or(|own| own.device().is_native_cpu() || own.context() == queue.context())
    }

    /// The bytes from the lowest element to the end of the highest.
    pub fn spanned_bytes(self) -> Self {
        let span = self.layout().span();
        Self {
            address: span.start,
            dtype: DType::UInt8,
            shape: smallvec![span.len() as i64],
            strides: smallvec![1],
            ..self
        }
    }

    /// Whether it is contiguous in Fortran order only.
    fn is_fortran(&self) -> bool {
        self.layout().is_f_contiguous() && !self.layout().is_c_contiguous()
    }

    fn transposed(&self, py: Python<'_>) -> Self {
        let mut view = self.clone_ref(py);
        view.shape.reverse();
        view.strides.reverse();
        view
    }

    /// Refuses a description from another library that no real array has.
    fn validated(self) -> PyResult<Self> {
        let reach = |(&extent, &stride): (&i64, &i64)| (extent - 1).max(0).checked_mul(stride.checked_abs()?);
        let is_sound = self.shape.len() == self.strides.len()
            && contiguous_strides(&self.shape, self.dtype).is_some()
            && self
                .shape
                .iter()
                .zip(&self.strides)
                .try_fold(0i64, |sum, axis| sum.checked_add(reach(axis)?))
                .is_some()
            && (self.address != 0 || self.layout().is_empty());
        if !is_sound {
            return Err(LaunchError::new_err(
                "this array's address, shape and strides do not describe any memory",
            ));
        }
        self.aligned()
    }

    #[inline]
    fn aligned(mut self) -> PyResult<Self> {
        if is_aligned(self.address, &self.strides, self.dtype) {
            return Ok(self);
        }
        // A stride that is never followed may have any value.
        let is_empty = self.layout().is_empty();
        for (stride, _) in
            self.strides.iter_mut().zip(&self.shape).filter(|&(_, &extent)| is_empty || extent == 1)
        {
            *stride = self.dtype.size() as i64;
        }
        if is_empty {
            self.address -= self.address % self.dtype.component().size();
        }
        if is_aligned(self.address, &self.strides, self.dtype) {
            return Ok(self);
        }
        Err(LaunchError::new_err(format!("this {} array is unaligned; pass a copy of it", self.dtype)))
    }
}

#[inline]
pub fn is_aligned(address: usize, strides: &[i64], dtype: DType) -> bool {
    strides.iter().fold(address, |bits, &stride| bits | stride as usize) & (dtype.component().size() - 1) == 0
}

/// The strides of a C-ordered array, if its extents are not negative and its size fits.
fn contiguous_strides(shape: &[i64], dtype: DType) -> Option<Extents> {
    let mut strides: Extents = smallvec![0; shape.len()];
    let mut size = dtype.size() as i64;
    for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
        *stride = size;
        size = size.checked_mul(extent.max(1)).filter(|_| extent >= 0)?;
    }
    Some(strides)
}

/// Byte strides from ones in units of `unit` bytes, or those of C order if there are none. A bad value
/// gives an empty list, which [`ArrayView::validated`] refuses.
fn byte_strides(given: Option<&[i64]>, unit: usize, shape: &[i64], dtype: DType) -> Extents {
    let scaled = |strides: &[i64]| strides.iter().map(|stride| stride.checked_mul(unit as i64)).collect();
    given.map_or_else(|| contiguous_strides(shape, dtype), scaled).unwrap_or_default()
}
