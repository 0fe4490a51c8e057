//! Runs a queue's asynchronous commands in order, on a thread that exists only while there are some.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{ptr, slice};

use smallvec::SmallVec;

use super::{Job, job, pool, takes_no_programs};
use crate::driver::Command;
use crate::{Error, EventStatus, Profile, Result, lock};

#[derive(Default)]
pub(super) struct Executor {
    backlog: Mutex<Backlog>,
    arrived: Condvar,
}

#[derive(Default)]
struct Backlog {
    submissions: VecDeque<Submission>,
    has_thread: bool,
}

struct Submission {
    task: Task,
    after: Vec<Arc<Progress>>,
    progress: Arc<Progress>,
}

/// A command whose memory stays valid until it has run.
pub(super) struct Task(Work);

enum Work {
    Job(Job<'static>),
    Copy { to: usize, from: usize, bytes: usize },
    Fill { to: usize, pattern: SmallVec<[u8; 16]>, bytes: usize },
    Nothing,
}

/// How far a task has got.
pub(super) struct Progress {
    state: Mutex<(Result<EventStatus>, Profile)>,
    ended: Condvar,
}

/// How long the thread stays for another command.
const LINGER: Duration = Duration::from_secs(1);

impl Executor {
    pub fn submit(self: &Arc<Self>, task: Task, after: Vec<Arc<Progress>>) -> Result<Arc<Progress>> {
        let state = (Ok(EventStatus::Submitted), Profile { submit: now(), ..Profile::default() });
        let progress = Arc::new(Progress { state: Mutex::new(state), ended: Condvar::new() });
        let mut backlog = lock(&self.backlog);
        if !backlog.has_thread {
            let executor = self.clone();
            pool::spawn("syclone-queue", move || executor.serve())
                .map_err(|error| Error::Driver(format!("cannot start a thread for the queue: {error}")))?;
            backlog.has_thread = true;
        }
        backlog.submissions.push_back(Submission { task, after, progress: progress.clone() });
        drop(backlog);
        self.arrived.notify_one();
        Ok(progress)
    }

    fn serve(&self) {
        while let Some(Submission { task, after, progress }) = self.next() {
            for earlier in after {
                while matches!(earlier.wait(LINGER), Ok(false)) {}
            }
            let mut profile = Profile { start: now(), ..progress.profile() };
            *lock(&progress.state) = (Ok(EventStatus::Running), profile);
            let outcome = task.run();
            profile.end = now();
            *lock(&progress.state) = (outcome.map(|()| EventStatus::Complete), profile);
            progress.ended.notify_all();
        }
    }

    fn next(&self) -> Option<Submission> {
        let waited =
            self.arrived.wait_timeout_while(lock(&self.backlog), LINGER, |b| b.submissions.is_empty());
        let (mut backlog, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let next = backlog.submissions.pop_front();
        backlog.has_thread = next.is_some();
        next
    }
}

impl Task {
    /// # Safety
    /// The memory that `command` names, and whatever its job borrows, stay valid until the task has run.
    pub unsafe fn new(command: &Command<'_>) -> Result<Self> {
        Ok(Self(match *command {
            Command::Launch { .. } => return Err(takes_no_programs()),
            // SAFETY: only the lifetime changes, and the caller vouches for that.
            Command::Native(job) => Work::Job(unsafe { std::mem::transmute::<Job<'_>, Job<'static>>(job) }),
            Command::Copy { to, from, bytes } => Work::Copy { to, from, bytes },
            Command::Fill { to, pattern, bytes } => Work::Fill { to, pattern: pattern.into(), bytes },
            Command::Barrier => Work::Nothing,
        }))
    }

    pub fn run(self) -> Result<()> {
        // SAFETY: the contract of `new`, and those of `Command`.
        unsafe {
            match self.0 {
                Work::Job(job) => return job::run(&job, &|| false),
                Work::Copy { to, from, bytes } => {
                    ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, bytes)
                }
                Work::Fill { to, pattern, bytes } => {
                    fill(slice::from_raw_parts_mut(to as *mut u8, bytes), &pattern)
                }
                Work::Nothing => {}
            }
        }
        Ok(())
    }
}

impl Progress {
    pub fn status(&self) -> Result<EventStatus> {
        lock(&self.state).0.clone()
    }

    pub fn profile(&self) -> Profile {
        lock(&self.state).1
    }

    pub fn wait(&self, timeout: Duration) -> Result<bool> {
        let waited = self.ended.wait_timeout_while(lock(&self.state), timeout, |(status, _)| {
            matches!(status, Ok(EventStatus::Submitted | EventStatus::Running))
        });
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Ok(state.0.clone()? == EventStatus::Complete)
    }
}

fn fill(memory: &mut [u8], pattern: &[u8]) {
    let line: [u8; 64] = std::array::from_fn(|index| pattern[index % pattern.len()]);
    let (lines, rest) = memory.as_chunks_mut();
    lines.fill(line);
    rest.copy_from_slice(&line[..rest.len()]);
}

pub(super) fn now() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_nanos() as u64 + 1
}
