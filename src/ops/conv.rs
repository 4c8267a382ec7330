//! Convolution over one to three spatial dims. The three ops are each other's derivatives.

use super::declare::op;
use super::window::{Settings, Window};
use super::{Emit, Ints, Rule, require_float, require_same_dtype, require_shape};
use crate::error::{Result, ensure};
use crate::layout::{checked_numel, shape_from};
use crate::tensor::Operand;

op! {
    /// Cross-correlates `[batch, in, ...spatial]` with `[out, in / groups, ...kernel]`.
    Core Conv "conv" (input, weight, bias?) -> 1 { stride: Ints, padding: Ints, dilation: Ints, groups: isize }
    /// The gradient of `conv`'s input, which has `shape`. This is the transposed convolution.
    Internal ConvInputGrad "convInputGrad" (grad, weight) -> 1 {
        stride: Ints, padding: Ints, dilation: Ints, groups: isize, shape: Ints,
    }
    /// The gradient of `conv`'s weight, which has `shape`.
    Internal ConvWeightGrad "convWeightGrad" (grad, input) -> 1 {
        stride: Ints, padding: Ints, dilation: Ints, groups: isize, shape: Ints,
    }
}

/// The sizes of a convolution.
pub struct Geometry {
    pub window: Window,
    pub batch: usize,
    pub groups: usize,
    /// Input channels in one group.
    pub inputs: usize,
    /// Output channels in one group.
    pub outputs: usize,
}

impl Geometry {
    fn new(
        input: &[usize],
        weight: &[usize],
        [stride, padding, dilation]: [&[isize]; 3],
        groups: isize,
    ) -> Result<Self> {
        checked_numel(input)?;
        let kernel: Ints = weight.iter().skip(2).map(|&size| size as isize).collect();
        let window = Window::new(input, Settings { kernel: &kernel, stride, padding, dilation, ceil_mode: false })?;
        ensure!(groups > 0, Value, "groups must be positive, not {groups}");
        let groups = groups as usize;
        ensure!(weight[0].is_multiple_of(groups), Shape, "weight {weight:?} does not split into {groups} groups");
        let channels = weight[1] as u64 * groups as u64;
        ensure!(
            input[1] as u64 == channels,
            Shape,
            "weight {weight:?} with groups {groups} needs {channels} input channels, but input {input:?} has {}",
            input[1]
        );
        Ok(Self { window, batch: input[0], groups, inputs: weight[1], outputs: weight[0] / groups })
    }

    fn output_shape(&self) -> crate::layout::Shape {
        self.window.output_shape(self.batch, self.groups * self.outputs)
    }
}

macro_rules! geometry {
    ($($op:ident),*) => {$(
        impl $op {
            pub fn geometry(&self, input: &[usize], weight: &[usize]) -> Result<Geometry> {
                Geometry::new(input, weight, [&self.stride, &self.padding, &self.dilation], self.groups)
            }
        }
    )*};
}
geometry!(Conv, ConvInputGrad, ConvWeightGrad);

fn check_dtypes(inputs: &[Operand]) -> Result<()> {
    require_same_dtype(inputs)?;
    require_float(&inputs[0])
}

impl Rule for Conv {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let shape = self.geometry(inputs[0].shape(), inputs[1].shape())?.output_shape();
        require_shape("the bias", &inputs[2], &shape[1..2])?;
        check_dtypes(inputs)?;
        emit(&shape, inputs[0].dtype())
    }
}

impl Rule for ConvInputGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let shape = shape_from(&self.shape)?;
        require_shape("the input", &inputs[0], &self.geometry(&shape, inputs[1].shape())?.output_shape())?;
        check_dtypes(inputs)?;
        emit(&shape, inputs[0].dtype())
    }
}

impl Rule for ConvWeightGrad {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let shape = shape_from(&self.shape)?;
        require_shape("the gradient", &inputs[0], &self.geometry(inputs[1].shape(), &shape)?.output_shape())?;
        check_dtypes(inputs)?;
        emit(&shape, inputs[0].dtype())
    }
}
