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
        let block = Self { start, layout };
        #[cfg(target_os = "linux")]
        block.ask_for_huge_pages();
        Ok(block)
    }

    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn size(&self) -> usize {
        self.layout.size()
    }

    /// Huge pages spare a large array most of its page faults and TLB misses.
    #[cfg(target_os = "linux")]
    fn ask_for_huge_pages(&self) {
        const HUGE_PAGE: usize = 2 << 20;
        if self.size() >= 2 * HUGE_PAGE {
            let skipped = self.as_ptr().align_offset(HUGE_PAGE);
            // SAFETY: the range is inside the block, and this advice does not change its contents.
            unsafe {
                libc::madvise(self.as_ptr().add(skipped).cast(), self.size() - skipped, libc::MADV_HUGEPAGE)
            };
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.as_ptr(), self.layout) };
    }
}
