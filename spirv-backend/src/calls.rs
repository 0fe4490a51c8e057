//! Calls: to the module's own functions, to LLVM's intrinsics, and to these declarations.
//!
//! | Declaration | Meaning |
//! |---|---|
//! | `i64 @__spirv_BuiltIn<name>(i32 dimension)` | `GlobalInvocationId`, `LocalInvocationId` or `WorkgroupId` |
//! | `void @__spirv_ControlBarrier(i32, i32, i32)` | Execution scope, memory scope and semantics |
//! | `@__spirv_ocl_<name>_f32`, `_f64` | That function of OpenCL.std |
//! | `float @__syclone_half_to_float(i16)` | Exact |
//! | `i16 @__syclone_float_to_half(float)` | Rounds to nearest, ties to even |

use rspirv::dr::Operand;
use rspirv::grammar::OPENCL_STD_100_INSTRUCTION_TABLE;
use rspirv::spirv::{BuiltIn, Op, OpenclStd100Op, StorageClass, Word};

use crate::function::{Body, ids};
use crate::input::{Function, Type, Value};
use crate::{Error, unsupported};

impl<'m> Body<'_, 'm> {
    pub fn call(
        &mut self,
        callee: Function<'m>,
        arguments: &[Value<'m>],
        ty: Type,
    ) -> Result<Option<Word>, Error> {
        let operands = self.values(arguments)?;
        if callee.entry().is_some() {
            let callee = self.output.function_id(callee);
            return Ok(Some(self.op(Op::FunctionCall, ty, &[&[callee], &operands[..]].concat())));
        }
        let name = callee.name();
        let result = match (name.as_str(), &operands[..]) {
            ("__spirv_ControlBarrier", [_, _, _]) => {
                self.effect(Op::ControlBarrier, ids(&operands));
                return Ok(None);
            }
            ("__spirv_BuiltInGlobalInvocationId", [_]) => self.id(BuiltIn::GlobalInvocationId, arguments[0]),
            ("__spirv_BuiltInLocalInvocationId", [_]) => self.id(BuiltIn::LocalInvocationId, arguments[0]),
            ("__spirv_BuiltInWorkgroupId", [_]) => self.id(BuiltIn::WorkgroupId, arguments[0]),
            ("__syclone_half_to_float", &[bits]) => Some(self.half_to_float(bits)),
            ("__syclone_float_to_half", &[value]) => Some(self.float_to_half(value)),
            _ => match name.strip_prefix("llvm.").and_then(|name| name.rsplit_once('.')) {
                Some((intrinsic, _overload)) if ty != Type::Bool => self.intrinsic(intrinsic, ty, &operands),
                _ => opencl_function(&name).map(|function| self.extended(function, ty, ids(&operands))),
            },
        };
        result.map(Some).ok_or_else(|| unsupported(format_args!("this call of `{name}`")))
    }

    pub fn opencl(&mut self, function: OpenclStd100Op, ty: Type, operands: &[Word]) -> Word {
        self.extended(function as Word, ty, ids(operands))
    }

    fn extended(&mut self, function: Word, ty: Type, operands: Vec<Operand>) -> Word {
        let head = [Operand::IdRef(self.output.opencl()), Operand::LiteralExtInstInteger(function)];
        let ty = self.output.ty(ty);
        self.emit(Op::ExtInst, ty, head.into_iter().chain(operands).collect())
    }

    fn intrinsic(&mut self, name: &str, ty: Type, operands: &[Word]) -> Option<Word> {
        use OpenclStd100Op as Cl;
        // A driver's analyses see through a comparison, but not through a call to its library.
        let mut choose = |comparison, pair: [Word; 2], options: [Word; 2]| {
            let first = self.op(comparison, Type::Bool, &pair);
            Some(self.op(Op::Select, ty, &[first, options[0], options[1]]))
        };
        let (function, arity) = match (name, operands) {
            ("smin", &[a, b]) => return choose(Op::SLessThan, [a, b], [a, b]),
            ("smax", &[a, b]) => return choose(Op::SLessThan, [a, b], [b, a]),
            ("umin", &[a, b]) => return choose(Op::ULessThan, [a, b], [a, b]),
            ("umax", &[a, b]) => return choose(Op::ULessThan, [a, b], [b, a]),
            ("abs", _) => (Cl::s_abs, 1),
            ("sadd.sat", _) => (Cl::s_add_sat, 2),
            ("ctpop", _) => (Cl::popcount, 1),
            ("ctlz", _) => (Cl::clz, 1),
            ("cttz", _) => (Cl::ctz, 1),
            // OpenCL's `mad` may lose any amount of accuracy.
            ("fma" | "fmuladd", _) => (Cl::fma, 3),
            ("sqrt", _) => (Cl::sqrt, 1),
            ("fabs", _) => (Cl::fabs, 1),
            ("floor", _) => (Cl::floor, 1),
            ("ceil", _) => (Cl::ceil, 1),
            ("trunc", _) => (Cl::trunc, 1),
            ("roundeven", _) => (Cl::rint, 1),
            ("copysign", _) => (Cl::copysign, 2),
            _ => return None,
        };
        Some(self.opencl(function, ty, operands.get(..arity)?))
    }

    fn id(&mut self, built_in: BuiltIn, dimension: Value<'m>) -> Option<Word> {
        let dimension = dimension.integer().filter(|&dimension| dimension < 3)?;
        let (variable, vector) = self.output.built_in(built_in);
        let all = self.emit(Op::Load, vector, ids(&[variable]));
        let (ty, index) = (self.output.ty(Type::Int(64)), Operand::LiteralBit32(dimension as u32));
        Some(self.emit(Op::CompositeExtract, ty, vec![Operand::IdRef(all), index]))
    }

    fn half_to_float(&mut self, bits: Word) -> Word {
        let (slot, half, zero) = self.half_slot();
        self.effect(Op::Store, ids(&[slot, bits]));
        self.opencl(OpenclStd100Op::vload_half, Type::Float(32), &[zero, half])
    }

    fn float_to_half(&mut self, value: Word) -> Word {
        let (slot, half, zero) = self.half_slot();
        // This uses the default rounding mode, which OpenCL fixes at ties to even.
        self.opencl(OpenclStd100Op::vstore_half, Type::Void, &[value, zero, half]);
        self.op(Op::Load, Type::Int(16), &[slot])
    }

    /// Every device can convert a half that is in memory. Returns a private 16-bit variable, a pointer
    /// to it as a half, and the offset 0.
    fn half_slot(&mut self) -> (Word, Word, Word) {
        let [bits, half] =
            [Type::Int(16), Type::Float(16)].map(|ty| self.output.pointer(StorageClass::Function, ty));
        let slot = self.variable(bits);
        (slot, self.emit(Op::Bitcast, half, ids(&[slot])), self.output.constant(Type::Int(64), 0))
    }
}

fn opencl_function(symbol: &str) -> Option<Word> {
    let (name, "f32" | "f64") = symbol.strip_prefix("__spirv_ocl_")?.rsplit_once('_')? else {
        return None;
    };
    OPENCL_STD_100_INSTRUCTION_TABLE
        .iter()
        .find(|entry| entry.opname == name)
        .map(|entry| entry.opcode.into())
}
