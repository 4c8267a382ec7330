//! The float32 kernels of `linalg`, `fft` and `special`, which are outside the core's op table. Each takes the inputs
//! and the numbers of its namesake in the `linalg` crate, and gives the same results. A complex tensor has a last dim of
//! two parts.

mod factor;
mod fourier;
mod special;

use crate::kernel::{Kernel, wgsl};
use crate::value::Type;
use crate::{DispatchList, View};

/// The op number of the first kernel. `pkg-template/webgpu/numerical.ts` has it too, and their order.
pub const FIRST_OP: usize = 1 << 16;

/// One call of a kernel.
struct Call<'a> {
    inputs: &'a [View],
    results: &'a [View],
    /// Whether the first input is complex.
    is_complex: bool,
    /// Whether a failure, such as a zero pivot, is a fault as well as a number in the last result.
    refuses: bool,
    values: &'a [f64],
}

impl Call<'_> {
    fn size(&self, at: usize) -> usize {
        self.values[at] as usize
    }

    fn is_set(&self, at: usize) -> bool {
        self.values[at] != 0.0
    }
}

impl DispatchList {
    /// Appends a kernel. Its attributes are whether it is complex, whether it refuses, and then its own numbers.
    pub fn push_numerical(&mut self, op: usize, attributes: &[f64], inputs: &[View], results: &[View]) {
        let kernels = [
            fourier::fft,
            fourier::rfft,
            fourier::irfft,
            special::special,
            factor::cholesky,
            factor::lu,
            factor::lu_solve,
            factor::triangular_solve,
            factor::permutation,
        ];
        let (is_complex, refuses) = (attributes[0] != 0.0, attributes[1] != 0.0);
        kernels[op - FIRST_OP](self, &Call { inputs, results, is_complex, refuses, values: &attributes[2..] });
    }
}

impl Kernel<'_> {
    /// Declares `{name}(i)`: element `i` of a row-major view, as a complex number.
    fn read_complex(&mut self, name: &str, view: &View, is_complex: bool) -> &mut Self {
        self.read(&format!("{name}_part"), view, Type::F32);
        if is_complex {
            wgsl!(self, "fn {name}(i: u32) -> vec2f {{ return vec2f({name}_part(2 * i), {name}_part(2 * i + 1)); }}")
        } else {
            wgsl!(self, "fn {name}(i: u32) -> vec2f {{ return vec2f({name}_part(i), 0); }}")
        }
    }

    /// Declares `put_{name}(i, v)` for a complex `v`, of which a real view takes the real part.
    fn write_complex(&mut self, name: &str, view: &View, is_complex: bool) -> &mut Self {
        self.write(&format!("{name}_part"), view, Type::F32);
        if is_complex {
            wgsl!(
                self,
                "fn put_{name}(i: u32, v: vec2f) {{ put_{name}_part(2 * i, v.x); put_{name}_part(2 * i + 1, v.y); }}"
            )
        } else {
            wgsl!(self, "fn put_{name}(i: u32, v: vec2f) {{ put_{name}_part(i, v.x); }}")
        }
    }
}
