//! The threads that share a job: thread 0, which owns the module's state and posts jobs, and the workers.
//!
//! Each thread has a queue of tickets, and takes from the far end of the others' when its own is empty. So a worker that
//! is asleep, late or gone holds nothing up, unless it is in the middle of a task.

use std::arch::wasm32::{memory_grow, memory_size};
use std::cell::Cell;
use std::hint::black_box;

use super::atomics::{Pair, Word};
use super::heap;

const MAX_THREADS: usize = 64;
/// The most tickets in a job. Beyond that, a ticket stands for several tasks.
const MAX_TICKETS: usize = 4096;
/// The work after which workers are worth starting, in nanoseconds.
const WORTH_STARTING: f64 = 2e6;
/// How long threads poll before they sleep, in polls of about 25 ns. A worker that polls in vain tries less next time.
const POLLS: u32 = 8192;
const FEWEST_POLLS: u32 = 256;
/// A wait for a worker that is longer than the whole job by this much means that the cores are taken.
const STALL: f64 = 5e5;
/// After a stall, short jobs stay on thread 0 for this many times as long.
const SOLO_FACTOR: f64 = 8.0;
/// So do they after this many jobs in a row that one thread did alone, at first for that long and then for ever longer.
const MOST_LOPSIDED: u32 = 8;
const SHORTEST_SOLO: f64 = 1e6;
const LONGEST_SOLO: f64 = 5e7;
const LONG_JOB: f64 = 4e6;

/// What the threads share. `pkg-template/threads/board.ts` mirrors the layout.
#[repr(C, align(64))]
pub struct Board {
    /// How many threads may work.
    limit: Word,
    /// How many workers have started.
    joined: Word,
    /// Counts changes to the generated kernels; the two words after it say where those are listed.
    kernels: [Word; 3],
    /// Whether thread 0 sleeps on `unfinished`.
    waiting: Word,
    failed: Word,
    /// Counts jobs.
    generation: Word,
    sleepers: Word,
    threads: Word,
    /// The size of the memory when the job was posted.
    pages: Word,
    /// The address of the job's closure.
    task: Word,
    padding: [Word; 4],
    /// The job's tickets that are not done.
    unfinished: Word,
}

pub static BOARD: Board = Board {
    limit: Word::new(),
    joined: Word::new(),
    kernels: [const { Word::new() }; 3],
    waiting: Word::new(),
    failed: Word::new(),
    generation: Word::new(),
    sleepers: Word::new(),
    threads: Word::new(),
    pages: Word::new(),
    task: Word::new(),
    padding: [const { Word::new() }; 4],
    unfinished: Word::new(),
};

/// The generation in the high half; then the first ticket, and the one after the last, in 16 bits each.
static QUEUES: [Pair; MAX_THREADS] = [const { Pair::new() }; MAX_THREADS];

/// What only JavaScript can do for thread 0.
pub trait Host {
    /// Hears of the work so far, once that is worth workers and whenever it has grown by half. It starts those that are
    /// missing, without waiting for them.
    fn note_work(&self, nanos: f64);
    /// Waits until no ticket is unfinished, and gives the nanoseconds that took. If that never comes, it stops the
    /// workers and marks the job as failed.
    fn wait(&self, nanos: f64) -> f64;
    /// Throws the error of a failed job.
    fn fail(&self);
}

struct Leader {
    host: Cell<Option<&'static dyn Host>>,
    running: Cell<bool>,
    /// The work so far that could have been shared, and how much of it the host is next told of.
    demand: Cell<f64>,
    next_note: Cell<f64>,
    /// The work that is still to be done alone.
    solo: Cell<f64>,
    /// The jobs in a row of which thread 0 did all or nothing.
    lopsided: Cell<u32>,
}

// SAFETY: only thread 0 writes, and never while a task runs.
unsafe impl Sync for Leader {}

static LEADER: Leader = Leader {
    host: Cell::new(None),
    running: Cell::new(false),
    demand: Cell::new(0.0),
    next_note: Cell::new(WORTH_STARTING),
    solo: Cell::new(0.0),
    lopsided: Cell::new(0),
};

pub fn set_host(host: &'static dyn Host) {
    LEADER.host.set(Some(host));
}

/// Whether a job is being shared.
#[inline(always)]
pub(super) fn is_running() -> bool {
    LEADER.running.get()
}

/// How many threads, up to `wanted`, a job is to have.
#[inline(never)]
pub(super) fn enlist(nanos: f64, wanted: usize) -> usize {
    let Some(host) = LEADER.host.get().filter(|_| !is_running()) else { return 1 };
    let demand = LEADER.demand.get() + nanos;
    LEADER.demand.set(demand);
    if demand >= LEADER.next_note.get() {
        LEADER.next_note.set(1.5 * demand);
        host.note_work(demand);
    }
    let resting = LEADER.solo.replace((LEADER.solo.get() - nanos).max(0.0)) > 0.0 && nanos < LONG_JOB;
    if resting || BOARD.joined.get() == 0 { 1 } else { wanted.min(BOARD.limit.get() as usize).clamp(1, MAX_THREADS) }
}

/// Polls until `done`, and tells whether that came.
#[inline(always)]
fn poll(polls: u32, done: impl Fn() -> bool) -> bool {
    // Wasm has no pause instruction. A chain of roots takes a steady time, and leaves the core's other thread room.
    let mut delay = black_box(2.0f64);
    let came = (0..polls).any(|_| {
        delay = (delay + 1.0).sqrt().sqrt().sqrt().sqrt();
        done()
    });
    black_box(delay);
    came
}

/// Takes a ticket of the job `generation`, from the front of a queue or from its back.
fn take(queue: &Pair, generation: u32, front: bool) -> Option<usize> {
    loop {
        let state = queue.get();
        let (first, end) = ((state >> 16) as u16, state as u16);
        if (state >> 32) as u32 != generation || first == end {
            return None;
        }
        if queue.replace(state, if front { state + (1 << 16) } else { state - 1 }) {
            return Some(if front { first } else { end - 1 }.into());
        }
    }
}

/// Counts a ticket as done.
fn retire() {
    if BOARD.unfinished.add(-1) == 0 && BOARD.waiting.get() != 0 {
        BOARD.unfinished.wake_all();
    }
}

/// Runs tickets until none is left to take, and counts them.
#[inline(never)]
fn work(thread: usize, threads: usize, generation: u32) -> usize {
    let mut count = 0;
    for owner in (thread..threads).chain(0..thread) {
        while let Some(ticket) = take(&QUEUES[owner], generation, owner == thread) {
            // SAFETY: thread 0 keeps the closure alive while a ticket is unfinished.
            unsafe { (*(BOARD.task.get() as *const &dyn Fn(usize, usize)))(ticket, thread) };
            retire();
            count += 1;
        }
    }
    count
}

/// Threads that take turns on one core gain nothing, and pay for each wake-up.
fn note_balance(lopsided: bool) {
    let count = if lopsided { LEADER.lopsided.get().saturating_add(1) } else { 0 };
    LEADER.lopsided.set(count);
    if lopsided && count.is_multiple_of(MOST_LOPSIDED) {
        let rounds = f64::from(count / MOST_LOPSIDED);
        LEADER.solo.set((SHORTEST_SOLO * rounds * rounds).min(LONGEST_SOLO));
    }
}

/// Waits for the tickets that workers hold, and ends the job.
fn finish(host: &dyn Host, nanos: f64) {
    if !poll(POLLS / 2, || BOARD.unfinished.get() as i32 <= 0) {
        let waited = host.wait(nanos);
        if waited > nanos + STALL {
            LEADER.solo.set((SOLO_FACTOR * waited).min(LONGEST_SOLO));
        }
    }
    LEADER.running.set(false);
}

/// Calls `task` with each number below `tasks`, and the number of the thread, which is below `threads`.
///
/// # Safety
/// No task writes what another reads or writes.
pub(super) unsafe fn run(threads: usize, tasks: usize, nanos: f64, task: &dyn Fn(usize, usize)) {
    let Some(host) = LEADER.host.get().filter(|_| !is_running()) else { return (0..tasks).for_each(|at| task(at, 0)) };
    let each = tasks.div_ceil(MAX_TICKETS);
    let ticket: &dyn Fn(usize, usize) =
        &|ticket, thread| (ticket * each..tasks.min((ticket + 1) * each)).for_each(|at| task(at, thread));
    let (tickets, generation) = (tasks.div_ceil(each), BOARD.generation.get().wrapping_add(1));
    LEADER.running.set(true);
    BOARD.unfinished.set(tickets as u32);
    for (thread, queue) in QUEUES[..threads].iter().enumerate() {
        let [first, end] = [thread, thread + 1].map(|thread| (tickets * thread).div_ceil(threads) as u64);
        queue.set(u64::from(generation) << 32 | first << 16 | end);
    }
    // The workers poll this cache line, so each store has to win it back. These seldom change.
    for (word, value) in
        [(&BOARD.task, std::ptr::from_ref(&ticket) as usize), (&BOARD.threads, threads), (&BOARD.pages, memory_size(0))]
    {
        if word.get() != value as u32 {
            word.set(value as u32);
        }
    }
    BOARD.generation.set(generation);
    if BOARD.sleepers.get() != 0 {
        BOARD.generation.wake_all();
    }
    let own = work(0, threads, generation);
    finish(host, nanos);
    note_balance(own == 0 || own == tickets);
    if BOARD.failed.get() != 0 {
        BOARD.failed.set(0);
        heap::unlock();
        host.fail();
    }
}

/// Ends the job, if any, that an exception has thrown thread 0 out of. Its stack frames must still be whole.
pub fn cancel() {
    let Some(host) = LEADER.host.get().filter(|_| is_running()) else { return };
    retire();
    for queue in &QUEUES {
        while take(queue, BOARD.generation.get(), true).is_some() {
            retire();
        }
    }
    finish(host, 0.0);
    BOARD.failed.set(0);
}

/// Fails the task that an exception has thrown a worker out of.
pub fn abandon() {
    BOARD.failed.set(1);
    retire();
}

/// A worker's life. It returns when the generated kernels are no longer at the version `kernels`.
pub fn serve(thread: usize, kernels: u32) {
    let (mut pages, mut misses) = (0, 0u32);
    loop {
        let (generation, limit) = (BOARD.generation.get(), BOARD.limit.get());
        if thread >= limit as usize {
            BOARD.limit.sleep_at(limit);
            continue;
        }
        if BOARD.kernels[0].get() != kernels {
            return;
        }
        // An engine tells other threads of growth only by and by, and checks bulk copies against the size that it knows.
        if std::mem::replace(&mut pages, BOARD.pages.get()) != pages {
            memory_grow(0, 0);
        }
        // If these are a later job's, no ticket of this one is left to take.
        let threads = BOARD.threads.get() as usize;
        if thread < threads {
            work(thread, threads, generation);
        }
        // Every sixteenth try is a full one, which finds out when jobs follow closely again.
        if poll((POLLS >> (misses % 16)).max(FEWEST_POLLS), || BOARD.generation.get() != generation) {
            misses = 0;
        } else {
            misses = misses.wrapping_add(1);
            BOARD.sleepers.add(1);
            BOARD.generation.sleep_at(generation);
            BOARD.sleepers.add(-1);
        }
    }
}
