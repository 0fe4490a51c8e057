//! `value.name`, for every kind of value.

use super::arrays::Array;
use super::kernel_api;
use super::value::{Shape, Ty, Val};
use super::{Result, Typer, hints};
use crate::ir::Op;
use crate::syntax::Name;
use crate::{Constant, DType, Kind, ScalarType};

const ARRAY: [&str; 10] =
    ["shape", "ndim", "size", "strides", "dtype", "itemsize", "nbytes", "T", "real", "imag"];
const NUMBER: [&str; 3] = ["real", "imag", "dtype"];

impl Typer<'_> {
    pub(super) fn attribute(&mut self, value: &Val, name: &Name) -> Result<Val> {
        let methods = methods(&value.ty);
        if methods.contains(&&**name) {
            return Ok(Val::compound(Shape::Method(name.clone()), [value.clone()]));
        }
        let (found, others): (_, Vec<&str>) = match &value.ty {
            Ty::Const(Constant::Namespace(namespace)) => {
                let builtin =
                    || Some(Constant::Builtin(format!("{}.{name}", namespace.builtins.as_ref()?).into()));
                let found = namespace.attributes.get(name).cloned().or_else(builtin);
                (found.map(|constant| self.constant(&constant)).transpose()?, Vec::new())
            }
            Ty::Const(Constant::DType(dtype)) => {
                (dtype_attribute(*dtype, name), vec!["type", "itemsize", "kind", "name"])
            }
            // An enum's member arrives as its value.
            Ty::Const(Constant::Int(_) | Constant::Float(_) | Constant::Str(_)) if &**name == "value" => {
                (Some(value.clone()), Vec::new())
            }
            Ty::Const(Constant::Flag { value, .. }) if &**name == "value" => {
                (Some(Val::of(Constant::Int((*value).into()))), Vec::new())
            }
            Ty::Array(..) => (self.array_attribute(self.array(value)?, name), ARRAY.into()),
            Ty::Item(item) if &**name == "dimensions" => (Some(Val::int(item.rank.into())), Vec::new()),
            Ty::Group(item, party) => (self.group_attribute(*item, *party, name), Vec::new()),
            Ty::Compound(Shape::Tuple(Some(record)), _) => {
                let position = record.fields.iter().position(|field| field == name);
                (
                    position.and_then(|position| value.members().into_iter().nth(position)),
                    record.fields.iter().map(|field| &**field).collect(),
                )
            }
            ty => match ty.scalar() {
                Some(scalar) => (self.number_attribute(value, scalar, name)?, NUMBER.into()),
                None => (None, Vec::new()),
            },
        };
        found.ok_or_else(|| {
            let error = self.error(format!("{} has no attribute `{name}` in a kernel", value.ty));
            match kernel_api::other_range_hint(&value.ty, name)
                .as_deref()
                .or(hints::attribute(&value.ty, name))
            {
                Some(help) => error.help(help),
                None => error.suggest(name, methods.iter().copied().chain(others)),
            }
        })
    }

    fn array_attribute(&mut self, array: Array, name: &str) -> Option<Val> {
        let (b, dtype) = (&mut self.b, array.ty.dtype);
        Some(match name {
            "shape" => Val::tuple(array.shape.into_iter().map(Val::int64)),
            "ndim" => Val::int(array.shape.len()),
            "size" => Val::int64(array.size(b)),
            "strides" => {
                let bytes =
                    |stride| Val::int64(b.with_constant(Op::Mul, stride, dtype.component().size() as i64));
                Val::tuple(array.strides.into_iter().map(bytes))
            }
            "dtype" => Val::of(Constant::DType(dtype)),
            "itemsize" => Val::int(dtype.size()),
            "nbytes" => {
                let size = array.size(b);
                Val::int64(b.with_constant(Op::Mul, size, dtype.size() as i64))
            }
            "T" => array.transposed().value(),
            "real" if dtype.kind() != Kind::Complex => array.value(),
            "real" | "imag" if dtype.kind() == Kind::Complex => {
                array.component(b, (name == "imag").into()).value()
            }
            _ => return None,
        })
    }

    fn number_attribute(&mut self, value: &Val, ty: ScalarType, name: &str) -> Result<Option<Val>> {
        let [re, im] = self.components(value)?;
        Ok(match name {
            "real" => Some(re),
            "imag" => Some(im),
            "dtype" => Some(Val::of(Constant::DType(self.rules().dtype(ty)))),
            _ => None,
        })
    }
}

fn methods(ty: &Ty) -> &'static [&'static str] {
    match ty {
        Ty::Array(..) => &["view", "fill"],
        Ty::Compound(Shape::Tuple(Some(_)), _) => &["_replace"],
        _ if ty.scalar().is_some() => &["view", "conjugate", "astype"],
        _ => kernel_api::methods(ty),
    }
}

fn dtype_attribute(dtype: DType, name: &str) -> Option<Val> {
    let kind = match dtype.kind() {
        Kind::Bool => "b",
        Kind::Signed => "i",
        Kind::Unsigned => "u",
        Kind::Float => "f",
        Kind::Complex => "c",
    };
    match name {
        "type" => Some(Val::of(Constant::DType(dtype))),
        "itemsize" => Some(Val::int(dtype.size())),
        "kind" => Some(Val::of(Constant::Str(kind.into()))),
        "name" => Some(Val::of(Constant::Str(dtype.to_string().into()))),
        _ => None,
    }
}
