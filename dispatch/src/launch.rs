//! The steps of a launch, from its arguments to the code that will run.

use std::any::Any;
use std::sync::Arc;

use jit_core::signature::MAX_EXTENT;
use jit_core::{Function, GpuFacts, Specialisation};
use runtime::{Device, Event, Queue};

use crate::arguments::Arguments;
use crate::build::{Executable, build};
use crate::profile::{Activity, Probe};
use crate::{Error, Host, Kernel, Result, gpu, placement, run, using_caches};

impl Kernel {
    /// Runs the kernel and waits for it.
    ///
    /// Like [`Self::submit`], it trusts the arrays in `args` to be what they are described as.
    #[inline]
    pub fn launch(
        &self,
        function: &Arc<Function>,
        args: &mut Arguments,
        queue: Option<&Queue>,
        host: &'static dyn Host,
    ) -> Result<()> {
        let queue = placement::queue(function, args, queue)?.clone();
        let probe = Probe::new(Some(function), &queue);
        match self.executable(function, args, &queue, &probe, host)? {
            Some(executable) => {
                probe.drain(&queue, &[], &|| host.interrupted())?;
                run::and_wait(executable, args, &queue, &probe, host)
            }
            None => Ok(queue.wait(&|| host.interrupted())?),
        }
    }

    /// Starts the kernel once `after` is complete. `keep` is dropped when it is over.
    pub fn submit(
        &self,
        function: &Arc<Function>,
        args: &mut Arguments,
        queue: Option<&Queue>,
        after: &[Event],
        keep: Box<dyn Any + Send>,
        host: &'static dyn Host,
    ) -> Result<Event> {
        let queue = placement::queue(function, args, queue)?.clone();
        let probe = Probe::new(Some(function), &queue);
        match self.executable(function, args, &queue, &probe, host)? {
            Some(executable) => {
                let interrupt = &|| host.interrupted();
                probe.drain(&queue, after, interrupt)?;
                let event = run::later(executable, args, &queue, after, keep, &probe, host)?;
                probe.settle(&event, interrupt)?;
                Ok(event)
            }
            None => Ok(queue.submit_barrier(after, None, &|| host.interrupted())?),
        }
    }

    /// The code for a launch, or `None` if its range is empty. The arrays' other queues are waited for.
    #[inline]
    fn executable(
        &self,
        function: &Arc<Function>,
        args: &mut Arguments,
        queue: &Queue,
        probe: &Probe,
        host: &dyn Host,
    ) -> Result<Option<Arc<Executable>>> {
        args.geometry().validate(queue.device())?;
        for other in
            args.arrays.iter().filter_map(|array| array.queue.as_ref()).filter(|other| *other != queue)
        {
            other.wait(&|| host.interrupted())?;
        }
        let _caches = using_caches()?;
        let entry = self.entry(function, args, queue.device(), probe, host)?;
        let typed = entry.typed();
        check_limits(&typed.code, args, queue.device())?;
        let disjoint = check_writes(function, &typed.code, args)?;
        if args.geometry().is_empty() {
            return Ok(None);
        }
        let build =
            |facts: &_| probe.time(Activity::Build, || build(&typed.code, facts, queue, &self.counts));
        let gpu = if gpu::is_gpu(queue.device()) { gpu::facts(args) } else { GpuFacts::default() };
        typed.variants.select(&typed.code, &args.words, disjoint, gpu, build).map(Some)
    }
}

/// Refuses to write a read-only array, and says whether the written arrays overlap no others.
#[inline]
pub(crate) fn check_writes(function: &Function, typed: &Specialisation, args: &Arguments) -> Result<bool> {
    let mut disjoint = true;
    for array in args.arrays.iter().filter(|array| typed.written.contains(&(array.word as u32))) {
        if !array.writable {
            let (kernel, array) =
                (&function.template.definition.source.name, placement::describe(function, args, array));
            return Err(Error::Launch(format!("`{kernel}` writes to {array}, which is read-only")));
        }
        let own = args.layout(array).span();
        let others = args.arrays.iter().filter(|other| other.word != array.word);
        disjoint &= others
            .map(|other| args.layout(other).span())
            .all(|other| other.end <= own.start || own.end <= other.start);
    }
    Ok(disjoint)
}

#[inline]
pub(crate) fn check_limits(typed: &Specialisation, args: &Arguments, device: Device) -> Result<()> {
    let range = &args.range;
    let needs = [
        (
            "bytes of local memory for each work-group",
            args.local_bytes.unwrap_or(0),
            device.info().local_memory,
        ),
        ("bytes of private memory for each work-item", typed.private_bytes, device.info().private_memory),
        (
            "work-items along one dimension",
            range.global[..range.rank.into()].iter().copied().max().unwrap_or(0),
            MAX_EXTENT,
        ),
    ];
    match needs.into_iter().find(|(_, need, limit)| need > limit) {
        Some((what, need, limit)) => Err(Error::Launch(format!(
            "the launch needs {need} {what}, but the limit of {device} is {limit}"
        ))),
        None => Ok(()),
    }
}
