//! Guesses how long a tile takes.

use crate::Space;
use crate::analysis::{self, Reduction, Variance};
use crate::ir::{
    Access, AtomicOp, Block, Effect, Inst, Loop, MAX_INTERLEAVE, Memory, Op, Origin, Program, Scalar, Value,
    deeper,
};
use crate::passes::{self, Tiling};
use crate::pipeline::Cpu;

/// The trips that a loop is guessed to make.
const TRIPS: f64 = 64.0;
/// The cost of each lane of a gather or a scatter, in additions.
const GATHERED_LANE: f64 = 3.0;
/// The same where the lanes are evenly spaced, and so can often be read in chunks.
const STRIDED_LANE: f64 = 1.0;
/// The wait in each pass of a loop that must finish one load to know the address of the next.
const CHASE: f64 = 60.0;
/// Each lane of an atomic operation is taken out of its vectors.
const ATOMIC_LANE: f64 = 6.0;

/// In additions. `copied` are the arrays whose atomics go to the thread's own copy.
pub fn time(program: &Program, tiling: &Tiling, cpu: Cpu, copied: &[Reduction]) -> f64 {
    let variance = &Variance::hopeful(program, tiling.lane_axis());
    let (addresses, mut loaded) =
        (&analysis::addresses(program, |_| true), vec![false; program.memories.len()]);
    program.body.walk(&mut |inst| {
        if let Inst::Do(_, Effect::Load(access)) = inst {
            loaded[access.mem.index()] = true;
        }
    });
    let lanes = tiling.lanes.into();
    Estimate { program, variance, lanes, cpu, copied, addresses, loaded: &loaded, diverged: false }
        .block(&program.body)
}

#[derive(Clone, Copy)]
struct Estimate<'a> {
    program: &'a Program,
    variance: &'a Variance,
    lanes: f64,
    cpu: Cpu,
    copied: &'a [Reduction],
    /// By value, whether an index is computed from it.
    addresses: &'a [bool],
    /// By memory.
    loaded: &'a [bool],
    /// Inside a loop that items leave at different times.
    diverged: bool,
}

impl Estimate<'_> {
    fn block(&self, block: &Block) -> f64 {
        deeper(|| block.insts.iter().map(|inst| self.inst(inst)).sum())
    }

    fn inst(&self, inst: &Inst) -> f64 {
        let inner = || inst.blocks().map(|block| self.block(block)).sum::<f64>();
        match inst {
            Inst::Let(value) => {
                let lanes = if self.varies(*value) { self.lanes as u8 } else { 1 };
                let (Some(expr), ty) = (self.program.expr(*value), self.program.ty(*value).scalar) else {
                    return 0.0;
                };
                let is_wide = [ty, self.program.ty(expr.args[0]).scalar].contains(&Scalar::I64);
                let converts = matches!(expr.op, Op::SToF | Op::UToF | Op::FToS | Op::FToU);
                let by_lane = is_wide && (converts || expr.op.cost() > 1) && !self.cpu.has_masks();
                (expr.op.cost() * if by_lane { lanes.into() } else { self.cpu.registers(ty.times(lanes)) })
                    as f64
            }
            Inst::Do(result, Effect::Atomic { op, access, .. }) => {
                let own = self.program.memory(access.mem).space == Space::Local
                    || self.copied.iter().any(|copy| copy.mem == access.mem);
                let one = if own { 3.0 } else { 40.0 };
                match self.variance.stride(access.index) {
                    _ if self.lanes == 1.0 => one,
                    Some(0) if *op == AtomicOp::Add || (result.is_none() && op.commutes()) => {
                        one + 2.0 * self.lanes.log2()
                    }
                    Some(1) if own => one,
                    _ => self.lanes * (one + ATOMIC_LANE),
                }
            }
            Inst::Do(_, effect) => effect
                .access()
                .filter(|_| self.lanes > 1.0)
                .map_or(1.0, |access| self.access(access, effect.writes().is_some())),
            Inst::If(branch) if branch.rare => 1.0 + self.block(&branch.otherwise),
            // One item takes one side, and a vector takes both.
            Inst::If(branch) => 1.0 + if self.varies(branch.cond) { inner() } else { inner() / 2.0 },
            Inst::Loop(repeat) if passes::is_swept(self.program, repeat) => {
                (1.0 + inner()) * TRIPS / self.lanes
            }
            // A vector goes round as often as its slowest item.
            Inst::Loop(repeat) if self.varies(repeat.cond) => {
                let masked = Self { diverged: true, ..*self };
                2.0 * TRIPS * (self.pass(repeat) + masked.block(&repeat.head) + masked.block(&repeat.body))
            }
            Inst::Loop(repeat) => (self.pass(repeat) + inner()) * TRIPS,
            Inst::Scope(..) | Inst::Tile(..) => inner(),
        }
    }

    /// What a pass costs besides its instructions.
    fn pass(&self, repeat: &Loop) -> f64 {
        let chases = |(&param, &next): (&Value, &Value)| {
            let steps = self.program.operands_of(next, Op::Add).is_some_and(|operands| {
                operands[..2].contains(&param)
                    && operands[..2].iter().any(|&step| self.variance.is_uniform(step))
            });
            self.addresses[param.index()] && !self.variance.is_uniform(param) && !steps
        };
        if repeat.params.iter().zip(&repeat.body.yields).any(chases) { CHASE } else { 1.0 }
    }

    fn access(&self, access: &Access, stores: bool) -> f64 {
        // A private array's items lie side by side.
        let Memory { space, origin } = self.program.memory(access.mem);
        let private = space == Space::Private;
        match self.variance.stride(access.index).map(i64::saturating_abs) {
            Some(0) => 1.0,
            Some(stride @ ..=MAX_INTERLEAVE) if !private => (2 * stride - 1) as f64,
            // Of two ways to transpose, the one that reads widely and writes whole lines is faster.
            _ if !private && !self.diverged && self.variance.is_affine(access.index) => {
                STRIDED_LANE * self.lanes + f64::from(u8::from(stores))
            }
            _ => {
                // Processors gather only whole words.
                let is_small = matches!(origin, Origin::Argument { ty, .. } if ty.dtype.size() < 4);
                let is_slow = is_small || (stores && !private);
                // A gather cannot take its values from a scatter that is still on its way to the cache.
                let stalls = stores && space == Space::Global && self.loaded[access.mem.index()];
                GATHERED_LANE
                    * if self.diverged { 1.5 } else { 1.0 }
                    * if stalls { 3.0 } else { 1.0 }
                    * self.lanes
                    * if is_slow { 1.5 } else { 1.0 }
                    * if self.cpu.has_masks() { 1.0 } else { 2.0 }
            }
        }
    }

    fn varies(&self, value: Value) -> bool {
        self.lanes > 1.0 && self.variance.stride(value).is_none()
    }
}
