//! Whether arrays share memory.

use smallvec::SmallVec;

use super::ArrayView;

impl ArrayView {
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
