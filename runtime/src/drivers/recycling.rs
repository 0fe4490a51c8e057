//! Keeps a driver's freed blocks of memory for reuse.

use std::collections::HashMap;
use std::mem;
use std::sync::Mutex;

use crate::{UsmKind, lock};

/// Blocks that are allocated but not in use.
pub(super) struct Pool {
    idle: Mutex<Idle>,
    limit: usize,
}

#[derive(Default)]
struct Idle {
    blocks: HashMap<Class, Vec<usize>>,
    bytes: usize,
}

/// Blocks that can stand in for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Class {
    pub kind: UsmKind,
    pub bytes: usize,
}

impl Class {
    /// Rounds up by an eighth at most, and a large block to a GPU's page size.
    pub fn of(kind: UsmKind, bytes: usize) -> Self {
        let step = ((1usize << bytes.ilog2()) / 8).clamp(512, 2 << 20);
        Self { kind, bytes: bytes.next_multiple_of(step) }
    }
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { idle: Mutex::default(), limit }
    }

    pub fn take(&self, class: Class) -> Option<usize> {
        let mut idle = lock(&self.idle);
        let address = idle.blocks.get_mut(&class)?.pop()?;
        idle.bytes -= class.bytes;
        Some(address)
    }

    pub fn keep(&self, class: Class, address: usize) -> bool {
        let mut idle = lock(&self.idle);
        let fits = idle.bytes + class.bytes <= self.limit;
        if fits {
            idle.bytes += class.bytes;
            idle.blocks.entry(class).or_default().push(address);
        }
        fits
    }

    /// Empties the pool. The caller must free the blocks.
    pub fn drain(&self) -> impl Iterator<Item = (Class, usize)> {
        let idle = mem::take(&mut *lock(&self.idle));
        idle.blocks
            .into_iter()
            .flat_map(|(class, addresses)| addresses.into_iter().map(move |at| (class, at)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_round_up_a_little() {
        let rounded = [1, 513, 100_000, (1 << 30) + 1].map(|bytes| Class::of(UsmKind::Device, bytes).bytes);
        assert_eq!(rounded, [512, 1024, 106_496, (1 << 30) + (2 << 20)]);
    }

    #[test]
    fn the_pool_keeps_kinds_apart_and_has_a_limit() {
        let pool = Pool::new(1024);
        let [device, host] = [UsmKind::Device, UsmKind::Host].map(|kind| Class::of(kind, 512));
        assert_eq!([1, 2, 3].map(|address| pool.keep(device, address)), [true, true, false]);
        assert_eq!((pool.take(host), pool.take(device)), (None, Some(2)));
        assert!(pool.keep(host, 4));
    }
}
