//! Cholesky and LU factors, and solves with triangles, for batches of small matrices. The lanes of one workgroup share
//! a matrix, or a column of a solution, and work on it in the result's buffer.

use super::Call;
use crate::kernel::{Kernel, wgsl};
use crate::value::Type;
use crate::{DispatchList, View};

/// The most invocations that every adapter takes in a workgroup.
const MAX_LANES: usize = 128;

/// Runs `{entry}(problem, lane)` for `count` problems, each step of which has about `width` independent parts.
/// It declares `await_lanes()`, after which the stores of a problem's other lanes can be read.
fn share(kernel: &mut Kernel, count: usize, width: usize, entry: &str) {
    let adapter = &kernel.list.adapter;
    let wanted = if adapter.software { 1 } else { (width / 2).min(4 * adapter.threads() / count.max(1)) };
    let lanes = wanted.clamp(1, MAX_LANES).next_power_of_two();
    wgsl!(kernel, "fn await_lanes() {{ {} }}", if lanes > 1 { "storageBarrier();" } else { "" });
    kernel.rows(count, lanes, entry);
}

impl Kernel<'_> {
    /// Declares `y` and `put_y` for the matrices that are worked on.
    fn works_on(&mut self, call: &Call) -> &mut Self {
        let (matrices, is_complex) = (&call.results[0], call.is_complex);
        self.flag("COMPLEX", is_complex);
        self.read_complex("y", matrices, is_complex).write_complex("y", matrices, is_complex)
    }

    /// Declares `report(problem, info)`, which stores in the last result. Returns the number of problems.
    fn reports(&mut self, call: &Call) -> usize {
        let infos = &call.results[call.results.len() - 1];
        self.write("info", infos, Type::I32);
        let refusal = if call.refuses { "if info != 0 { fault(vec2u(info, problem), 0); }" } else { "" };
        if call.refuses {
            self.may_fault();
        }
        wgsl!(self, "fn report(problem: u32, info: u32) {{ put_info(problem, i32(info)); {refusal} }}");
        infos.numel()
    }
}

pub fn cholesky(list: &mut DispatchList, call: &Call) {
    let (matrices, size) = (list.dense(&call.inputs[0]), call.size(0));
    let mut kernel = list.kernel();
    let count = kernel.works_on(call).read_complex("a", &matrices, call.is_complex).uint("size", size).reports(call);
    share(&mut kernel, count, 2 * size, "factor_cholesky");
}

pub fn lu(list: &mut DispatchList, call: &Call) {
    let (rows, columns) = (call.size(0), call.size(1));
    list.assign(&call.results[0], &call.inputs[0]);
    let mut kernel = list.kernel();
    kernel.works_on(call).write("pivot", &call.results[1], Type::I32);
    let count = kernel.uint("rows", rows).uint("columns", columns).reports(call);
    share(&mut kernel, count, rows * columns / 2, "factor_lu");
}

/// The columns of all the right sides.
fn column_count(call: &Call) -> usize {
    call.results[0].numel() / (call.size(0).max(1) << usize::from(call.is_complex))
}

/// Solves in place with a triangle of the row-major `matrices`, or of their adjoints.
fn substitute(list: &mut DispatchList, call: &Call, matrices: &View, upper: bool, unit: bool, adjoint: bool) {
    let mut kernel = list.kernel();
    kernel.works_on(call).read_complex("a", matrices, call.is_complex);
    kernel.flag("UPPER", upper).flag("UNIT", unit).flag("ADJOINT", adjoint);
    kernel.uint("size", call.size(0)).uint("columns", call.size(1));
    share(&mut kernel, column_count(call), call.size(0), "solve_column");
}

pub fn triangular_solve(list: &mut DispatchList, call: &Call) {
    list.assign(&call.results[0], &call.inputs[0]);
    let triangles = list.dense(&call.inputs[1]);
    substitute(list, call, &triangles, call.is_set(2), call.is_set(3), false);
}

pub fn lu_solve(list: &mut DispatchList, call: &Call) {
    list.assign(&call.results[0], &call.inputs[0]);
    let (factors, pivots, adjoint) = (list.dense(&call.inputs[1]), list.dense(&call.inputs[2]), call.is_set(2));
    let swap_rows = |list: &mut DispatchList| {
        let mut kernel = list.kernel();
        kernel.works_on(call).read("pivot", &pivots, Type::I32).flag("ADJOINT", adjoint);
        kernel.uint("size", call.size(0)).uint("columns", call.size(1)).each(column_count(call), "pivot_column");
    };
    if !adjoint {
        swap_rows(list);
    }
    // The triangle with ones on its diagonal is the lower one of the factors, and the upper one of their adjoint.
    substitute(list, call, &factors, false, !adjoint, adjoint);
    substitute(list, call, &factors, true, adjoint, adjoint);
    if adjoint {
        swap_rows(list);
    }
}

pub fn permutation(list: &mut DispatchList, call: &Call) {
    let (pivots, order) = (list.dense(&call.inputs[0]), &call.results[0]);
    let mut kernel = list.kernel();
    kernel.read("pivot", &pivots, Type::I32).read("order", order, Type::I32).write("order", order, Type::I32);
    let count = kernel.uint("size", call.size(0)).uint("rows", call.size(1)).reports(call);
    kernel.each(count, "order_of_rows");
}
