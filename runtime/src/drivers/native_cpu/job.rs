//! Shares a job's units among threads.
//!
//! The launching thread starts alone, and calls the pool in when the job is known or seen to be long.
//! The units are then cut into one contiguous part a thread, so repeated launches find their data in
//! the same caches. A thread that has used up its own part takes from the others.
//!
//! Each thread times its runs of units and sizes the next from the last: long enough to hide the cost
//! of asking, short enough to balance uneven work and to notice an interrupt.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::block::Block;
use super::pool::Pool;
use crate::event::INTERRUPT_PERIOD;
use crate::{Completion, Error, Interrupt, Result};

/// A kernel's code. Each thread calls it once; it runs `begin..end` for as long as `next` gives 1.
pub type Entry = unsafe extern "C" fn(words: *const u64, scratch: *mut u8, worker: *mut Worker);

/// One thread's view of a job.
#[repr(C)]
pub struct Worker {
    pub begin: u64,
    pub end: u64,
    /// Gives 1 with a fresh, non-empty `begin..end`, or 0 when there is no more work or `stop` is set.
    pub next: unsafe extern "C" fn(*mut Worker) -> u32,
    /// For long loops to call every so often. Gives 1 when the kernel must return at once.
    pub poll: unsafe extern "C" fn(*mut Worker) -> u32,
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub entry: Entry,
    /// The kernel's arguments.
    pub words: &'a [u64],
    /// How many pieces of work there are: vectors of work-items, or work-groups.
    pub units: u64,
    /// Uninitialised memory for each thread, aligned to 64 bytes.
    pub scratch_bytes: usize,
    /// Ends the job when it is not 0. A kernel that faults sets it; an interrupt sets [`INTERRUPTED`].
    pub stop: &'a AtomicU32,
    /// Whether units may wait for each other. They are then handed out singly, to all threads at once.
    pub spread: bool,
    pub cost: &'a CostEstimate,
}

/// An asynchronous job, which owns all that its [`Job`] borrows.
pub trait NativeTask: Completion {
    fn job(&self) -> Job<'_>;
}

/// The value of [`Job::stop`] after an interrupt.
pub const INTERRUPTED: u32 = u32::MAX;

/// The time that a unit of some kernel took when it last ran.
#[derive(Debug, Default)]
pub struct CostEstimate {
    picoseconds: AtomicU64,
}

/// A job shorter than this gains nothing from helpers. All times here are in nanoseconds.
const WORTH_SHARING: f32 = 8_000.0;
const SHORTEST_RUN: f32 = 1_500.0;
const LONGEST_RUN: f32 = 200_000.0;
/// Enough running time to judge the rest of a job by.
const FAIR_SAMPLE: u64 = 3_000;

/// # Safety
/// `job.entry` is sound to call with `job.words`, from several threads at once.
#[inline]
pub(crate) unsafe fn run(job: &Job<'_>, interrupt: Interrupt<'_>) -> Result<()> {
    let pool = Pool::get()?;
    if job.units == 0 {
        return Ok(());
    }
    let scratch = Scratch::take(job.scratch_bytes)?;
    let team = Team { job, parts: OnceLock::new() };
    let mut member = Member::new(&team, 0);
    let wanted = if job.spread { pool.threads.max(2) } else { pool.threads };
    let helpers = wanted.min(job.units.try_into().unwrap_or(usize::MAX)) - 1;
    let mut leader =
        Leader { pool, interrupt, helpers, posted: 0, asked_at: member.started, interrupted: false };
    if job.spread || member.remembered * job.units as f32 > WORTH_SHARING {
        leader.recruit(&team, 0);
        // Waking the helpers is no part of what a unit costs.
        member.started = clock();
        member.run_started = member.started;
    }
    member.leader = Some(&mut leader);
    // SAFETY: the caller's contract.
    unsafe { member.work(&scratch) };
    if job.stop.load(Relaxed) == 0 {
        job.cost.record(match member.done {
            // The helpers took everything, so the job was shorter than it was thought to be.
            0 => member.remembered / 2.0,
            done => member.run_started.saturating_sub(member.started) as f32 / done as f32,
        });
    }
    if leader.posted > 0 {
        pool.dismiss(&team, || leader.ask_interrupt(job));
    }
    if leader.interrupted { Err(Error::Interrupted) } else { Ok(()) }
}

/// What the threads on one job share.
pub(super) struct Team<'a> {
    job: &'a Job<'a>,
    /// Set when the pool is called in.
    parts: OnceLock<Box<[Part]>>,
}

#[repr(align(128))]
struct Part {
    next: AtomicU64,
    end: u64,
}

/// One thread's state. The kernel sees only its first field.
#[repr(C)]
struct Member<'a, 'l> {
    worker: Worker,
    team: &'a Team<'a>,
    leader: Option<&'l mut Leader<'a>>,
    /// The part that this thread takes from.
    part: usize,
    /// Units handed to this thread so far, and in its last run.
    done: u64,
    last_run: u64,
    started: u64,
    run_started: u64,
    /// The time for a unit in earlier launches.
    remembered: f32,
}

/// The duties of the launching thread.
struct Leader<'a> {
    pool: &'static Pool,
    interrupt: Interrupt<'a>,
    helpers: usize,
    posted: usize,
    asked_at: u64,
    interrupted: bool,
}

impl Team<'_> {
    /// Works on the job as its thread number `index`.
    pub fn help(&self, index: usize) {
        let has_work = self.parts.get().is_some_and(|parts| parts.iter().any(|part| part.left() > 0));
        // A helper that cannot get its scratch memory leaves the work to the others.
        if let Some(Ok(scratch)) = has_work.then(|| Scratch::take(self.job.scratch_bytes)) {
            // SAFETY: only `run` makes a team, and its caller vouches for the job.
            unsafe { Member::new(self, index).work(&scratch) };
        }
    }

    /// Cuts the units from `first` on into parts. The cuts do not depend on `first`.
    fn divide(&self, first: u64, threads: usize) -> Box<[Part]> {
        // Units that wait for each other start in order, so the earliest unfinished one always runs.
        let count = if self.job.spread { 1 } else { threads as u128 };
        let cut = |index: u128| ((u128::from(self.job.units) * index / count) as u64).max(first);
        (0..count).map(|index| Part { next: AtomicU64::new(cut(index)), end: cut(index + 1) }).collect()
    }
}

impl Part {
    fn left(&self) -> u64 {
        self.end - self.next.load(Relaxed)
    }

    fn take(&self, size: impl Fn(u64) -> u64) -> Option<(u64, u64)> {
        let mut end = 0;
        let begin = self.next.fetch_update(Relaxed, Relaxed, |begin| {
            (begin < self.end).then(|| {
                end = begin + size(self.end - begin);
                end
            })
        });
        Some((begin.ok()?, end))
    }
}

impl<'a> Member<'a, '_> {
    #[inline]
    fn new(team: &'a Team<'a>, part: usize) -> Self {
        let (worker, started) = (Worker { begin: 0, end: 0, next, poll }, clock());
        let remembered = team.job.cost.nanoseconds();
        Self {
            worker,
            team,
            leader: None,
            part,
            done: 0,
            last_run: 0,
            started,
            run_started: started,
            remembered,
        }
    }

    /// # Safety
    /// As for [`run`].
    #[inline]
    unsafe fn work(&mut self, scratch: &Scratch) {
        let job = self.team.job;
        // SAFETY: the caller's contract. `next` and `poll` get back this pointer to the whole member.
        unsafe { (job.entry)(job.words.as_ptr(), scratch.as_ptr(), std::ptr::from_mut(self).cast()) };
    }

    fn next_run(&mut self) -> Option<(u64, u64)> {
        let job = self.team.job;
        // The first run is one unit, to learn what a unit costs this time.
        let mut unit_cost = f32::INFINITY;
        if self.last_run > 0 {
            let now = clock();
            unit_cost =
                (now.saturating_sub(self.run_started) as f32 / self.last_run as f32).max(self.remembered);
            self.run_started = now;
            self.lead(now);
        }
        if job.stop.load(Relaxed) != 0 {
            return None;
        }
        let units_in = |time: f32| if job.spread { 1 } else { ((time / unit_cost.max(0.1)) as u64).max(1) };
        let size = |left: u64| (left / 4).clamp(units_in(SHORTEST_RUN), units_in(LONGEST_RUN)).min(left);
        let Some(parts) = self.team.parts.get() else {
            return (self.done < job.units).then(|| (self.done, self.done + size(job.units - self.done)));
        };
        (0..parts.len()).find_map(|_| {
            let run = parts[self.part % parts.len()].take(size);
            self.part += usize::from(run.is_none());
            run
        })
    }

    #[inline]
    fn lead(&mut self, now: u64) {
        let elapsed = now.saturating_sub(self.started);
        let Some(leader) = self.leader.as_mut().filter(|_| elapsed > FAIR_SAMPLE) else { return };
        let job = self.team.job;
        if leader.posted < leader.helpers {
            let left = match self.team.parts.get() {
                Some(parts) => parts.iter().map(Part::left).sum(),
                None => job.units - self.done,
            };
            if elapsed as f32 / self.done.max(1) as f32 * left as f32 > WORTH_SHARING {
                leader.recruit(self.team, self.done);
            }
        }
        if now.abs_diff(leader.asked_at) > INTERRUPT_PERIOD.as_nanos() as u64 {
            leader.ask_interrupt(job);
        }
    }
}

impl Leader<'_> {
    /// Calls in the helpers that are idle. The units before `first` are already taken.
    fn recruit(&mut self, team: &Team<'_>, first: u64) {
        if self.helpers > 0 {
            team.parts.get_or_init(|| team.divide(first, self.helpers + 1));
            // SAFETY: `run` dismisses the helpers if any was posted to.
            self.posted += unsafe { self.pool.post(team, self.helpers) };
        }
    }

    fn ask_interrupt(&mut self, job: &Job<'_>) {
        if !self.interrupted && (self.interrupt)() {
            self.interrupted = true;
            let _ = job.stop.compare_exchange(0, INTERRUPTED, Relaxed, Relaxed);
        }
        self.asked_at = clock();
    }
}

unsafe extern "C" fn next(worker: *mut Worker) -> u32 {
    // SAFETY: the kernel passes back the pointer that `Member::work` gave it, on the same thread.
    let member = unsafe { &mut *worker.cast::<Member<'_, '_>>() };
    let Some((begin, end)) = member.next_run() else { return 0 };
    (member.worker.begin, member.worker.end) = (begin, end);
    member.last_run = end - begin;
    member.done += member.last_run;
    1
}

unsafe extern "C" fn poll(worker: *mut Worker) -> u32 {
    // SAFETY: as in `next`.
    let member = unsafe { &mut *worker.cast::<Member<'_, '_>>() };
    if member.leader.is_some() {
        member.lead(clock());
    }
    u32::from(member.team.job.stop.load(Relaxed) != 0)
}

impl CostEstimate {
    fn nanoseconds(&self) -> f32 {
        self.picoseconds.load(Relaxed) as f32 / 1000.0
    }

    fn record(&self, nanoseconds: f32) {
        let known = self.nanoseconds();
        // Skipping small changes keeps the cache line shared among threads that launch one kernel.
        if (nanoseconds - known).abs() > known / 4.0 {
            self.picoseconds.store((nanoseconds * 1000.0) as u64, Relaxed);
        }
    }
}

/// A thread's scratch memory, on loan from a thread-local. An interrupt handler that launches a kernel
/// finds none there, and so gets its own.
struct Scratch(Option<Block>);

thread_local! {
    static SPARE: Cell<Option<Block>> = const { Cell::new(None) };
}

impl Scratch {
    const MAX_KEPT: usize = 64 << 20;

    #[inline]
    fn take(bytes: usize) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self(None));
        }
        let spare = SPARE.try_with(Cell::take).ok().flatten().filter(|block| block.size() >= bytes);
        spare.map_or_else(|| Block::new(bytes, 64), Ok).map(|block| Self(Some(block)))
    }

    fn as_ptr(&self) -> *mut u8 {
        self.0.as_ref().map_or(std::ptr::without_provenance_mut(64), Block::as_ptr)
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.0.take().filter(|block| block.size() <= Self::MAX_KEPT) {
            let _ = SPARE.try_with(|spare| spare.set(Some(block)));
        }
    }
}

/// Nanoseconds, to within a factor of two: the time-stamp counter runs at 1.5 to 6 GHz, and is
/// cheaper to read than the system's clock.
#[cfg(target_arch = "x86_64")]
#[inline]
fn clock() -> u64 {
    // SAFETY: every x86-64 processor has this instruction.
    unsafe { std::arch::x86_64::_rdtsc() / 3 }
}

#[cfg(not(target_arch = "x86_64"))]
fn clock() -> u64 {
    super::executor::now()
}
