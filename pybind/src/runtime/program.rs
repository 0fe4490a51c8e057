//! `SyclProgram` and `SyclKernel`: code that was compiled elsewhere.

use pyo3::prelude::*;
use runtime::{Kernel, Program};

use super::queue::require_queue;
use super::{SyclDevice, SyclQueue, blocking};

/// A program, built for one device in one context.
#[pyclass(module = "syclone.runtime.program", frozen)]
pub struct SyclProgram(Program);

/// A kernel of a `SyclProgram`, for `SyclQueue.submit`.
#[pyclass(module = "syclone.runtime.program", frozen)]
pub struct SyclKernel(pub Kernel);

/// Refuses a SPIR-V module whose structure is damaged, or that the device does not take.
#[pyfunction]
pub fn check_spirv(py: Python<'_>, device: &SyclDevice, module: &[u8]) -> PyResult<()> {
    blocking(py, |_| Program::check_spirv(device.0, module))
}

#[pyfunction]
pub fn build_spirv(py: Python<'_>, queue: &SyclQueue, module: &[u8], options: &str) -> PyResult<SyclProgram> {
    blocking(py, |_| Program::from_spirv(&queue.0, module, options).map(SyclProgram))
}

/// Compiles OpenCL C for the queue's device.
#[pyfunction]
#[pyo3(signature = (q, src, copts=""))]
pub fn create_program_from_source(q: &Bound<'_, PyAny>, src: &str, copts: &str) -> PyResult<SyclProgram> {
    let queue = require_queue(q)?;
    blocking(q.py(), |_| Program::from_source(&queue, src, copts).map(SyclProgram))
}

#[pymethods]
impl SyclProgram {
    fn get_sycl_kernel(&self, py: Python<'_>, kernel_name: &str) -> PyResult<SyclKernel> {
        blocking(py, |_| self.0.foreign_kernel(kernel_name)).map(SyclKernel)
    }

    fn has_sycl_kernel(&self, py: Python<'_>, kernel_name: &str) -> PyResult<bool> {
        blocking(py, |_| Ok(self.0.find_kernel(kernel_name)?.is_some()))
    }
}

#[pymethods]
impl SyclKernel {
    fn get_function_name(&self) -> &str {
        self.0.name()
    }

    #[getter(num_args)]
    fn parameter_count(&self) -> Option<usize> {
        self.0.info().parameters.as_ref().map(Vec::len)
    }

    fn get_num_args(&self) -> Option<usize> {
        self.parameter_count()
    }

    #[getter]
    fn work_group_size(&self) -> u64 {
        self.0.info().max_group_size
    }

    #[getter]
    fn preferred_work_group_size_multiple(&self) -> u64 {
        self.0.info().preferred_group_multiple
    }

    #[getter]
    fn private_mem_size(&self) -> u64 {
        self.0.info().private_memory
    }

    fn __repr__(&self) -> String {
        format!("<syclone.runtime.program.SyclKernel {}>", self.0.name())
    }
}
