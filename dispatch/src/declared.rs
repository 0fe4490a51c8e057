//! Signatures given to `@kernel`: specialising them at once, and converting a launch's arguments to one.

use std::sync::Arc;

use jit_core::signature::HEADER_WORDS;
use jit_core::{
    ArgumentType, ArrayType, CaptureId, Constant, DType, Declaration, Declared, Diagnostic, Function,
    ItemType, Kind, Library, ScalarType, Signature, Specialisation, Template, accepts, list,
};
use smallvec::SmallVec;

use crate::arguments::{Arguments, Token};
use crate::{Error, Result};

/// Types a kernel for one of its declarations.
pub(crate) fn specialise(
    function: &Arc<Function>,
    declaration: &Declaration,
    captured: &[(CaptureId, ArrayType)],
    library: &dyn Library,
) -> Result<Specialisation> {
    let template = &function.template;
    if let Some(result) = declaration.result.as_ref().filter(|result| **result != Declared::None) {
        return Err(Diagnostic::about(
            template,
            format!("a kernel cannot return a value, but its signature returns {result}"),
        )
        .into());
    }
    let (item, parameters) = split(declaration);
    let arguments: Option<Vec<_>> = parameters.iter().map(argument_type).collect();
    let arguments = arguments
        .ok_or_else(|| Diagnostic::about(template, "only a kernel's first parameter can be an item"))?;
    // What the declaration leaves open about the range is settled by each launch. Any way will do here.
    let attempt = |(rank, grouped)| {
        let signature = Signature {
            item: ItemType { rank, grouped },
            arguments: arguments.clone(),
            captured: captured.to_vec(),
            fp64: true,
        };
        Specialisation::new(function, &signature, library)
    };
    let (rank, grouped) = item.unwrap_or((None, false));
    let first = attempt((rank.unwrap_or(3), grouped));
    let others = (1..=3)
        .filter(|other| rank.is_none_or(|rank| rank == *other))
        .flat_map(|rank| [(rank, grouped), (rank, !grouped)]);
    Ok(first.or_else(|error| others.map(attempt).find(Result::is_ok).unwrap_or(Err(error)))?)
}

/// Converts `args` to the declaration that suits them best, and gives its number.
pub(crate) fn conform(template: &Template, args: &mut Arguments) -> Result<usize> {
    let rated = template
        .declarations
        .iter()
        .enumerate()
        .filter_map(|(number, declaration)| Some((rate(declaration, args)?, number)));
    let Some((distance, number)) = rated.min() else {
        let message =
            format!("`{}` has no signature for {}", template.definition.source.name, args.signature(true));
        return Err(Diagnostic::about(template, message)
            .help(format!("it was declared for {}", list(&template.declarations)))
            .into());
    };
    if distance > 0 {
        convert(args, &template.declarations[number])?;
    }
    Ok(number)
}

/// A declaration's item, as its rank and whether it is an `NdItem`, and its other parameters.
fn split(declaration: &Declaration) -> (Option<(Option<u8>, bool)>, &[Declared]) {
    match &declaration.parameters[..] {
        [Declared::Item { rank, grouped }, rest @ ..] => (Some((*rank, *grouped)), rest),
        all => (None, all),
    }
}

fn argument_type(declared: &Declared) -> Option<ArgumentType> {
    Some(match declared {
        Declared::None => ArgumentType::Constant(Constant::None),
        Declared::Scalar(dtype) => ArgumentType::Scalar(ScalarType::Typed(*dtype)),
        Declared::Array(ty) => ArgumentType::Array(*ty),
        Declared::Tuple(members) => {
            ArgumentType::Tuple(members.iter().map(argument_type).collect::<Option<_>>()?, None)
        }
        Declared::Item { .. } => return None,
    })
}

/// Visits the declared types in the order of a launch's tokens.
fn each<'d>(declared: &'d [Declared], visit: &mut impl FnMut(&'d Declared) -> Option<()>) -> Option<()> {
    declared.iter().try_for_each(|declared| {
        visit(declared)?;
        if let Declared::Tuple(members) = declared { each(members, visit) } else { Some(()) }
    })
}

/// How far the arguments are from a declaration, if it accepts them.
fn rate(declaration: &Declaration, args: &Arguments) -> Option<u32> {
    let (item, parameters) = split(declaration);
    if item.and_then(|(rank, _)| rank).is_some_and(|rank| rank != args.range.rank) {
        return None;
    }
    let (mut tokens, mut constants, mut total) = (args.types.tokens.iter(), args.types.constants.iter(), 0);
    each(parameters, &mut |declared| {
        total += match (declared, *tokens.next()?) {
            (_, Token::Scalar(ty)) => accepts(declared, Some(ty), None)?,
            (_, Token::Array(ty)) => accepts(declared, None, Some(ty))?,
            (Declared::Tuple(members), Token::Tuple(len)) => {
                constants.next().filter(|_| members.len() == len).map(|_| 0)?
            }
            (Declared::None, Token::Constant) => {
                constants.next().filter(|constant| **constant == Constant::None).map(|_| 0)?
            }
            (_, Token::Tuple(_) | Token::Constant | Token::Captured(..)) => return None,
        };
        Some(())
    })?;
    tokens.all(|token| matches!(token, Token::Captured(..))).then_some(total)
}

fn convert(args: &mut Arguments, declaration: &Declaration) -> Result<()> {
    let mut targets = SmallVec::<[_; 16]>::new();
    each(split(declaration).1, &mut |declared| {
        targets.push(declared);
        Some(())
    });
    let mut word = HEADER_WORDS;
    for (token, declared) in args.types.tokens.iter_mut().zip(targets) {
        match (*token, declared) {
            (Token::Scalar(from), &Declared::Scalar(to)) if from != ScalarType::Typed(to) => {
                let second = if from.is_complex() { args.words[word + 1] } else { 0 };
                let [re, im] = converted(from, [args.words[word], second], to)?;
                args.words[word] = re;
                if from.is_complex() {
                    args.words[word + 1] = im;
                } else if to.kind() == Kind::Complex {
                    args.words.insert(word + 1, im);
                    args.arrays
                        .iter_mut()
                        .filter(|array| array.word > word)
                        .for_each(|array| array.word += 1);
                }
                *token = Token::Scalar(ScalarType::Typed(to));
            }
            (Token::Array(_), &Declared::Array(ty)) => *token = Token::Array(ty),
            _ => {}
        }
        word += token.words();
    }
    Ok(())
}

/// `from` is an integer type, or a Python float or complex.
fn converted(from: ScalarType, words: [u64; 2], to: DType) -> Result<[u64; 2]> {
    let int = from
        .is_integer()
        .then(|| if from.kind() == Kind::Signed { i128::from(words[0] as i64) } else { words[0].into() });
    if let Some(int) = int.filter(|_| ScalarType::Typed(to).is_integer()) {
        let (least, most) = to.limits();
        let error = || Error::Launch(format!("the argument {int} does not fit the signature's {to}"));
        return (least..=most).contains(&int).then_some([int as u64, 0]).ok_or_else(error);
    }
    let parts = int.map_or(words.map(f64::from_bits), |int| [int as f64, 0.0]);
    Ok(parts.map(|part| match to.component().size() {
        2 => half::f16::from_f64(part).to_bits().into(),
        4 => (part as f32).to_bits().into(),
        _ => part.to_bits(),
    }))
}
