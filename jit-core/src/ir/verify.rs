//! Checks that a program is well formed, so that a fault in a pass is an error and never reaches LLVM.
//!
//! - Each value is defined once, and is used only after that, within the block that defines it.
//!   A loop's body counts as within its head.
//! - Each operation and effect has operands of the types that it is defined for.
//! - What the blocks of an `if` or a loop yield matches its results and parameters.

use super::{Access, Block, Effect, Expr, Inst, Lanes, Op, Program, Scalar, Type, Value, deeper};

pub fn verify(program: &Program) -> Result<(), String> {
    let count = program.values.len();
    let mut verifier = Verifier { program, states: vec![State::Undefined; count], visible: Vec::new() };
    verifier.block(&program.body)
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Undefined,
    Visible,
    Ended,
}

struct Verifier<'a> {
    program: &'a Program,
    states: Vec<State>,
    visible: Vec<Value>,
}

impl Verifier<'_> {
    fn block(&mut self, block: &Block) -> Result<(), String> {
        deeper(|| block.insts.iter().try_for_each(|inst| self.inst(inst)))?;
        self.uses(&block.yields)
    }

    fn scoped(&mut self, check: impl FnOnce(&mut Self) -> Result<(), String>) -> Result<(), String> {
        let mark = self.visible.len();
        check(self)?;
        self.visible.drain(mark..).for_each(|value| self.states[value.index()] = State::Ended);
        Ok(())
    }

    fn inst(&mut self, inst: &Inst) -> Result<(), String> {
        let is_bool = |value| self.program.ty(value) == Scalar::Bool.into();
        let typed = match inst {
            Inst::Let(value) => {
                let expr = self.program.expr(*value).ok_or("a `Let` has no operation")?;
                self.uses(expr.operands())?;
                self.expr(expr, self.program.ty(*value))
            }
            Inst::Do(result, effect) => {
                let mut operands = Vec::new();
                effect.each_operand(|value| operands.push(value));
                self.uses(&operands)?;
                self.effect(effect, result.map(|result| self.program.ty(result)))
            }
            Inst::If(branch) => {
                let typed =
                    is_bool(branch.cond) && inst.blocks().all(|arm| self.alike(&arm.yields, &branch.results));
                self.uses(&[branch.cond])?;
                inst.blocks().try_for_each(|arm| self.scoped(|verifier| verifier.block(arm)))?;
                typed
            }
            Inst::Loop(repeat) => {
                let typed = is_bool(repeat.cond)
                    && self.alike(&repeat.inits, &repeat.params)
                    && self.alike(&repeat.body.yields, &repeat.params)
                    && self.alike(&repeat.head.yields, &repeat.results);
                self.uses(&repeat.inits)?;
                self.scoped(|verifier| {
                    verifier.define(&repeat.params)?;
                    verifier.block(&repeat.head)?;
                    verifier.uses(&[repeat.cond])?;
                    verifier.block(&repeat.body)
                })?;
                typed
            }
            Inst::Scope(_, block) | Inst::Tile(_, block) => {
                self.scoped(|verifier| verifier.block(block))?;
                block.yields.is_empty()
            }
        };
        if !typed {
            let defined = inst.results().first().map(|&value| self.program.values[value.index()]);
            let text: String = format!("{defined:?} {inst:?}").chars().take(400).collect();
            return Err(format!("wrong types in {text}"));
        }
        self.define(inst.results())
    }

    fn expr(&self, expr: Expr, ty: Type) -> bool {
        use Op::*;
        let types: Vec<_> = expr.operands().iter().map(|&operand| self.program.ty(operand)).collect();
        let Some(&from) = types.first() else { return false };
        let (same, float) = (types.iter().all(|&other| other == from), from.scalar.is_float());
        let converts = |from_float, to_float| {
            from.lanes == ty.lanes && (float, ty.scalar.is_float()) == (from_float, to_float)
        };
        match expr.op {
            Const(_) | Mask(_) | Iota | Word(_) | Param(_) | Id(_) | GroupId(_) | Slot | Ragged => false,
            Add | Sub | Mul | AddSat | FloorDiv | FloorMod | UDiv | URem | And | Or | Xor | Shl | LShr
            | AShr | SMin | SMax | UMin | UMax | Wrap | TrailingZeros | LeadingZeros | CountOnes => {
                same && !float && ty == from
            }
            Eq | Ne | SLt | SLe | ULt | ULe => same && !float && ty == from.of(Scalar::Bool),
            FEq | FNe | FLt | FLe => same && float && ty == from.of(Scalar::Bool),
            FAdd | FSub | FMul | FDiv | FNeg | MulAdd | Math(_) => same && float && ty == from,
            Scale => from.scalar.is_float() && ty == from && types[1] == from.of(Scalar::I32),
            Trunc => converts(false, false) && ty.scalar < from.scalar,
            First | Any | Reduce(_) => ty == from,
            SExt | Extend | ZExt => converts(false, false) && ty.scalar > from.scalar,
            SToF | UToF => converts(false, true),
            FToS | FToU => converts(true, false),
            FCast => converts(true, true) && ty != from,
            Bitcast => from.scalar.bits() * u32::from(from.lanes) == ty.scalar.bits() * u32::from(ty.lanes),
            HalfToFloat => from.scalar == Scalar::I16 && ty == from.of(Scalar::F32),
            FloatToHalf => from.scalar == Scalar::F32 && ty == from.of(Scalar::I16),
            Select => self.guards(expr.args[0], ty) && types[1..] == [ty, ty],
            Splat => from == ty.scalar.into(),
            Extract => from.is_vector() && ty == from.scalar.into() && types[1] == Scalar::I32.into(),
            MaskBits => from.scalar == Scalar::Bool && from.is_vector() && ty == Scalar::I64.into(),
            Pick { .. } => same && from.is_vector() && ty.is_vector() && ty.scalar == from.scalar,
        }
    }

    fn effect(&self, effect: &Effect, result: Option<Type>) -> bool {
        let ty = |value: &Value| self.program.ty(*value);
        let words = |values: &[Value]| values.iter().all(|value| ty(value) == Scalar::I64.into());
        match effect {
            Effect::Load(access) => result.is_some_and(|ty| self.access(access, ty)),
            Effect::Store(access, value) => self.access(access, ty(value)),
            Effect::Atomic { access, operands, .. } => {
                let types: Vec<_> = operands.iter().map(ty).chain(result).collect();
                types.iter().all(|&ty| ty == types[0] && !ty.is_vector() && self.access(access, ty))
            }
            Effect::Check { ok, values, .. } => ty(ok) == Scalar::Bool.into() && words(values),
            Effect::Print { values, .. } => words(values),
            Effect::Get(var) => result == Some(self.program.vars[var.index()]),
            Effect::Set(var, value) => ty(value) == self.program.vars[var.index()],
            Effect::Exchange { value, from, guard, .. } => {
                result == Some(ty(value)) && words(&[*from]) && ty(guard) == Scalar::Bool.into()
            }
            Effect::Host(_) => result.is_some(),
            Effect::Fence(_)
            | Effect::Barrier { .. }
            | Effect::Exit(_)
            | Effect::Edge(_)
            | Effect::Burn(_)
            | Effect::Halt => result.is_none(),
        }
    }

    fn access(&self, access: &Access, ty: Type) -> bool {
        let lanes = match access.lanes {
            Lanes::Adjacent => true,
            Lanes::Spaced(stride) => ty.is_vector() && stride != 0,
            Lanes::Strided(stride) => ty.is_vector() && self.program.ty(stride) == Scalar::I64.into(),
            Lanes::Scattered(offsets) => ty.is_vector() && self.program.ty(offsets).lanes == ty.lanes,
        };
        access.mem.index() < self.program.memories.len()
            && ty.scalar != Scalar::Bool
            && self.program.ty(access.index) == Scalar::I64.into()
            && lanes
            && self.guards(access.guard, ty)
    }

    fn guards(&self, cond: Value, ty: Type) -> bool {
        [Scalar::Bool.into(), ty.of(Scalar::Bool)].contains(&self.program.ty(cond))
    }

    fn alike(&self, a: &[Value], b: &[Value]) -> bool {
        a.iter().map(|&value| self.program.ty(value)).eq(b.iter().map(|&value| self.program.ty(value)))
    }

    fn uses(&self, values: &[Value]) -> Result<(), String> {
        let hidden =
            |value: &&Value| self.states[value.index()] != State::Visible && !self.program.is_leaf(**value);
        values
            .iter()
            .find(hidden)
            .map_or(Ok(()), |value| Err(format!("v{} is used where it is not defined", value.0)))
    }

    fn define(&mut self, values: &[Value]) -> Result<(), String> {
        for &value in values {
            if std::mem::replace(&mut self.states[value.index()], State::Visible) != State::Undefined {
                return Err(format!("v{} is defined twice", value.0));
            }
            self.visible.push(value);
        }
        Ok(())
    }
}
