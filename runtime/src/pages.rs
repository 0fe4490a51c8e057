//! Advice to the system about the host's memory.

/// Huge pages spare a large array most of its page faults and TLB misses.
pub(crate) fn ask_for_huge_pages(address: usize, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= 2 * HUGE_PAGE {
        let start = address.next_multiple_of(HUGE_PAGE);
        // SAFETY: this advice changes no memory's contents.
        unsafe { libc::madvise(start as _, address + bytes - start, libc::MADV_HUGEPAGE) };
    }
}
