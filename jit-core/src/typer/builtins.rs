//! Python's builtin functions, and the way to every other function known by name.

use super::calls::Arguments;
use super::compare::Extreme;
use super::sequences::Length;
use super::value::{Shape, Ty, Val};
use super::{Result, Typer, counted};
use crate::ir::MathFn;
use crate::syntax::{BinaryOp, LogicalOp};
use crate::{Constant, DType, Kind, ScalarType};

/// The numeric types of Python itself.
const PYTHON_TYPES: [(&str, ScalarType); 4] = [
    ("builtins.bool", ScalarType::BOOL),
    ("builtins.int", ScalarType::Int),
    ("builtins.float", ScalarType::Float),
    ("builtins.complex", ScalarType::Complex),
];

pub fn python_type(name: &str) -> Option<ScalarType> {
    PYTHON_TYPES.iter().find(|(known, _)| *known == name).map(|(_, ty)| *ty)
}

impl Typer<'_> {
    pub(super) fn call_builtin(&mut self, qualified: &str, args: Arguments) -> Result<Val> {
        let (module, name) = qualified.rsplit_once('.').unwrap_or(("", qualified));
        let known = match module {
            "builtins" => self.python_builtin(name, args.clone())?,
            "kernel_api" => self.call_api(name, args.clone())?,
            "numpy" if name == "dtype" => {
                let [dtype] = self.take(name, args.clone(), ["dtype"], 1)?;
                Some(Val::of(Constant::DType(self.dtype(&dtype)?)))
            }
            _ if args.keywords.is_empty() || self.context.library.routine(qualified).is_none() => {
                let value = self.numeric_builtin(module, name, &args.positional)?;
                if value.is_some() {
                    self.positional(qualified, args.clone())?;
                }
                value
            }
            _ => None,
        };
        known.map_or_else(|| self.call_named_routine(&[qualified], args), Ok)
    }

    /// Calls the first of these library routines that exists. As with `math`'s functions, its
    /// result is weak if its arguments are all weak numbers or integers.
    pub(super) fn call_named_routine(&mut self, names: &[&str], args: Arguments) -> Result<Val> {
        let Some(routine) = names.iter().find_map(|name| self.context.library.routine(name)) else {
            let name = names[names.len() - 1].trim_start_matches("builtins.");
            return Err(self.unsupported(&format!("`{name}`")));
        };
        let operands = args.positional.iter().chain(args.keywords.iter().map(|(_, value)| value));
        let weak = operands.flat_map(Val::spread).all(|value| {
            value.is_none() || value.ty.scalar().is_some_and(|ty| ty.is_weak() || ty.is_integer())
        });
        let mut result = self.call_function(&routine, args)?;
        let rules = self.rules();
        let weaken = |ty: &Ty| {
            let held = |weak: &ScalarType| *ty == Ty::Number(ScalarType::Typed(rules.dtype(*weak)));
            [ScalarType::Float, ScalarType::Complex]
                .into_iter()
                .find(held)
                .map_or_else(|| ty.clone(), Ty::Number)
        };
        if weak {
            result.ty = result.ty.map(&mut { weaken });
        }
        Ok(result)
    }

    /// Calls a library routine that the compiler itself needs.
    pub(super) fn call_routine(&mut self, name: &str, positional: Vec<Val>) -> Result<Val> {
        let routine = self
            .context
            .library
            .routine(name)
            .ok_or_else(|| self.error(format!("syclone's routine `{name}` is missing")))?;
        self.call_function(&routine, Arguments { positional, keywords: Vec::new() })
    }

    fn python_builtin(&mut self, name: &str, mut args: Arguments) -> Result<Option<Val>> {
        match name {
            "print" => return self.print(args).map(Some),
            "enumerate" => {
                let [sequence, start] = self.take(name, args, ["iterable", "start"], 1)?;
                self.length(&sequence)?;
                let start = if start.is_none() {
                    self.b.i64(0)
                } else {
                    self.integer(&start, "the start of `enumerate`")?
                };
                return Ok(Some(Val::compound(Shape::Enumerate, [sequence, Val::int64(start)])));
            }
            "zip" => {
                let sequences = std::mem::take(&mut args.positional);
                let [strict] = self.take(name, args, ["strict"], 0)?;
                return self.zip(sequences, &strict).map(Some);
            }
            // The library has the loops over sequences whose length is not known.
            "sum" => return Ok(None),
            "min" | "max" | "any" | "all" if self.is_one_dynamic_sequence(&args)? => return Ok(None),
            "round" | "pow" if !args.keywords.is_empty() => return Ok(None),
            _ => {}
        }
        let operands = self.positional(name, args)?;
        Ok(Some(match (name, &operands[..]) {
            ("range", bounds) => self.range(bounds)?,
            ("len", [sequence]) => match self.length(sequence)? {
                Length::Fixed(count) => Val::int(count),
                Length::Dynamic(count) => Val::int64(count),
            },
            ("reversed", [sequence]) => {
                self.length(sequence)?;
                Val::compound(Shape::Reversed, operands)
            }
            ("tuple", [sequence]) => Val::tuple(self.items(sequence, None)?),
            ("slice", [stop]) => Val::compound(Shape::Slice, [Val::NONE, stop.clone(), Val::NONE]),
            ("slice", [_, _] | [_, _, _]) => {
                Val::compound(Shape::Slice, operands.into_iter().chain([Val::NONE]).take(3))
            }
            ("min" | "max", operands) => {
                let operands =
                    if let [sequence] = operands { self.items(sequence, None)? } else { operands.into() };
                self.extreme(if name == "min" { Extreme::Min } else { Extreme::Max }, &operands)?
            }
            ("any" | "all", [sequence]) => {
                let items = self.items(sequence, None)?;
                self.all_or_any(if name == "all" { LogicalOp::And } else { LogicalOp::Or }, &items)?
            }
            ("abs", [x]) => self.abs(x)?,
            ("round", [x]) => self.rounded(MathFn::Rint, x)?,
            ("round", [x, digits]) if digits.is_none() => self.rounded(MathFn::Rint, x)?,
            ("divmod", [a, b]) => {
                Val::tuple([self.binary(BinaryOp::FloorDiv, a, b)?, self.binary(BinaryOp::Mod, a, b)?])
            }
            ("pow", [a, b]) => self.binary(BinaryOp::Pow, a, b)?,
            ("bool", [x]) => self.truth(x).map(|truth| self.boolean(truth))?,
            ("int", [x]) => self.convert(x, ScalarType::INT64)?,
            ("float", [x]) => self.convert(&self.parsed(x)?, ScalarType::Typed(self.rules().float()))?,
            ("complex", [re]) if re.ty.scalar().is_some_and(ScalarType::is_complex) => re.clone(),
            ("complex", [re]) => self.make_complex(re, &Val::int(0))?,
            ("complex", [re, im]) => self.make_complex(re, im)?,
            ("getattr", [object, attribute]) => match attribute.as_constant() {
                Some(Constant::Str(attribute)) => self.attribute(object, attribute)?,
                _ => return Err(self.error("the name given to `getattr` must be a constant string")),
            },
            ("type", [x]) => self.type_of(x)?,
            ("isinstance", [x, classes]) => {
                let matches: Vec<_> =
                    classes.spread().iter().map(|class| self.is_instance(x, class)).collect::<Result<_>>()?;
                Val::of(Constant::Bool(matches.contains(&true)))
            }
            (
                "len" | "reversed" | "abs" | "divmod" | "bool" | "int" | "float" | "complex" | "getattr"
                | "isinstance",
                _,
            ) => {
                return Err(self.error(format!(
                    "`{name}` cannot take {} in a kernel",
                    counted(operands.len(), "argument")
                )));
            }
            _ => return Ok(None),
        }))
    }

    fn is_one_dynamic_sequence(&mut self, args: &Arguments) -> Result<bool> {
        let ([sequence], []) = (&args.positional[..], &args.keywords[..]) else { return Ok(false) };
        Ok(matches!(self.length(sequence)?, Length::Dynamic(_)))
    }

    /// Whether all or any of the values are true. Each is evaluated.
    pub(super) fn all_or_any(&mut self, op: LogicalOp, values: &[Val]) -> Result<Val> {
        let mut result = self.b.bool(op == LogicalOp::And);
        for value in values {
            let truth = self.truth(value)?;
            result = if op == LogicalOp::And { self.b.and(result, truth) } else { self.b.or(result, truth) };
        }
        Ok(self.boolean(result))
    }

    fn type_of(&self, value: &Val) -> Result<Val> {
        let ty = self.number_type(value, "the argument of `type`")?;
        let python = PYTHON_TYPES.iter().find(|(_, known)| ty.is_weak() && *known == ty);
        Ok(Val::of(
            python.map_or(Constant::DType(self.rules().dtype(ty)), |(name, _)| {
                Constant::Builtin((*name).into())
            }),
        ))
    }

    fn is_instance(&self, value: &Val, class: &Val) -> Result<bool> {
        let ty = value.ty.scalar();
        let is = |dtype| ty == Some(ScalarType::Typed(dtype));
        let of_kind = |kinds: &[Kind]| ty.is_some_and(|ty| !ty.is_weak() && kinds.contains(&ty.kind()));
        let name = match class.as_constant() {
            Some(Constant::DType(dtype)) => return Ok(is(*dtype)),
            Some(Constant::Record(record)) => {
                return Ok(value.shape() == Some(&Shape::Tuple(Some(record.clone()))));
            }
            Some(Constant::Builtin(name)) => &**name,
            _ => "",
        };
        Ok(match name {
            "builtins.bool" => is(DType::Bool),
            "builtins.int" => ty.is_some_and(ScalarType::is_integer),
            "builtins.float" => ty == Some(ScalarType::Float) || is(DType::Float64),
            "builtins.complex" => ty == Some(ScalarType::Complex) || is(DType::Complex128),
            "builtins.tuple" => value.as_tuple().is_some(),
            "builtins.str" => matches!(value.as_constant(), Some(Constant::Str(_))),
            "numpy.ndarray" => matches!(value.ty, Ty::Array(..)),
            "numpy.integer" => of_kind(&[Kind::Signed, Kind::Unsigned]),
            "numpy.signedinteger" => of_kind(&[Kind::Signed]),
            "numpy.unsignedinteger" => of_kind(&[Kind::Unsigned]),
            "numpy.floating" => of_kind(&[Kind::Float]),
            "numpy.complexfloating" => of_kind(&[Kind::Complex]),
            _ => return Err(self.error(format!("`isinstance` cannot test for {} in a kernel", class.ty))),
        })
    }
}
