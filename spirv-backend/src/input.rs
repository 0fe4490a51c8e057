//! Reads LLVM's objects into the closed set of types and instructions that can be translated.
//!
//! Every handle here points into a verified module that does not change while it is borrowed. LLVM's C
//! API does not check what kind of value it is given, so each call follows a test of the kind.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::{fmt, ptr, slice};

use inkwell::attributes::Attribute;
use inkwell::values::{AsValueRef, FunctionValue};
use llvm_sys::core::*;
use llvm_sys::prelude::{LLVMBasicBlockRef, LLVMTypeRef, LLVMUseRef, LLVMValueRef};
use llvm_sys::{
    LLVMAtomicOrdering, LLVMAtomicRMWBinOp, LLVMFastMathFlags, LLVMIntPredicate, LLVMOpcode,
    LLVMRealPredicate, LLVMTypeKind, LLVMValueKind,
};
use rspirv::spirv::{Op, Scope, StorageClass};

use crate::{Error, unsupported};

/// The type of a value. Widths are in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Void,
    Bool,
    /// 8, 16, 32 or 64 bits.
    Int(u32),
    /// 32 or 64 bits.
    Float(u32),
    /// In address space 0 (private), 1 (global) or 3 (local).
    Pointer(StorageClass),
}

/// What memory holds: `count` values of one type. Nested arrays are flattened.
#[derive(Clone, Copy)]
pub struct Elements {
    pub ty: Type,
    pub count: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'m>(LLVMValueRef, PhantomData<&'m ()>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block<'m>(LLVMBasicBlockRef, PhantomData<&'m ()>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Function<'m>(Value<'m>);

pub struct Parameter<'m> {
    pub value: Value<'m>,
    pub no_alias: bool,
    pub read_only: bool,
    pub align: Option<u32>,
}

/// A value that is neither a parameter nor an instruction.
pub enum Constant<'m> {
    /// The bits of a number or null pointer. `undef` and `poison` are zero.
    Bits(u64),
    /// An uninitialised global in local memory.
    Local {
        elements: Elements,
        align: u32,
    },
    Expression(Instruction<'m>),
}

pub enum Instruction<'m> {
    /// Integer arithmetic, shifts and bitwise operations, by SPIR-V's name for them.
    Integer {
        op: Op,
        operands: [Value<'m>; 2],
        no_signed_wrap: bool,
    },
    /// Float arithmetic, by SPIR-V's name for it.
    Float {
        op: Op,
        operands: [Value<'m>; 2],
        flags: LLVMFastMathFlags,
        /// Whether it could be a step of a sum or a product that a loop carries.
        accumulates: bool,
    },
    Negate(Value<'m>),
    CompareInts(LLVMIntPredicate, [Value<'m>; 2]),
    CompareFloats(LLVMRealPredicate, [Value<'m>; 2]),
    /// A cast, by SPIR-V's name for it.
    Cast(Op, Value<'m>),
    Select([Value<'m>; 3]),
    Freeze(Value<'m>),
    Phi(Vec<(Value<'m>, Block<'m>)>),
    Alloca {
        elements: Elements,
        align: u32,
    },
    /// A `getelementptr` with one index.
    Offset {
        base: Value<'m>,
        index: Value<'m>,
        step: Elements,
        in_bounds: bool,
    },
    Load(Access<'m>),
    Store(Access<'m>, Value<'m>),
    AtomicLoad {
        pointer: Value<'m>,
        order: Order,
    },
    AtomicStore {
        pointer: Value<'m>,
        value: Value<'m>,
        order: Order,
    },
    AtomicUpdate {
        op: LLVMAtomicRMWBinOp,
        pointer: Value<'m>,
        value: Value<'m>,
        order: Order,
    },
    /// Its value is the old contents. `Exchanged` reads the parts of LLVM's pair.
    CompareExchange {
        operands: [Value<'m>; 3],
        success: Order,
        failure: Order,
    },
    /// An `extractvalue` from a `cmpxchg`: the old contents, or whether they equal `expected`.
    Exchanged {
        old: Value<'m>,
        expected: Option<Value<'m>>,
    },
    Fence(Order),
    Call(Function<'m>, Vec<Value<'m>>),
    Jump(Block<'m>),
    Branch(Value<'m>, [Block<'m>; 2]),
    Return,
    Unreachable,
}

#[derive(Clone, Copy)]
pub struct Access<'m> {
    pub pointer: Value<'m>,
    pub align: u32,
    pub volatile: bool,
}

#[derive(Clone, Copy)]
pub struct Order {
    pub ordering: LLVMAtomicOrdering,
    pub scope: Scope,
}

impl Type {
    /// The size of a value in memory.
    pub fn bytes(self) -> u32 {
        match self {
            Type::Void => 0,
            Type::Bool => 1,
            Type::Int(bits) | Type::Float(bits) => bits / 8,
            Type::Pointer(_) => 8,
        }
    }

    /// How a value is kept in memory: SPIR-V's booleans have no size.
    pub fn stored(self) -> Type {
        if self == Type::Bool { Type::Int(8) } else { self }
    }
}

impl<'m> Function<'m> {
    pub fn new(function: FunctionValue<'m>) -> Self {
        Self(Value(function.as_value_ref(), PhantomData))
    }

    pub fn name(self) -> String {
        let mut length = 0;
        // SAFETY: LLVM returns `length` bytes that the function owns.
        unsafe {
            let name = LLVMGetValueName2(self.0.0, &mut length);
            String::from_utf8_lossy(if length == 0 {
                &[]
            } else {
                slice::from_raw_parts(name.cast(), length)
            })
            .into()
        }
    }

    /// `None` for a declaration.
    pub fn entry(self) -> Option<Block<'m>> {
        // SAFETY: `self` is a function.
        let block = unsafe { LLVMGetFirstBasicBlock(self.0.0) };
        (!block.is_null()).then_some(Block(block, PhantomData))
    }

    pub fn parameters(self) -> Vec<Parameter<'m>> {
        // SAFETY: `self` is a function, the indices are in range, and attributes 1.. are its parameters'.
        unsafe {
            let parameter = |index| {
                let attribute = |name| {
                    let found = LLVMGetEnumAttributeAtIndex(
                        self.0.0,
                        index + 1,
                        Attribute::get_named_enum_kind_id(name),
                    );
                    (!found.is_null()).then(|| LLVMGetEnumAttributeValue(found) as u32)
                };
                Parameter {
                    value: Value(LLVMGetParam(self.0.0, index), PhantomData),
                    no_alias: attribute("noalias").is_some(),
                    read_only: attribute("readonly").is_some(),
                    align: attribute("align"),
                }
            };
            (0..LLVMCountParams(self.0.0)).map(parameter).collect()
        }
    }

    /// The three numbers of `!reqd_work_group_size`.
    pub fn group_size(self) -> Option<[u32; 3]> {
        const NAME: &str = "reqd_work_group_size";
        // SAFETY: `self` is a function. The entries are read in range, then disposed of, and the node
        // is tested for three integer operands.
        unsafe {
            let context = LLVMGetValueContext(self.0.0);
            let kind = LLVMGetMDKindIDInContext(context, NAME.as_ptr().cast(), NAME.len() as u32);
            let mut count = 0;
            let entries = LLVMGlobalCopyAllMetadata(self.0.0, &mut count);
            let node =
                (0..count as u32).find(|&index| LLVMValueMetadataEntriesGetKind(entries, index) == kind).map(
                    |index| LLVMMetadataAsValue(context, LLVMValueMetadataEntriesGetMetadata(entries, index)),
                );
            LLVMDisposeValueMetadataEntries(entries);
            let mut sizes = [ptr::null_mut(); 3];
            LLVMGetMDNodeOperands(
                node.filter(|&node| LLVMGetMDNodeNumOperands(node) == 3)?,
                sizes.as_mut_ptr(),
            );
            let [x, y, z] = sizes.map(|size| Value(size, PhantomData).integer().map(|size| size as u32));
            Some([x?, y?, z?])
        }
    }
}

impl<'m> Block<'m> {
    pub fn instructions(self) -> impl Iterator<Item = Value<'m>> {
        // SAFETY: `self` is a block, which is never empty, and each step starts from an instruction.
        unsafe {
            std::iter::successors(Some(LLVMGetFirstInstruction(self.0)), |&instruction| {
                Some(LLVMGetNextInstruction(instruction)).filter(|next| !next.is_null())
            })
            .map(|instruction| Value(instruction, PhantomData))
        }
    }

    pub fn successors(self) -> Vec<Block<'m>> {
        // SAFETY: a verified block has a terminator, and the indices are in range.
        unsafe {
            let end = LLVMGetBasicBlockTerminator(self.0);
            (0..LLVMGetNumSuccessors(end))
                .map(|index| Block(LLVMGetSuccessor(end, index), PhantomData))
                .collect()
        }
    }
}

impl<'m> Value<'m> {
    /// The file, line and column of an instruction that has them.
    pub fn location(self) -> Option<(&'m [u8], u32, u32)> {
        let mut length = 0;
        // SAFETY: `self` is an instruction, and LLVM returns `length` bytes that its context owns.
        unsafe {
            (self.kind() == LLVMValueKind::LLVMInstructionValueKind).then_some(())?;
            let file = LLVMGetDebugLocFilename(self.0, &mut length);
            let file = (length > 0).then(|| slice::from_raw_parts(file.cast(), length as usize))?;
            Some((file, LLVMGetDebugLocLine(self.0), LLVMGetDebugLocColumn(self.0)))
        }
    }

    pub fn ty(self) -> Result<Type, Error> {
        // SAFETY: every value has a type, and the opcode is read only from an instruction.
        unsafe {
            match self.kind() == LLVMValueKind::LLVMInstructionValueKind
                && LLVMGetInstructionOpcode(self.0) == LLVMOpcode::LLVMAtomicCmpXchg
            {
                true => self.operand(1).ty(),
                false => {
                    scalar(LLVMTypeOf(self.0)).ok_or_else(|| unsupported(format_args!("the type of {self}")))
                }
            }
        }
    }

    /// The bits of an integer constant.
    pub fn integer(self) -> Option<u64> {
        // SAFETY: `LLVMIsAConstantInt` takes any value or null, and only its constants are read.
        unsafe { (!LLVMIsAConstantInt(self.0).is_null()).then(|| LLVMConstIntGetZExtValue(self.0)) }
    }

    pub fn constant(self) -> Result<Constant<'m>, Error> {
        use LLVMValueKind::*;
        let ty = self.ty()?;
        // SAFETY: each arm uses what its kind of value has.
        let constant = unsafe {
            match self.kind() {
                LLVMConstantIntValueKind => self.integer().map(Constant::Bits),
                LLVMConstantFPValueKind => {
                    let bits = LLVMIntTypeInContext(LLVMGetValueContext(self.0), ty.bytes() * 8);
                    Value(LLVMConstBitCast(self.0, bits), PhantomData).integer().map(Constant::Bits)
                }
                LLVMConstantPointerNullValueKind | LLVMUndefValueValueKind | LLVMPoisonValueKind => {
                    Some(Constant::Bits(0))
                }
                LLVMGlobalVariableValueKind if ty == Type::Pointer(StorageClass::Workgroup) => {
                    let initialiser = LLVMGetInitializer(self.0);
                    elements(LLVMGlobalGetValueType(self.0))
                        .filter(|_| !initialiser.is_null() && LLVMIsUndef(initialiser) != 0)
                        .map(|elements| Constant::Local { elements, align: LLVMGetAlignment(self.0) })
                }
                LLVMConstantExprValueKind => {
                    self.decode(LLVMGetConstOpcode(self.0)).map(Constant::Expression)
                }
                _ => None,
            }
        };
        constant.ok_or_else(|| unsupported(self))
    }

    pub fn instruction(self) -> Result<Instruction<'m>, Error> {
        let is_instruction = self.kind() == LLVMValueKind::LLVMInstructionValueKind;
        // SAFETY: the opcode is the instruction's own.
        is_instruction
            .then(|| unsafe { self.decode(LLVMGetInstructionOpcode(self.0)) })
            .flatten()
            .ok_or_else(|| unsupported(self))
    }

    /// # Safety
    ///
    /// `self` must be an instruction or a constant expression, with this opcode.
    unsafe fn decode(self, opcode: LLVMOpcode) -> Option<Instruction<'m>> {
        use LLVMOpcode::*;
        let raw = self.0;
        // SAFETY: each arm uses what its opcode has.
        unsafe {
            let operand = |index| self.operand(index);
            let pair = || [operand(0), operand(1)];
            let triple = || [operand(0), operand(1), operand(2)];
            let integer = |op| Instruction::Integer { op, operands: pair(), no_signed_wrap: false };
            let wrapping = |op| {
                let no_signed_wrap = !LLVMIsAInstruction(raw).is_null() && LLVMGetNSW(raw) != 0;
                Instruction::Integer { op, operands: pair(), no_signed_wrap }
            };
            let float = |op| Instruction::Float {
                op,
                operands: pair(),
                flags: LLVMGetFastMathFlags(raw),
                accumulates: self.accumulates(op),
            };
            let cast = |op| Instruction::Cast(op, operand(0));
            let access = |pointer| Access {
                pointer,
                align: LLVMGetAlignment(raw),
                volatile: LLVMGetVolatile(raw) != 0,
            };
            let order = || self.order(LLVMGetOrdering(raw));
            Some(match opcode {
                LLVMAdd => wrapping(Op::IAdd),
                LLVMSub => wrapping(Op::ISub),
                LLVMMul => wrapping(Op::IMul),
                LLVMShl => wrapping(Op::ShiftLeftLogical),
                LLVMUDiv => integer(Op::UDiv),
                LLVMSDiv => integer(Op::SDiv),
                LLVMURem => integer(Op::UMod),
                LLVMSRem => integer(Op::SRem),
                LLVMLShr => integer(Op::ShiftRightLogical),
                LLVMAShr => integer(Op::ShiftRightArithmetic),
                LLVMAnd => integer(Op::BitwiseAnd),
                LLVMOr => integer(Op::BitwiseOr),
                LLVMXor => integer(Op::BitwiseXor),
                LLVMFAdd => float(Op::FAdd),
                LLVMFSub => float(Op::FSub),
                LLVMFMul => float(Op::FMul),
                LLVMFDiv => float(Op::FDiv),
                LLVMFRem => float(Op::FRem),
                LLVMFNeg => Instruction::Negate(operand(0)),
                LLVMICmp => Instruction::CompareInts(LLVMGetICmpPredicate(raw), pair()),
                LLVMFCmp => Instruction::CompareFloats(LLVMGetFCmpPredicate(raw), pair()),
                LLVMTrunc | LLVMZExt => cast(Op::UConvert),
                LLVMSExt => cast(Op::SConvert),
                LLVMFPTrunc | LLVMFPExt => cast(Op::FConvert),
                LLVMFPToUI => cast(Op::ConvertFToU),
                LLVMFPToSI => cast(Op::ConvertFToS),
                LLVMUIToFP => cast(Op::ConvertUToF),
                LLVMSIToFP => cast(Op::ConvertSToF),
                LLVMPtrToInt => cast(Op::ConvertPtrToU),
                LLVMIntToPtr => cast(Op::ConvertUToPtr),
                LLVMBitCast => cast(Op::Bitcast),
                LLVMSelect => Instruction::Select(triple()),
                LLVMFreeze => Instruction::Freeze(operand(0)),
                LLVMPHI => {
                    let edge = |index| (operand(index), Block(LLVMGetIncomingBlock(raw, index), PhantomData));
                    Instruction::Phi((0..LLVMCountIncoming(raw)).map(edge).collect())
                }
                LLVMAlloca => {
                    let Elements { ty, count } = elements(LLVMGetAllocatedType(raw))?;
                    let elements = Elements { ty, count: count.checked_mul(operand(0).integer()?)? };
                    Instruction::Alloca { elements, align: LLVMGetAlignment(raw) }
                }
                LLVMGetElementPtr if LLVMGetNumOperands(raw) == 2 => Instruction::Offset {
                    base: operand(0),
                    index: operand(1),
                    step: elements(LLVMGetGEPSourceElementType(raw))?,
                    in_bounds: LLVMIsInBounds(raw) != 0,
                },
                LLVMLoad if LLVMIsAtomic(raw) == 0 => Instruction::Load(access(operand(0))),
                LLVMStore if LLVMIsAtomic(raw) == 0 => Instruction::Store(access(operand(1)), operand(0)),
                LLVMLoad => Instruction::AtomicLoad { pointer: operand(0), order: order()? },
                LLVMStore => {
                    Instruction::AtomicStore { pointer: operand(1), value: operand(0), order: order()? }
                }
                LLVMAtomicRMW => {
                    let ([pointer, value], op) = (pair(), LLVMGetAtomicRMWBinOp(raw));
                    Instruction::AtomicUpdate { op, pointer, value, order: order()? }
                }
                LLVMAtomicCmpXchg => Instruction::CompareExchange {
                    operands: triple(),
                    success: self.order(LLVMGetCmpXchgSuccessOrdering(raw))?,
                    failure: self.order(LLVMGetCmpXchgFailureOrdering(raw))?,
                },
                LLVMExtractValue if !LLVMIsAAtomicCmpXchgInst(operand(0).0).is_null() => {
                    let expected = (*LLVMGetIndices(raw) == 1).then(|| operand(0).operand(1));
                    Instruction::Exchanged { old: operand(0), expected }
                }
                LLVMFence => Instruction::Fence(order()?),
                LLVMCall if !LLVMIsAFunction(LLVMGetCalledValue(raw)).is_null() => Instruction::Call(
                    Function(Value(LLVMGetCalledValue(raw), PhantomData)),
                    (0..LLVMGetNumArgOperands(raw)).map(operand).collect(),
                ),
                LLVMBr => {
                    let target = |index| Block(LLVMGetSuccessor(raw, index), PhantomData);
                    if LLVMIsConditional(raw) == 0 || target(0) == target(1) {
                        Instruction::Jump(target(0))
                    } else {
                        Instruction::Branch(operand(0), [target(0), target(1)])
                    }
                }
                LLVMRet if LLVMGetNumOperands(raw) == 0 => Instruction::Return,
                LLVMUnreachable => Instruction::Unreachable,
                _ => return None,
            })
        }
    }

    /// A product that is added to something is a term, not a step.
    ///
    /// # Safety
    ///
    /// `self` must be an instruction with two operands.
    unsafe fn accumulates(self, op: Op) -> bool {
        use LLVMOpcode::*;
        // SAFETY: by this function's contract.
        let operands = [0, 1].map(|index| unsafe { self.operand(index) });
        let is_added = |value: Self| value.users().any(|user| user.is(&[LLVMFAdd, LLVMFSub, LLVMFNeg]));
        let is_chosen_term = !operands.iter().any(|operand| operand.is(&[LLVMPHI]))
            && self.users().any(|user| user.is(&[LLVMSelect, LLVMPHI]) && is_added(user));
        let is_term = op == Op::FMul && (is_added(self) || is_chosen_term);
        !is_term && operands.into_iter().any(Self::is_carried)
    }

    /// Whether a loop could pass this from one iteration to the next, in a register or in memory, as a
    /// running sum or product. A value that one instruction takes twice, as in a square, is neither.
    fn is_carried(self) -> bool {
        use LLVMOpcode::*;
        let mut seen = rustc_hash::FxHashSet::default();
        let is_arithmetic = |user: &Value| user.is(&[LLVMFAdd, LLVMFSub, LLVMFMul, LLVMFDiv, LLVMFRem]);
        self.is(&[LLVMPHI, LLVMLoad]) && self.users().filter(is_arithmetic).all(|user| seen.insert(user))
    }

    fn is(self, opcodes: &[LLVMOpcode]) -> bool {
        // SAFETY: the opcode is read only from an instruction.
        unsafe {
            !LLVMIsAInstruction(self.0).is_null() && opcodes.contains(&LLVMGetInstructionOpcode(self.0))
        }
    }

    /// One for each use.
    fn users(self) -> impl Iterator<Item = Value<'m>> {
        let present = |edge: LLVMUseRef| (!edge.is_null()).then_some(edge);
        // SAFETY: any value can be asked for its uses, and each use has a user.
        unsafe {
            std::iter::successors(present(LLVMGetFirstUse(self.0)), move |&edge| {
                present(LLVMGetNextUse(edge))
            })
            .map(|edge| Value(LLVMGetUser(edge), PhantomData))
        }
    }

    fn kind(self) -> LLVMValueKind {
        // SAFETY: every value has a kind.
        unsafe { LLVMGetValueKind(self.0) }
    }

    /// # Safety
    ///
    /// `self` must have that operand.
    unsafe fn operand(self, index: u32) -> Value<'m> {
        // SAFETY: by this function's contract.
        Value(unsafe { LLVMGetOperand(self.0, index) }, PhantomData)
    }

    /// # Safety
    ///
    /// `self` must be an atomic instruction.
    unsafe fn order(self, ordering: LLVMAtomicOrdering) -> Option<Order> {
        const SCOPES: [(&str, Scope); 3] =
            [("workgroup", Scope::Workgroup), ("device", Scope::Device), ("", Scope::CrossDevice)];
        // SAFETY: by this function's contract.
        unsafe {
            let (context, id) = (LLVMGetValueContext(self.0), LLVMGetAtomicSyncScopeID(self.0));
            SCOPES
                .into_iter()
                .find(|(name, _)| LLVMGetSyncScopeID(context, name.as_ptr().cast(), name.len()) == id)
                .map(|(_, scope)| Order { ordering, scope })
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: any value can be printed, and the text is ours to dispose of.
        unsafe {
            let text = LLVMPrintValueToString(self.0);
            let result = write!(formatter, "`{}`", CStr::from_ptr(text).to_string_lossy().trim());
            LLVMDisposeMessage(text);
            result
        }
    }
}

/// # Safety
///
/// `ty` must be a live type.
unsafe fn scalar(ty: LLVMTypeRef) -> Option<Type> {
    // SAFETY: each arm uses what its kind of type has.
    unsafe {
        match LLVMGetTypeKind(ty) {
            LLVMTypeKind::LLVMVoidTypeKind => Some(Type::Void),
            LLVMTypeKind::LLVMFloatTypeKind => Some(Type::Float(32)),
            LLVMTypeKind::LLVMDoubleTypeKind => Some(Type::Float(64)),
            LLVMTypeKind::LLVMIntegerTypeKind => match LLVMGetIntTypeWidth(ty) {
                1 => Some(Type::Bool),
                bits @ (8 | 16 | 32 | 64) => Some(Type::Int(bits)),
                _ => None,
            },
            LLVMTypeKind::LLVMPointerTypeKind => match LLVMGetPointerAddressSpace(ty) {
                0 => Some(Type::Pointer(StorageClass::Function)),
                1 => Some(Type::Pointer(StorageClass::CrossWorkgroup)),
                3 => Some(Type::Pointer(StorageClass::Workgroup)),
                _ => None,
            },
            _ => None,
        }
    }
}

/// # Safety
///
/// `ty` must be a live type.
unsafe fn elements(ty: LLVMTypeRef) -> Option<Elements> {
    // SAFETY: only an array is asked for its length and element type.
    unsafe {
        if LLVMGetTypeKind(ty) != LLVMTypeKind::LLVMArrayTypeKind {
            return Some(Elements { ty: scalar(ty)?.stored(), count: 1 });
        }
        let inner = elements(LLVMGetElementType(ty))?;
        Some(Elements { ty: inner.ty, count: inner.count.checked_mul(LLVMGetArrayLength2(ty))? })
    }
}
