//! Conversions between numeric types.

use super::value::{Shape, Ty, Val};
use super::{Result, Typer, hints};
use crate::ir::{MathFn, Op, Scalar, Value};
use crate::{Constant, DType, Kind, ScalarType};

impl Typer<'_> {
    /// The type of a number. Anything else is an error that says `what` must be one.
    pub(super) fn number_type(&self, value: &Val, what: &str) -> Result<ScalarType> {
        value.ty.scalar().ok_or_else(|| {
            let error = self.error(format!("{what} must be a number, but this is {}", value.ty));
            error.help_if(hints::not_a_number(&value.ty))
        })
    }

    /// Converts as a cast or a store does: an integer wraps, and a float that an integer type cannot hold faults.
    pub(super) fn convert(&mut self, value: &Val, to: ScalarType) -> Result<Val> {
        let from = self.number_type(value, &format!("a value that becomes {to}"))?;
        self.require_device_support(to)?;
        let parts = if to == ScalarType::BOOL {
            vec![self.truth(value)?]
        } else if to.is_complex() {
            let [re, im] = self.components(value)?;
            vec![self.real(&re, to.component())?, self.real(&im, to.component())?]
        } else if from.is_complex() {
            let error = self.error(format!("cannot convert {from} to {to}"));
            return Err(error.help("take `.real`, `.imag` or `abs(...)` of it"));
        } else {
            vec![self.real(value, to)?]
        };
        Ok(Val::new(Ty::Number(to), &parts))
    }

    /// [`Self::convert`] to a type that is not complex.
    pub(super) fn scalar(&mut self, value: &Val, to: ScalarType) -> Result<Value> {
        Ok(self.convert(value, to)?.parts[0])
    }

    /// An integer as an i64. A uint64 past that type's limit becomes the limit.
    pub(super) fn integer(&mut self, value: &Val, what: &str) -> Result<Value> {
        let Some(ty) = value.ty.scalar().filter(|ty| ty.is_integer()) else {
            let error = self.error(format!("{what} must be an integer, but this is {}", value.ty));
            let is_float = value.ty.scalar().is_some_and(|ty| ty.kind() == Kind::Float);
            return Err(if is_float {
                error.help("use `//` to divide, or convert it with `int(...)`")
            } else {
                error.help_if(hints::not_a_number(&value.ty))
            });
        };
        let bits = self.scalar(value, ScalarType::INT64)?;
        Ok(if ty == ScalarType::UINT64 { self.b.with_constant(Op::UMin, bits, i64::MAX) } else { bits })
    }

    /// An integer that must be known at compile time.
    pub(super) fn fixed_integer(&mut self, value: &Val, what: &str) -> Result<i64> {
        let bits = self.integer(value, what)?;
        self.b.int(bits).ok_or_else(|| {
            let error = self.error(format!("{what} must be known at compile time"));
            error.help("use a constant, a global, or an argument wrapped in `Literal(...)`")
        })
    }

    pub(super) fn truth(&mut self, value: &Val) -> Result<Value> {
        let known = match &value.ty {
            Ty::Const(Constant::None) => false,
            Ty::Const(Constant::Str(text)) => !text.is_empty(),
            Ty::Const(Constant::Complex(re, im)) => f64::from_bits(*re) != 0.0 || f64::from_bits(*im) != 0.0,
            Ty::Const(constant) => constant.as_float() != Some(0.0),
            Ty::Compound(Shape::Tuple(_), members) => !members.is_empty(),
            _ => return self.nonzero(value),
        };
        Ok(self.b.bool(known))
    }

    /// A number's real and imaginary parts.
    pub(super) fn components(&mut self, value: &Val) -> Result<[Val; 2]> {
        let ty = self.number_type(value, "this")?;
        Ok(match value.ty {
            Ty::Const(Constant::Complex(re, im)) => [re, im].map(|bits| Val::of(Constant::Float(bits))),
            _ if ty.is_complex() => [0, 1].map(|part| Val::number(ty.component(), value.parts[part])),
            _ => [value.clone(), self.convert(&Val::int(0), ty)?],
        })
    }

    pub(super) fn scalar_constant(&mut self, dtype: DType, words: [u64; 2]) -> Result<Val> {
        let ty = ScalarType::Typed(dtype);
        self.require_device_support(ty)?;
        let (machine, ty) = (self.rules().machine(ty), Ty::Number(ty));
        Ok(Val {
            parts: words[..ty.width()].iter().map(|&word| self.b.constant(machine, word)).collect(),
            ty,
        })
    }

    /// The same bits, read as another type of the same size.
    pub(super) fn bit_cast(&mut self, value: &Val, to: DType) -> Result<Val> {
        let from = self.rules().dtype(self.number_type(value, "this")?);
        let plain = |dtype: DType| !matches!(dtype.kind(), Kind::Bool | Kind::Complex);
        if from.size() != to.size() || !plain(from) || !plain(to) {
            let message =
                format!("cannot view {from} as {to}: a bit cast is between integers and floats of one size");
            return Err(self.error(message));
        }
        self.require_device_support(ScalarType::Typed(to))?;
        let bits = self.scalar(value, ScalarType::Typed(from))?;
        Ok(Val::number(ScalarType::Typed(to), self.b.cast(Op::Bitcast, bits, to.stored())))
    }

    pub(super) fn require_device_support(&self, ty: ScalarType) -> Result<()> {
        if self.rules().fp64 || ty.component() != ScalarType::Typed(DType::Float64) {
            return Ok(());
        }
        Err(self.error(format!("this is {ty}, and the device has no float64")).help("use float32"))
    }

    fn nonzero(&mut self, value: &Val) -> Result<Value> {
        let ty = self.number_type(value, "a condition")?;
        if ty == ScalarType::BOOL {
            return Ok(value.parts[0]);
        }
        let mut any = self.b.bool(false);
        for part in
            if ty.is_integer() { value.parts.clone() } else { self.convert(value, ty.arithmetic())?.parts }
        {
            let nonzero = self.b.with_constant(if ty.is_integer() { Op::Ne } else { Op::FNe }, part, 0);
            any = self.b.or(any, nonzero);
        }
        Ok(any)
    }

    /// Converts between real types, the second of which is not bool.
    fn real(&mut self, value: &Val, to: ScalarType) -> Result<Value> {
        let from = self.number_type(value, "this")?;
        let (dtype, machine) = (self.rules().dtype(to), self.rules().machine(to));
        if let Some(constant) = value.as_constant() {
            return self.real_constant(constant, dtype);
        }
        self.require_device_support(from)?;
        let mut bits = value.parts[0];
        if self.rules().dtype(from) == dtype {
            return Ok(bits);
        }
        if from == ScalarType::Typed(DType::Float16) {
            bits = self.b.cast(Op::HalfToFloat, bits, Scalar::F32);
        }
        let extend = if from.is_signed() { Op::SExt } else { Op::ZExt };
        Ok(match (from.is_integer(), to.is_integer()) {
            (true, true) => {
                self.b.cast(if machine < self.b.ty(bits).scalar { Op::Trunc } else { extend }, bits, machine)
            }
            (true, false) => {
                let wide = self.b.cast(extend, bits, Scalar::I64);
                let op = if from == ScalarType::UINT64 { Op::UToF } else { Op::SToF };
                let float =
                    self.b.cast(op, wide, if dtype == DType::Float16 { Scalar::F32 } else { machine });
                self.round_to(float, dtype)
            }
            (false, true) if from == ScalarType::Float && !self.rules().fp64 => {
                let error = self.error(
                    "this Python float becomes an integer, which needs float64, and the device has none",
                );
                return Err(
                    error.help("use integer arithmetic, or accept float32 by casting with `np.float32(...)`")
                );
            }
            (false, true) => self.truncate(bits, dtype),
            (false, false) => self.round_to(bits, dtype),
        })
    }

    fn real_constant(&mut self, constant: &Constant, to: DType) -> Result<Value> {
        let float = constant.as_float().unwrap_or_default();
        if to.kind() == Kind::Float {
            let half = || half::f16::from_f64(float).to_bits().into();
            return Ok(self.b.constant(
                to.stored(),
                if to == DType::Float16 { half() } else { to.stored().float_bits(float) },
            ));
        }
        let (least, most) = to.limits();
        match constant.as_int() {
            Some(int) if (i128::from(i64::MIN)..=u64::MAX.into()).contains(&int) => {
                Ok(self.b.constant(to.stored(), int as u64))
            }
            Some(int) => Err(self.error(format!("the integer {int} does not fit in 64 bits"))),
            None if float.is_finite() && (least..=most).contains(&(float as i128)) => {
                Ok(self.b.constant(to.stored(), float as i128 as u64))
            }
            None => {
                let float = self.b.float(self.rules().float().stored(), float);
                Ok(self.truncate(float, to))
            }
        }
    }

    fn round_to(&mut self, float: Value, to: DType) -> Value {
        let b = &mut self.b;
        if to != DType::Float16 {
            return b.cast(Op::FCast, float, to.stored());
        }
        let mut single = b.cast(Op::FCast, float, Scalar::F32);
        if single != float {
            // Rounding twice could move a value onto a tie. Rounding to odd first cannot.
            let back = b.cast(Op::FCast, single, Scalar::F64);
            let [size, rounded_size] = [float, back].map(|x| b.unary(Op::Math(MathFn::Fabs), x));
            let [grew, inexact] = [b.binary(Op::FLt, size, rounded_size), b.binary(Op::FNe, float, back)];
            let [grew, inexact] = [grew, inexact].map(|flag| b.cast(Op::ZExt, flag, Scalar::I32));
            let bits = b.cast(Op::Bitcast, single, Scalar::I32);
            let truncated = b.binary(Op::Sub, bits, grew);
            let odd = b.or(truncated, inexact);
            single = b.cast(Op::Bitcast, odd, Scalar::F32);
        }
        b.cast(Op::FloatToHalf, single, Scalar::I16)
    }

    fn truncate(&mut self, float: Value, to: DType) -> Value {
        let ty = self.b.ty(float).scalar;
        let (least, most) = to.limits();
        // The integer below the least is the bound if the float type can hold it. If not, no float lies between them.
        let below = ty.float(ty.float_bits((least - 1) as f64));
        let above_least = if below as i128 == least - 1 { Op::FLt } else { Op::FLe };
        let [low, high, zero] = [below, (most + 1) as f64, 0.0].map(|bound| self.b.float(ty, bound));
        let [low, high] = [self.b.binary(above_least, low, float), self.b.binary(Op::FLt, float, high)];
        let fits = self.b.and(low, high);
        let shown = Val::number(
            ScalarType::Typed(if ty == Scalar::F32 { DType::Float32 } else { DType::Float64 }),
            float,
        );
        self.check_conversion(fits, &shown, to);
        let safe = self.b.select(fits, float, zero);
        let op = if matches!(to, DType::UInt32 | DType::UInt64) { Op::FToU } else { Op::FToS };
        let int = self.b.cast(op, safe, to.stored().max(Scalar::I32));
        self.b.cast(Op::Trunc, int, to.stored())
    }
}
