//! Translates one function: its parameters, the order of its blocks, its phis and its constants.

use std::mem;

use rspirv::dr::{self, Operand};
use rspirv::spirv::{Decoration, FunctionControl, FunctionParameterAttribute, Op, StorageClass, Word};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::input::{Block, Constant, Function, Instruction, Parameter, Type, Value};
use crate::output::Output;
use crate::{Error, unsupported};

pub fn translate<'m>(output: &mut Output<'m>, function: Function<'m>, is_kernel: bool) -> Result<(), Error> {
    let entry = function.entry().ok_or_else(|| unsupported("a kernel without a body"))?;
    let mut body = Body::new(output);
    let parameters = function.parameters().into_iter().map(|parameter| body.parameter(parameter, is_kernel));
    let parameters = parameters.collect::<Result<Vec<_>, _>>()?;
    body.translate_blocks(entry)?;
    let blocks = body.finish(entry);

    let ty = output.function_type(parameters.iter().filter_map(|parameter| parameter.result_type).collect());
    let (void, id) = (output.ty(Type::Void), output.function_id(function));
    let operands = vec![FunctionControl::NONE.into(), Operand::IdRef(ty)];
    let def = Some(dr::Instruction::new(Op::Function, Some(void), Some(id), operands));
    let end = Some(dr::Instruction::new(Op::FunctionEnd, None, None, Vec::new()));
    output.add_function(dr::Function { def, end, parameters, blocks });
    Ok(())
}

/// The function being written.
pub struct Body<'o, 'm> {
    pub output: &'o mut Output<'m>,
    values: FxHashMap<Value<'m>, Word>,
    labels: FxHashMap<Block<'m>, Word>,
    /// The label in which each block ends. It is not the block's own after an atomic loop.
    exits: FxHashMap<Block<'m>, Word>,
    phis: Vec<Phi<'m>>,
    /// SPIR-V wants these at the very start.
    variables: Vec<dr::Instruction>,
    /// What is computed once, before the entry block: casts of variables, and constant expressions.
    prologue: Vec<dr::Instruction>,
    finished: Vec<dr::Block>,
    label: Word,
    code: Vec<dr::Instruction>,
}

impl<'o, 'm> Body<'o, 'm> {
    /// The id of a parameter, a constant, or an instruction that is already translated.
    pub fn value(&mut self, value: Value<'m>) -> Result<Word, Error> {
        if let Some(&id) = self.values.get(&value) {
            return Ok(id);
        }
        let id = match value.constant()? {
            Constant::Bits(bits) => self.output.constant(value.ty()?, bits),
            Constant::Local { elements, align } => {
                let variable = self.output.local(value, elements, align);
                self.hoisted(|body| body.op(Op::Bitcast, Type::Pointer(StorageClass::Workgroup), &[variable]))
            }
            Constant::Expression(expression) => {
                self.hoisted(|body| body.instruction(value, expression))?.ok_or_else(|| unsupported(value))?
            }
        };
        self.values.insert(value, id);
        Ok(id)
    }

    pub fn values(&mut self, values: &[Value<'m>]) -> Result<Vec<Word>, Error> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// Appends an instruction whose operands are all ids.
    pub fn op(&mut self, op: Op, ty: Type, operands: &[Word]) -> Word {
        let ty = self.output.ty(ty);
        self.emit(op, ty, ids(operands))
    }

    /// Appends an instruction whose operands are all LLVM's values.
    pub fn op_on(&mut self, op: Op, ty: Type, operands: &[Value<'m>]) -> Result<Word, Error> {
        let operands = self.values(operands)?;
        Ok(self.op(op, ty, &operands))
    }

    /// Appends an instruction that has a result.
    pub fn emit(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.output.id();
        self.define(id, op, ty, operands);
        id
    }

    /// Appends an instruction whose result was given an id beforehand.
    pub fn define(&mut self, id: Word, op: Op, ty: Word, operands: Vec<Operand>) {
        self.code.push(dr::Instruction::new(op, Some(ty), Some(id), operands));
    }

    /// Appends an instruction that has no result.
    pub fn effect(&mut self, op: Op, operands: Vec<Operand>) {
        self.code.push(dr::Instruction::new(op, None, None, operands));
    }

    /// Declares a private variable, given the type of a pointer to it.
    pub fn variable(&mut self, pointer: Word) -> Word {
        let id = self.output.id();
        let operands = vec![StorageClass::Function.into()];
        self.variables.push(dr::Instruction::new(Op::Variable, Some(pointer), Some(id), operands));
        id
    }

    /// Starts a block, after the current one has its terminator. Returns the label of that one.
    pub fn start_block(&mut self, label: Word) -> Word {
        let ended = mem::replace(&mut self.label, label);
        self.finished.push(block(ended, mem::take(&mut self.code)));
        ended
    }

    fn new(output: &'o mut Output<'m>) -> Self {
        Self {
            label: output.id(),
            output,
            values: FxHashMap::default(),
            labels: FxHashMap::default(),
            exits: FxHashMap::default(),
            phis: Vec::new(),
            variables: Vec::new(),
            prologue: Vec::new(),
            finished: Vec::new(),
            code: Vec::new(),
        }
    }

    fn parameter(&mut self, parameter: Parameter<'m>, of_kernel: bool) -> Result<dr::Instruction, Error> {
        let (id, ty) = (self.output.id(), parameter.value.ty()?);
        let (declared, value) = match ty {
            Type::Bool | Type::Pointer(StorageClass::Function) if of_kernel => {
                return Err(unsupported(format_args!("the kernel parameter {}", parameter.value)));
            }
            // A driver aligns the local memory of an argument for the type that it points to.
            Type::Pointer(class @ StorageClass::Workgroup) if of_kernel => (
                self.output.pointer(class, Type::Int(64)),
                self.hoisted(|body| body.op(Op::Bitcast, ty, &[id])),
            ),
            Type::Void | Type::Bool | Type::Int(_) | Type::Float(_) | Type::Pointer(_) => {
                (self.output.ty(ty), id)
            }
        };
        let attributes = [
            (parameter.no_alias, FunctionParameterAttribute::NoAlias),
            (parameter.read_only, FunctionParameterAttribute::NoWrite),
        ];
        for (_, attribute) in attributes.into_iter().filter(|&(present, _)| present) {
            self.output.decorate(id, Decoration::FuncParamAttr, Some(attribute.into()));
        }
        if let Some(align) = parameter.align {
            self.output.align(id, align);
        }
        self.values.insert(parameter.value, value);
        Ok(dr::Instruction::new(Op::FunctionParameter, Some(declared), Some(id), Vec::new()))
    }

    fn translate_blocks(&mut self, entry: Block<'m>) -> Result<(), Error> {
        for block in reverse_postorder(entry) {
            let label = self.label_of(block);
            self.start_block(label);
            for value in block.instructions() {
                if let Some((file, line, column)) = value.location() {
                    let file = Operand::IdRef(self.output.file(file));
                    self.effect(Op::Line, vec![file, line.into(), column.into()]);
                }
                if let Some(id) = self.instruction(value, value.instruction()?)? {
                    self.values.insert(value, id);
                }
            }
            self.exits.insert(block, self.label);
        }
        self.finished.push(block(self.label, mem::take(&mut self.code)));
        mem::take(&mut self.phis).into_iter().try_for_each(|phi| self.complete(phi))
    }

    fn instruction(&mut self, value: Value<'m>, instruction: Instruction<'m>) -> Result<Option<Word>, Error> {
        let ty = value.ty()?;
        let mut result = None;
        let mut define = |id| result = Some(id);
        match instruction {
            Instruction::Integer { op, operands, no_signed_wrap } => {
                define(self.integer(op, ty, operands, no_signed_wrap)?);
            }
            Instruction::Float { op, operands, flags, accumulates } => {
                define(self.float(op, ty, operands, flags, accumulates)?)
            }
            Instruction::Negate(operand) => define(self.op_on(Op::FNegate, ty, &[operand])?),
            Instruction::CompareInts(predicate, operands) => define(self.compare_ints(predicate, operands)?),
            Instruction::CompareFloats(predicate, operands) => {
                define(self.compare_floats(predicate, operands)?)
            }
            Instruction::Cast(op, operand) => {
                let id = self.value(operand)?;
                define(self.cast(op, id, operand.ty()?, ty));
            }
            Instruction::Select(operands) => define(self.op_on(Op::Select, ty, &operands)?),
            Instruction::Freeze(operand) => define(self.value(operand)?),
            Instruction::Exchanged { old, expected: None } => define(self.value(old)?),
            Instruction::Exchanged { old, expected: Some(expected) } => {
                define(self.op_on(Op::IEqual, ty, &[old, expected])?);
            }
            Instruction::Phi(edges) => {
                self.phis.push(Phi { block: self.finished.len(), index: self.code.len(), edges });
                define(self.op(Op::Phi, ty, &[]));
            }
            Instruction::Alloca { elements, align } => define(self.alloca(elements, align)),
            Instruction::Offset { base, index, step, in_bounds } => {
                define(self.offset(base, index, step, in_bounds)?)
            }
            Instruction::Load(access) => define(self.load(access, ty)?),
            Instruction::Store(access, value) => self.store(access, value)?,
            Instruction::AtomicLoad { pointer, order } => define(self.atomic_load(pointer, ty, order)?),
            Instruction::AtomicStore { pointer, value, order } => self.atomic_store(pointer, value, order)?,
            Instruction::AtomicUpdate { op, pointer, value, order } => {
                define(self.atomic_update(op, pointer, value, order)?);
            }
            Instruction::CompareExchange { operands, success, failure } => {
                define(self.compare_exchange(operands, success, failure)?);
            }
            Instruction::Fence(order) => self.fence(order),
            Instruction::Call(callee, arguments) => return self.call(callee, &arguments, ty),
            Instruction::Jump(target) => {
                let target = self.label_of(target);
                self.effect(Op::Branch, ids(&[target]));
            }
            Instruction::Branch(condition, [yes, no]) => {
                let operands = [self.value(condition)?, self.label_of(yes), self.label_of(no)];
                self.effect(Op::BranchConditional, ids(&operands));
            }
            Instruction::Return => self.effect(Op::Return, Vec::new()),
            Instruction::Unreachable => self.effect(Op::Unreachable, Vec::new()),
        }
        Ok(result)
    }

    /// SPIR-V wants one entry for each predecessor. LLVM also lists unreachable ones, and repeated edges.
    fn complete(&mut self, phi: Phi<'m>) -> Result<(), Error> {
        let mut seen = FxHashSet::default();
        for (value, from) in phi.edges {
            if let Some(&exit) = self.exits.get(&from).filter(|_| seen.insert(from)) {
                let edge = ids(&[self.value(value)?, exit]);
                self.finished[phi.block].instructions[phi.index].operands.extend(edge);
            }
        }
        Ok(())
    }

    fn finish(mut self, entry: Block<'m>) -> Vec<dr::Block> {
        let entry = self.label_of(entry);
        self.code = self.variables.drain(..).chain(self.prologue.drain(..)).collect();
        self.effect(Op::Branch, ids(&[entry]));
        // The first block was finished empty, to hold this.
        self.finished[0].instructions = self.code;
        self.finished
    }

    /// Puts what `write` appends into the prologue.
    fn hoisted<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::take(&mut self.code);
        let result = write(self);
        self.prologue.extend(mem::replace(&mut self.code, outer));
        result
    }

    fn label_of(&mut self, block: Block<'m>) -> Word {
        *self.labels.entry(block).or_insert_with(|| self.output.id())
    }
}

pub fn ids(ids: &[Word]) -> Vec<Operand> {
    ids.iter().copied().map(Operand::IdRef).collect()
}

/// A phi that waits for its operands, which may be defined after it.
struct Phi<'m> {
    block: usize,
    index: usize,
    edges: Vec<(Value<'m>, Block<'m>)>,
}

fn block(label: Word, instructions: Vec<dr::Instruction>) -> dr::Block {
    dr::Block { label: Some(dr::Instruction::new(Op::Label, None, Some(label), Vec::new())), instructions }
}

/// The reachable blocks, each after those that dominate it, as SPIR-V requires.
fn reverse_postorder(entry: Block) -> Vec<Block> {
    let mut order = Vec::new();
    let mut seen = FxHashSet::from_iter([entry]);
    let mut path = vec![(entry, entry.successors())];
    while let Some((block, successors)) = path.last_mut() {
        match successors.pop() {
            Some(next) if seen.insert(next) => path.push((next, next.successors())),
            Some(_) => {}
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
