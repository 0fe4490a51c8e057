//! The one lowering of the IR to an LLVM module. A [`Target`] supplies what differs between machines.

mod atomics;
pub mod device;
mod emitter;
mod gather;
mod lines;
mod memory;
mod operations;

use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::{BasicValue, BasicValueEnum, FunctionValue, PhiValue, PointerValue};
use rustc_hash::FxHashMap;

pub use emitter::Emitter;

use self::lines::Lines;
use crate::Variant;
use crate::codegen::Error;
use crate::ir::{
    Block, Effect, HostCall, If, Inst, Loop, MathFn, Mem, Op, Program, Scalar, Scope, Type, Value, deeper,
};

/// The name of the function that every module defines.
pub const ENTRY: &str = "kernel";

pub type Result<T, E = Error> = std::result::Result<T, E>;
pub type Val<'c> = BasicValueEnum<'c>;

/// What a kernel finds when it starts.
pub struct Entry<'c> {
    pub function: FunctionValue<'c>,
    /// The i64 for each [`Op::Word`], [`Op::Id`] and [`Op::GroupId`] that the kernel uses.
    pub leaves: FxHashMap<Op, Val<'c>>,
    /// The address of each memory that is not private.
    pub memories: FxHashMap<Mem, PointerValue<'c>>,
}

pub trait Target {
    /// Gives the module its triple and data layout.
    fn configure(&self, module: &Module<'_>) -> Result<()>;

    /// Defines [`ENTRY`], and leaves the emitter at the end of its first block.
    fn enter<'c>(&self, e: &Emitter<'c>, variant: &Variant) -> Result<Entry<'c>>;

    /// A function that is not an LLVM intrinsic, on scalars or on vectors.
    fn math<'c>(&self, e: &Emitter<'c>, function: MathFn, operands: &[Val<'c>]) -> Result<Val<'c>>;

    fn barrier(&self, e: &Emitter<'_>, scope: Scope) -> Result<()>;

    /// The `value` of the thread in this warp whose linear local id is `from`. The whole warp asks at once.
    fn shuffle<'c>(&self, _e: &Emitter<'c>, _value: Val<'c>, _ty: Scalar, _from: Val<'c>) -> Result<Val<'c>> {
        Err(left_over("an exchange"))
    }

    /// LLVM's name for a synchronisation scope on this machine.
    fn scope_name(&self, scope: Scope) -> &'static str;

    /// [`Op::HalfToFloat`] or [`Op::FloatToHalf`].
    fn convert_half<'c>(&self, e: &Emitter<'c>, op: Op, operand: Val<'c>) -> Result<Val<'c>> {
        e.convert_half(op, operand)
    }

    fn host<'c>(&self, _e: &Emitter<'c>, _entry: &Entry<'c>, call: HostCall) -> Result<Val<'c>> {
        Err(Error(format!("only CPU code can ask its host for `{call}`")))
    }

    /// Whether [`Self::permute`] takes vectors of this type.
    fn permutes(&self, _ty: Type) -> bool {
        false
    }

    /// Lane `k` of the result is the lane of `vector` that lane `k` of `sources` names. All are integers of one type.
    fn permute<'c>(&self, _e: &Emitter<'c>, _vector: Val<'c>, _sources: Val<'c>) -> Result<Val<'c>> {
        Err(left_over("a permutation"))
    }

    /// The mask to give LLVM for a store of this type.
    fn store_mask<'c>(&self, _e: &Emitter<'c>, mask: Val<'c>, _ty: Scalar) -> Result<Val<'c>> {
        Ok(mask)
    }

    /// Whether one instruction scales a float by a power of two, or converts a vector of 64-bit integers to floats.
    fn has_avx512(&self) -> bool {
        false
    }

    /// Whether a masked access to elements of this many bytes is much slower than a plain one.
    fn masking_is_slow(&self, _bytes: usize, _stores: bool) -> bool {
        false
    }
}

pub fn lower<'c>(context: &'c Context, variant: &Variant, target: &dyn Target) -> Result<Module<'c>> {
    let e = Emitter::new(context, variant.fastmath);
    target.configure(&e.module)?;
    let entry = target.enter(&e, variant)?;
    let program = &variant.program;
    let lines = variant.lines.as_ref().map(|lines| Lines::new(&e, entry.function, lines));
    let mut lowering =
        Lowering { e, target, program, entry, lines, values: vec![None; program.values.len()] };
    lowering.allocate_private()?;
    lowering.block(&program.body)?;
    lowering.e.builder.build_return(None)?;
    Ok(lowering.e.module)
}

/// What is moved out of a loop with more instructions than this only gets spilled, and the register
/// allocator's time grows with the number of such values times the length of the loop.
const LONG_LOOP: usize = 4000;

struct Lowering<'a, 'c> {
    e: Emitter<'c>,
    target: &'a dyn Target,
    program: &'a Program,
    entry: Entry<'c>,
    lines: Option<Lines<'a, 'c>>,
    values: Vec<Option<Val<'c>>>,
}

impl<'c> Lowering<'_, 'c> {
    fn block(&mut self, block: &Block) -> Result<Vec<Val<'c>>> {
        deeper(|| block.insts.iter().try_for_each(|inst| self.inst(inst)))?;
        self.all(&block.yields)
    }

    fn inst(&mut self, inst: &Inst) -> Result<()> {
        self.follow(inst);
        let results = match inst {
            Inst::Let(value) => vec![self.operation(*value)?],
            Inst::Do(result, effect) => self.effect(*result, effect)?.into_iter().collect(),
            Inst::If(branch) => self.branch(branch)?,
            Inst::Loop(repeat) => self.repeat(inst, repeat)?,
            Inst::Scope(..) | Inst::Tile(..) => return Err(left_over("a scope or a tile")),
        };
        inst.results()
            .iter()
            .zip(results)
            .for_each(|(result, value)| self.values[result.index()] = Some(value));
        Ok(())
    }

    /// Gives what is built next the line of `inst`.
    fn follow(&mut self, inst: &Inst) {
        if let Some(lines) = &mut self.lines {
            self.program.position(inst).into_iter().for_each(|at| lines.move_to(&self.e, at));
        }
    }

    fn effect(&mut self, result: Option<Value>, effect: &Effect) -> Result<Option<Val<'c>>> {
        match effect {
            Effect::Load(access) => {
                return result.map(|result| self.load(access, self.program.ty(result))).transpose();
            }
            Effect::Atomic { op, access, operands, sync } => {
                return self.atomic(*op, access, operands, *sync, result);
            }
            Effect::Host(call) => return self.target.host(&self.e, &self.entry, *call).map(Some),
            &Effect::Exchange { value, from, guard, .. } => {
                let operands = self.all(&[value, from, guard])?;
                let sent =
                    self.target.shuffle(&self.e, operands[0], self.program.ty(value).scalar, operands[1])?;
                return Ok(Some(self.e.select(operands[2], sent, operands[0])));
            }
            Effect::Store(access, value) => self.store(access, *value)?,
            Effect::Fence(sync) => self.fence(*sync)?,
            Effect::Barrier { scope, .. } => self.target.barrier(&self.e, *scope)?,
            Effect::Halt => {
                self.e.builder.build_return(None)?;
                // What follows cannot run, but still needs somewhere to go.
                self.e.builder.position_at_end(self.e.new_block());
            }
            Effect::Check { .. }
            | Effect::Print { .. }
            | Effect::Get(_)
            | Effect::Set(..)
            | Effect::Exit(_)
            | Effect::Edge(_)
            | Effect::Burn(_) => return Err(left_over(format!("{effect:?}"))),
        }
        Ok(None)
    }

    fn branch(&mut self, branch: &If) -> Result<Vec<Val<'c>>> {
        let odds = branch.rare.then_some(false);
        self.either(self.value(branch.cond)?, odds, |this, truth| {
            this.block(if truth { &branch.then } else { &branch.otherwise })
        })
    }

    /// Builds two sides and merges what they give. `likely` is what `cond` almost always is.
    fn either(
        &mut self,
        cond: Val<'c>,
        likely: Option<bool>,
        mut side: impl FnMut(&mut Self, bool) -> Result<Vec<Val<'c>>>,
    ) -> Result<Vec<Val<'c>>> {
        let [then, otherwise, end] = [(); 3].map(|()| self.e.new_block());
        self.e.branch(cond, then, otherwise, likely)?;
        let mut arrivals = Vec::new();
        for (truth, block) in [(true, then), (false, otherwise)] {
            self.e.continue_in(block);
            let values = side(self, truth)?;
            arrivals.push((values, self.e.jump(end)?));
        }
        self.e.continue_in(end);
        let phis = self.phis(&arrivals[0].0, arrivals[0].1)?;
        phis.iter().zip(&arrivals[1].0).for_each(|(phi, value)| phi.add_incoming(&[(value, arrivals[1].1)]));
        Ok(phis.into_iter().map(PhiValue::as_basic_value).collect())
    }

    fn repeat(&mut self, inst: &Inst, repeat: &Loop) -> Result<Vec<Val<'c>>> {
        let inits = self.all(&repeat.inits)?;
        let [head, body, end] = [(); 3].map(|()| self.e.new_block());
        let before = self.e.jump(head)?;
        self.e.continue_in(head);
        let phis = self.phis(&inits, before)?;
        repeat
            .params
            .iter()
            .zip(&phis)
            .for_each(|(param, phi)| self.values[param.index()] = Some(phi.as_basic_value()));
        let results = self.block(&repeat.head)?;
        self.follow(inst);
        // Told that a loop is rarely entered, LLVM moves nothing out of it.
        let enters = (repeat.body.size() > LONG_LOOP).then_some(false);
        self.e.branch(self.value(repeat.cond)?, body, end, enters)?;
        self.e.continue_in(body);
        let nexts = self.block(&repeat.body)?;
        self.follow(inst);
        let last = self.e.jump(head)?;
        phis.iter().zip(&nexts).for_each(|(phi, next)| phi.add_incoming(&[(next, last)]));
        self.e.continue_in(end);
        Ok(results)
    }

    fn phis(&self, incoming: &[Val<'c>], from: BasicBlock<'c>) -> Result<Vec<PhiValue<'c>>> {
        let phi = |value: &Val<'c>| {
            let phi = self.e.builder.build_phi(value.get_type(), "")?;
            phi.add_incoming(&[(value as &dyn BasicValue<'c>, from)]);
            Ok(phi)
        };
        incoming.iter().map(phi).collect()
    }

    fn value(&self, value: Value) -> Result<Val<'c>> {
        self.values[value.index()].map_or_else(|| self.operation(value), Ok)
    }

    fn all(&self, values: &[Value]) -> Result<Vec<Val<'c>>> {
        values.iter().map(|&value| self.value(value)).collect()
    }
}

fn left_over(what: impl std::fmt::Display) -> Error {
    Error(format!("{what} reached the lowering to LLVM"))
}

impl From<inkwell::builder::BuilderError> for Error {
    fn from(error: inkwell::builder::BuilderError) -> Self {
        Self(format!("building LLVM's instructions failed: {error}"))
    }
}
