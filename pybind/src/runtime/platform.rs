//! `SyclPlatform`, and the list of drivers.

use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;
use runtime::{DriverKind, Platform};
use strum::IntoEnumIterator;

use super::device::select;
use super::{SyclContext, SyclDevice, blocking, enum_member, print};
use crate::fork;

/// The devices of one driver: `SyclPlatform()` for the default device's, or `SyclPlatform(filter)`.
#[pyclass(module = "syclone.runtime", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub struct SyclPlatform(pub Platform);

/// Every platform that has a device.
#[pyfunction]
pub fn get_platforms(py: Python<'_>) -> Vec<SyclPlatform> {
    fork::detach(py, Platform::all).into_iter().map(SyclPlatform).collect()
}

/// Each driver's name, its devices, and the reason if it has none.
#[pyfunction]
pub fn drivers(py: Python<'_>) -> Vec<(String, Vec<SyclDevice>, Option<&'static str>)> {
    let describe = |kind: DriverKind| {
        let platforms = fork::detach(py, || kind.platforms());
        let devices = platforms.unwrap_or_default().iter().flat_map(Platform::devices);
        (kind.to_string(), devices.copied().map(SyclDevice).collect(), platforms.err())
    };
    DriverKind::iter().map(describe).collect()
}

#[pymethods]
impl SyclPlatform {
    #[new]
    #[pyo3(signature = (arg=None))]
    fn new(py: Python<'_>, arg: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        match arg.and_then(|arg| arg.cast::<Self>().ok()) {
            Some(other) => Ok(Self(other.get().0)),
            None => Ok(Self(select(py, arg)?.platform())),
        }
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.info().name
    }

    #[getter]
    fn vendor(&self) -> &str {
        &self.0.info().vendor
    }

    #[getter]
    fn version(&self) -> &str {
        &self.0.info().version
    }

    #[getter]
    fn backend<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        enum_member(py, "backend_type", self.0.info().backend.into())
    }

    #[getter]
    fn default_context(&self, py: Python<'_>) -> PyResult<SyclContext> {
        blocking(py, |_| self.0.default_context().cloned().map(SyclContext))
    }

    /// The devices of one type, given as a `device_type` or by its name.
    #[pyo3(signature = (device_type=None))]
    fn get_devices(&self, device_type: Option<&Bound<'_, PyAny>>) -> PyResult<Vec<SyclDevice>> {
        let wanted: String = match device_type {
            Some(given) => {
                let enums = given.py().import("syclone.runtime.enum_types")?;
                enums.call_method1("name_of", (enums.getattr("device_type")?, given))?.extract()?
            }
            None => "all".into(),
        };
        let devices = self.0.devices().iter().copied();
        let matches =
            devices.filter(|device| wanted == "all" || wanted == device.info().device_type.to_string());
        Ok(matches.map(SyclDevice).collect())
    }

    /// Always empty: no driver here groups devices.
    fn get_composite_devices(&self) -> Vec<SyclDevice> {
        Vec::new()
    }

    /// Prints one line at verbosity 0, the platform's properties at 1, and its devices too at 2.
    #[pyo3(signature = (verbosity=0))]
    fn print_platform_info(&self, py: Python<'_>, verbosity: i64) -> PyResult<()> {
        let level = u32::try_from(verbosity).ok().filter(|&level| level <= 2);
        if level.is_none() {
            PyErr::warn(py, &py.get_type::<PyUserWarning>(), c"verbosity must be 0, 1 or 2; using 0", 1)?;
        }
        print(py, &self.0.describe(level.unwrap_or(0)))
    }

    fn __repr__(&self) -> String {
        format!("<syclone.runtime.SyclPlatform [{}, {}, {}]>", self.name(), self.vendor(), self.version())
    }
}
