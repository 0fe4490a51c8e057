//! Copies between strided views on one device, with the kernel in `syclone._copying`.

use jit_core::{DType, Kind};
use outline::{Grid, Strided};
use pyo3::prelude::*;
use runtime::{Aspect, Queue};

use super::{Array, ArrayView};
use crate::fork;
use crate::once::Once;
use crate::runtime::SyclQueue;

pub(super) fn is_possible(queue: &Queue) -> bool {
    queue.device().info().code_format.is_some()
}

/// Whether NumPy would assign an array of shape `from` to one of shape `to`.
pub(super) fn broadcasts(from: &[i64], to: &[i64]) -> bool {
    let extents = to.iter().rev().chain(std::iter::repeat(&1));
    from.iter().rev().zip(extents).all(|(from, to)| from == to || *from == 1)
}

/// Whether a kernel on `queue` converts every value as NumPy does.
pub(super) fn converts(queue: &Queue, from: DType, to: DType) -> bool {
    let is_whole = |dtype: DType| matches!(dtype.kind(), Kind::Signed | Kind::Unsigned);
    let is_float =
        |dtype| dtype == DType::Float32 || dtype == DType::Float64 && queue.device().has(Aspect::Fp64);
    from == to || is_whole(from) && is_whole(to) || (is_whole(from) || is_float(from)) && is_float(to)
}

/// `from` [`converts`] to the dtype of `to`, [`broadcasts`] to its shape, and does not overlap it.
pub(super) fn copy(py: Python<'_>, to: &Array, from: &ArrayView) -> PyResult<()> {
    static COPY: Once<Py<PyAny>> = Once::new();
    let mut views = [from.clone_ref(py), to.view.clone_ref(py)];
    if from.dtype == to.view.dtype {
        views = views.map(in_words);
    }
    let strided = views.each_ref().map(|view| Strided { shape: &view.shape, strides: &view.strides });
    let grid = Grid::new(&views[1].shape, &strided);
    let [source, target] = [0, 1].map(|number| {
        let strides = grid.strides.iter().map(|strides| strides[number]).collect();
        let view = ArrayView { shape: grid.shape.clone(), strides, ..views[number].clone_ref(py) };
        Array { view, kind: to.kind }
    });
    fork::hold_off(py, || COPY.import(py, "syclone._copying", "copy"))?
        .call1((target, source, SyclQueue(to.queue().clone())))
        .map(drop)
}

/// The elements as unsigned integers, so that every bit arrives, and a device needs no fp64.
fn in_words(mut view: ArrayView) -> ArrayView {
    let size = view.dtype.component().size();
    view.shape.push((view.dtype.size() / size) as i64);
    view.strides.push(size as i64);
    view.dtype = DType::new(Kind::Unsigned, size).expect("each component has the size of an integer");
    view
}
