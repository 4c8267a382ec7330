//! Copies whose source and target run along different dims. A workgroup turns a square of elements in its own memory, so
//! that both its loads and its stores are of neighbours.

use super::pointwise::{is_aligned, store};
use crate::kernel::{axes, wgsl};
use crate::value::Type;
use crate::variants::{Family, UNSUITED, Variant, rounded};
use crate::{Adapter, DispatchList, View};

/// The side of the square. With 0 there is none, and the copy is a pointwise kernel.
#[derive(Clone, Copy)]
pub struct Square(usize);

pub const TRANSPOSES: &Family<Square> =
    &[("transpose/direct", Square(0)), ("transpose/32", Square(32)), ("transpose/64", Square(64))];

impl Variant for Square {
    fn runs_on(&self, adapter: &Adapter) -> bool {
        4 * self.0 * (self.0 + 1) <= adapter.workgroup_bytes
    }
}

impl DispatchList {
    /// Copies between two views of one integer dtype if that is best done in squares, and tells whether it is.
    pub(super) fn transpose(&mut self, target: &View, source: &View) -> bool {
        let mut walk = axes(target.shape(), &[target, source]).sorted().merged();
        let columns = walk.pop();
        let Some(at) = walk.0.iter().position(|axis| axis.strides[1] == 1) else { return false };
        let is_turned = columns.strides[0] == 1 && columns.strides[1].abs() > 1;
        if !is_turned || !(8..=32).contains(&target.dtype.bits()) || target.numel() == 0 {
            return false;
        }
        let width = if columns.size.is_multiple_of(4) && is_aligned(target, 0, &walk, 1) { 4 } else { 1 };
        let (rows, is_software) = (walk.0.remove(at), self.adapter.software);
        let sizes = [walk.count(), rows.size, columns.size].map(rounded);
        let class = format_args!("transpose {}x{}x{} of {} bits", sizes[0], sizes[1], sizes[2], target.dtype.bits());
        let Square(side) = self.choose(TRANSPOSES, class, target.numel() as f64, &|&Square(side)| {
            let covered = |size: usize| size.next_multiple_of(side) as f64 / size as f64;
            Some(match side {
                0 => 3.0,
                _ if is_software => UNSUITED,
                _ => covered(rows.size) * covered(columns.size),
            })
        });
        if side == 0 {
            return false;
        }
        let (down, across) = (rows.size.div_ceil(side), columns.size.div_ceil(side));
        let mut kernel = self.kernel();
        kernel.walk("place", &walk, 2).read("x", source, Type::I32).uint("down", down).uint("across", across);
        kernel.uint("rows", rows.size).uint("columns", columns.size);
        kernel.uint("row_step", rows.strides[0] as usize).uint("column_step", columns.strides[1] as usize);
        kernel.constant("SIDE", side).constant("WIDTH", width).constant("GROUP", 4 * side);
        let loads: String =
            (0..width).map(|n| format!("  let y{n} = Outputs(turned_square[first + {n} * (SIDE + 1)]);\n")).collect();
        let stores = store(&mut kernel, 0, target, Type::I32, width);
        wgsl!(
            kernel,
            "struct Outputs {{ o0: i32 }}\nfn put_turned(at: array<u32, 1>, first: u32) {{\n{loads}{stores}}}"
        );
        kernel.groups(walk.count() * down * across, 4 * side, "turn_square");
        true
    }
}
