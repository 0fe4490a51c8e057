//! Finds a launch's fastest local range, by timing candidates on copies of its arrays.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jit_core::Function;
use jit_core::signature::HEADER_WORDS;
use runtime::staging::{HostArray, Staging};
use runtime::{Device, Queue};

use crate::arguments::{Arguments, Token, Types};
use crate::{Error, Host, Kernel, Range, Result, placement, using_caches};

/// A kernel's answers, the latest first.
#[derive(Default)]
pub(crate) struct Winners(Mutex<VecDeque<(Question, [u64; 3])>>);

/// All that tells one search from another. The values of scalars and of elements are not part of it.
#[derive(PartialEq)]
struct Question {
    device: Device,
    function: Arc<Function>,
    types: Types,
    global: Vec<u64>,
    /// The extents and strides of each array, in local memory too.
    layouts: Vec<u64>,
    candidates: Vec<[u64; 3]>,
}

const MAX_WINNERS: usize = 256;
/// Each candidate is timed this often, or until it has had `ENOUGH`.
const RUNS: usize = 9;
const ENOUGH: Duration = Duration::from_millis(100);

impl Kernel {
    /// The fastest of `candidates`, or of a spread of sizes and shapes, for the global range of `args`.
    ///
    /// One that is refused or that faults is passed over. If all are, the first one's error is given.
    pub fn best_local_range(
        &self,
        function: &Arc<Function>,
        args: &Arguments,
        queue: Option<&Queue>,
        candidates: Option<Vec<[u64; 3]>>,
        host: &'static dyn Host,
    ) -> Result<[u64; 3]> {
        let queue = placement::queue(function, args, queue)?;
        let (device, global) = (queue.device(), args.range.global[..args.range.rank.into()].to_vec());
        let question = Question {
            device,
            function: function.clone(),
            types: args.types.clone(),
            layouts: layouts(args),
            candidates: candidates.unwrap_or_else(|| spread(&global, device.info().max_group_size)),
            global,
        };
        if let Some(winner) = using_caches().map(|_caches| self.winners.get(&question))? {
            return Ok(winner);
        }
        for own in args.arrays.iter().filter_map(|array| array.queue.as_ref()) {
            own.wait(&|| host.interrupted())?;
        }
        // An earlier launch's fault must not be taken for a candidate's.
        queue.wait(&|| host.interrupted())?;
        let (mut timed, mut refusal) = (Vec::new(), None);
        for &local in &question.candidates {
            match time(function, args, local, queue, host) {
                Ok(taken) => timed.push((taken, local)),
                Err(error) if may_suit_another(&error) => refusal = refusal.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        let none = || refusal.unwrap_or_else(|| Error::Launch("there are no candidates to time".into()));
        let (_, winner) = timed.into_iter().min().ok_or_else(none)?;
        let _caches = using_caches()?;
        self.winners.insert(question, winner);
        Ok(winner)
    }
}

impl Winners {
    pub fn clear(&self) {
        self.all().clear();
    }

    fn get(&self, question: &Question) -> Option<[u64; 3]> {
        self.all().iter().find(|(known, _)| known == question).map(|&(_, winner)| winner)
    }

    fn insert(&self, question: Question, winner: [u64; 3]) {
        let mut all = self.all();
        all.push_front((question, winner));
        all.truncate(MAX_WINNERS);
    }

    fn all(&self) -> MutexGuard<'_, VecDeque<(Question, [u64; 3])>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The least time of several launches, each on fresh copies: a kernel's work may depend on its data.
fn time(
    function: &Arc<Function>,
    args: &Arguments,
    local: [u64; 3],
    queue: &Queue,
    host: &'static dyn Host,
) -> Result<Duration> {
    // In the user's cache, the losers would take the few places that there are for variants.
    let kernel = Kernel::new();
    let arrays: Vec<_> =
        args.arrays.iter().map(|array| HostArray { layout: args.layout(array), written: false }).collect();
    let launch = || {
        if host.interrupted() {
            return Err(Error::Runtime(runtime::Error::Interrupted));
        }
        // SAFETY: the caller vouches for its arrays, and `queue` can reach each of them.
        let copies = unsafe { Staging::new(queue, &arrays, &|| host.interrupted()) }?;
        let mut trial = args.clone();
        trial.set_range(Range { local: Some(local), ..args.range });
        for (array, &address) in trial.arrays.iter_mut().zip(copies.addresses()) {
            trial.words[array.word] = address as u64;
            array.queue = Some(queue.clone());
        }
        let start = Instant::now();
        kernel.launch(function, &mut trial, Some(queue), host).map(|()| start.elapsed())
    };
    // The first launch compiles.
    launch()?;
    let mut times = vec![launch()?];
    while times.len() < RUNS && times.iter().sum::<Duration>() < ENOUGH {
        times.push(launch()?);
    }
    Ok(times.into_iter().fold(Duration::MAX, Duration::min))
}

fn may_suit_another(error: &Error) -> bool {
    use runtime::Error::{Arguments, Fault, Range};
    matches!(error, Error::Fault(_) | Error::Runtime(Arguments(_) | Fault(_) | Range(_)))
}

fn layouts(args: &Arguments) -> Vec<u64> {
    let (mut layouts, mut word) = (Vec::new(), HEADER_WORDS);
    for token in &args.types.tokens {
        if matches!(token, Token::Array(_) | Token::Captured(..)) {
            layouts.extend(&args.words[word + 1..word + token.words()]);
        }
        word += token.words();
    }
    layouts
}

/// Local ranges that divide `global`, near to powers of two. Each costs a compile, so with several
/// dimensions, where the shape varies too, the sizes are further apart.
fn spread(global: &[u64], max_size: u64) -> Vec<[u64; 3]> {
    let last = global.len() - 1;
    let (sizes, depths): (&[u64], &[u64]) = match last {
        0 => (&[8, 16, 32, 64, 128, 256, 512, 1024], &[1]),
        _ => (&[16, 64, 256, 1024], &[1, 4, 16, 32]),
    };
    let divisor = |axis: usize, most: u64| (1..=most).rfind(|&d| global[axis].is_multiple_of(d)).unwrap_or(1);
    let mut found = Vec::new();
    for size in sizes.iter().map(|&size| size.min(max_size)) {
        for depth in depths.iter().filter(|&&depth| depth == 1 || depth * depth <= size) {
            let mut local = [1; 3];
            local[last] = divisor(last, size / depth);
            for axis in 0..last {
                let room = size / local.iter().product::<u64>();
                local[axis] = divisor(axis, if axis + 1 < last { room.isqrt() } else { room });
            }
            if !found.contains(&local) {
                found.push(local);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn candidates_divide_the_range_and_fit_the_device() {
        for global in [&[1000][..], &[7919], &[0], &[480, 640], &[4096, 1], &[30, 64, 100]] {
            let found = spread(global, 256);
            assert!((1..=13).contains(&found.len()));
            for local in found {
                assert!(global.iter().zip(local).all(|(extent, own)| extent % own == 0), "{local:?}");
                assert!(local.iter().product::<u64>() <= 256);
            }
        }
        assert!(spread(&[512, 512], 1024).contains(&[16, 16, 1]));
    }
}
