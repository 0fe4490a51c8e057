//! `SyclDevice`.

use std::env;

use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};
use pyo3::{IntoPyObjectExt, PyTypeInfo};
use runtime::{Aspect, Device, DeviceType, DriverKind};

use super::platform::SyclPlatform;
use super::{blocking, dpctl, enum_member, print};
use crate::errors::{SyclDeviceCreationError, SyclSubDeviceCreationError, class_name};
use crate::fork;

/// A device: `SyclDevice()` for the default one, or `SyclDevice(filter)`, as in `"opencl:cpu:0"`.
#[pyclass(module = "syclone.runtime", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct SyclDevice(pub Device);

/// The device that a filter string, a `SyclDevice` or dpctl's names. Without one it is the device of
/// `SYCLONE_DEVICE`, or else the best.
pub(super) fn select(py: Python<'_>, arg: Option<&Bound<'_, PyAny>>) -> PyResult<Device> {
    let Some(arg) = arg else {
        return blocking(py, |_| from_environment().unwrap_or_else(|| Ok(Device::best())));
    };
    if let Ok(device) = arg.cast::<SyclDevice>() {
        Ok(device.get().0)
    } else if let Ok(filter) = arg.cast::<PyString>() {
        let filter = filter.to_str()?;
        blocking(py, |_| Device::select(filter))
    } else if let Some(queue) = dpctl::queue_of_device(arg)? {
        Ok(queue.device())
    } else {
        Err(PyTypeError::new_err(format!(
            "expected a filter string or a SyclDevice, not {}",
            class_name(arg)
        )))
    }
}

/// As [`select`], for the constructor of a class that has its own exception `E` for a missing device.
pub(super) fn select_for<E: PyTypeInfo>(py: Python<'_>, arg: Option<&Bound<'_, PyAny>>) -> PyResult<Device> {
    select(py, arg).map_err(|error| match error.is_instance_of::<SyclDeviceCreationError>(py) {
        true => PyErr::new::<E, _>(error.value(py).to_string()),
        false => error,
    })
}

/// The device that `SYCLONE_DEVICE` names. The simulator is not one: its arrays live on the host.
pub(super) fn from_environment() -> Option<runtime::Result<Device>> {
    let filter =
        env::var("SYCLONE_DEVICE").ok().filter(|filter| !matches!(filter.trim(), "" | "simulator"))?;
    Some(Device::select(&filter))
}

#[pymethods]
impl SyclDevice {
    #[new]
    #[pyo3(signature = (arg=None))]
    fn new(py: Python<'_>, arg: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        select(py, arg).map(Self)
    }

    #[getter]
    pub fn name(&self) -> &'static str {
        &self.0.info().name
    }

    #[getter]
    fn vendor(&self) -> &str {
        &self.0.info().vendor
    }

    #[getter]
    pub fn driver_version(&self) -> &'static str {
        &self.0.info().driver_version
    }

    #[getter]
    pub fn backend<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        enum_member(py, "backend_type", self.0.backend().into())
    }

    #[getter]
    fn device_type<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        enum_member(py, "device_type", self.0.info().device_type.into())
    }

    #[getter]
    fn sycl_platform(&self) -> SyclPlatform {
        SyclPlatform(self.0.platform())
    }

    #[getter(filter_string)]
    fn full_filter(&self) -> String {
        self.0.to_string()
    }

    #[getter]
    fn default_selector_score(&self) -> u32 {
        self.0.score()
    }

    #[getter]
    fn max_work_item_sizes1d(&self) -> (u64,) {
        (self.0.info().max_item_sizes[0],)
    }

    #[getter]
    fn max_work_item_sizes2d(&self) -> (u64, u64) {
        let [fast, middle, _] = self.0.info().max_item_sizes;
        (middle, fast)
    }

    #[getter]
    fn max_work_item_sizes3d(&self) -> (u64, u64, u64) {
        let [fast, middle, slow] = self.0.info().max_item_sizes;
        (slow, middle, fast)
    }

    #[getter]
    fn sub_group_sizes(&self) -> Vec<u64> {
        self.0.info().sub_group_sizes.clone()
    }

    /// Always `None`: no driver here partitions devices.
    #[getter]
    fn parent_device(&self) -> Option<Self> {
        None
    }

    /// Always fails: no driver here partitions devices, though dpctl's sub-devices can be used.
    #[pyo3(signature = (*, partition))]
    fn create_sub_devices(&self, partition: &Bound<'_, PyAny>) -> PyResult<Vec<Self>> {
        Err(SyclSubDeviceCreationError::new_err(format!(
            "{} cannot be partitioned by {partition:?}; dpctl's own devices can",
            self.0
        )))
    }

    /// Its position in `get_devices()`.
    fn get_device_id(&self, py: Python<'_>) -> Option<usize> {
        fork::detach(py, Device::all).iter().position(|&device| device == self.0)
    }

    /// A filter string that selects this device, without its backend or its type if so asked.
    #[pyo3( signature = (include_backend=true, include_device_type=true))]
    fn get_filter_string(&self, py: Python<'_>, include_backend: bool, include_device_type: bool) -> String {
        if include_backend && include_device_type {
            return self.full_filter();
        }
        let (backend, device_type) = (self.0.backend(), self.0.info().device_type);
        let mut parts = Vec::new();
        parts.extend((self.0.platform().driver_kind() == DriverKind::Sycl).then(|| "sycl".to_owned()));
        parts.extend(include_backend.then(|| backend.to_string()));
        parts.extend(include_device_type.then(|| device_type.to_string()));
        let mut candidates = (0..).map(|number| [&parts[..], &[number.to_string()]].concat().join(":"));
        let found = fork::detach(py, || {
            candidates.find(|filter| Device::select(filter).map_or(true, |found| found == self.0))
        });
        found.unwrap_or_default()
    }

    pub fn print_device_info(&self, py: Python<'_>) -> PyResult<()> {
        let (name, version, vendor, device) = (self.name(), self.driver_version(), self.vendor(), self.0);
        let text = format!(
            "    Name            {name}\n    Driver version  {version}\n    Vendor          {vendor}\n    \
             Filter string   {device}"
        );
        print(py, &text)
    }

    /// The limits, and the `is_*` and `has_aspect_*` flags.
    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        match (self.flag(name), self.limit(name)) {
            (Some(flag), _) => flag.into_bound_py_any(py),
            (None, Some(limit)) => limit.into_bound_py_any(py),
            (None, None) => Err(PyAttributeError::new_err(format!("a SyclDevice has no attribute '{name}'"))),
        }
    }

    fn __repr__(&self) -> String {
        format!("<syclone.runtime.SyclDevice [{}, {}]>", self.0, self.name())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, (String,)) {
        (py.get_type::<Self>(), (self.full_filter(),))
    }
}

impl SyclDevice {
    fn flag(&self, name: &str) -> Option<bool> {
        let is = |kind: &str| kind.parse::<DeviceType>().ok().map(|kind| kind == self.0.info().device_type);
        match name.strip_prefix("has_aspect_") {
            Some("is_component" | "is_composite") => Some(false),
            Some(aspect) => {
                is(aspect).or_else(|| aspect.parse::<Aspect>().ok().map(|aspect| self.0.has(aspect)))
            }
            None => is(name.strip_prefix("is_")?),
        }
    }

    fn limit(&self, name: &str) -> Option<u64> {
        let info = self.0.info();
        let width = |prefix: &str, widths: &[u64; 7]| {
            let element = name.strip_prefix(prefix)?;
            let mut elements = ["char", "short", "int", "long", "float", "double", "half"].into_iter();
            elements.position(|known| known == element).map(|index| widths[index])
        };
        match name {
            "max_compute_units" => Some(info.compute_units),
            "max_clock_frequency" => Some(info.clock_mhz),
            "max_work_item_dims" => Some(3),
            "partition_max_sub_devices"
            | "max_read_image_args"
            | "max_write_image_args"
            | "image_2d_max_width"
            | "image_2d_max_height"
            | "image_3d_max_width"
            | "image_3d_max_height"
            | "image_3d_max_depth" => Some(0),
            "max_work_group_size" => Some(info.max_group_size),
            "max_num_sub_groups" => Some(info.max_sub_groups),
            "local_mem_size" => Some(info.local_memory),
            "private_mem_size" => Some(info.private_memory),
            "global_mem_size" => Some(info.global_memory),
            "max_mem_alloc_size" => Some(info.max_allocation),
            "global_mem_cache_size" => Some(info.cache_size),
            "global_mem_cache_line_size" => Some(info.cache_line_size),
            "profiling_timer_resolution" => Some(info.timer_resolution_ns),
            _ => width("preferred_vector_width_", &info.preferred_vector_widths)
                .or_else(|| width("native_vector_width_", &info.native_vector_widths)),
        }
    }
}
