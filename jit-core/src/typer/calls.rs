//! Calls: matching arguments to parameters, and finding what is called.

use super::value::{Shape, Ty, Val};
use super::{Result, Typer, counted};
use crate::syntax::{BinaryOp, Expr, Name, UnaryOp};
use crate::{Constant, DType, ScalarType};

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Val>,
    pub keywords: Vec<(Name, Val)>,
}

impl Typer<'_> {
    pub(super) fn call_expression(
        &mut self,
        callee: &Expr,
        args: &[Expr],
        keywords: &[(Name, Expr)],
    ) -> Result<Val> {
        let callee = self.expression(callee)?;
        let positional = self.expressions(args)?;
        let keywords = keywords.iter().map(|(name, value)| Ok((name.clone(), self.expression(value)?)));
        let args = Arguments { positional, keywords: keywords.collect::<Result<_>>()? };
        match &callee.ty {
            Ty::Const(Constant::Function(function)) => self.call_function(function, args),
            Ty::Const(Constant::Builtin(name)) => self.call_builtin(name, args),
            Ty::Const(Constant::DType(dtype)) => self.cast(*dtype, args),
            Ty::Const(Constant::Record(record)) => {
                let names: Vec<&str> = record.fields.iter().map(|field| &**field).collect();
                let required = names.len() - record.defaults.len();
                let given =
                    self.match_arguments(&record.name, args, &names, required)?.into_iter().enumerate();
                let fields = given.map(|(index, field)| {
                    field.map_or_else(|| self.constant(&record.defaults[index - required]), Ok)
                });
                Ok(Val::compound(Shape::Tuple(Some(record.clone())), fields.collect::<Result<Vec<_>>>()?))
            }
            Ty::Const(Constant::Exception(class)) => {
                let values = self.positional(&class.name, args)?;
                Ok(Val::compound(Shape::Exception(class.clone()), values))
            }
            Ty::Compound(Shape::Method(name), _) => self.call_method(&callee.members()[0], name, args),
            other => Err(self.error(format!("{other} cannot be called"))),
        }
    }

    /// A value for each of `names`, of which the first `required` must be given.
    pub(super) fn match_arguments(
        &self,
        callee: &str,
        args: Arguments,
        names: &[&str],
        required: usize,
    ) -> Result<Vec<Option<Val>>> {
        let given = args.positional.len();
        if given > names.len() {
            let at_most = if required < names.len() { "at most " } else { "" };
            return Err(self.error(format!(
                "`{callee}` takes {at_most}{}, but is given {given}",
                counted(names.len(), "argument")
            )));
        }
        let mut values: Vec<_> = args.positional.into_iter().map(Some).collect();
        values.resize(names.len(), None);
        for (keyword, value) in args.keywords {
            let Some(position) = names.iter().position(|name| **name == *keyword) else {
                let error = self.error(format!("`{callee}` has no parameter `{keyword}`"));
                return Err(error.suggest(&keyword, names.iter().copied()));
            };
            if values[position].replace(value).is_some() {
                return Err(self.error(format!("`{callee}` is given two values for `{keyword}`")));
            }
        }
        match values[..required].iter().position(Option::is_none) {
            Some(missing) => {
                Err(self.error(format!("`{callee}` is missing its argument `{}`", names[missing])))
            }
            None => Ok(values),
        }
    }

    /// [`Self::match_arguments`], with `None` for each that is left out.
    pub(super) fn take<const N: usize>(
        &self,
        callee: &str,
        args: Arguments,
        names: [&str; N],
        required: usize,
    ) -> Result<[Val; N]> {
        let mut values = self.match_arguments(callee, args, &names, required)?.into_iter();
        Ok(std::array::from_fn(|_| values.next().flatten().unwrap_or(Val::NONE)))
    }

    /// The arguments of something that takes no keywords.
    pub(super) fn positional(&self, callee: &str, args: Arguments) -> Result<Vec<Val>> {
        match args.keywords.first() {
            Some((keyword, _)) => {
                Err(self.error(format!("`{callee}` takes no argument `{keyword}` in a kernel")))
            }
            None => Ok(args.positional),
        }
    }

    /// The dtype that a value names, as `np.dtype` would read it.
    pub(super) fn as_dtype(&self, value: &Val) -> Option<DType> {
        match value.as_constant()? {
            Constant::DType(dtype) => Some(*dtype),
            Constant::Str(name) => name.parse().ok(),
            Constant::Builtin(name) => super::builtins::python_type(name).map(|ty| self.rules().dtype(ty)),
            _ => None,
        }
    }

    pub(super) fn dtype(&self, value: &Val) -> Result<DType> {
        self.as_dtype(value)
            .ok_or_else(|| self.error(format!("a dtype is needed here, but this is {}", value.ty)))
    }

    pub(super) fn conjugate(&mut self, value: &Val) -> Result<Val> {
        let ty = self.number_type(value, "the operand of `conjugate`")?;
        if !ty.is_complex() {
            return Ok(value.clone());
        }
        let [re, im] = self.components(value)?;
        let im = self.unary(UnaryOp::Minus, &im)?;
        self.make_complex(&re, &im)
    }

    /// `complex(re, im)`.
    pub(super) fn make_complex(&mut self, re: &Val, im: &Val) -> Result<Val> {
        let [first, second] =
            [self.number_type(re, "a real part")?, self.number_type(im, "an imaginary part")?];
        let ty = super::promotion::promote(first, second).floating().complexified();
        if first.is_complex() || second.is_complex() {
            let turned = self.binary(BinaryOp::Mul, im, &Val::of(Constant::Complex(0, 1f64.to_bits())))?;
            return self.binary(BinaryOp::Add, re, &turned);
        }
        let parts = [self.scalar(re, ty.component())?, self.scalar(im, ty.component())?];
        Ok(self.folded(Val::new(Ty::Number(ty), &parts), [re, im]))
    }

    fn cast(&mut self, dtype: DType, args: Arguments) -> Result<Val> {
        let ty = ScalarType::Typed(dtype);
        let value = match &self.positional(dtype.into(), args)?[..] {
            [] => Val::int(0),
            [value] => self.parsed(value)?,
            [re, im] if ty.is_complex() => self.make_complex(re, im)?,
            more => {
                return Err(self.error(format!("`{dtype}` takes 1 argument, but is given {}", more.len())));
            }
        };
        self.convert(&value, ty)
    }

    /// The number that a string such as "inf" spells. Any other value is itself.
    pub(super) fn parsed(&self, value: &Val) -> Result<Val> {
        let Some(Constant::Str(text)) = value.as_constant() else { return Ok(value.clone()) };
        let number =
            text.trim().parse::<f64>().map_err(|_| self.error(format!("{text:?} is not a number")))?;
        Ok(Val::of(Constant::Float(number.to_bits())))
    }

    fn call_method(&mut self, object: &Val, name: &str, args: Arguments) -> Result<Val> {
        match (name, self.array(object)) {
            ("view", array) => {
                let [dtype] = self.take(name, args, ["dtype"], 1)?;
                let dtype = self.dtype(&dtype)?;
                if let Ok(array) = array {
                    self.reinterpret(array, dtype)
                } else {
                    self.bit_cast(object, dtype)
                }
            }
            ("astype", _) => {
                let [dtype] = self.take(name, args, ["dtype"], 1)?;
                self.convert(object, ScalarType::Typed(self.dtype(&dtype)?))
            }
            ("fill", Ok(array)) => {
                let [value] = self.take(name, args, ["value"], 1)?;
                let parts = self.storable(&value, array.ty.dtype)?;
                self.fill_array(&array, &parts);
                Ok(Val::NONE)
            }
            ("_replace", _) if let Some(Shape::Tuple(Some(record))) = object.shape() => {
                if !args.positional.is_empty() {
                    return Err(self.error("`_replace` takes its fields by name"));
                }
                let names: Vec<&str> = record.fields.iter().map(|field| &**field).collect();
                let fields = self.match_arguments(name, args, &names, 0)?.into_iter().zip(object.members());
                Ok(Val::compound(
                    Shape::Tuple(Some(record.clone())),
                    fields.map(|(new, old)| new.unwrap_or(old)),
                ))
            }
            ("conjugate", _) => self.take(name, args, [], 0).and_then(|[]| self.conjugate(object)),
            _ => self.call_api_method(object, name, args),
        }
    }
}
