//! Finds the arrays that a kernel only accumulates into.

use crate::ir::{AtomicOp, Effect, Inst, Mem, Origin, Program, Scalar};
use crate::{Layout, Space};

/// An argument that may be accumulated in private copies, which are merged at the end. No item can
/// tell: every access to it is the same commutative operation, and no result is used.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reduction {
    pub mem: Mem,
    pub op: AtomicOp,
    pub ty: Scalar,
}

/// The program has been pruned, so an atomic whose result is unused has none. The caller must also
/// know that the array overlaps no other argument.
pub fn reductions(program: &Program) -> Vec<Reduction> {
    if program.body.any_effect(|effect| effect.synchronises() && !effect.is_barrier()) {
        return Vec::new();
    }
    let mut uses = vec![Vec::new(); program.memories.len()];
    program.body.walk(&mut |inst| {
        let Inst::Do(result, effect) = inst else { return };
        let Some(mem) = effect.access().map(|access| access.mem) else { return };
        uses[mem.index()].push(match effect {
            Effect::Atomic { op, operands, .. } if op.commutes() && result.is_none() => {
                Some(Reduction { mem, op: *op, ty: program.ty(operands[0]).scalar })
            }
            _ => None,
        });
    });
    let agreed = uses
        .iter()
        .filter_map(|uses| uses.first()?.filter(|first| uses.iter().all(|other| *other == Some(*first))));
    let is_dense = |reduction: &Reduction| {
        matches!(program.memory(reduction.mem).origin, Origin::Argument { ty, .. }
            if ty.space == Space::Global && ty.layout != Layout::A && ty.dtype.size() == reduction.ty.bytes())
    };
    agreed.filter(is_dense).collect()
}
