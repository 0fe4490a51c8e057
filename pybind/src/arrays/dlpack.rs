//! DLPack, in both directions, with and without its version 1 header.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};

use jit_core::{DType, Kind};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyType};
use runtime::{Backend, DriverKind, Platform, Queue, UsmKind};

use super::interfaces::attribute;
use super::{Array, ArrayView, Extents, byte_strides, cuda};
use crate::errors::{LaunchError, TypingError};
use crate::once::{Once, intern};
use crate::runtime::dpctl;

/// A `DLDeviceType` and the number of a device of that type.
pub(super) type Place = (i32, i32);

pub(super) const HOST: Place = (CPU, 0);
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const CUDA_MANAGED: i32 = 13;
const ONE_API: i32 = 14;
const OPENCL: i32 = 4;

const LEGACY_NAME: &CStr = c"dltensor";
const VERSIONED_NAME: &CStr = c"dltensor_versioned";
const EXCHANGE_NAME: &CStr = c"dlpack_exchange_api";
const READ_ONLY: u64 = 1;
pub(super) const IS_COPIED: u64 = 2;
const TYPE_CODES: [(Kind, u8); 5] =
    [(Kind::Signed, 0), (Kind::Unsigned, 1), (Kind::Float, 2), (Kind::Complex, 5), (Kind::Bool, 6)];

#[repr(C)]
struct Tensor {
    data: usize,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    type_code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// In elements. Null means C order.
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

/// The table of C functions that a type may offer since DLPack 1.2.
#[repr(C)]
struct Exchange {
    version: [u32; 2],
    _older: usize,
    _allocate: usize,
    export: unsafe extern "C" fn(object: *mut ffi::PyObject, tensor: *mut *mut Versioned) -> c_int,
    _import: usize,
    _borrow: usize,
    current_stream: unsafe extern "C" fn(device_type: i32, device_id: i32, stream: *mut usize) -> c_int,
}

/// The first few types that were found to have a table, which DLPack allows a consumer to remember.
static LENDERS: [Once<(Py<PyType>, &Exchange)>; 4] = [const { Once::new() }; 4];

/// Whether `object` is of a type that has lent a tensor through its table before.
#[inline]
pub fn is_lender(object: &Bound<'_, PyAny>) -> bool {
    remembered_table(object).is_some()
}

#[inline]
fn remembered_table(object: &Bound<'_, PyAny>) -> Option<&'static Exchange> {
    let mut known = LENDERS.iter().map_while(Once::get);
    known.find(|(class, _)| class.as_ptr() == object.get_type_ptr().cast()).map(|&(_, table)| table)
}

fn exchange_table(object: &Bound<'_, PyAny>) -> PyResult<Option<&'static Exchange>> {
    if let Some(table) = remembered_table(object) {
        return Ok(Some(table));
    }
    let (py, class) = (object.py(), object.get_type());
    let named =
        |table: Bound<'_, PyAny>| table.cast::<PyCapsule>().ok()?.pointer_checked(Some(EXCHANGE_NAME)).ok();
    let Some(table) = attribute(&class, intern!(py, "__dlpack_c_exchange_api__"))?.and_then(named) else {
        return Ok(None);
    };
    // SAFETY: the capsule's name says what it points to, which lives as long as the process, and the version
    // comes first in all.
    let table = unsafe { (table.cast::<u32>().read() == 1).then(|| table.cast::<Exchange>().as_ref()) };
    if let Some((table, free)) = table.zip(LENDERS.iter().find(|slot| slot.get().is_none())) {
        free.get_or_init(py, || (class.unbind(), table));
    }
    Ok(table)
}

/// Reads a tensor through its type's C functions, which in PyTorch are many times as quick as
/// `__dlpack__`. Anything unusual is left to that method.
pub(super) fn exchange(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    unsafe extern "C" fn release(capsule: *mut ffi::PyObject) {
        // SAFETY: the capsule owns the tensor, which its producer's deleter frees.
        unsafe {
            let managed = ffi::PyCapsule_GetPointer(capsule, ptr::null()).cast::<Versioned>();
            (*managed).deleter.inspect(|delete| delete(managed));
        }
    }
    let py = object.py();
    let Some(table) = exchange_table(object)? else { return Ok(None) };
    // SAFETY: the functions set an exception when they fail, and their answer otherwise.
    unsafe {
        let mut managed = ptr::null_mut();
        if (table.export)(object.as_ptr(), &mut managed) != 0 {
            drop(PyErr::take(py));
            return Ok(None);
        }
        let owner =
            Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(managed.cast(), ptr::null(), Some(release)))?;
        let Versioned { tensor, flags, .. } = &*managed;
        let queue = match tensor.device_type {
            // PyTorch's may be lazily conjugated, which only `__dlpack__` notices.
            _ if TYPE_CODES.contains(&(Kind::Complex, tensor.type_code)) => return Ok(None),
            CPU | CUDA_HOST => None,
            CUDA | CUDA_MANAGED => {
                let mut stream = 0;
                if (table.current_stream)(tensor.device_type, tensor.device_id, &mut stream) != 0 {
                    return Err(PyErr::fetch(py));
                }
                Some(cuda::queue(py, tensor.device_id, stream)?)
            }
            _ => return Ok(None),
        };
        tensor.view(flags & READ_ONLY == 0, queue, &owner).map(Some)
    }
}

/// Reads an object that has `__dlpack__`. Its capsule is kept unconsumed, as the view's owner, so that
/// the capsule's own destructor releases the tensor.
pub(super) fn import(object: &Bound<'_, PyAny>) -> PyResult<Option<ArrayView>> {
    let py = object.py();
    let Some(export) = attribute(object, intern!(py, "__dlpack__"))? else { return Ok(None) };
    let options = PyDict::new(py);
    let queue = match object.call_method0(intern!(py, "__dlpack_device__"))?.extract::<Place>()? {
        (CPU | CUDA_HOST, _) => None,
        (CUDA | CUDA_MANAGED, ordinal) => {
            // The producer makes this stream, CUDA's legacy default one, wait for its own.
            options.set_item("stream", 1)?;
            Some(cuda::queue(py, ordinal, 1)?)
        }
        (ONE_API, number) => {
            dpctl::queue_of_device(&py.import("dpctl")?.call_method0("get_devices")?.get_item(number)?)?
        }
        (other, _) => {
            return Err(LaunchError::new_err(format!("no driver reaches DLPack's device type {other}")));
        }
    };
    let versioned = options.copy()?;
    versioned.set_item("max_version", (1, 0))?;
    let capsule = match export.call((), Some(&versioned)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => export.call((), Some(&options))?,
        outcome => outcome?,
    };
    let capsule = capsule.cast_into::<PyCapsule>()?;
    // SAFETY: a capsule's name says which structure it points to, and the version comes first in all.
    let (tensor, flags) = unsafe {
        match capsule
            .pointer_checked(Some(VERSIONED_NAME))
            .map(|pointer| pointer.cast::<Versioned>().as_ref())
        {
            Ok(Versioned { version: [1, _], flags, tensor, .. }) => (tensor, *flags),
            Ok(_) => return Err(PyBufferError::new_err("this tensor is from a later version of DLPack")),
            Err(_) => (&capsule.pointer_checked(Some(LEGACY_NAME))?.cast::<Legacy>().as_ref().tensor, 0),
        }
    };
    // An unversioned tensor has no flags, and JAX's are immutable.
    let writable = flags & READ_ONLY == 0 && !object.get_type().module()?.to_str()?.starts_with("jax");
    tensor.view(writable, queue, capsule.as_any()).map(Some)
}

/// Where DLPack says that an array is. Memory of OpenCL's that the host can reach counts as the host's.
pub(super) fn place(array: &Array) -> Place {
    let (queue, device) = (array.queue(), array.queue().device());
    let driver = device.platform().driver_kind();
    let devices = driver.platforms().unwrap_or_default().iter().flat_map(Platform::devices);
    let number = devices.take_while(|&&other| other != device).count() as i32;
    match device.backend() {
        _ if driver == DriverKind::Sycl && in_default_context(queue) => (ONE_API, number),
        Backend::NativeCpu => HOST,
        Backend::Cuda if array.kind != UsmKind::Host => {
            (CUDA, runtime::cuda::ordinal(device).unwrap_or(number))
        }
        _ if array.kind != UsmKind::Device => HOST,
        _ => (OPENCL, number),
    }
}

/// A capsule that shares the array's memory.
pub(super) fn export<'py>(
    py: Python<'py>,
    array: &Array,
    max_version: Option<(u32, u32)>,
    flags: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let (view, (device_type, device_id)) = (&array.view, place(array));
    if device_type == OPENCL {
        // DLPack's OpenCL tensors are buffer objects, not USM.
        let message =
            "DLPack cannot describe this device memory; use usm_type='shared', or copy it with asnumpy()";
        return Err(PyBufferError::new_err(message));
    }
    let size = view.dtype.size();
    let strides = view.strides.iter().map(|stride| stride / size as i64).collect();
    let lent = Box::new(Lent { view: view.clone_ref(py), strides });
    let tensor = Tensor {
        data: if view.layout().is_empty() { 0 } else { view.address },
        device_type,
        device_id,
        ndim: view.shape.len() as i32,
        type_code: TYPE_CODES
            .iter()
            .find(|(kind, _)| *kind == view.dtype.kind())
            .map_or(0, |&(_, code)| code),
        bits: size as u8 * 8,
        lanes: 1,
        shape: lent.view.shape.as_ptr(),
        strides: lent.strides.as_ptr(),
        byte_offset: 0,
    };
    if max_version.is_some_and(|(major, _)| major >= 1) {
        let flags = if view.writable { flags } else { flags | READ_ONLY };
        let context = Box::into_raw(lent).cast();
        wrap(py, Versioned { version: [1, 0], context, deleter: Some(delete), flags, tensor })
    } else if view.writable {
        wrap(py, Legacy { tensor, context: Box::into_raw(lent).cast(), deleter: Some(delete) })
    } else {
        Err(PyBufferError::new_err("a read-only array needs DLPack 1.0 or later"))
    }
}

/// What an exported tensor points to.
struct Lent {
    view: ArrayView,
    strides: Extents,
}

trait Managed {
    const NAME: &CStr;
    fn context(&self) -> *mut c_void;
}

impl Managed for Legacy {
    const NAME: &CStr = LEGACY_NAME;
    fn context(&self) -> *mut c_void {
        self.context
    }
}

impl Managed for Versioned {
    const NAME: &CStr = VERSIONED_NAME;
    fn context(&self) -> *mut c_void {
        self.context
    }
}

fn wrap<M: Managed>(py: Python<'_>, managed: M) -> PyResult<Bound<'_, PyAny>> {
    /// A consumer renames the capsule, and then calls the deleter itself.
    unsafe extern "C" fn release<M: Managed>(capsule: *mut ffi::PyObject) {
        // SAFETY: under its first name, the capsule still owns an `M` that `wrap` boxed.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0 {
                delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>());
            }
        }
    }
    let pointer = NonNull::from(Box::leak(Box::new(managed))).cast();
    // SAFETY: the pointer stays valid until `release` or the consumer deletes it.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, pointer, M::NAME, Some(release::<M>)) }
        .map(Bound::into_any)
}

unsafe extern "C" fn delete<M: Managed>(managed: *mut M) {
    // SAFETY: both boxes were made by `export`, and DLPack calls a deleter once.
    let lent = unsafe { Box::from_raw(Box::from_raw(managed).context().cast::<Lent>()) };
    // A consumer may call this from any thread.
    Python::try_attach(|_| drop(lent));
}

impl Tensor {
    fn view(&self, writable: bool, queue: Option<Queue>, owner: &Bound<'_, PyAny>) -> PyResult<ArrayView> {
        let rank = usize::try_from(self.ndim).ok().filter(|&rank| rank == 0 || !self.shape.is_null());
        let rank = rank.ok_or_else(|| PyBufferError::new_err("this DLPack tensor has no valid shape"))?;
        let dtype = self.dtype()?;
        let list = |start: *const i64| {
            // SAFETY: each list is null or has an entry for every dimension.
            (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start, rank) })
        };
        let shape = Extents::from_slice(list(self.shape).unwrap_or_default());
        let view = ArrayView {
            address: self.data.wrapping_add(self.byte_offset as usize),
            dtype,
            strides: byte_strides(list(self.strides), dtype.size(), &shape, dtype),
            shape,
            writable,
            queue,
            owner: owner.clone().unbind(),
        };
        view.validated()
    }

    fn dtype(&self) -> PyResult<DType> {
        let Self { type_code, bits, lanes, .. } = *self;
        let kind = TYPE_CODES.iter().find(|&&(_, code)| code == type_code && lanes == 1 && bits % 8 == 0);
        kind.and_then(|&(kind, _)| DType::new(kind, usize::from(bits / 8))).ok_or_else(|| {
            TypingError::new_err(format!(
                "arrays of DLPack's type {type_code} with {bits} bits are not supported"
            ))
        })
    }
}

/// oneAPI's consumers take a tensor to be in its platform's default context.
fn in_default_context(queue: &Queue) -> bool {
    queue.device().platform().default_context().is_ok_and(|context| context == queue.context())
}
