//! Where a launch runs: compute follows data.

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
    let definition = &function.template.definition;
    // The names are only certain where each parameter but the item has an argument.
    let names = definition
        .parameters
        .len()
        .checked_sub(args.signature(true).arguments.len())
        .filter(|&skipped| skipped <= 1 && function.defaults.is_empty());
    names.map_or_else(
        || format!("argument {}", position + 1),
        |skipped| format!("`{}`", definition.parameters[position + skipped].name),
    )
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
