//! Sharing a kernel's work among threads.
//!
//! A kernel makes a [`Job`] from a guess at its time, and runs tasks on it. The calling thread takes tasks too, and
//! returns when all are done. A job that is short, or that starts inside another, stays on its own thread.
//!
//! How work is cut depends on the thread count, and results must not. So a task computes its own elements in a fixed
//! order, and a kernel that sums across tasks chooses the cuts itself. Tasks may allocate, at the price of a lock; they
//! cannot call JavaScript.

#[cfg(target_arch = "wasm32")]
mod atomics;
#[cfg(target_arch = "wasm32")]
mod heap;
mod parts;
#[cfg(target_arch = "wasm32")]
mod small;
#[cfg_attr(not(target_arch = "wasm32"), path = "portable.rs")]
pub mod team;

use std::ops::Range;

pub use parts::{Block, Disjoint, Scratch};

use crate::error::Result;
use crate::tensor::Buffer;

/// The least work that repays a thread, in nanoseconds.
const NANOS_A_THREAD: f64 = if cfg!(target_arch = "wasm32") { 6000.0 } else { 20.0 };
/// Each thread gets up to this many tasks, so that one that runs late holds the others up only briefly.
const TASKS_A_THREAD: f64 = 8.0;
/// No two threads' scratch space shares a cache line.
const LINE: usize = 64;

/// Elements, and how many make a row.
pub type Rows<'a, T> = (&'a mut [T], usize);

/// Fills a place of [`Job::zip`] that is not needed.
pub fn no_rows() -> Rows<'static, ()> {
    (&mut [], 0)
}

/// Where some rows lie in slices of each width and length.
#[inline(never)]
fn spans(rows: &Range<usize>, cuts: &[(usize, usize); 3]) -> [Range<usize>; 3] {
    cuts.map(|(width, length)| rows.start.saturating_mul(width).min(length)..rows.end.saturating_mul(width).min(length))
}

/// Some threads, each with its scratch space, for any number of runs.
pub struct Job {
    nanos: f64,
    threads: usize,
    scratch: Option<Buffer>,
    /// The bytes of each thread's scratch space.
    room: usize,
}

impl Job {
    /// For runs that would each take about `nanos` nanoseconds on one thread.
    #[inline]
    pub fn new(nanos: f64) -> Self {
        let threads = if Self::is_short(nanos) { 1 } else { team::enlist(nanos, (nanos / NANOS_A_THREAD) as usize) };
        Self { nanos, threads, scratch: None, room: 0 }
    }

    /// For work that mostly reads memory which no cache holds, as a decoder's step does. No data has to move from one
    /// core to another, so a second thread repays itself sooner.
    pub fn streaming(nanos: f64) -> Self {
        Self::new(if nanos < NANOS_A_THREAD / 2.0 { nanos } else { nanos.max(2.0 * NANOS_A_THREAD) })
    }

    /// Whether such work stays on the calling thread, however many there are.
    #[inline(always)]
    pub fn is_short(nanos: f64) -> bool {
        nanos < 2.0 * NANOS_A_THREAD
    }

    /// As [`Job::new`], with `bytes` of scratch space for each thread.
    pub fn with_scratch(nanos: f64, bytes: usize) -> Result<Self> {
        Self::new(nanos).reserving(bytes)
    }

    /// Gives each thread `bytes` of scratch space.
    #[inline(never)]
    pub fn reserving(self, bytes: usize) -> Result<Self> {
        let room = (bytes as u64).next_multiple_of(LINE as u64) + LINE as u64;
        Ok(Self { scratch: Some(Buffer::new(room * self.threads as u64)?), room: room as usize, ..self })
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// How many of `count` like items to give a task: a multiple of `unit`, and never 0.
    #[inline(never)]
    pub fn share(&self, count: usize, unit: usize) -> usize {
        if self.threads == 1 {
            return count.max(1).next_multiple_of(unit);
        }
        let each = (self.nanos / NANOS_A_THREAD / self.threads as f64).clamp(1.0, TASKS_A_THREAD) as usize;
        count.div_ceil(self.threads * each).max(1).next_multiple_of(unit)
    }

    /// Calls `task` with each number below `tasks`, in any order. Neighbours tend to run on one thread.
    pub fn run(&self, tasks: usize, task: &(dyn Fn(usize, &mut Scratch) + Sync)) {
        // SAFETY: the closure is `Sync`.
        unsafe { self.run_unchecked(tasks, task) }
    }

    /// As [`Job::run`], for a closure that holds raw pointers.
    ///
    /// # Safety
    /// No task writes what another reads or writes.
    #[inline(never)]
    pub unsafe fn run_unchecked(&self, tasks: usize, task: &dyn Fn(usize, &mut Scratch)) {
        let start = self.scratch.as_ref().map_or(std::ptr::null_mut(), Buffer::as_ptr);
        // SAFETY: each thread has its own part of the buffer, and runs one task at a time.
        let run = |at, thread: usize| task(at, &mut unsafe { Scratch::new(start.add(thread * self.room), self.room) });
        match self.threads.min(tasks) {
            0 | 1 => (0..tasks).for_each(|at| run(at, 0)),
            // SAFETY: the same contract.
            threads => unsafe { team::run(threads, tasks, self.nanos, &run) },
        }
    }

    /// Cuts `0..count` into ranges that start at multiples of `unit`.
    ///
    /// # Safety
    /// As for [`Job::run_unchecked`].
    #[inline(never)]
    pub unsafe fn ranges_unchecked(&self, count: usize, unit: usize, task: &dyn Fn(Range<usize>, &mut Scratch)) {
        let each = self.share(count, unit);
        // SAFETY: the same contract.
        unsafe {
            self.run_unchecked(count.div_ceil(each), &|at, scratch| {
                task(at * each..count.min(at * each + each), scratch)
            })
        }
    }

    /// Cuts `0..count` into ranges that start at multiples of `unit`.
    pub fn ranges(&self, count: usize, unit: usize, task: &(dyn Fn(Range<usize>, &mut Scratch) + Sync)) {
        // SAFETY: the closure is `Sync`.
        unsafe { self.ranges_unchecked(count, unit, task) }
    }

    /// Cuts `data`, which is rows of `width`, into runs of whole rows. `task` gets a run and the index of its first row.
    pub fn rows<T: Send>(&self, data: &mut [T], width: usize, task: &(dyn Fn(usize, &mut [T], &mut Scratch) + Sync)) {
        let (rows, data) = (data.len().checked_div(width).unwrap_or(0), Disjoint::new(data));
        // SAFETY: each task has its own rows.
        self.ranges(rows, 1, &|rows, scratch| task(rows.start, unsafe { data.rows(rows, width) }, scratch));
    }

    /// As [`Job::ranges`], and `task` also gets those rows of three slices, each of which comes with its rows' width.
    /// A slice may end early, or be empty.
    #[inline(always)]
    pub fn zip<A: Send, B: Send, C: Send>(
        &self,
        [count, unit]: [usize; 2],
        (a, b, c): (Rows<A>, Rows<B>, Rows<C>),
        task: impl Fn(Range<usize>, (&mut [A], &mut [B], &mut [C]), &mut Scratch) + Sync,
    ) {
        let cuts = [(a.1, a.0.len()), (b.1, b.0.len()), (c.1, c.0.len())];
        let (a, b, c) = (Disjoint::new(a.0), Disjoint::new(b.0), Disjoint::new(c.0));
        self.ranges(count, unit, &|rows, scratch| {
            let [in_a, in_b, in_c] = spans(&rows, &cuts);
            // SAFETY: each task has its own rows.
            task(rows, unsafe { (a.slice(in_a), b.slice(in_b), c.slice(in_c)) }, scratch)
        });
    }

    /// Cuts a matrix of `shape`, whose rows are `stride` apart in `data`, into blocks of at most `size`.
    pub fn blocks<T: Send>(
        &self,
        data: &mut [T],
        stride: usize,
        shape: [usize; 2],
        size: [usize; 2],
        task: &(dyn Fn(Block<T>, &mut Scratch) + Sync),
    ) {
        self.cut(Block::new(data, stride, shape), size, task);
    }

    /// Cuts a block into smaller ones of at most `size`.
    pub fn cut<T: Send>(&self, whole: Block<T>, size: [usize; 2], task: &(dyn Fn(Block<T>, &mut Scratch) + Sync)) {
        let shape = [whole.rows.len(), whole.columns.len()];
        let across = shape[1].div_ceil(size[1]);
        self.run(shape[0].div_ceil(size[0]) * across, &|at, scratch| {
            // SAFETY: each task has its own block.
            task(unsafe { whole.part([at / across * size[0], at % across * size[1]], size) }, scratch)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_and_blocks_reach_each_element_once() {
        let job = Job::with_scratch(1e6, 40).unwrap();
        assert!(job.threads() > 1);
        let mut data = vec![0; 37 * 5];
        job.rows(&mut data, 5, &|first, rows, scratch| {
            assert_eq!(scratch.take::<f32>(10).len(), 10);
            rows.iter_mut().zip(first * 5..).for_each(|(element, at)| *element += at);
        });
        job.blocks(&mut data, 5, [37, 4], [8, 3], &|mut block, _| {
            block.rows.clone().for_each(|row| block.row(row).iter_mut().for_each(|element| *element += 1000));
        });
        assert!(data.iter().enumerate().all(|(at, &element)| element == at + if at % 5 < 4 { 1000 } else { 0 }));
    }
}
