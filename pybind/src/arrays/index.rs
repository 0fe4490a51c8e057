//! NumPy's basic indexing: integers, slices, `...` and `None`.

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};

use super::{ArrayView, Extents};
use crate::errors::class_name;

/// The part of `view` that `key` selects, and whether `key` names a single element with integers alone.
pub(super) fn select(view: &ArrayView, key: &Bound<'_, PyAny>) -> PyResult<(ArrayView, bool)> {
    let items = key.cast::<PyTuple>().map_or_else(|_| vec![key.clone()], |tuple| tuple.iter().collect());
    let ellipses = items.iter().filter(|item| item.is_instance_of::<PyEllipsis>()).count();
    let (rank, used) = (view.shape.len(), items.iter().filter(|item| !item.is_none()).count() - ellipses);
    if ellipses > 1 {
        return Err(PyIndexError::new_err("an index can have only one ellipsis"));
    } else if used > rank {
        return Err(PyIndexError::new_err(format!(
            "too many indices: {used} for an array of {rank} dimensions"
        )));
    }
    let (mut axis, mut offset, mut kept) = (0, 0, Vec::new());
    let dimension = |axis: usize| (view.shape[axis], view.strides[axis]);
    for item in &items {
        if item.is_none() {
            kept.push((1, 0));
        } else if item.is_instance_of::<PyEllipsis>() {
            kept.extend((axis..axis + rank - used).map(dimension));
            axis += rank - used;
        } else {
            let (extent, stride) = dimension(axis);
            if let Ok(slice) = item.cast::<PySlice>() {
                let part = slice.indices(extent as isize)?;
                offset += if part.slicelength > 0 { part.start as i64 * stride } else { 0 };
                // With one element or none, the step may be so large that the product overflows.
                kept.push((
                    part.slicelength as i64,
                    if part.slicelength > 1 { stride * part.step as i64 } else { stride },
                ));
            } else {
                offset += position(item, axis, extent)? * stride;
            }
            axis += 1;
        }
    }
    kept.extend((axis..rank).map(dimension));
    let (shape, strides): (Extents, Extents) = kept.into_iter().unzip();
    let is_element = shape.is_empty() && ellipses == 0;
    let address = view.address.wrapping_add_signed(offset as isize);
    Ok((ArrayView { address, shape, strides, ..view.clone_ref(key.py()) }, is_element))
}

fn position(item: &Bound<'_, PyAny>, axis: usize, extent: i64) -> PyResult<i64> {
    let index =
        item.extract::<i128>().ok().filter(|_| !item.is_instance_of::<PyBool>()).ok_or_else(|| {
            PyIndexError::new_err(format!(
                "an index is an integer, a slice, ... or None, not {}",
                class_name(item)
            ))
        })?;
    match i64::try_from(if index < 0 { index + i128::from(extent) } else { index }) {
        Ok(position) if (0..extent).contains(&position) => Ok(position),
        _ => Err(PyIndexError::new_err(format!(
            "index {index} is out of bounds for axis {axis} with size {extent}"
        ))),
    }
}
