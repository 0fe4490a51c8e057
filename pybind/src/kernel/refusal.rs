//! What a kernel is told when it reaches a captured value that it cannot use.

use std::sync::Arc;

use jit_core::ir::MathFn;
use jit_core::{Constant, Refusal, suggestion};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFrozenSet, PyList, PySet, PyType};

use super::{LocalAccessor, NdRange, Range, WorkGroupMemory};
use crate::errors::class_name;

/// The calls that numba-dpex removed before 0.23, and what took their place.
const REMOVED: [(&str, &str); 14] = [
    (
        "get_global_id",
        "take an item as the first parameter, and call `item.get_id(0)` or `item.get_global_id(0)`",
    ),
    ("get_local_id", "take an `NdItem` as the first parameter, and call `item.get_local_id(0)`"),
    ("get_group_id", "take an `NdItem` as the first parameter, and call `item.get_group().get_group_id(0)`"),
    (
        "get_global_size",
        "take an item as the first parameter, and call `item.get_range(0)` or `item.get_global_range(0)`",
    ),
    ("get_local_size", "take an `NdItem` as the first parameter, and call `item.get_local_range(0)`"),
    (
        "get_num_groups",
        "take an `NdItem` as the first parameter, and call `item.get_group().get_group_range(0)`",
    ),
    ("get_work_dim", "take an item as the first parameter, and read `item.dimensions`"),
    ("barrier", "call `kernel_api.group_barrier(item.get_group())`"),
    ("mem_fence", "call `kernel_api.atomic_fence(order, scope)`"),
    ("LOCAL_MEM_FENCE", "use `kernel_api.MemoryScope.WORK_GROUP`"),
    ("GLOBAL_MEM_FENCE", "use `kernel_api.MemoryScope.DEVICE`"),
    ("local", "pass a `kernel_api.LocalAccessor(shape, dtype)` as an argument"),
    ("private", "use `kernel_api.PrivateArray(shape, dtype)`"),
    ("atomic", "use `kernel_api.AtomicRef(array, index)`"),
];

pub fn new(message: String, help: Option<&str>) -> Constant {
    Constant::Unsupported(Arc::new(Refusal { message, help: help.map(str::to_owned) }))
}

pub fn huge_integer() -> Constant {
    new("this integer does not fit 128 bits".to_owned(), Some("write it as a float"))
}

pub fn undefined(name: &str, known: impl IntoIterator<Item = String>) -> Constant {
    let help = replacement(name).filter(|_| name.starts_with("get_")).map(str::to_owned);
    let in_math = || name.parse::<MathFn>().ok().map(|_| "import it from `math` or NumPy".to_owned());
    new(
        format!("`{name}` is not defined"),
        help.or_else(in_math).or_else(|| suggestion(name, known)).as_deref(),
    )
}

pub fn missing_attribute(object: &Bound<'_, PyAny>, description: &str, name: &str) -> PyResult<Constant> {
    if let Some(help) = replacement(name)
        && object.is(object.py().import("syclone")?)
    {
        return Ok(new(
            format!("`{name}` was removed from numba-dpex, and syclone does not have it"),
            Some(help),
        ));
    }
    let known = object.dir()?.into_iter().filter_map(|name| name.extract::<String>().ok());
    Ok(new(format!("{description} has no attribute `{name}`"), suggestion(name, known).as_deref()))
}

/// Refuses a function that has no decorator.
pub fn plain_function(function: &Bound<'_, PyAny>, path: &str) -> PyResult<Constant> {
    Ok(if function.is(function.py().import("syclone")?.getattr("prange")?) {
        new(format!("`{path}` is for `@dpjit` functions"), Some("a kernel is parallel already: use `range`"))
    } else {
        new(format!("`{path}` is a plain Python function"), Some("decorate it with `@syclone.device_func`"))
    })
}

/// Refuses a value that is neither a constant nor worth looking into for attributes.
pub fn unusable(value: &Bound<'_, PyAny>, path: &str) -> PyResult<Option<Constant>> {
    let py = value.py();
    let refuse = |what: &str, help: &str| Ok(Some(new(format!("`{path}` is {what}"), Some(help))));
    let class = class_name(value);
    if value.is_instance_of::<PyList>() || value.is_instance_of::<PySet>() {
        refuse(&format!("a {class}, which could change unnoticed"), "make it a tuple or a NumPy array")
    } else if value.is_instance_of::<PyDict>() {
        refuse("a dict, which could change unnoticed", "use a named tuple, or a variable for each value")
    } else if value.is_instance_of::<PyFrozenSet>() {
        refuse("a frozenset, which has no order", "make it a tuple")
    } else if value.is_instance_of::<LocalAccessor>() || value.is_instance_of::<WorkGroupMemory>() {
        refuse(&format!("a {class}, which cannot be captured"), "pass it as an argument")
    } else if value.is(py.get_type::<LocalAccessor>()) || value.is(py.get_type::<WorkGroupMemory>()) {
        refuse(
            "for the host, not for kernels",
            "make the local memory on the host, and pass it as an argument",
        )
    } else if value.is(py.get_type::<Range>()) || value.is(py.get_type::<NdRange>()) {
        refuse("for the host, not for kernels", "a loop takes Python's `range`")
    } else if value.is_callable() && !value.is_instance_of::<PyType>() {
        let help = match path.split('.').any(|step| step == "random") {
            true => "`syclone.random` has random numbers for kernels",
            false => "they call `@device_func`s, and the numeric functions of `math`, `cmath` and NumPy",
        };
        refuse("not a function that kernels can call", help)
    } else {
        Ok(None)
    }
}

fn replacement(name: &str) -> Option<&'static str> {
    REMOVED.iter().find(|(removed, _)| *removed == name).map(|(_, help)| *help)
}
