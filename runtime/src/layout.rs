//! Where the elements of a strided array lie.

use std::ops::Range;

use smallvec::SmallVec;

/// An array's place in memory. Its extents are not negative, and all its elements have addresses.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// The address of the element whose indices are all 0.
    pub address: usize,
    pub shape: &'a [i64],
    /// In bytes.
    pub strides: &'a [i64],
    pub item_size: usize,
}

/// An array's elements in C order, as runs of adjacent bytes that all have one length.
pub(crate) struct Runs {
    address: usize,
    /// The extent and stride of each dimension that lies outside a run.
    outer: SmallVec<[(i64, i64); 4]>,
    pub length: usize,
}

impl Layout<'_> {
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The addresses from the lowest element to the end of the highest.
    #[inline]
    pub fn span(&self) -> Range<usize> {
        if self.is_empty() {
            return self.address..self.address;
        }
        let reaches = self.dimensions().map(|(extent, stride)| (extent - 1) * stride);
        let (down, up) = reaches.fold((0, 0), |(down, up), reach| (down - reach.min(0), up + reach.max(0)));
        self.address - down as usize..self.address + up as usize + self.item_size
    }

    /// The size of the elements together.
    pub fn bytes(&self) -> usize {
        self.shape.iter().fold(self.item_size, |bytes, &extent| bytes.saturating_mul(extent as usize))
    }

    /// Whether the elements are adjacent and in C order.
    pub fn is_c_contiguous(&self) -> bool {
        self.is_packed(self.dimensions().rev())
    }

    /// Whether the elements are adjacent and in Fortran order.
    pub fn is_f_contiguous(&self) -> bool {
        self.is_packed(self.dimensions())
    }

    /// Whether it is cheap to give a device one command for each run of adjacent elements.
    pub fn has_few_runs(&self) -> bool {
        const FEW: usize = 8;
        self.is_empty() || self.runs().count() <= FEW
    }

    /// The elements of a non-empty array, in C order.
    pub(crate) fn runs(&self) -> Runs {
        Runs::new(self.address, self.dimensions().collect(), self.item_size)
    }

    /// The bytes that a non-empty array occupies, in the order that makes the runs longest.
    pub(crate) fn occupied(&self) -> Runs {
        let moving = self.dimensions().filter(|&(_, stride)| stride != 0);
        let mut dimensions: SmallVec<[_; 4]> =
            moving.map(|(extent, stride)| (extent, stride.abs())).collect();
        dimensions.sort_by_key(|&(_, stride)| -stride);
        Runs::new(self.span().start, dimensions, self.item_size)
    }

    fn is_packed(&self, mut fastest_first: impl Iterator<Item = (i64, i64)>) -> bool {
        let grow = |size, (extent, stride)| (stride == size).then(|| size * extent);
        self.is_empty() || fastest_first.try_fold(self.item_size as i64, grow).is_some()
    }

    fn dimensions(&self) -> impl DoubleEndedIterator<Item = (i64, i64)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(extent, _)| extent != 1)
    }
}

impl Runs {
    fn new(address: usize, mut outer: SmallVec<[(i64, i64); 4]>, mut length: usize) -> Self {
        while let Some(&(extent, _)) = outer.last().filter(|&&(_, stride)| stride == length as i64) {
            length *= extent as usize;
            outer.pop();
        }
        Self { address, outer, length }
    }

    pub fn count(&self) -> usize {
        self.outer.iter().map(|&(extent, _)| extent as usize).product()
    }

    /// Where each run starts. `for_each` on this is a tight loop.
    pub fn addresses(&self) -> impl Iterator<Item = usize> {
        let (&(columns, step), outer) = self.outer.split_last().unwrap_or((&(1, 0), &[]));
        let start_of = move |row: usize| {
            let descend = |(row, address): (i64, usize), &(extent, stride): &(i64, i64)| {
                (row / extent, address.wrapping_add_signed((row % extent * stride) as isize))
            };
            outer.iter().rev().fold((row as i64, self.address), descend).1
        };
        let rows = (0..self.count() / columns as usize).map(start_of);
        rows.flat_map(move |start| {
            (0..columns).map(move |column| start.wrapping_add_signed((column * step) as isize))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout<'a>(shape: &'a [i64], strides: &'a [i64]) -> Layout<'a> {
        Layout { address: 1000, shape, strides, item_size: 4 }
    }

    fn listed(runs: Runs) -> (Vec<usize>, usize) {
        (runs.addresses().collect(), runs.length)
    }

    #[test]
    fn runs_follow_c_order() {
        assert_eq!(listed(layout(&[2, 3], &[12, 4]).runs()), (vec![1000], 24));
        assert_eq!(listed(layout(&[2, 3], &[-20, 4]).runs()), (vec![1000, 980], 12));
        assert_eq!(listed(layout(&[2, 2], &[4, 8]).runs()), (vec![1000, 1008, 1004, 1012], 4));
        assert_eq!(listed(layout(&[], &[]).runs()), (vec![1000], 4));
    }

    #[test]
    fn a_transposed_reversed_or_broadcast_block_is_one_run() {
        assert_eq!(listed(layout(&[5, 2, 3], &[0, 4, -8]).occupied()), (vec![984], 24));
    }

    #[test]
    fn the_span_covers_negative_strides() {
        assert_eq!(layout(&[2, 3], &[-20, 4]).span(), 980..1012);
        assert!(layout(&[0, 3], &[-20, 4]).span().is_empty());
    }
}
