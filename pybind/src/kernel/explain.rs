//! Gives `Kernel.explain` what the compiler finds.

use jit_core::explain::Finding;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arguments;
use super::call::Call;
use super::host::{self, Interpreter};
use super::launch::Kernel;

/// Returns the text of a launch's explanation, its other fields by name, and the fields of each finding.
#[pyfunction]
pub fn explain<'py>(
    kernel: &Bound<'py, Kernel>,
    index_space: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    device: Option<&Bound<'py, PyAny>>,
    queue: Option<&Bound<'py, PyAny>>,
) -> PyResult<(String, Bound<'py, PyDict>, Vec<PlainFinding>)> {
    let (py, call) =
        (kernel.py(), Call { kernel, range: arguments::range(index_space)?, args, device, queue });
    let (device, found) = call.run(call.destination()?, |cache, function, reader, queue| {
        let arguments = &mut reader.arguments;
        host::detach(py, || cache.explain(function, arguments, queue, &Interpreter))
    })?;
    let (text, fields, mapping) = (found.text(device), PyDict::new(py), found.mapping);
    fields.set_item("device", device.to_string())?;
    fields.set_item("vector_width", mapping.lanes())?;
    fields.set_item("lane_axis", mapping.axis())?;
    fields.set_item("items_per_thread", mapping.items())?;
    fields.set_item("block_size", mapping.block())?;
    fields.set_item("registers", found.footprint.map(|footprint| footprint.registers))?;
    fields.set_item("occupancy", found.footprint.map(|footprint| footprint.occupancy))?;
    fields.set_item("notes", found.notes)?;
    Ok((text, fields, found.findings.into_iter().map(plain).collect()))
}

/// The kind, file, line, function, code, reason and hint.
type PlainFinding = (String, String, u32, String, String, String, Option<&'static str>);

fn plain(Finding { kind, source, line, code, reason, hint, .. }: Finding) -> PlainFinding {
    (kind.to_string(), source.file.clone(), line, source.name.to_string(), code, reason, hint)
}
