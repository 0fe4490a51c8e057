//! Where a launch runs: compute follows data.

use jit_core::syntax::ParameterKind;
use jit_core::{Function, list};
use runtime::{Device, Queue};

use crate::arguments::{Arguments, Passed, Token};
use crate::{Error, Result};

/// The queue for a launch. With `requested`, host arrays may be copied to its device.
#[inline]
pub(crate) fn queue<'q>(
    function: &Function,
    args: &'q Arguments,
    requested: Option<&'q Queue>,
) -> Result<&'q Queue> {
    let Some(queue) = requested.or_else(|| args.arrays.iter().find_map(|array| array.queue.as_ref())) else {
        return Ok(Device::native_cpu().default_queue()?);
    };
    let native = queue.device().is_native_cpu();
    let can_reach = |array: &Passed| match &array.queue {
        Some(own) => own.device() == queue.device() && (native || own.context() == queue.context()),
        None => {
            native || requested.is_some() || matches!(args.types.tokens[array.token], Token::Captured(..))
        }
    };
    if args.arrays.iter().all(can_reach) { Ok(queue) } else { Err(scattered(function, args, requested)) }
}

/// How a message names an array.
pub(crate) fn describe(function: &Function, args: &Arguments, array: &Passed) -> String {
    let Some(position) = args.position(array) else { return "a captured array".into() };
    argument_name(function, position, args.signature(true).arguments.len())
}

/// How a message names one of a launch's `count` arguments: by its parameter, or else by its position.
pub fn argument_name(function: &Function, position: usize, count: usize) -> String {
    let parameters = &function.template.definition.parameters;
    // The names are only certain where each parameter but the item has an argument.
    let is_plain =
        function.defaults.is_empty() && parameters.iter().all(|each| each.kind != ParameterKind::Rest);
    match parameters.len().checked_sub(count) {
        Some(skipped @ (0 | 1)) if is_plain => format!("argument `{}`", parameters[position + skipped].name),
        _ => format!("argument {}", position + 1),
    }
}

#[cold]
fn scattered(function: &Function, args: &Arguments, requested: Option<&Queue>) -> Error {
    let devices =
        || args.arrays.iter().map(|array| array.queue.as_ref().map_or(Device::native_cpu(), Queue::device));
    let places = args
        .arrays
        .iter()
        .zip(devices())
        .map(|(array, device)| format!("{} is on {device}", describe(function, args, array)));
    let asked = requested.map(|queue| format!("the launch asks for {}", queue.device()));
    let one_device =
        devices().chain(requested.map(Queue::device)).all(|device| Some(device) == devices().next());
    Error::Launch(format!(
        "the arrays are {}: {}\n   = help: move them with `syclone.asarray(a, sycl_queue=...)`",
        if one_device { "in different contexts" } else { "on different devices" },
        list(places.chain(asked)),
    ))
}
