//! The functions of `math`, `numpy` and `operator` that are single operations. The rest are
//! library routines, written in the kernel language.

use super::calls::Arguments;
use super::compare::Extreme;
use super::promotion::promote;
use super::value::Val;
use super::{Result, Typer, counted, folding};
use crate::ir::{MathFn, Op, Scalar};
use crate::syntax::{BinaryOp, CompareOp, LogicalOp, UnaryOp};
use crate::{Constant, ScalarType};

impl Typer<'_> {
    /// Calls `module.name`, unless it is left to the library.
    pub(super) fn numeric_builtin(
        &mut self,
        module: &str,
        name: &str,
        operands: &[Val],
    ) -> Result<Option<Val>> {
        let numpy = module == "numpy";
        if numpy || module == "operator" {
            if let Some(result) = self.operator_function(name, operands)? {
                return Ok(Some(result));
            }
        } else if module != "math" {
            return Ok(None);
        }
        let c_name = match (numpy, name.strip_prefix("arc")) {
            (true, Some(rest)) => format!("a{rest}"),
            (false, _) if name == "gamma" => "tgamma".into(),
            _ => name.into(),
        };
        let function = c_name.parse::<MathFn>().ok();
        let mut types = Vec::new();
        if function.is_some()
            || matches!(name, "isnan" | "isinf" | "isfinite" | "signbit" | "minimum" | "maximum")
        {
            let what = format!("an argument of `{module}.{name}`");
            types = operands.iter().map(|operand| self.number_type(operand, &what)).collect::<Result<_>>()?;
        }
        if types.iter().any(|ty| ty.is_complex()) {
            if !numpy {
                return Err(self
                    .error(format!("`{module}.{name}` cannot take a complex number"))
                    .help("use `cmath`"));
            }
            let args = Arguments { positional: operands.into(), keywords: Vec::new() };
            return self
                .call_named_routine(&[&format!("cmath.{c_name}"), &format!("numpy.{name}")], args)
                .map(Some);
        }
        let integers = types.iter().all(|ty| ty.is_integer());
        Ok(Some(match (name, function, operands) {
            ("floor" | "ceil" | "trunc", Some(function), [x]) if !numpy => self.rounded(function, x)?,
            ("floor" | "ceil" | "trunc", _, [x]) if integers => x.clone(),
            ("fmod", _, [x, y]) if numpy && integers => self.truncated_remainder(x, y)?,
            ("log", _, [x, base]) if !numpy => {
                let ty = promote(types[0], types[1]).floating();
                let [x, base] = [x, base]
                    .map(|operand| self.convert(operand, ty).map(|value| self.folded(value, [operand])));
                let (x, base) = (self.math(MathFn::Log, &[x?])?, self.math(MathFn::Log, &[base?])?);
                self.binary(BinaryOp::Div, &x, &base)?
            }
            // glibc's result can be 3 ulps out.
            ("cbrt", _, [x]) => {
                let estimate = self.math(MathFn::Cbrt, operands)?;
                self.routine("refine_cbrt", types[0].floating(), &[x, &estimate])?
            }
            ("hypot", _, _) if operands.len() != 2 => return Ok(None),
            (_, Some(function), _) if operands.len() == function.arity() => self.math(function, operands)?,
            (_, Some(function), _) => {
                let (wanted, given) = (function.arity(), operands.len());
                return Err(self.error(format!(
                    "`{module}.{name}` takes {}, but is given {given}",
                    counted(wanted, "argument")
                )));
            }
            ("isnan" | "isinf" | "isfinite" | "signbit", _, [x]) => {
                self.classify(name, x, types[0].floating())?
            }
            ("minimum", _, [a, b]) => self.propagating(Extreme::Min, a, b)?,
            ("maximum", _, [a, b]) => self.propagating(Extreme::Max, a, b)?,
            _ => return Ok(None),
        }))
    }

    /// A function of real numbers, in their common float type.
    pub(super) fn math(&mut self, function: MathFn, operands: &[Val]) -> Result<Val> {
        if let Some(constant) = folding::math(function, operands) {
            return Ok(constant);
        }
        let ty = operands.iter().filter_map(|operand| operand.ty.scalar()).fold(ScalarType::Float, promote);
        let values: Vec<_> =
            operands.iter().map(|operand| self.scalar(operand, ty)).collect::<Result<_>>()?;
        let result = Val::number(ty, self.b.emit(Op::Math(function), &values, self.rules().machine(ty)));
        Ok(self.folded(result, operands))
    }

    /// Rounds to an int64.
    pub(super) fn rounded(&mut self, function: MathFn, x: &Val) -> Result<Val> {
        let ty = self.number_type(x, "what is rounded")?;
        let whole = if ty.is_integer() || ty.is_complex() {
            x.clone()
        } else {
            self.math(function, std::slice::from_ref(x))?
        };
        self.convert(&whole, ScalarType::INT64)
    }

    pub(super) fn abs(&mut self, x: &Val) -> Result<Val> {
        let ty = self.number_type(x, "the argument of `abs`")?;
        if let Some(int) = x.python_int() {
            return Ok(Val::of(Constant::Int(int.wrapping_abs())));
        }
        if ty.is_complex() {
            let parts = self.components(x)?;
            return self.math(MathFn::Hypot, &parts);
        }
        if !ty.is_integer() {
            return self.math(MathFn::Fabs, std::slice::from_ref(x));
        }
        let mut size = self.convert(x, ty.arithmetic())?;
        if ty.is_signed() {
            let negated = self.b.negate(size.parts[0]);
            size.parts[0] = self.b.binary(Op::SMax, size.parts[0], negated);
        }
        Ok(size)
    }

    /// NumPy's and `operator`'s names for the operators.
    fn operator_function(&mut self, name: &str, operands: &[Val]) -> Result<Option<Val>> {
        let binary = match name {
            "add" => Some(BinaryOp::Add),
            "subtract" | "sub" => Some(BinaryOp::Sub),
            "multiply" | "mul" => Some(BinaryOp::Mul),
            "divide" | "true_divide" | "truediv" => Some(BinaryOp::Div),
            "floor_divide" | "floordiv" => Some(BinaryOp::FloorDiv),
            "remainder" | "mod" => Some(BinaryOp::Mod),
            "power" | "pow" => Some(BinaryOp::Pow),
            "left_shift" | "bitwise_left_shift" | "lshift" => Some(BinaryOp::Shl),
            "right_shift" | "bitwise_right_shift" | "rshift" => Some(BinaryOp::Shr),
            "bitwise_and" | "and_" => Some(BinaryOp::And),
            "bitwise_or" | "or_" => Some(BinaryOp::Or),
            "bitwise_xor" | "xor" => Some(BinaryOp::Xor),
            _ => None,
        };
        let comparison = match name {
            "equal" | "eq" => Some(CompareOp::Eq),
            "not_equal" | "ne" => Some(CompareOp::Ne),
            "less" | "lt" => Some(CompareOp::Lt),
            "less_equal" | "le" => Some(CompareOp::Le),
            "greater" | "gt" => Some(CompareOp::Gt),
            "greater_equal" | "ge" => Some(CompareOp::Ge),
            _ => None,
        };
        Ok(Some(match (name, binary, comparison, operands) {
            (_, Some(op), _, [a, b]) => self.binary(op, a, b)?,
            (_, _, Some(op), [a, b]) => self.compare(op, a, b).map(|holds| self.boolean(holds))?,
            (_, Some(_), _, _) | (_, _, Some(_), _) => {
                return Err(
                    self.error(format!("`{name}` takes 2 arguments, but is given {}", operands.len()))
                );
            }
            ("negative" | "neg", _, _, [x]) => self.unary(UnaryOp::Minus, x)?,
            ("positive" | "pos", _, _, [x]) => self.unary(UnaryOp::Plus, x)?,
            ("invert" | "bitwise_not" | "bitwise_invert", _, _, [x]) => self.unary(UnaryOp::Invert, x)?,
            ("logical_not" | "not_", _, _, [x]) => self.unary(UnaryOp::Not, x)?,
            ("abs" | "absolute", _, _, [x]) => self.abs(x)?,
            ("conj" | "conjugate", _, _, [x]) => self.conjugate(x)?,
            ("logical_and", _, _, [_, _]) => self.all_or_any(LogicalOp::And, operands)?,
            ("logical_or", _, _, [_, _]) => self.all_or_any(LogicalOp::Or, operands)?,
            ("logical_xor", _, _, [a, b]) => {
                let (a, b) = (self.truth(a)?, self.truth(b)?);
                let differ = self.b.binary(Op::Xor, a, b);
                self.boolean(differ)
            }
            _ => return Ok(None),
        }))
    }

    fn classify(&mut self, test: &str, x: &Val, ty: ScalarType) -> Result<Val> {
        let x = self.scalar(x, ty)?;
        let (b, machine) = (&mut self.b, self.context.rules.machine(ty));
        let (size, infinity) = (b.unary(Op::Math(MathFn::Fabs), x), b.float(machine, f64::INFINITY));
        let holds = match test {
            "isnan" => b.binary(Op::FNe, x, x),
            "isinf" => b.binary(Op::FEq, size, infinity),
            "isfinite" => b.binary(Op::FLt, size, infinity),
            _ => {
                let bits = b.cast(Op::Bitcast, x, Scalar::int(machine.bytes()));
                b.with_constant(Op::SLt, bits, 0)
            }
        };
        Ok(self.boolean(holds))
    }

    /// NumPy's minimum or maximum, which is NaN if either operand is.
    fn propagating(&mut self, which: Extreme, a: &Val, b: &Val) -> Result<Val> {
        let mut best = self.extreme(which, &[a.clone(), b.clone()])?;
        let ty = self.number_type(&best, "this")?;
        if !ty.is_integer() {
            let (kept, second) = (self.scalar(&best, ty)?, self.scalar(b, ty)?);
            let is_nan = self.b.binary(Op::FNe, second, second);
            best = Val::number(ty, self.b.select(is_nan, second, kept));
        }
        Ok(self.folded(best, [a, b]))
    }

    /// C's remainder of integers, which has the sign of `x`.
    fn truncated_remainder(&mut self, x: &Val, y: &Val) -> Result<Val> {
        let floored = self.binary(BinaryOp::Mod, x, y)?;
        let ty = self.number_type(&floored, "this")?;
        if !ty.is_signed() {
            return Ok(floored);
        }
        let [floored, x, y] = [self.scalar(&floored, ty)?, self.scalar(x, ty)?, self.scalar(y, ty)?];
        let b = &mut self.b;
        let signs = b.binary(Op::Xor, x, y);
        let (opposed, inexact) = (b.with_constant(Op::SLt, signs, 0), b.with_constant(Op::Ne, floored, 0));
        let (moved, back) = (b.and(opposed, inexact), b.binary(Op::Sub, floored, y));
        Ok(Val::number(ty, b.select(moved, back, floored)))
    }
}
