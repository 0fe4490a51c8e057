//! Signatures given to a decorator: which arguments they accept, and the conversions to them.

use super::merge::MergeKind;
use super::value::{Shape, Ty, Val};
use super::{Result, Typer};
use crate::{ArrayType, Declaration, Declared, Kind, Layout, ScalarType, list};

/// How well an argument suits a declared type: 0 if exactly, more if it converts, `None` if it cannot.
pub type Distance = Option<u32>;

/// Integers and Python numbers convert to a declared type, but a float never becomes an integer.
pub fn accepts(declared: &Declared, scalar: Option<ScalarType>, array: Option<ArrayType>) -> Distance {
    match (declared, scalar, array) {
        (&Declared::Scalar(to), Some(from), _) => {
            let target = ScalarType::Typed(to);
            let kinds = |ty: ScalarType| [ty.is_integer(), ty.is_complex()];
            // Among conversions, those within a family and to a wider type come first.
            let distance = 1 + 16 * u32::from(kinds(from) != kinds(target)) + 16 - to.size() as u32;
            let converts = match from {
                _ if from == target => return Some(0),
                _ if from.is_integer() => to.kind() != Kind::Bool,
                ScalarType::Float => !target.is_integer(),
                ScalarType::Complex => target.is_complex(),
                ScalarType::Int | ScalarType::Typed(_) => false,
            };
            converts.then_some(distance)
        }
        (Declared::Array(to), _, Some(from)) if *to == from => Some(0),
        (Declared::Array(to), _, Some(from)) => {
            let flat = from.rank < 2 && from.layout != Layout::A;
            (ArrayType { layout: to.layout, ..from } == *to && (to.layout == Layout::A || flat)).then_some(1)
        }
        _ => None,
    }
}

fn distance(declared: &Declared, ty: &Ty) -> Distance {
    match (declared, ty) {
        (Declared::None, _) => (*ty == Ty::NONE).then_some(0),
        (Declared::Item { rank, .. }, Ty::Item(item)) => {
            rank.is_none_or(|rank| rank == item.rank).then_some(0)
        }
        (Declared::Tuple(declared), Ty::Compound(Shape::Tuple(_), members)) => {
            total(declared, members.iter())
        }
        (_, Ty::Array(array, _)) => accepts(declared, None, Some(*array)),
        _ => accepts(declared, ty.scalar(), None),
    }
}

fn total<'t>(declared: &[Declared], types: impl ExactSizeIterator<Item = &'t Ty>) -> Distance {
    (declared.len() == types.len())
        .then(|| declared.iter().zip(types).map(|(declared, ty)| distance(declared, ty)).sum())?
}

impl Typer<'_> {
    /// The one of `declarations` that suits `arguments` best.
    pub(super) fn choose<'d>(
        &self,
        name: &str,
        declarations: &'d [Declaration],
        arguments: &[Val],
    ) -> Result<&'d Declaration> {
        let types = || arguments.iter().map(|argument| &argument.ty);
        let suitable = declarations
            .iter()
            .filter_map(|declaration| Some((total(&declaration.parameters, types())?, declaration)));
        suitable.min_by_key(|(distance, _)| *distance).map(|(_, declaration)| declaration).ok_or_else(|| {
            let error = self.error(format!("`{name}` has no signature for ({})", list(types())));
            error.help(format!("it was declared for {}", list(declarations)))
        })
    }

    /// Converts a value to a declared type that accepts it.
    pub(super) fn conform(&mut self, value: &Val, declared: &Declared) -> Result<Val> {
        match (declared, &value.ty) {
            (Declared::Scalar(dtype), _) => self.convert(value, ScalarType::Typed(*dtype)),
            (Declared::Array(ty), Ty::Array(_, roots)) => {
                Ok(Val::new(Ty::Array(*ty, roots.clone()), &value.parts))
            }
            (Declared::Tuple(declared), Ty::Compound(shape, _)) => {
                let members = value
                    .members()
                    .into_iter()
                    .zip(declared)
                    .map(|(member, declared)| self.conform(&member, declared));
                Ok(Val::compound(shape.clone(), members.collect::<Result<Vec<_>>>()?))
            }
            _ => Ok(value.clone()),
        }
    }

    pub(super) fn declared_result(&mut self, result: Val, declared: &Declared) -> Result<Val> {
        // A result may round to a narrower float, as a store would.
        let rounds = |declared: &Declared, ty: &Ty| match (declared, ty.scalar()) {
            (Declared::Scalar(to), Some(from)) => {
                to.kind() == from.kind() || (to.kind(), from.kind()) == (Kind::Complex, Kind::Float)
            }
            _ => false,
        };
        let suits = |declared: &Declared, ty: &Ty| rounds(declared, ty) || distance(declared, ty).is_some();
        let fits = match (declared, result.as_tuple()) {
            (Declared::Tuple(declared), Some(members)) => {
                declared.len() == members.len()
                    && declared.iter().zip(members).all(|(declared, member)| suits(declared, &member.ty))
            }
            _ => suits(declared, &result.ty),
        };
        if !fits {
            return Err(self.error(format!(
                "the signature's result is {declared}, but the function returns {}",
                result.ty
            )));
        }
        let result = self.conform(&result, declared)?;
        self.record_result(MergeKind::Return, &result.ty);
        Ok(result)
    }
}
