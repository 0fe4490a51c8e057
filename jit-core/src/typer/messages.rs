//! What a kernel says at run time: checks, `assert`, `raise`, `print` and f-strings.

use super::calls::Arguments;
use super::value::{Shape, Ty, Val};
use super::{Result, Typer};
use crate::ir::{Effect, Op, Party, Scalar, SiteId, Value};
use crate::status::{FAULT_VALUES, Segment, Shown, Site};
use crate::syntax::{Expr, FormatPart};
use crate::{Constant, DType, ExceptionClass, Kind, ScalarType};

/// The conversion for a value outside an f-string. `format` would show a float32 with float64's digits.
const AS_STR: Option<char> = Some('s');

/// A message, and the numbers that fill it in.
#[derive(Default)]
struct Message {
    segments: Vec<Segment>,
    numbers: Vec<Val>,
}

impl Typer<'_> {
    /// Faults with a builtin exception unless `ok`. Each `{}` in `message` shows one of `numbers`.
    pub(super) fn check(&mut self, ok: Value, class: &str, message: &str, numbers: &[Val]) {
        let (mut text, mut pieces) = (Message::default(), message.splitn(numbers.len() + 1, "{}"));
        text.text(pieces.next().unwrap_or_default());
        for (number, piece) in numbers.iter().zip(pieces) {
            text.show(number, AS_STR, "");
            text.text(piece);
        }
        self.fault_unless(ok, builtin(class), text);
    }

    /// Faults unless `ok`, because `float` does not fit the integer type `to`.
    pub(super) fn check_conversion(&mut self, ok: Value, float: &Val, to: DType) {
        let sites = self.sites.len();
        self.check(
            ok,
            "OverflowError",
            &format!("cannot convert the float {{}} to {to}"),
            std::slice::from_ref(float),
        );
        self.sites[sites..].iter_mut().for_each(|site| site.if_nan = Some(builtin("ValueError")));
    }

    /// The site that reports a meeting `place` which only part of the party reaches.
    pub(super) fn barrier_site(&mut self, party: Party, place: &str) -> SiteId {
        let message = vec![Segment::Text(format!("only part of the {party} reached this {place}"))];
        self.site(Some(builtin("BarrierError")), message)
    }

    pub(super) fn assert(&mut self, test: &Expr, message: Option<&Expr>) -> Result<()> {
        let ok = self.test(test)?;
        let Some(message) = message else {
            self.check(ok, "AssertionError", "the assertion failed", &[]);
            self.reachable &= self.b.truth(ok) != Some(false);
            return Ok(());
        };
        let side = |typer: &mut Self, holds: bool| {
            if !holds {
                let message = typer.expression(message)?;
                typer.raise(&Val::compound(Shape::Exception(builtin("AssertionError")), [message]))?;
            }
            Ok(None)
        };
        self.branch(ok, super::MergeKind::After, side).map(drop)
    }

    pub(super) fn raise(&mut self, exception: &Val) -> Result<()> {
        let (Ty::Const(Constant::Exception(class)) | Ty::Compound(Shape::Exception(class), _)) =
            &exception.ty
        else {
            return Err(self.error(format!("only an exception can be raised, but this is {}", exception.ty)));
        };
        let mut message = Message::default();
        match &exception.members()[..] {
            [] => {}
            [argument] => self.show(&mut message, argument, AS_STR, "")?,
            several => self.show(&mut message, &Val::tuple(several.to_vec()), AS_STR, "")?,
        }
        if message.numbers.iter().map(|number| number.parts.len()).sum::<usize>() > FAULT_VALUES {
            return Err(
                self.error(format!("an exception's message can show at most {FAULT_VALUES} run-time values"))
            );
        }
        let never = self.b.bool(false);
        self.fault_unless(never, class.clone(), message);
        self.reachable = false;
        Ok(())
    }

    pub(super) fn print(&mut self, mut args: Arguments) -> Result<Val> {
        let values = std::mem::take(&mut args.positional);
        let [separator, end, _] = self.take("print", args, ["sep", "end", "flush"], 0)?;
        let text = |given: Val, default: &str| {
            if given.is_none() { Val::of(Constant::Str(default.into())) } else { given }
        };
        let (separator, end) = (text(separator, " "), text(end, "\n"));
        let mut message = Message::default();
        for (position, value) in values.iter().enumerate() {
            if position > 0 {
                self.show(&mut message, &separator, AS_STR, "")?;
            }
            self.show(&mut message, value, AS_STR, "")?;
        }
        self.show(&mut message, &end, AS_STR, "")?;
        let (values, site) = (self.words(&message.numbers), self.site(None, message.segments));
        self.b.run(Effect::Print { site, values });
        Ok(Val::NONE)
    }

    pub(super) fn format(&mut self, parts: &[FormatPart]) -> Result<Val> {
        let mut message = Message::default();
        for part in parts {
            match part {
                FormatPart::Text(text) => message.text(text),
                FormatPart::Field { value, conversion, spec } => {
                    let shown = self.expression(value)?;
                    self.at(value.span, |typer| typer.show(&mut message, &shown, *conversion, spec))?;
                }
            }
        }
        Ok(Val::compound(Shape::Text(message.segments.into()), message.numbers))
    }

    fn show(&self, message: &mut Message, value: &Val, conversion: Option<char>, spec: &str) -> Result<()> {
        let plain = matches!(conversion, None | Some('s')) && spec.is_empty();
        if let Some(Shape::Text(segments)) = value.shape().filter(|_| plain) {
            message.segments.extend_from_slice(segments);
            message.numbers.extend(value.members());
        } else if !message.show(value, conversion, spec) {
            let error = self
                .error(format!("only numbers, strings and tuples can be shown, but this is {}", value.ty));
            return Err(if matches!(value.ty, Ty::Array(..)) {
                error.help("print the elements in a loop")
            } else {
                error
            });
        }
        Ok(())
    }

    fn fault_unless(&mut self, ok: Value, class: ExceptionClass, message: Message) {
        let ok = self.b.resolve(ok);
        if self.b.truth(ok) != Some(true) {
            let (values, site) = (self.words(&message.numbers), self.site(Some(class), message.segments));
            self.b.run(Effect::Check { ok, site, values });
        }
    }

    fn site(&mut self, class: Option<ExceptionClass>, message: Vec<Segment>) -> SiteId {
        self.sites.push(Site { class, if_nan: None, message, fp64: self.rules().fp64 });
        let at = self.positions.of(self.span);
        self.b.add_site(at)
    }

    /// The numbers' parts, as the words that a launch would pass for them.
    fn words(&mut self, numbers: &[Val]) -> Vec<Value> {
        let mut words = Vec::new();
        for number in numbers {
            let signed = number.ty.scalar().is_some_and(|ty| ty.kind() == Kind::Signed);
            for &part in &number.parts {
                let ty = self.b.ty(part).scalar;
                let bits = if ty.is_float() {
                    self.b.cast(Op::Bitcast, part, Scalar::int(ty.bytes()))
                } else {
                    part
                };
                words.push(self.b.cast(if signed { Op::SExt } else { Op::ZExt }, bits, Scalar::I64));
            }
        }
        words
    }
}

impl Message {
    fn text(&mut self, text: &str) {
        self.segments.push(Segment::Text(text.into()));
    }

    /// Appends a value, unless it is of a kind that cannot be shown.
    fn show(&mut self, value: &Val, conversion: Option<char>, spec: &str) -> bool {
        let shown = self.shown(value);
        shown
            .map(|shown| self.segments.push(Segment::Field { shown, conversion, spec: spec.into() }))
            .is_some()
    }

    fn shown(&mut self, value: &Val) -> Option<Shown> {
        match &value.ty {
            Ty::Const(Constant::DType(dtype)) => {
                Some(Shown::Constant(Constant::Str(dtype.to_string().into())))
            }
            Ty::Const(constant @ (Constant::None | Constant::Str(_))) => {
                Some(Shown::Constant(constant.clone()))
            }
            Ty::Const(constant) => value.ty.scalar().map(|_| Shown::Constant(constant.clone())),
            Ty::Compound(Shape::Tuple(record), _) => {
                let members =
                    value.members().iter().map(|member| self.shown(member)).collect::<Option<_>>()?;
                Some(Shown::Tuple(members, record.clone()))
            }
            ty => {
                // Python's own int prints the same as an int64, and without a type name inside a tuple.
                let ty = ty.scalar().map(|ty| if ty == ScalarType::INT64 { ScalarType::Int } else { ty })?;
                self.numbers.push(value.clone());
                Some(Shown::Number(ty))
            }
        }
    }
}

fn builtin(name: &str) -> ExceptionClass {
    ExceptionClass { name: name.into(), handle: None }
}
