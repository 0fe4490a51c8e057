//! Jobs on `native_cpu`, with a Rust closure in place of compiled code.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use runtime::staging::{HostArray, Staging};
use runtime::{
    Completion, Context, CostEstimate, Device, Error, Event, EventStatus, Fault, INTERRUPTED, Job, Layout,
    NativeTask, Queue, QueueOptions, Worker, thread_count,
};

/// Runs one unit. Its second argument polls, and says whether to stop.
type Body = Box<dyn Fn(u64, &dyn Fn() -> bool) + Send + Sync>;

struct Task {
    _body: Box<Body>,
    words: [u64; 1],
    units: u64,
    spread: bool,
    stop: AtomicU32,
    cost: CostEstimate,
    fault: Option<&'static str>,
}

unsafe extern "C" fn entry(words: *const u64, scratch: *mut u8, worker: *mut Worker) {
    assert_eq!(scratch.addr() % 64, 0);
    // SAFETY: the first word points to a live `Body`, and the runtime gave the worker and 100 bytes.
    unsafe {
        scratch.write_bytes(0, 100);
        while ((*worker).next)(worker) != 0 {
            for unit in (*worker).begin..(*worker).end {
                (*(*words as *const Body))(unit, &|| ((*worker).poll)(worker) != 0);
            }
        }
    }
}

impl Task {
    fn new(units: u64, body: impl Fn(u64, &dyn Fn() -> bool) + Send + Sync + 'static) -> Self {
        let body: Box<Body> = Box::new(Box::new(body));
        let words = [&raw const *body as u64];
        let (stop, cost) = Default::default();
        Self { _body: body, words, units, spread: false, stop, cost, fault: None }
    }

    fn run(&self, queue: &Queue, interrupt: &dyn Fn() -> bool) -> Result<(), Error> {
        // SAFETY: `entry` is sound with these words.
        unsafe { queue.run_native(&self.job(), interrupt) }
    }

    fn submit(self, queue: &Queue, after: &[Event]) -> Event {
        // SAFETY: as in `run`.
        unsafe { queue.submit_native(Box::new(self), after, &never) }.unwrap()
    }
}

impl NativeTask for Task {
    fn job(&self) -> Job<'_> {
        let Self { words, units, spread, stop, cost, .. } = self;
        Job { entry, words, units: *units, scratch_bytes: 100, stop, spread: *spread, cost }
    }
}

impl Completion for Task {
    fn cancel(&self) {
        self.stop.store(1, SeqCst);
    }

    fn finish(self: Box<Self>) -> Result<(), Fault> {
        self.fault.map_or(Ok(()), |text| Err(Arc::new(std::io::Error::other(text))))
    }
}

fn never() -> bool {
    false
}

fn queue() -> Queue {
    let device = Device::native_cpu();
    Queue::new(&Context::new(&[device]).unwrap(), device, QueueOptions::default()).unwrap()
}

#[test]
fn every_unit_runs_once_while_threads_launch_together() {
    let launch_all_sizes = || {
        for units in [0, 1, 2, 3, 7, 64, 1000, 100_003] {
            let counts: Arc<[AtomicU32]> = (0..units).map(|_| AtomicU32::new(0)).collect();
            let shared = counts.clone();
            let task = Task::new(units, move |unit, _| _ = shared[unit as usize].fetch_add(1, SeqCst));
            (0..20).for_each(|_| task.run(Device::native_cpu().default_queue().unwrap(), &never).unwrap());
            assert!(counts.iter().all(|count| count.load(SeqCst) == 20), "{units} units");
        }
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(launch_all_sizes))));
}

#[test]
fn a_job_that_turns_out_long_calls_the_pool_in() {
    let wanted = thread_count().unwrap().min(2);
    let threads = Mutex::new(HashSet::new());
    // Each unit polls until a second thread has come, so this ends only if one does.
    let task = Task::new(2, move |_, poll| {
        threads.lock().unwrap().insert(thread::current().id());
        while threads.lock().unwrap().len() < wanted && !poll() {}
    });
    let asked = AtomicU32::new(0);
    task.run(&queue(), &|| asked.fetch_add(1, SeqCst) > 1000).unwrap();
}

#[test]
fn a_spread_job_lets_a_unit_wait_for_a_later_one() {
    let flag = AtomicBool::new(false);
    let body = move |unit, poll: &dyn Fn() -> bool| {
        flag.fetch_or(unit == 5, SeqCst);
        while unit == 0 && !flag.load(SeqCst) && !poll() {
            thread::yield_now();
        }
    };
    let asked = AtomicU32::new(0);
    Task { spread: true, ..Task::new(6, body) }.run(&queue(), &|| asked.fetch_add(1, SeqCst) > 1000).unwrap();
}

#[test]
fn an_interrupt_stops_endless_units_and_endless_ranges() {
    for task in [Task::new(8, |_, poll| while !poll() {}), Task::new(u64::MAX / 2, |_, _| {})] {
        assert!(matches!(task.run(&queue(), &|| true), Err(Error::Interrupted)));
        assert_eq!(task.stop.load(SeqCst), INTERRUPTED);
    }
}

#[test]
fn a_submission_returns_before_its_job_runs_and_orders_what_depends_on_it() {
    let (stage, first_queue, second_queue) = (Arc::new(AtomicU32::new(0)), queue(), queue());
    let step = |from: u32| {
        let stage = stage.clone();
        Task::new(1, move |_, _| {
            while stage.load(SeqCst) == 0 {
                thread::sleep(Duration::from_millis(1));
            }
            _ = stage.compare_exchange(from, from + 1, SeqCst, SeqCst);
        })
    };
    let first = step(1).submit(&first_queue, &[]);
    let second = step(2).submit(&second_queue, &[first]);
    assert_eq!(second.status().unwrap(), EventStatus::Submitted);
    assert!(matches!(second.wait(&|| true), Err(Error::Interrupted)));
    stage.store(1, SeqCst);
    step(3).run(&second_queue, &never).unwrap();
    assert_eq!(stage.load(SeqCst), 4);
    assert_eq!(second.status().unwrap(), EventStatus::Complete);
}

#[test]
fn a_fault_is_raised_once_by_its_event_or_its_queue() {
    let queue = queue();
    let faulty = |text| Task { fault: Some(text), ..Task::new(1, |_, _| {}) };
    let event = faulty("first").submit(&queue, &[]);
    assert_eq!(event.wait(&never).unwrap_err().to_string(), "first");
    event.wait(&never).unwrap();
    drop(faulty("second").submit(&queue, &[]));
    assert_eq!(Task::new(1, |_, _| {}).run(&queue, &never).unwrap_err().to_string(), "second");
    queue.wait(&never).unwrap();
}

#[test]
fn staged_arrays_overlap_and_return_only_their_own_elements() {
    let mut host = [0i32; 8];
    let base = host.as_mut_ptr() as usize;
    let array = |first: usize, strides, written| HostArray {
        layout: Layout { address: base + 4 * first, shape: &[3], strides, item_size: 4 },
        written,
    };
    // SAFETY: both arrays lie in `host`, and device memory on `native_cpu` is host memory.
    unsafe {
        let staging =
            Staging::new(&queue(), &[array(5, &[-8], true), array(0, &[4], false)], &never).unwrap();
        let [odd, head] = *staging.addresses() else { panic!("two arrays were staged") };
        assert_eq!((odd - head, head % 64), (20, base % 64));
        std::slice::from_raw_parts_mut(head as *mut i32, 6).fill(7);
        staging.copy_back().unwrap();
    }
    assert_eq!(host, [0, 7, 0, 7, 0, 7, 0, 0]);
}
