//! Aligned, uninitialised host memory.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::{Error, Result};

pub(super) struct Block {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: a block is plain bytes, and hands out only raw pointers to them.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub fn new(bytes: usize, alignment: usize) -> Result<Self> {
        let layout =
            Layout::from_size_align(bytes.max(1), alignment).map_err(|_| Error::OutOfMemory { bytes })?;
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc(layout) }).ok_or(Error::OutOfMemory { bytes })?;
        Ok(Self { start, layout })
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.as_ptr(), self.layout) };
    }
}
