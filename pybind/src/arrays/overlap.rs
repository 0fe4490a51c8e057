//! Whether arrays share memory.

use pyo3::prelude::*;
use smallvec::SmallVec;

use super::ArrayView;

/// Whether writing an element of `target` may change an element of `source` that has another index.
#[pyfunction]
pub fn is_displaced(source: &Bound<'_, PyAny>, target: &Bound<'_, PyAny>) -> PyResult<bool> {
    let views = super::view(source)?.zip(super::view(target)?);
    Ok(views.is_some_and(|(source, target)| target.displaces(&source)))
}

impl ArrayView {
    /// Whether the two overlap, other than element for element.
    pub fn displaces(&self, other: &Self) -> bool {
        self.may_overlap(other) && !self.has_layout_of(other)
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        let (own, other) = (self.layout().span(), other.layout().span());
        own.start < other.end && other.start < own.end
    }

    /// Whether each index means the same bytes in both.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        (self.address, self.dtype.size(), &self.shape, &self.strides)
            == (other.address, other.dtype.size(), &other.shape, &other.strides)
    }

    /// Whether each stride steps over everything that the shorter ones reach.
    pub fn has_distinct_elements(&self) -> bool {
        let moving = self.strides.iter().zip(&self.shape).filter(|&(_, &extent)| extent > 1);
        let mut axes: SmallVec<[_; 4]> = moving.map(|(stride, &extent)| (stride.abs(), extent)).collect();
        axes.sort_unstable();
        let step = |reach, (stride, extent)| (stride >= reach).then(|| reach + stride * (extent - 1));
        self.layout().is_empty() || axes.into_iter().try_fold(self.dtype.size() as i64, step).is_some()
    }
}
