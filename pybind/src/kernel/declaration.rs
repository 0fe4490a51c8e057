//! Reads the signatures of `syclone._types`.

use jit_core::{ArrayType, DType, Declaration, Declared, Layout, Space};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::dtype;

pub fn extract(signature: &Bound<'_, PyAny>) -> PyResult<Declaration> {
    let result = Some(signature.getattr("return_type")?).filter(|result| !result.is_none());
    Ok(Declaration {
        result: result.as_ref().map(declared).transpose()?,
        parameters: each(&signature.getattr("args")?)?,
    })
}

fn declared(value: &Bound<'_, PyAny>) -> PyResult<Declared> {
    let types = value.py().import("syclone._types")?;
    let is = |class: &str| value.is_instance(&types.getattr(class)?);
    Ok(if is("ScalarType")? {
        Declared::Scalar(element(value)?)
    } else if is("usm_ndarray")? {
        Declared::Array(ArrayType {
            dtype: element(&value.getattr("dtype")?)?,
            rank: value.getattr("ndim")?.extract()?,
            layout: match value.getattr("layout")?.extract()? {
                'C' => Layout::C,
                'F' => Layout::F,
                _ => Layout::A,
            },
            space: if value.getattr("local")?.extract()? { Space::Local } else { Space::Global },
        })
    } else if is("ItemType")? {
        Declared::Item {
            rank: value.getattr("ndim")?.extract()?,
            grouped: value.getattr("grouped")?.extract()?,
        }
    } else if is("TupleType")? {
        Declared::Tuple(each(&value.getattr("types")?)?)
    } else {
        Declared::None
    })
}

fn each(types: &Bound<'_, PyAny>) -> PyResult<Vec<Declared>> {
    types.try_iter()?.map(|each| declared(&each?)).collect()
}

fn element(value: &Bound<'_, PyAny>) -> PyResult<DType> {
    dtype::extract(value).ok_or_else(|| PyTypeError::new_err(format!("{value} is not an element type")))
}
