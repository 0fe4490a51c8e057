//! What the lowering needs to know about the host.
//!
//! The entry is `void kernel(const u64 *words, u8 *scratch, Worker *worker)`, as the runtime calls it.

use inkwell::AddressSpace;
use inkwell::attributes::AttributeLoc;
use inkwell::module::Module;
use inkwell::values::{BasicValue, PointerValue};
use jit_core::interface::{Input, LOCAL_ALIGNMENT};
use jit_core::ir::{HostCall, MathFn, Op, Scalar, Scope, Type};
use jit_core::llvm::{Emitter, Entry, Result, Target, Val};
use jit_core::{Cpu, Machine, Variant};

use crate::{Error, Host, vector_function};

impl Host {
    /// `SYCLONE_VECTOR_WIDTH` overrides the cost model's choice of lanes.
    pub fn machine(&self, threads: u64) -> Result<Machine> {
        let forced =
            std::env::var_os("SYCLONE_VECTOR_WIDTH").filter(|width| !width.is_empty()).map(|width| {
                let lanes = width
                    .to_str()
                    .and_then(|width| width.parse().ok())
                    .filter(|lanes| [1, 2, 4, 8, 16].contains(lanes));
                lanes.ok_or_else(|| {
                    Error(format!("SYCLONE_VECTOR_WIDTH must be 1, 2, 4, 8 or 16, but it is {width:?}"))
                })
            });
        Ok(Machine::Cpu(Cpu {
            lanes: (self.vector_bytes / 4) as u8,
            threads,
            forced_lanes: forced.transpose()?,
        }))
    }

    /// Applies `function` to `count` lanes from `first` on, with the widest routine that the C library has.
    fn math_lanes<'c>(
        &self,
        e: &Emitter<'c>,
        function: MathFn,
        operands: &[Val<'c>],
        first: u8,
        count: u8,
    ) -> Result<Vec<Val<'c>>> {
        let element = operands[0].get_type().into_vector_type().get_element_type();
        let bits = element.into_float_type().get_bit_width();
        let lane = |vector: Val<'c>, lane: u8| {
            e.builder.build_extract_element(
                vector.into_vector_value(),
                e.constant(Scalar::I32, lane.into()).into_int_value(),
                "",
            )
        };
        if count == 1 {
            let operands: Vec<_> =
                operands.iter().map(|&operand| lane(operand, first)).collect::<Result<_, _>>()?;
            return Ok(vec![self.math(e, function, &operands)?]);
        }
        let Some(symbol) = vector_function(function.name(), bits, count.into()) else {
            let halves = [first, first + count / 2]
                .map(|first| self.math_lanes(e, function, operands, first, count / 2));
            return Ok(halves.into_iter().collect::<Result<Vec<_>>>()?.concat());
        };
        let part = |&operand: &Val<'c>| e.shuffle(operand, operand, count, |lane| (first + lane).into());
        let operands: Vec<_> = operands.iter().map(part).collect::<Result<_>>()?;
        let result = e.call_pure(&symbol, operands[0].get_type(), &operands)?;
        (0..count).map(|index| Ok(lane(result, index)?)).collect()
    }
}

impl Target for Host {
    fn configure(&self, module: &Module<'_>) -> Result<()> {
        self.generator().configure(module)
    }

    fn enter<'c>(&self, e: &Emitter<'c>, variant: &Variant) -> Result<Entry<'c>> {
        let pointer = e.context.ptr_type(AddressSpace::default()).into();
        let function = e.define_kernel(&[pointer; 3]);
        let interface = &variant.interface;
        let readable = 8 * (interface.word_count + interface.sized().count()) as u64;
        let attributes = [
            (0, "noalias", 0),
            (0, "readonly", 0),
            (0, "dereferenceable", readable),
            (1, "noalias", 0),
            (1, "align", LOCAL_ALIGNMENT),
        ];
        for (position, name, value) in attributes {
            function.add_attribute(AttributeLoc::Param(position), e.attribute(name, value));
        }
        let mut entry = Entry { function, leaves: Default::default(), memories: Default::default() };
        let (words, scratch) = (parameter(&entry, 0), parameter(&entry, 1));
        let word = |ty, index: usize| {
            let value = e.load_word(ty, words, index)?;
            // The register allocator may then load it again rather than spill it.
            value.as_instruction_value().map(|load| e.annotate(load, "invariant.load", &[])).transpose()?;
            Ok::<_, Error>(value)
        };
        let in_scratch = |offset| e.offset(Scalar::I8, scratch.into(), offset).into_pointer_value();
        for (mem, offset) in interface.fixed_offsets() {
            entry.memories.insert(mem, in_scratch(e.constant(Scalar::I64, offset)));
        }
        for (index, (mem, _)) in (interface.word_count..).zip(interface.sized()) {
            entry.memories.insert(mem, in_scratch(word(e.ty(Scalar::I64), index)?));
        }
        for &input in &interface.inputs {
            match input {
                Input::Word(index) => {
                    entry.leaves.insert(Op::Word(index), word(e.ty(Scalar::I64), index as usize)?);
                }
                Input::Global { word: index, mem, .. } => {
                    entry.memories.insert(mem, word(pointer, index as usize)?.into_pointer_value());
                }
                Input::Local { .. } => {}
            }
        }
        Ok(entry)
    }

    fn math<'c>(&self, e: &Emitter<'c>, function: MathFn, operands: &[Val<'c>]) -> Result<Val<'c>> {
        let Val::VectorValue(mut result) = operands[0] else {
            let suffix = if operands[0].get_type() == e.ty(Scalar::F32) { "f" } else { "" };
            return e.call_pure(&format!("{}{suffix}", function.name()), operands[0].get_type(), operands);
        };
        // LLVM turns these inserts back into whole vectors.
        for (lane, value) in
            (0..).zip(self.math_lanes(e, function, operands, 0, result.get_type().get_size() as u8)?)
        {
            result = e.builder.build_insert_element(
                result,
                value,
                e.constant(Scalar::I32, lane).into_int_value(),
                "",
            )?;
        }
        Ok(result.into())
    }

    fn barrier(&self, _: &Emitter<'_>, _: Scope) -> Result<()> {
        Err(Error("a barrier reached the CPU's code".into()))
    }

    /// One thread runs a whole group.
    fn scope_name(&self, scope: Scope) -> &'static str {
        if scope <= Scope::WorkGroup { "singlethread" } else { "" }
    }

    fn host<'c>(&self, e: &Emitter<'c>, entry: &Entry<'c>, call: HostCall) -> Result<Val<'c>> {
        let worker = parameter(entry, 2);
        // The fields of the runtime's `Worker`, in words.
        let field = match call {
            HostCall::Begin => return e.load_word(e.ty(Scalar::I64), worker, 0),
            HostCall::End => return e.load_word(e.ty(Scalar::I64), worker, 1),
            HostCall::Next => 2,
            HostCall::Poll => 3,
        };
        let callee = e.load_word(worker.get_type().into(), worker, field)?.into_pointer_value();
        let ty = e.context.i32_type().fn_type(&[worker.get_type().into()], false);
        let answer = e
            .builder
            .build_indirect_call(ty, callee, &[worker.into()], "")?
            .try_as_basic_value()
            .unwrap_basic();
        e.cast(inkwell::values::InstructionOpcode::Trunc, answer, e.ty(Scalar::Bool))
    }

    /// With AVX-512, LLVM 22 merges a truncation into a masked store. If it then sees that only one
    /// lane is on, it stores that lane at its old width, past the element. An empty piece of
    /// assembly code hides the mask from it.
    fn store_mask<'c>(&self, e: &Emitter<'c>, mask: Val<'c>, ty: Scalar) -> Result<Val<'c>> {
        if !self.has_masks || ty >= Scalar::I64 {
            return Ok(mask);
        }
        let signature = e.context.i64_type().fn_type(&[e.context.i64_type().into()], false);
        let identity =
            e.context.create_inline_asm(signature, String::new(), "=r,0".into(), false, false, None, false);
        let call = e.builder.build_indirect_call(signature, identity, &[e.mask_bits(mask)?.into()], "")?;
        ["memory", "nounwind", "willreturn"]
            .iter()
            .for_each(|name| call.add_attribute(AttributeLoc::Function, e.attribute(name, 0)));
        e.bits_mask(call.try_as_basic_value().unwrap_basic(), mask.get_type())
    }

    fn permutes(&self, ty: Type) -> bool {
        self.has_masks && matches!((ty.scalar.bytes(), ty.lanes), (1 | 4, 16) | (8, 8))
    }

    fn permute<'c>(&self, e: &Emitter<'c>, vector: Val<'c>, sources: Val<'c>) -> Result<Val<'c>> {
        let name =
            match vector.get_type().into_vector_type().get_element_type().into_int_type().get_bit_width() {
                8 => "llvm.x86.ssse3.pshuf.b.128",
                32 => "llvm.x86.avx512.permvar.si.512",
                _ => "llvm.x86.avx512.permvar.di.512",
            };
        e.call(name, vector.get_type(), &[vector, sources])
    }

    fn has_avx512(&self) -> bool {
        self.has_masks
    }

    /// Before AVX-512 only 32- and 64-bit elements can be masked, and AMD's masked stores are slow.
    fn masking_is_slow(&self, bytes: usize, stores: bool) -> bool {
        !self.has_masks && (stores || bytes < 4 || !self.has_feature("avx"))
    }
}

fn parameter<'c>(entry: &Entry<'c>, position: usize) -> PointerValue<'c> {
    entry.function.get_params()[position].into_pointer_value()
}
