//! Tells the CPU about accesses that sweep through more memory than its caches hold.

use crate::Space;
use crate::analysis::{Sum, Variance};
use crate::ir::{Block, Caching, Effect, Inst, MAX_INTERLEAVE, Mem, Program, deeper};

/// Marks the accesses that move steadily with the items along `axis`. `may_bypass` says that
/// the rows are so long that an array which is only written is better not cached.
pub fn mark_streams(program: &mut Program, axis: u8, may_bypass: bool) {
    let mut read = vec![false; program.memories.len()];
    program.body.walk(&mut |inst| {
        if let Inst::Do(_, Effect::Load(access) | Effect::Atomic { access, .. }) = inst {
            read[access.mem.index()] = true;
        }
    });
    let variance = Variance::new(program, axis);
    let mut body = std::mem::take(&mut program.body);
    let bypasses = |mem: Mem| may_bypass && !read[mem.index()];
    Marker { program, variance, bypasses: &bypasses, fetched: Vec::new() }.block(&mut body);
    program.body = body;
}

struct Marker<'a> {
    program: &'a Program,
    variance: Variance,
    bypasses: &'a dyn Fn(Mem) -> bool,
    /// The streams that are already prefetched.
    fetched: Vec<(Mem, Sum)>,
}

impl Marker<'_> {
    /// Loops are left alone, as there the next access is the next pass's and not the next tile's.
    fn block(&mut self, block: &mut Block) {
        let outer = self.fetched.len();
        for inst in &mut block.insts {
            let (access, stores) = match inst {
                Inst::Do(_, Effect::Load(access)) => (access, false),
                Inst::Do(_, Effect::Store(access, _)) => (access, true),
                Inst::If(_) => {
                    inst.blocks_mut().for_each(|arm| deeper(|| self.block(arm)));
                    continue;
                }
                Inst::Let(_) | Inst::Do(..) | Inst::Loop(_) | Inst::Scope(..) | Inst::Tile(..) => continue,
            };
            let Some(stride @ 1..=MAX_INTERLEAVE) = self.variance.stride(access.index) else { continue };
            let index = Sum::of(self.program, access.index);
            let is_near = |(mem, other): &(Mem, Sum)| {
                *mem == access.mem
                    && other.terms == index.terms
                    && other.constant.abs_diff(index.constant) < 64
            };
            if self.program.memory(access.mem).space != Space::Global {
                continue;
            } else if stores && stride == 1 && (self.bypasses)(access.mem) {
                access.caching = Caching::Bypass;
            } else if !self.fetched.iter().any(is_near) {
                access.caching = Caching::Prefetch;
                self.fetched.push((access.mem, index));
            }
        }
        self.fetched.truncate(outer);
    }
}
