//! A kernel's entry: its arguments, read from the words of the launch.

use super::arrays::Array;
use super::calls::Arguments;
use super::promotion::Rules;
use super::value::{Shape, Ty, Val};
use super::{Body, Context, Result, Typer, counted};
use crate::ir::{Memory, Op, Origin, Scalar};
use crate::signature::HEADER_WORDS;
use crate::syntax::ParameterKind;
use crate::{ArgumentType, ArrayType, Function, Layout, Library, ScalarType, Signature};

pub fn type_kernel(function: &Function, signature: &Signature, library: &dyn Library) -> Result<Body> {
    let context = Context {
        library,
        rules: Rules { fp64: signature.fp64 },
        options: function.template.options,
        depth: 0,
    };
    let mut typer = Typer::new(context, function);
    let mut word = signature.arguments.iter().map(ArgumentType::words).sum::<usize>() + HEADER_WORDS;
    let mut captured = Vec::new();
    for &(id, ty) in &signature.captured {
        captured.push((id, typer.argument(&ArgumentType::Array(ty), &mut word)?));
    }
    typer.captured = captured;
    let mut word = HEADER_WORDS;
    let positional = signature.arguments.iter().map(|ty| typer.argument(ty, &mut word));
    let mut positional: Vec<_> = positional.collect::<Result<_>>()?;
    if typer.takes_item(positional.len())? {
        positional.insert(0, Val::new(Ty::Item(signature.item), &[]));
    }
    let arguments = typer.parameter_values(function, Arguments { positional, keywords: Vec::new() })?;
    typer.record_declared(&arguments);
    typer.run(arguments, None)
}

impl Typer<'_> {
    /// Whether the first parameter is the item, given the number of arguments in the launch.
    fn takes_item(&self, given: usize) -> Result<bool> {
        let definition = &self.function.template.definition;
        let positional = |kind| matches!(kind, ParameterKind::PositionalOnly | ParameterKind::Ordinary);
        let named: Vec<_> =
            definition.parameters.iter().filter(|parameter| positional(parameter.kind)).collect();
        let required =
            named.iter().filter(|parameter| !self.function.defaults.contains_key(&parameter.name)).count();
        let has_rest = definition.parameters.iter().any(|parameter| parameter.kind == ParameterKind::Rest);
        let fits = |count: usize| count >= required && (has_rest || count <= named.len());
        // A first parameter that is used as an item settles it, so that a forgotten or extra argument is named as such.
        let used_as_item = named
            .first()
            .is_some_and(|first| super::variables::is_used_as_item(&first.name, &definition.body));
        match (fits(given + 1) && !named.is_empty(), fits(given) && !used_as_item) {
            (true, _) => Ok(true),
            (false, true) => Ok(false),
            (false, false) => {
                let (count, after) =
                    if used_as_item { (named.len() - 1, " after its item") } else { (named.len(), "") };
                let name = &definition.source.name;
                Err(self.error(format!(
                    "`{name}` takes {}{after}, but the launch passes {given}",
                    counted(count, "argument")
                )))
            }
        }
    }

    fn argument(&mut self, ty: &ArgumentType, word: &mut usize) -> Result<Val> {
        let first = *word;
        let value = match ty {
            ArgumentType::Scalar(scalar) => self.scalar_argument(*scalar, first)?,
            ArgumentType::Array(array) => self.array_argument(*array, first),
            ArgumentType::Constant(constant) => self.constant(constant)?,
            ArgumentType::Tuple(members, record) => {
                let members: Vec<_> =
                    members.iter().map(|member| self.argument(member, word)).collect::<Result<_>>()?;
                Val::compound(Shape::Tuple(record.clone()), members)
            }
        };
        *word = first + ty.words();
        Ok(value)
    }

    fn scalar_argument(&mut self, ty: ScalarType, first: usize) -> Result<Val> {
        self.require_device_support(ty)?;
        let machine = self.rules().machine(ty);
        let read = |word: usize| {
            let bits = self.b.word(word);
            if machine == Scalar::Bool {
                return self.b.with_constant(Op::Ne, bits, 0);
            }
            let low = self.b.cast(Op::Trunc, bits, Scalar::int(machine.bytes()));
            self.b.cast(Op::Bitcast, low, machine)
        };
        Ok(Val { parts: (first..first + Ty::Number(ty).width()).map(read).collect(), ty: Ty::Number(ty) })
    }

    fn array_argument(&mut self, ty: ArrayType, first: usize) -> Val {
        let (b, rank) = (&mut self.b, usize::from(ty.rank));
        let mem =
            b.add_memory(Memory { space: ty.space, origin: Origin::Argument { word: first as u32, ty } });
        let shape = (0..rank).map(|axis| b.word(first + 1 + axis)).collect();
        let stride = |axis: usize| {
            let bytes = b.word(first + 1 + rank + axis);
            b.with_constant(Op::FloorDiv, bytes, ty.dtype.component().size() as i64)
        };
        let strides = (ty.layout == Layout::A).then(|| (0..rank).map(stride).collect());
        Array::new(b, ty, mem, shape, strides).value()
    }
}
