//! The op table: each primitive's name, arguments, shape rule and dtype rule.
//!
//! The build reads this table out of the compiled module and generates the TypeScript side from it. To add a
//! primitive, declare it in its family's file, list it below, and give each back end its kernel.

mod attributes;
mod declare;

pub mod attention;
pub mod cell;
pub mod conv;
pub mod copy;
pub mod create;
pub mod index;
pub mod matmul;
pub mod normalize;
pub mod optimize;
pub mod order;
pub mod pointwise;
pub mod pool;
pub mod quantized;
pub mod reduce;
pub mod scan;
pub mod view;
pub mod window;

pub use attributes::{Attribute, Attributes, Ints};
pub use declare::{Declared, Emit, Exposure, Rule, Spec, ViewRule};
pub use pointwise::Pointwise;

use crate::error::{Result, ensure, error};
use crate::layout::{Layout, may_overlap_itself};
use crate::tensor::Operand;

/// Passes the list of ops that compute new data to a macro, so that a back end can dispatch over all of them.
macro_rules! compute_ops {
    ($callback:ident) => {
        $callback! {
            attention::{Attention, AttentionGrad, Rotary},
            cell::{Gates, GatesGrad},
            conv::{Conv, ConvInputGrad, ConvWeightGrad},
            copy::{Cast, Assign, StridedSum, Pixels},
            create::{Arange, Random},
            index::{Gather, Scatter, IndexSelect, IndexAdd, IndexCopy, WrapIndex},
            matmul::{Matmul},
            normalize::{Softmax, SoftmaxGrad, LayerNorm, LayerNormGrad, CrossEntropy, CrossEntropyGrad},
            optimize::{AdamStep},
            order::{Argsort, SearchSorted, Nonzero},
            pool::{MaxPool, AvgPool, AvgPoolGrad},
            quantized::{Quantize, PickBlocks},
            reduce::{Sum, Mean, Prod, Amax, Amin, Argmax, Argmin},
            scan::{Cumsum, Cumprod, Logcumsumexp, RunningIndex, Recurrence},
        }
    };
}
#[cfg(feature = "cpu")]
pub(crate) use compute_ops;

/// Defines an enum of ops, with their specs and their parser.
macro_rules! family {
    ($(#[$doc:meta])* $family:ident: $($module:ident::{$($op:ident),*},)*) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub enum $family { $($($op($module::$op),)*)* }

        impl $family {
            const SPECS: &[Spec] = &[$($(<$module::$op>::SPEC,)*)*];
            const PARSERS: &[fn(&mut Attributes) -> Result<Self>] =
                &[$($(|attributes| Declared::parse(attributes).map(Self::$op),)*)*];
        }
    };
}

macro_rules! compute_family {
    ($($module:ident::{$($op:ident),*},)*) => {
        family! {
            /// An op that computes new data, or writes into an input, and is not pointwise.
            Compute: $($module::{$($op),*},)*
        }

        impl Compute {
            pub fn spec(&self) -> &'static Spec {
                match self { $($(Self::$op(_) => &<$module::$op>::SPEC,)*)* }
            }

            /// Checks the inputs, and emits the shape and dtype of each result.
            pub fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()> {
                inputs[..self.spec().written].iter().try_for_each(|input| self.check_target(input))?;
                let plain = !self.knows_blocks();
                if plain {
                    quantized::require_plain_inputs(inputs)?;
                }
                let emit: Emit = &mut |shape, dtype| {
                    if plain {
                        quantized::require_plain_result(dtype)?;
                    }
                    emit(shape, dtype)
                };
                match self { $($(Self::$op(op) => op.plan(inputs, emit),)*)* }
            }
        }
    };
}
compute_ops!(compute_family);

impl Compute {
    fn check_target(&self, target: &Operand) -> Result<()> {
        if matches!(self, Self::Assign(_)) { Ok(()) } else { check_writable(target) }
    }
}

macro_rules! view_family {
    ($($op:ident),*) => {
        family! {
            /// An op that gives another layout over its input's storage.
            View: view::{$($op),*},
        }

        impl View {
            /// The view's layout, or `None` where the op is allowed to copy and has to.
            pub fn apply(&self, input: &Operand) -> Result<Option<Layout>> {
                let layout = match self { $(Self::$op(op) => op.apply(input.layout())?,)* };
                layout.iter().try_for_each(|layout| layout.check_within(input.capacity()))?;
                Ok(layout)
            }
        }
    };
}
view_family!(
    StrictReshape,
    Reshape,
    Permute,
    Transpose,
    Expand,
    Slice,
    Select,
    Squeeze,
    Unsqueeze,
    Unfold,
    Diagonal,
    AsStrided
);

/// An op with its attributes.
#[derive(Clone, Debug)]
pub enum Op {
    Pointwise(Pointwise),
    View(View),
    Compute(Compute),
}

/// The families in the order of their ids, under the names that the TypeScript generator knows.
pub const FAMILIES: [(&str, &[Spec]); 3] =
    [("pointwise", Pointwise::SPECS), ("view", View::SPECS), ("compute", Compute::SPECS)];

/// Every op's spec. An op's id is its position here, and is never stored.
pub fn specs() -> impl Iterator<Item = &'static Spec> {
    FAMILIES.into_iter().flat_map(|(_, specs)| specs)
}

impl Op {
    /// The op with an id, and the attributes that `numbers` encode.
    pub fn parse(id: usize, numbers: &[f64]) -> Result<Self> {
        if let Some(&op) = Pointwise::ALL.get(id) {
            return Ok(Self::Pointwise(op));
        }
        let (id, attributes) = (id - Pointwise::ALL.len(), &mut Attributes::new(numbers));
        if let Some(parse) = View::PARSERS.get(id) {
            return parse(attributes).map(Self::View);
        }
        let parse = Compute::PARSERS.get(id - View::PARSERS.len()).ok_or_else(|| error!(Value, "no such op"))?;
        parse(attributes).map(Self::Compute)
    }
}

/// Refuses to write where two indices name one element.
pub fn check_writable(target: &Operand) -> Result<()> {
    ensure!(
        target.is_contiguous() || !may_overlap_itself(target.shape(), target.strides()),
        Value,
        "cannot write into {:?} with strides {:?}, whose elements share memory; clone it first",
        target.shape(),
        target.strides()
    );
    Ok(())
}

fn require_float(input: &Operand) -> Result<()> {
    ensure!(input.dtype().is_float(), DType, "expected a floating-point tensor, not {}", input.dtype());
    Ok(())
}

/// Refuses inputs, among those present, whose dtype is not the first's.
fn require_same_dtype(inputs: &[Operand]) -> Result<()> {
    let first = inputs[0].dtype();
    for other in inputs.iter().filter_map(Operand::if_present).map(Operand::dtype) {
        ensure!(other == first, DType, "dtypes {first} and {other} differ; cast one of them");
    }
    Ok(())
}

/// Refuses an input that is present and has another shape.
fn require_shape(what: &str, input: &Operand, shape: &[usize]) -> Result<()> {
    let actual = input.if_present().map_or(shape, Operand::shape);
    ensure!(actual == shape, Shape, "{what} has shape {actual:?}, but must have {shape:?}");
    Ok(())
}
