//! A stand-in for the team of threads, so that native tests meet kernels cut into tasks, out of order.

const THREADS: usize = 3;

pub(super) fn enlist(_nanos: f64, wanted: usize) -> usize {
    wanted.min(THREADS)
}

pub(super) unsafe fn run(threads: usize, tasks: usize, _nanos: f64, task: &dyn Fn(usize, usize)) {
    (0..tasks).rev().for_each(|at| task(at, at % threads));
}
