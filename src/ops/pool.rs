//! Pooling over one to three spatial dims of a `[batch, channels, ...spatial]` tensor.

use super::declare::op;
use super::window::{Settings, Window};
use super::{Emit, Ints, Rule, require_float, require_shape};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::layout::{checked_numel, shape_from};
use crate::tensor::Operand;

op! {
    /// The largest element of each window, and its flat index within the channel.
    Core MaxPool "maxPool" (input) -> 2 { kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool }
    /// The mean of each window.
    Core AvgPool "avgPool" (input) -> 1 {
        kernel: Ints, stride: Ints, padding: Ints, ceil_mode: bool, count_include_pad: bool, divisor: Option<isize>,
    }
    /// The gradient of `avgPool`'s input, which has `shape`.
    Internal AvgPoolGrad "avgPoolGrad" (grad) -> 1 {
        kernel: Ints, stride: Ints, padding: Ints, ceil_mode: bool, count_include_pad: bool, divisor: Option<isize>,
        shape: Ints,
    }
}

fn pool_window(input: &[usize], settings: Settings) -> Result<Window> {
    let (kernel, padding) = (settings.kernel, settings.padding);
    let window = Window::new(input, settings)?;
    ensure!(!input[1..].contains(&0), Shape, "only the batch dim of {input:?} may be empty");
    let fits = window.slides.iter().all(|slide| slide.padding <= slide.kernel / 2);
    ensure!(fits, Value, "padding {padding:?} must be at most half of the kernel {kernel:?}");
    Ok(window)
}

impl MaxPool {
    pub fn window(&self, input: &[usize]) -> Result<Window> {
        let Self { kernel, stride, padding, dilation, ceil_mode } = self;
        pool_window(input, Settings { kernel, stride, padding, dilation, ceil_mode: *ceil_mode })
    }
}

impl AvgPool {
    pub fn window(&self, input: &[usize]) -> Result<Window> {
        let Self { kernel, stride, padding, ceil_mode, divisor, .. } = self;
        ensure!(*divisor != Some(0), Value, "the divisor cannot be zero");
        let dilation = &[1; 3][..kernel.len().min(3)];
        pool_window(input, Settings { kernel, stride, padding, dilation, ceil_mode: *ceil_mode })
    }
}

impl AvgPoolGrad {
    /// The op whose gradient this is.
    pub fn forward(&self) -> AvgPool {
        let Self { kernel, stride, padding, ceil_mode, count_include_pad, divisor, .. } = self.clone();
        AvgPool { kernel, stride, padding, ceil_mode, count_include_pad, divisor }
    }
}

impl Rule for MaxPool {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let input = &inputs[0];
        let shape = self.window(input.shape())?.output_shape(input.size(0), input.size(1));
        emit(&shape, input.dtype())?;
        emit(&shape, DType::I64)
    }
}

impl Rule for AvgPool {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let input = &inputs[0];
        emit(&self.window(input.shape())?.output_shape(input.size(0), input.size(1)), input.dtype())
    }
}

impl Rule for AvgPoolGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let shape = shape_from(&self.shape)?;
        checked_numel(&shape)?;
        require_float(&inputs[0])?;
        require_shape("the gradient", &inputs[0], &self.forward().window(&shape)?.output_shape(shape[0], shape[1]))?;
        emit(&shape, inputs[0].dtype())
    }
}
