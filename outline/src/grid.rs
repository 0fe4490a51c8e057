//! Lays the elements of broadcast arrays out as a range, and shares a reduction out among groups.

use smallvec::{SmallVec, smallvec};

pub type Extents = SmallVec<[i64; 4]>;

/// An array's extents, and its strides in bytes.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub shape: &'a [i64],
    pub strides: &'a [i64],
}

/// Some arrays over one shape, in the fewest dimensions that describe them all. There is at least one.
pub struct Grid {
    pub shape: Extents,
    /// For each dimension, the stride of each array. It is 0 where an array is broadcast.
    pub strides: SmallVec<[SmallVec<[i64; 8]>; 3]>,
}

/// What one iteration costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Light,
    /// It has loops or calls, so even a few iterations may be worth several threads.
    Heavy,
}

/// How a reduction is shared out. The last dimension gives the columns, and the others the rows. Each group
/// takes a block of those, and its items take neighbouring columns.
///
/// It depends on nothing but the range and the kind of device, so neither does the order of the additions.
pub struct Shares {
    pub lanes: i64,
    pub groups: i64,
    /// The blocks in a row, and the rows and columns in a block.
    pub across: i64,
    pub height: i64,
    pub width: i64,
}

/// The shape that NumPy's rule gives, if the arrays agree.
pub fn broadcast(arrays: &[Strided<'_>]) -> Option<Extents> {
    let mut shape: Extents = smallvec![1; arrays.iter().map(|array| array.shape.len()).max()?];
    for array in arrays {
        for (whole, &extent) in shape.iter_mut().rev().zip(array.shape.iter().rev()) {
            if *whole == 1 {
                *whole = extent;
            } else if extent != 1 && extent != *whole {
                return None;
            }
        }
    }
    Some(shape)
}

/// Whether a result should have Fortran's order: some of the arrays have it, and none disagrees.
pub fn is_fortran(arrays: &[Strided<'_>]) -> bool {
    let mut is_seen = false;
    for array in arrays {
        let moving =
            array.shape.iter().zip(array.strides).filter(|&(&extent, &stride)| extent > 1 && stride != 0);
        let strides = moving.map(|(_, stride)| stride.unsigned_abs());
        if !strides.clone().is_sorted() {
            return false;
        }
        is_seen |= strides.count() > 1;
    }
    is_seen
}

impl Grid {
    /// The dimensions follow the memory order of the last array, which is the result if there is one.
    pub fn new(shape: &[i64], arrays: &[Strided<'_>]) -> Self {
        let stride = |array: &Strided<'_>, axis: usize| {
            let own = (axis + array.shape.len()).checked_sub(shape.len());
            own.filter(|&own| array.shape[own] != 1).map_or(0, |own| array.strides[own])
        };
        let mut order: SmallVec<[usize; 4]> = (0..shape.len()).filter(|&axis| shape[axis] != 1).collect();
        if let Some(leader) = arrays.iter().rfind(|array| array.shape == shape) {
            order.sort_by_key(|&axis| std::cmp::Reverse(stride(leader, axis).unsigned_abs()));
        }
        let mut grid = Self { shape: Extents::new(), strides: SmallVec::new() };
        for axis in order {
            let (extent, inner) = (shape[axis], arrays.iter().map(|array| stride(array, axis)).collect());
            let continues = |outer: &[i64], inner: &SmallVec<[i64; 8]>| {
                outer.iter().zip(inner).all(|(&outer, inner)| inner.checked_mul(extent) == Some(outer))
            };
            match grid.shape.last_mut().zip(grid.strides.last_mut()) {
                Some((merged, outer)) if continues(outer, &inner) => {
                    (*merged, *outer) = (*merged * extent, inner)
                }
                _ => {
                    grid.shape.push(extent);
                    grid.strides.push(inner);
                }
            }
        }
        if grid.shape.is_empty() {
            grid.shape.push(1);
            grid.strides.push(smallvec![0; arrays.len()]);
        }
        grid
    }

    /// Makes the longest dimension the last, if the last would leave most of a group's items idle.
    pub fn lengthen_rows(&mut self) {
        let last = self.shape.len() - 1;
        if self.shape[last] < 16 {
            let longest = (0..=last).max_by_key(|&axis| self.shape[axis]).unwrap_or(last);
            self.shape.swap(longest, last);
            self.strides.swap(longest, last);
        }
    }
}

impl Shares {
    /// For a shape that is not empty, and whose size fits.
    pub fn on_cpu(shape: &[i64], work: Work) -> Self {
        match work {
            Work::Light => Self::new(shape, 64, 8192, 256),
            Work::Heavy if shape[shape.len() - 1] < 64 => Self::new(shape, 1, 1, 256),
            Work::Heavy => Self::new(shape, 16, 16, 256),
        }
    }

    pub fn on_gpu(shape: &[i64], largest_group: i64) -> Self {
        let lanes = largest_group.min(256);
        Self::new(shape, lanes, lanes, 2048)
    }

    /// Aims at `groups` groups, of `least` iterations or more.
    fn new(shape: &[i64], lanes: i64, least: i64, groups: i64) -> Self {
        let parts = |whole: i64, part: i64| (whole - 1) / part + 1;
        let (columns, size) = (shape[shape.len() - 1], shape.iter().product::<i64>());
        let block = parts(size, groups).max(least);
        let (width, height) = (parts(block.min(columns), lanes) * lanes, (block / columns).max(1));
        let across = parts(columns, width);
        Self { lanes, groups: across * parts(size / columns, height), across, height, width }
    }
}
