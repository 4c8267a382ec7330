//! Reads matrices of any float dtype and strides, four elements or 4 × 4 at a time, for products and attention.

use crate::View;
use crate::kernel::{Kernel, wgsl};

/// A stack of matrices has lines in its last dim but one, and their elements, its depth, in the last.
impl View {
    #[inline(never)]
    pub(super) fn lines(&self) -> usize {
        self.size(self.rank() - 2)
    }

    #[inline(never)]
    pub(super) fn depth(&self) -> usize {
        self.size(self.rank() - 1)
    }

    /// Whether lines lie side by side in memory, and not one after another.
    #[inline(never)]
    pub(super) fn is_interleaved(&self) -> bool {
        self.lines() > 1 && self.stride(self.rank() - 2) == 1 && self.stride(self.rank() - 1) != 1
    }

    /// Whether a matrix is read as aligned vectors, in whichever of its dims runs along memory.
    pub(super) fn is_aligned_matrix(&self) -> bool {
        self.runs_along(self.rank() - 1 - usize::from(self.is_interleaved()), 4)
    }
}

impl Kernel<'_> {
    /// Declares `{name}_block(at, i, k)`, whose column `c` has elements `k` to `k + 3` of line `i + c` of the matrix at
    /// `at`. `i` and `k` are multiples of 4. What lies past the matrix's edges is arbitrary.
    ///
    /// Also declares `{name}_fetch(at, i, k)`, which loads four elements from that corner on, for `{name}_decode`. They
    /// are those of four lines if the matrix is interleaved, and else those of one.
    pub(super) fn blocks(&mut self, name: &str, view: &View) -> &mut Self {
        let (last, interleaved) = (view.rank() - 1, view.is_interleaved());
        self.field(format_args!("{name}_line"), "u32", view.stride(last - 1) as u32);
        self.field(format_args!("{name}_step"), "u32", view.stride(last) as u32);
        let (near, far) = if interleaved { ("line", "step") } else { ("step", "line") };
        let corner = format!("at + i * p.{name}_line + k * p.{name}_step");
        wgsl!(
            self.read_fours(name, view, view.is_aligned_matrix()),
            "fn {name}_fetch(at: u32, i: u32, k: u32) -> {name}_raw {{ return {name}_load({corner}, p.{name}_{near}); }}
fn {name}_block(at: u32, i: u32, k: u32) -> mat4x4f {{
  let first = {corner};
  return {}(mat4x4f(",
            if interleaved { "transpose" } else { "" }
        );
        for column in 0..4 {
            if interleaved || column < view.lines() {
                wgsl!(self, "    {name}_four(first + {column} * p.{name}_{far}, p.{name}_{near}),");
            } else {
                wgsl!(self, "    vec4f(),");
            }
        }
        wgsl!(self, "  ));\n}}")
    }
}
