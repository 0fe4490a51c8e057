//! Runs a `prange` loop as its kernel, if this call's values allow that.

use std::sync::atomic::{AtomicBool, Ordering};

use numpy::PyUntypedArray;
use outline::{Refusal, Steps, Values};
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt, PyRange, PyTuple};
use pyo3::{IntoPyObjectExt, PyTraverseError, PyVisit};
use smallvec::SmallVec;

use super::partials::Partials;
use super::plans::LoopPlan;
use super::{Tally, range_over};
use crate::arrays::{self, ArrayView};
use crate::errors::{TypingError, class_name};
use crate::fork;
use crate::kernel::call::Call;
use crate::kernel::launch::Kernel;
use crate::once::intern;

/// Stands for a `prange` loop in a rewritten function.
#[pyclass(module = "syclone._native", frozen)]
pub struct LoopSite {
    plan: Py<LoopPlan>,
    kernel: Py<Kernel>,
    /// Gives the kernel that also computes on whole rows, which is slower to make and has worse messages.
    by_rows: Py<PyAny>,
    needs_rows: AtomicBool,
    /// Called with the reason, the first time that the loop stays in Python.
    warn: Py<PyAny>,
    has_warned: AtomicBool,
    tally: Tally,
}

/// The values of a loop's inputs.
struct Inputs<'py> {
    values: SmallVec<[Bound<'py, PyAny>; 16]>,
    /// The arrays that are indexed: the number of each, and whether it is written.
    arrays: SmallVec<[(usize, bool, ArrayView); 4]>,
}

#[pymethods]
impl LoopSite {
    #[new]
    fn new(plan: Py<LoopPlan>, kernel: Py<Kernel>, by_rows: Py<PyAny>, warn: Py<PyAny>) -> Self {
        let (needs_rows, has_warned, tally) = Default::default();
        Self { plan, kernel, by_rows, needs_rows, warn, has_warned, tally }
    }

    /// Gives the reductions' results, or `None` if Python must run the loop. `inputs` is `None` if one of
    /// them could not be evaluated.
    fn run<'py>(
        &self,
        inputs: Option<&Bound<'py, PyTuple>>,
        ranges: &Bound<'py, PyTuple>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let py = ranges.py();
        let reason = match self.launch(inputs, ranges)? {
            Ok(results) => return Ok(Some(results)),
            Err(Refusal::Dependence(message)) => return Err(TypingError::new_err(message)),
            Err(Refusal::Python(reason)) => reason,
        };
        self.tally.decline(&reason);
        if !self.has_warned.load(Ordering::Relaxed) {
            self.warn.call1(py, (reason,))?;
            self.has_warned.store(true, Ordering::Relaxed);
        }
        Ok(None)
    }

    /// How often it ran as a kernel, how often in Python, and why it last did that.
    fn tally(&self) -> (u64, u64, String) {
        self.tally.read()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.kernel)?;
        visit.call(&self.by_rows)?;
        visit.call(&self.warn)
    }
}

impl LoopSite {
    fn launch<'py>(
        &self,
        inputs: Option<&Bound<'py, PyTuple>>,
        ranges: &Bound<'py, PyTuple>,
    ) -> PyResult<Result<Bound<'py, PyTuple>, Refusal>> {
        let (py, plan) = (ranges.py(), &self.plan.get().0);
        let decline = |reason: &str| Ok(Err(Refusal::Python(reason.to_owned())));
        let Some(inputs) = inputs.filter(|inputs| inputs.len() == plan.inputs().len()) else {
            return decline("it uses a value that does not exist when it starts");
        };
        let steps: Option<SmallVec<[Steps; 3]>> = ranges.iter_borrowed().map(|range| steps(&range)).collect();
        let Some(steps) = steps.filter(|steps| steps.len() == plan.axes.len()) else {
            return decline("its range does not fit 64 bits");
        };
        let shape: SmallVec<[i64; 3]> = steps.iter().map(|steps| steps.count).collect();
        if shape.contains(&0) {
            return Ok(Ok(inputs.get_slice(0, plan.reductions.len())));
        }
        let inputs = Inputs::read(inputs, plan)?;
        if let Err(refusal) = plan.check(&steps, &inputs) {
            return Ok(Err(refusal));
        }
        if let Some(reason) = inputs.overlap(plan)?.or_else(|| inputs.unfit_start(plan)) {
            return decline(&reason);
        }

        let mut args: SmallVec<[_; 16]> = inputs.values[..plan.parameters].into();
        for Steps { start, step, .. } in &steps {
            args.extend([start.into_bound_py_any(py)?, step.into_bound_py_any(py)?]);
        }
        let partials = match plan.reductions.len() {
            0 => None,
            count => Some(Partials::new(py, &shape, plan.work, count, inputs.queue(plan).as_ref())?),
        };
        if let Some(partials) = &partials {
            for (start, (_, combiner)) in inputs.values.iter().zip(&plan.reductions) {
                args.push(
                    combiner.identity().map_or(Ok(start.clone()), |unit| start.get_type().call1((unit,)))?,
                );
            }
            for extent in &shape {
                args.push(extent.into_bound_py_any(py)?);
            }
            args.extend(partials.arguments()?);
        }
        let range = partials.as_ref().map_or_else(|| range_over(&shape), |partials| Ok(partials.range()))?;
        if let Err(reason) = self.launch_either(range, &PyTuple::new(py, args)?, &inputs)? {
            return decline(&reason);
        }
        self.tally.launched();

        let Some(partials) = partials else { return Ok(Ok(PyTuple::empty(py))) };
        let mut results = partials.finish(plan.reductions.iter().map(|&(_, combiner)| combiner))?;
        for (result, start) in results.iter_mut().zip(&inputs.values) {
            // A count or a flag that started as Python's stays so.
            if start.is_instance_of::<PyInt>() && !result.is_instance_of::<PyFloat>() {
                *result = result.call_method0(intern!(py, "item"))?;
            }
        }
        PyTuple::new(py, results).map(Ok)
    }

    /// Launches whichever kernel compiles, or else gives the reason that the plain one does not.
    fn launch_either(
        &self,
        range: dispatch::Range,
        args: &Bound<'_, PyTuple>,
        inputs: &Inputs<'_>,
    ) -> PyResult<Result<(), String>> {
        let py = args.py();
        let launch =
            |kernel: &Bound<'_, Kernel>| match (Call { kernel, range, args, device: None, queue: None })
                .launch()
            {
                Err(error) if error.is_instance_of::<TypingError>(py) => Ok(Err(error.value(py).to_string())),
                launched => launched.map(Ok),
            };
        let by_rows = || -> PyResult<bool> {
            Ok(inputs.are_apart()?
                && launch(fork::hold_off(py, || self.by_rows.bind(py).call0())?.cast()?)?.is_ok())
        };
        let needs_rows = self.needs_rows.load(Ordering::Relaxed);
        if needs_rows && by_rows()? {
            return Ok(Ok(()));
        }
        let outcome = launch(self.kernel.bind(py))?;
        if outcome.is_err() && !needs_rows && by_rows()? {
            self.needs_rows.store(true, Ordering::Relaxed);
            return Ok(Ok(()));
        }
        Ok(outcome)
    }
}

impl<'py> Inputs<'py> {
    fn read(inputs: &Bound<'py, PyTuple>, plan: &outline::Loop) -> PyResult<Self> {
        let mut this = Self { values: inputs.iter().collect(), arrays: SmallVec::new() };
        for (number, value) in this.values.iter_mut().enumerate().filter(|(_, value)| !is_number(value)) {
            // The launch reports an array that cannot be read.
            let Ok(Some(view)) = arrays::view(value) else { continue };
            match plan.arrays.iter().find(|&&(array, _)| array == number) {
                Some(&(_, is_written)) => this.arrays.push((number, is_written, view)),
                // Libraries for devices give these for `a.sum()` and `a[0]`.
                None if view.shape.is_empty() => *value = arrays::asnumpy(value)?.get_item(())?,
                None => {}
            }
        }
        Ok(this)
    }

    /// The queue of the kernel's arrays, unless they are in host memory.
    fn queue(&self, plan: &outline::Loop) -> Option<runtime::Queue> {
        let passed = self.values[..plan.parameters].iter();
        passed.filter_map(queue_of).next()
    }

    /// Names an array that is written while another name for its memory is in use.
    fn overlap(&self, plan: &outline::Loop) -> PyResult<Option<String>> {
        for (a, _, written) in self.arrays.iter().filter(|(_, is_written, _)| *is_written) {
            for (b, _, other) in
                self.arrays.iter().filter(|(b, _, other)| b != a && written.may_overlap(other))
            {
                let is_safe = match written.has_layout_of(other) {
                    true => plan.may_alias(*a, *b),
                    false => are_interleaved(&self.values[*a], &self.values[*b])?,
                };
                if !is_safe {
                    let (a, b) = (&plan.inputs()[*a].0, &plan.inputs()[*b].0);
                    return Ok(Some(format!("it writes `{a}`, which overlaps `{b}`")));
                }
            }
        }
        Ok(None)
    }

    /// Whether each array that is written shares no element with any other input.
    fn are_apart(&self) -> PyResult<bool> {
        for (own, _, written) in self.arrays.iter().filter(|(_, is_written, _)| *is_written) {
            for (_, other) in
                self.values.iter().enumerate().filter(|(number, value)| number != own && !is_number(value))
            {
                let overlaps = matches!(arrays::view(other), Ok(Some(view)) if written.may_overlap(&view));
                if overlaps && !are_interleaved(&self.values[*own], other)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn unfit_start(&self, plan: &outline::Loop) -> Option<String> {
        let (start, (name, _)) =
            self.values.iter().zip(&plan.reductions).find(|(start, _)| !is_number(start))?;
        Some(format!("the reduction `{name}` is of class {}, which is not a number", class_name(start)))
    }
}

impl Values for Inputs<'_> {
    fn integer(&self, input: usize) -> Option<i64> {
        self.values[input].extract().ok()
    }

    fn extent(&self, input: usize, dimension: usize) -> Option<i64> {
        let (.., view) = self.arrays.iter().find(|(number, ..)| *number == input)?;
        view.shape.get(dimension).copied()
    }
}

fn steps(range: &Bound<'_, PyAny>) -> Option<Steps> {
    let range = range.cast::<PyRange>().ok()?;
    let field = |name| range.getattr(name).ok()?.extract::<i64>().ok();
    let (start, step) = (field(intern!(range.py(), "start"))?, field(intern!(range.py(), "step"))?);
    let count = range.len().ok()? as i64;
    step.checked_mul(count)?.checked_add(start)?;
    Some(Steps { start, step, count })
}

fn queue_of(value: &Bound<'_, PyAny>) -> Option<runtime::Queue> {
    match value.cast::<PyTuple>() {
        Ok(items) => items.iter().find_map(|item| arrays::view(&item).ok()??.queue),
        Err(_) if is_number(value) || value.is_exact_instance_of::<PyUntypedArray>() => None,
        Err(_) => arrays::view(value).ok()??.queue,
    }
}

pub fn is_number(value: &Bound<'_, PyAny>) -> bool {
    value.is_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyComplex>()
        || arrays::is_numpy_scalar(value)
}

/// Whether NumPy can show, with little work, that two arrays share no element, as two columns do not.
fn are_interleaved(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<bool> {
    const WORK: u32 = 1000;
    if !a.is_instance_of::<PyUntypedArray>() || !b.is_instance_of::<PyUntypedArray>() {
        return Ok(false);
    }
    Ok(!a.py().import("numpy")?.call_method1("may_share_memory", (a, b, WORK))?.is_truthy()?)
}
