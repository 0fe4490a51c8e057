//! Adds the two things that a kernel does with its stream's counters, where the `cuda` driver has put
//! a count of finished blocks and then the ticket of the last launch that faulted.

use inkwell::attributes::AttributeLoc;
use inkwell::builder::Builder;
use inkwell::module::Module;
use inkwell::types::{BasicMetadataTypeEnum, FunctionType};
use inkwell::values::{
    AsValueRef, BasicMetadataValueEnum, BasicValueEnum, CallSiteValue, FunctionValue, InstructionOpcode,
    InstructionValue,
};
use jit_core::codegen::Error;
use jit_core::llvm::ENTRY;
use llvm_sys::core::*;

use crate::instructions;

/// A kernel ends with these parameters: the counters' address, its ticket, and the host's word or 0.
pub const PARAMETERS: usize = 3;
/// The attribute of a kernel that is to write its ticket to the host's word when it is over.
pub const SIGNALS: &str = "syclone-signals";
/// The name of the parameter that is the status block.
pub const STATUS: &str = "status";

/// The last block to arrive signals. The barrier and the fences put every thread's writes before that.
const SIGNAL: &str = "{
	.reg .pred %skip;
	.reg .b32 %a, %b, %last;
	setp.eq.u64 %skip, $2, 0;
	@%skip bra $$SIGNALLED;
	barrier.sync 0;
	mov.u32 %a, %tid.x; mov.u32 %b, %tid.y; or.b32 %a, %a, %b; mov.u32 %b, %tid.z; or.b32 %a, %a, %b;
	setp.ne.u32 %skip, %a, 0;
	@%skip bra $$SIGNALLED;
	mov.u32 %a, %nctaid.x; mov.u32 %b, %nctaid.y; mul.lo.u32 %a, %a, %b; mov.u32 %b, %nctaid.z;
	mad.lo.s32 %last, %a, %b, -1;
	setp.eq.u32 %skip, %last, 0;
	@%skip bra $$ALL_ARRIVED;
	fence.acq_rel.gpu;
	atom.relaxed.gpu.global.inc.u32 %a, [$0], %last;
	setp.ne.u32 %skip, %a, %last;
	@%skip bra $$SIGNALLED;
$$ALL_ARRIVED:
	fence.acq_rel.sys;
	st.relaxed.sys.global.u64 [$2], $1;
$$SIGNALLED:
	}";

/// Gives 0 to the first thread of a launch that asks, and 1 to the rest.
const GATE: &str = "{
	.reg .pred %open;
	.reg .b64 %seen;
	ld.relaxed.gpu.global.b64 %seen, [$1+8];
	setp.ne.b64 %open, %seen, $2;
	@%open atom.relaxed.gpu.global.exch.b64 %seen, [$1+8], $2;
	setp.ne.b64 %open, %seen, $2;
	selp.b32 $0, 0, 1, %open;
	}";

/// Makes the threads that fault look at the GPU's memory, in place of the stop word, to learn whether
/// another was first. All that are running would find that word clear, and queue on the bus to claim it.
pub fn gate_faults(module: &Module) -> Result<(), Error> {
    let (context, kernel) = (module.get_context(), kernel(module)?);
    let is_status = |parameter: &BasicValueEnum| parameter.get_name().to_bytes() == STATUS.as_bytes();
    let Some(status) = kernel.get_param_iter().find(is_status) else { return Ok(()) };
    // SAFETY: the context is alive, and the name's length is given with it.
    let block = unsafe { LLVMGetSyncScopeID(context.raw(), c"block".as_ptr(), c"block".count_bytes()) };
    // SAFETY: a load's first operand is its address, and so is that of an offset.
    let is_look = |load: &InstructionValue| unsafe {
        let (load, mut address) = (load.as_value_ref(), LLVMGetOperand(load.as_value_ref(), 0));
        while !LLVMIsAGetElementPtrInst(address).is_null() {
            address = LLVMGetOperand(address, 0);
        }
        address == status.as_value_ref() && LLVMIsAtomic(load) != 0 && LLVMGetAtomicSyncScopeID(load) == block
    };
    let (builder, [counters, ticket, _]) = (context.create_builder(), parameters(kernel));
    let ty = context.i32_type().fn_type(&[BasicMetadataTypeEnum::from(context.i64_type()); 2], false);
    for look in instructions(module, InstructionOpcode::Load).into_iter().filter(is_look) {
        builder.position_before(&look);
        let seen = assembly(&builder, ty, GATE, "=r,l,l", &[counters, ticket])?;
        // SAFETY: both are values of type i32.
        unsafe { LLVMReplaceAllUsesWith(look.as_value_ref(), seen.as_value_ref()) };
        look.erase_from_basic_block();
    }
    Ok(())
}

/// Sends every thread through [`SIGNAL`] on its way out, if the kernel is marked for that.
pub fn signal_end(module: &Module) -> Result<(), Error> {
    let (context, kernel) = (module.get_context(), kernel(module)?);
    if kernel.get_string_attribute(AttributeLoc::Function, SIGNALS).is_none() {
        return Ok(());
    }
    let (builder, end) = (context.create_builder(), context.append_basic_block(kernel, ""));
    for exit in kernel.get_basic_block_iter().filter_map(|block| block.get_terminator()) {
        if exit.get_opcode() == InstructionOpcode::Return {
            builder.position_before(&exit);
            builder.build_unconditional_branch(end)?;
            exit.erase_from_basic_block();
        }
    }
    builder.position_at_end(end);
    let ty = context.void_type().fn_type(&[BasicMetadataTypeEnum::from(context.i64_type()); 3], false);
    assembly(&builder, ty, SIGNAL, "l,l,l,~{memory}", &parameters(kernel))?;
    Ok(builder.build_return(None).map(drop)?)
}

fn kernel<'c>(module: &Module<'c>) -> Result<FunctionValue<'c>, Error> {
    module.get_function(ENTRY).ok_or_else(|| Error("the module has no kernel".into()))
}

fn parameters(kernel: FunctionValue<'_>) -> [BasicMetadataValueEnum<'_>; PARAMETERS] {
    let all = kernel.get_params();
    std::array::from_fn(|number| all[all.len() - PARAMETERS + number].into())
}

fn assembly<'c>(
    builder: &Builder<'c>,
    ty: FunctionType<'c>,
    text: &str,
    constraints: &str,
    operands: &[BasicMetadataValueEnum<'c>],
) -> Result<CallSiteValue<'c>, Error> {
    let code =
        ty.get_context().create_inline_asm(ty, text.into(), constraints.into(), true, false, None, false);
    Ok(builder.build_indirect_call(ty, code, operands, "")?)
}
