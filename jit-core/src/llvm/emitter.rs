//! Builds LLVM instructions on values of any type, for the lowering and for the targets.
//!
//! inkwell gives scalars and vectors different Rust types, so a few operations go through LLVM's C API.

use std::num::NonZeroU32;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::basic_block::BasicBlock;
use inkwell::builder::Builder;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::types::{AsTypeRef, BasicType, BasicTypeEnum, VectorType};
use inkwell::values::{
    AsValueRef, BasicMetadataValueEnum, BasicValue, CallSiteValue, FunctionValue, InstructionOpcode,
    InstructionValue, PointerValue,
};
use llvm_sys::core::{
    LLVMBuildFCmp, LLVMBuildFNeg, LLVMBuildFreeze, LLVMBuildGEP2, LLVMBuildICmp, LLVMBuildSelect,
    LLVMCanValueUseFastMathFlags, LLVMSetFastMathFlags,
};
use llvm_sys::prelude::{LLVMBuilderRef, LLVMValueRef};
use llvm_sys::{LLVMIntPredicate, LLVMRealPredicate};

use super::{ENTRY, Result, Val};
use crate::codegen::Error;
use crate::ir::{Op, Scalar, Type};

const NO_NAME: *const std::ffi::c_char = c"".as_ptr();

pub struct Emitter<'c> {
    pub context: &'c Context,
    pub module: Module<'c>,
    pub builder: Builder<'c>,
    fastmath: bool,
}

impl<'c> Emitter<'c> {
    pub(super) fn new(context: &'c Context, fastmath: bool) -> Self {
        Self { context, module: context.create_module(ENTRY), builder: context.create_builder(), fastmath }
    }

    /// Defines the kernel, and continues in its first block.
    pub fn define_kernel(&self, parameters: &[BasicTypeEnum<'c>]) -> FunctionValue<'c> {
        let parameters: Vec<_> = parameters.iter().map(|&ty| ty.into()).collect();
        let function =
            self.module.add_function(ENTRY, self.context.void_type().fn_type(&parameters, false), None);
        function.add_attribute(AttributeLoc::Function, self.attribute("nounwind", 0));
        self.builder.position_at_end(self.context.append_basic_block(function, ""));
        function
    }

    pub fn attribute(&self, name: &str, value: u64) -> Attribute {
        self.context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), value)
    }

    // Types and constants.

    pub fn ty(&self, ty: impl Into<Type>) -> BasicTypeEnum<'c> {
        let (ty, context) = (ty.into(), self.context);
        let scalar = match ty.scalar {
            Scalar::Bool => context.bool_type().into(),
            Scalar::I8 => context.i8_type().into(),
            Scalar::I16 => context.i16_type().into(),
            Scalar::I32 => context.i32_type().into(),
            Scalar::I64 => context.i64_type().into(),
            Scalar::F32 => context.f32_type().into(),
            Scalar::F64 => context.f64_type().into(),
        };
        vector_of(scalar, ty.lanes.into())
    }

    pub fn constant(&self, ty: impl Into<Type>, bits: u64) -> Val<'c> {
        let ty = ty.into();
        self.lanes(ty, |_| bits)
    }

    /// A constant, from the bits of each lane.
    pub fn lanes(&self, ty: Type, bits: impl Fn(u8) -> u64) -> Val<'c> {
        let int = if ty.scalar.is_float() { Scalar::int(ty.scalar.bytes()) } else { ty.scalar };
        let lane = |lane| {
            let int = self.ty(int).into_int_type().const_int(bits(lane) & int.ones(), false);
            // SAFETY: both belong to this context, and the types have one size. Unlike a float
            // constant made from a double, this keeps a NaN's payload.
            unsafe {
                Val::new(llvm_sys::core::LLVMConstBitCast(
                    int.as_value_ref(),
                    self.ty(ty.scalar).as_type_ref(),
                ))
            }
        };
        if ty.is_vector() {
            VectorType::const_vector(&(0..ty.lanes).map(lane).collect::<Vec<_>>()).into()
        } else {
            lane(0)
        }
    }

    // Instructions.

    pub fn binary(&self, opcode: InstructionOpcode, a: Val<'c>, b: Val<'c>) -> Result<Val<'c>> {
        Ok(self.relaxed(self.builder.build_binop(opcode, a, b, "")?))
    }

    pub fn cast(&self, opcode: InstructionOpcode, value: Val<'c>, to: BasicTypeEnum<'c>) -> Result<Val<'c>> {
        Ok(self.builder.build_cast(opcode, value, to, "")?)
    }

    pub fn compare(&self, predicate: LLVMIntPredicate, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        // SAFETY: see `raw`.
        self.raw(|builder| unsafe {
            LLVMBuildICmp(builder, predicate, a.as_value_ref(), b.as_value_ref(), NO_NAME)
        })
    }

    pub fn compare_floats(&self, predicate: LLVMRealPredicate, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        // SAFETY: see `raw`.
        self.raw(|builder| unsafe {
            LLVMBuildFCmp(builder, predicate, a.as_value_ref(), b.as_value_ref(), NO_NAME)
        })
    }

    pub fn select(&self, cond: Val<'c>, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        // SAFETY: see `raw`.
        self.raw(|builder| unsafe {
            LLVMBuildSelect(builder, cond.as_value_ref(), a.as_value_ref(), b.as_value_ref(), NO_NAME)
        })
    }

    pub fn negate_float(&self, value: Val<'c>) -> Val<'c> {
        // SAFETY: see `raw`.
        self.raw(|builder| unsafe { LLVMBuildFNeg(builder, value.as_value_ref(), NO_NAME) })
    }

    /// Makes poison an arbitrary value.
    pub fn freeze(&self, value: Val<'c>) -> Val<'c> {
        // SAFETY: see `raw`.
        self.raw(|builder| unsafe { LLVMBuildFreeze(builder, value.as_value_ref(), NO_NAME) })
    }

    /// The address `index` elements after `base`, or a vector of them for a vector of indices.
    pub fn offset(&self, element: Scalar, base: Val<'c>, index: Val<'c>) -> Val<'c> {
        let (ty, mut index) = (self.ty(element).as_type_ref(), index.as_value_ref());
        // SAFETY: see `raw`. There is one index.
        self.raw(|builder| unsafe { LLVMBuildGEP2(builder, ty, base.as_value_ref(), &mut index, 1, NO_NAME) })
    }

    /// Loads the `index`th word from `base`.
    pub fn load_word(&self, ty: BasicTypeEnum<'c>, base: PointerValue<'c>, index: usize) -> Result<Val<'c>> {
        let address = self.offset(Scalar::I64, base.into(), self.constant(Scalar::I64, index as u64));
        Ok(self.builder.build_load(ty, address.into_pointer_value(), "")?)
    }

    /// A scalar in every lane of `ty`.
    pub fn splat(&self, scalar: Val<'c>, ty: Type) -> Result<Val<'c>> {
        let (blank, first) = (self.constant(ty, 0), self.constant(Scalar::I32, 0).into_int_value());
        let single = self.builder.build_insert_element(blank.into_vector_value(), scalar, first, "")?;
        self.shuffle(single.into(), blank, ty.lanes, |_| 0)
    }

    /// A vector of bools as the low bits of an i64.
    pub fn mask_bits(&self, mask: Val<'c>) -> Result<Val<'c>> {
        let packed = self.cast(InstructionOpcode::BitCast, mask, self.packed(mask.get_type())?)?;
        self.cast(InstructionOpcode::ZExt, packed, self.ty(Scalar::I64))
    }

    /// The reverse of [`Self::mask_bits`].
    pub fn bits_mask(&self, bits: Val<'c>, ty: BasicTypeEnum<'c>) -> Result<Val<'c>> {
        self.cast(
            InstructionOpcode::BitCast,
            self.cast(InstructionOpcode::Trunc, bits, self.packed(ty)?)?,
            ty,
        )
    }

    /// The integer type with a bit for each lane.
    fn packed(&self, vector: BasicTypeEnum<'c>) -> Result<BasicTypeEnum<'c>> {
        let packed = NonZeroU32::new(lane_count(vector))
            .and_then(|lanes| self.context.custom_width_int_type(lanes).ok());
        packed.map(Into::into).ok_or_else(|| Error("a mask has no lanes".into()))
    }

    /// Picks lanes from two vectors laid end to end.
    pub fn shuffle(&self, a: Val<'c>, b: Val<'c>, lanes: u8, source: impl Fn(u8) -> u64) -> Result<Val<'c>> {
        let sources = self.lanes(Scalar::I32.times(lanes), source).into_vector_value();
        Ok(self
            .builder
            .build_shuffle_vector(a.into_vector_value(), b.into_vector_value(), sources, "")?
            .into())
    }

    /// Calls a function that gives a value, declaring it if need be.
    pub fn call(&self, name: &str, result: BasicTypeEnum<'c>, operands: &[Val<'c>]) -> Result<Val<'c>> {
        let site = self.call_site(name, Some(result), operands)?;
        site.try_as_basic_value().basic().ok_or_else(|| Error(format!("`{name}` gives no value")))
    }

    /// Calls a function whose result depends only on its operands.
    pub fn call_pure(&self, name: &str, result: BasicTypeEnum<'c>, operands: &[Val<'c>]) -> Result<Val<'c>> {
        let value = self.call(name, result, operands)?;
        for attribute in ["memory", "nounwind", "willreturn"] {
            self.module.get_function(name).iter().for_each(|callee| {
                callee.add_attribute(AttributeLoc::Function, self.attribute(attribute, 0))
            });
        }
        Ok(value)
    }

    pub fn call_site(
        &self,
        name: &str,
        result: Option<BasicTypeEnum<'c>>,
        operands: &[Val<'c>],
    ) -> Result<CallSiteValue<'c>> {
        let callee = self.module.get_function(name).unwrap_or_else(|| {
            let parameters: Vec<_> = operands.iter().map(|operand| operand.get_type().into()).collect();
            let ty = result.map_or_else(
                || self.context.void_type().fn_type(&parameters, false),
                |ty| ty.fn_type(&parameters, false),
            );
            self.module.add_function(name, ty, None)
        });
        Ok(self.builder.build_call(
            callee,
            &operands.iter().map(|&operand| operand.into()).collect::<Vec<_>>(),
            "",
        )?)
    }

    /// Calls `llvm.<name>`, whose result has the type of its first operand.
    pub fn intrinsic(&self, name: &str, operands: &[Val<'c>]) -> Result<Val<'c>> {
        let ty = operands[0].get_type();
        Ok(self.relaxed(self.call(&format!("llvm.{name}.{}", mangled(ty)), ty, operands)?))
    }

    /// [`Op::HalfToFloat`] or [`Op::FloatToHalf`], by way of LLVM's own half type.
    pub fn convert_half(&self, op: Op, operand: Val<'c>) -> Result<Val<'c>> {
        let lanes = lane_count(operand.get_type());
        let half = vector_of(self.context.f16_type().into(), lanes);
        let (first, second, to) = if op == Op::HalfToFloat {
            (InstructionOpcode::BitCast, InstructionOpcode::FPExt, Scalar::F32)
        } else {
            (InstructionOpcode::FPTrunc, InstructionOpcode::BitCast, Scalar::I16)
        };
        self.cast(second, self.cast(first, operand, half)?, self.ty(to.times(lanes as u8)))
    }

    // Control flow.

    pub(super) fn new_block(&self) -> BasicBlock<'c> {
        self.context.insert_basic_block_after(self.here(), "")
    }

    /// Continues in `block`, which is placed next so that the layout follows the source.
    pub(super) fn continue_in(&self, block: BasicBlock<'c>) {
        let _ = block.move_after(self.here());
        self.builder.position_at_end(block);
    }

    /// Ends the present block with a jump, and gives that block.
    pub(super) fn jump(&self, to: BasicBlock<'c>) -> Result<BasicBlock<'c>> {
        self.builder.build_unconditional_branch(to)?;
        Ok(self.here())
    }

    pub(super) fn branch(
        &self,
        cond: Val<'c>,
        then: BasicBlock<'c>,
        otherwise: BasicBlock<'c>,
        likely: Option<bool>,
    ) -> Result<()> {
        let branch = self.builder.build_conditional_branch(cond.into_int_value(), then, otherwise)?;
        let Some(likely) = likely else { return Ok(()) };
        let weight = |truth| self.constant(Scalar::I32, if truth == likely { 1 << 20 } else { 1 }).into();
        let weights = [self.context.metadata_string("branch_weights").into(), weight(true), weight(false)];
        self.annotate(branch, "prof", &weights)
    }

    /// Attaches metadata to an instruction.
    pub fn annotate(
        &self,
        instruction: InstructionValue<'c>,
        kind: &str,
        operands: &[BasicMetadataValueEnum<'c>],
    ) -> Result<()> {
        instruction
            .set_metadata(self.context.metadata_node(operands), self.context.get_kind_id(kind))
            .map_err(|error| Error(error.to_string()))
    }

    fn here(&self) -> BasicBlock<'c> {
        self.builder.get_insert_block().expect("the target has defined the kernel")
    }

    /// Wraps what `build` makes. Its contract: the operands belong to this context, and have the
    /// types that the instruction needs, which the IR's verifier has checked.
    fn raw(&self, build: impl FnOnce(LLVMBuilderRef) -> LLVMValueRef) -> Val<'c> {
        // SAFETY: each of LLVM's builders gives a live value of a basic type.
        unsafe { Val::new(build(self.builder.as_mut_ptr())) }
    }

    /// With `fastmath`, lets a float instruction be reordered and approximated. NaN and infinity keep their meaning.
    fn relaxed(&self, value: Val<'c>) -> Val<'c> {
        use llvm_sys::{
            LLVMFastMathAllowContract, LLVMFastMathAllowReassoc, LLVMFastMathAllowReciprocal,
            LLVMFastMathApproxFunc, LLVMFastMathNoSignedZeros,
        };
        let flags = LLVMFastMathAllowContract
            | LLVMFastMathAllowReassoc
            | LLVMFastMathAllowReciprocal
            | LLVMFastMathApproxFunc
            | LLVMFastMathNoSignedZeros;
        // SAFETY: the flags are only set on an instruction that LLVM says can have them.
        unsafe {
            if self.fastmath
                && value.as_instruction_value().is_some()
                && LLVMCanValueUseFastMathFlags(value.as_value_ref()) != 0
            {
                LLVMSetFastMathFlags(value.as_value_ref(), flags);
            }
        }
        value
    }
}

/// A type as it appears in the name of an intrinsic, such as `v16f32`.
pub(super) fn mangled(ty: BasicTypeEnum<'_>) -> String {
    match ty {
        BasicTypeEnum::VectorType(vector) => {
            format!("v{}{}", vector.get_size(), mangled(vector.get_element_type()))
        }
        BasicTypeEnum::PointerType(_) => "p0".into(),
        BasicTypeEnum::FloatType(float) => format!("f{}", float.get_bit_width()),
        other => format!("i{}", other.into_int_type().get_bit_width()),
    }
}

fn lane_count(ty: BasicTypeEnum<'_>) -> u32 {
    if let BasicTypeEnum::VectorType(vector) = ty { vector.get_size() } else { 1 }
}

fn vector_of(scalar: BasicTypeEnum<'_>, lanes: u32) -> BasicTypeEnum<'_> {
    match scalar {
        BasicTypeEnum::FloatType(float) if lanes > 1 => float.vec_type(lanes).into(),
        BasicTypeEnum::IntType(int) if lanes > 1 => int.vec_type(lanes).into(),
        _ => scalar,
    }
}
