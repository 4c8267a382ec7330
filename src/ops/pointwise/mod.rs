//! Pointwise ops: how one is declared, and the shape and dtype rules that they share. The formulas are in `table`.

mod lanes;
mod recipe;
mod spare;
mod special;
mod table;

pub use lanes::{Integer, Real};
pub use recipe::{Basic, Recipe, Step, Symbol};
pub use table::{Pointwise, formulas};

use super::quantized::require_plain_inputs;
use super::{Emit, check_writable};
use crate::dtype::{Category, DType, result_type};
use crate::error::{Result, ensure};
use crate::layout::{Shape, broadcast_into, broadcasts_to};
use crate::tensor::Operand;

/// The most inputs that a pointwise op has.
pub const MAX_ARITY: usize = 4;

/// How an op's dtype follows from the one that its inputs promote to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    /// The promoted dtype.
    Same,
    /// The promoted dtype, which may not be bool.
    Numeric,
    /// As `Numeric`, and an integer divisor may not be zero.
    Division,
    /// The promoted dtype if that is a float, else float32.
    Float,
    /// The promoted dtype, which may not be a float.
    Bitwise,
    /// Bool. The formula gives 1 or 0 in the promoted dtype.
    Predicate,
    /// The first input is a bool condition, and the others promote.
    Selection,
}

/// Which formulas an op has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Real,
    Scalar,
    Spare,
    Int,
}

/// An op's formulas, of which it has those in `FORMS`. Inputs past `ARITY` are arbitrary.
pub trait Formula {
    const ARITY: usize;
    const FORMS: &[Form];

    /// For floats, on any number of lanes.
    fn real<V: Real>(inputs: [V; MAX_ARITY]) -> V {
        inputs[0]
    }

    /// For floats, where only a float64 library function will do.
    fn scalar(inputs: [f64; MAX_ARITY]) -> f64 {
        inputs[0]
    }

    /// For float32 and narrower, in place of `scalar`: a plain formula on float64 lanes, whose spare precision and range
    /// take up its error. Where it gives NaN, `scalar` decides, so it may leave rare inputs to that.
    fn spare<V: Real>(inputs: [V; MAX_ARITY]) -> V {
        inputs[0]
    }

    fn int<I: Integer>(inputs: [I; MAX_ARITY]) -> I {
        inputs[0]
    }
}

/// Does something with an op's formula, such as making a kernel of it.
pub trait Visitor {
    type Output;
    fn visit<F: Formula>(self) -> Self::Output;
}

impl Pointwise {
    /// The dtype in which the inputs meet, and that of the result.
    #[inline]
    pub fn dtypes(self, inputs: &[Operand]) -> Result<(DType, DType)> {
        require_plain_inputs(inputs)?;
        let typing = self.typing();
        let (condition, values) = inputs.split_at(usize::from(typing == Typing::Selection));
        let common = result_type(values.iter().map(Operand::promotion));
        match typing {
            Typing::Float if !common.is_float() => return Ok((DType::F32, DType::F32)),
            Typing::Predicate => return Ok((common, DType::Bool)),
            Typing::Numeric | Typing::Division => {
                ensure!(common != DType::Bool, DType, "not defined for bool tensors; use a logical op, or cast them");
            }
            Typing::Bitwise => {
                ensure!(!common.is_float(), DType, "expected integers or bools, not {common}");
            }
            Typing::Selection => {
                let dtype = condition[0].promotion().0;
                ensure!(dtype == DType::Bool, DType, "the condition must be bool, not {dtype}");
            }
            Typing::Same | Typing::Float => {}
        }
        Ok((common, common))
    }

    /// For an op that jumps at a change in a float's last bit, the dtype to which PyTorch first rounds inputs that meet
    /// in `common`.
    pub fn rounds_to(self, common: DType) -> Option<DType> {
        match self {
            _ if !common.is_float() => None,
            Self::Remainder | Self::Fmod => Some(common),
            Self::FloorDivide => Some(common.compute()),
            _ => (self.typing() == Typing::Predicate).then_some(common),
        }
    }

    /// Emits the result's shape and dtype.
    #[inline]
    pub fn plan(self, inputs: &[Operand], emit: Emit) -> Result<()> {
        let (first, dtype) = (inputs[0].shape(), self.dtypes(inputs)?.1);
        if inputs[1..].iter().all(|input| broadcasts_to(input.shape(), first)) {
            return emit(first, dtype);
        }
        let mut shape = Shape::from(first);
        inputs[1..].iter().try_for_each(|input| broadcast_into(&mut shape, input.shape()))?;
        emit(&shape, dtype)
    }

    /// Checks that the result can be written into the first input.
    pub fn plan_in_place(self, inputs: &[Operand]) -> Result<()> {
        let target = &inputs[0];
        self.plan(inputs, &mut |shape, dtype| {
            ensure!(
                shape == target.shape(),
                Shape,
                "cannot write a result of shape {shape:?} into {:?}",
                target.shape()
            );
            let fits = dtype.category() <= target.dtype().category();
            ensure!(fits, DType, "cannot write a {dtype} result into a tensor of {}", target.dtype());
            check_writable(target)
        })
    }

    /// Whether the op has to refuse a zero in its second input, given the dtype in which the inputs meet.
    pub fn refuses_zero(self, common: DType) -> bool {
        self.typing() == Typing::Division && common.category() == Category::Integer
    }
}

/// The first `N` inputs, where a pattern decides `N`.
#[inline(always)]
fn leading<T: Copy, const N: usize>(inputs: [T; MAX_ARITY]) -> [T; N] {
    std::array::from_fn(|at| inputs[at])
}

/// Declares the ops: `Exposure Type "name" [inputs] Typing { form: formula; ... }`.
macro_rules! pointwise {
    (@count [$($input:ident),*]) => { <[&str]>::len(&[$(stringify!($input)),*]) };
    (@names [$($input:ident),*]) => { stringify!($($input),*) };
    (@form real) => { Form::Real };
    (@form scalar) => { Form::Scalar };
    (@form spare) => { Form::Spare };
    (@form int) => { Form::Int };
    (@formula real $inputs:tt $body:expr) => {
        #[inline(always)]
        fn real<V: Real>(inputs: [V; MAX_ARITY]) -> V {
            let $inputs = leading(inputs);
            $body
        }
    };
    (@formula spare $inputs:tt $body:expr) => {
        #[inline(always)]
        fn spare<V: Real>(inputs: [V; MAX_ARITY]) -> V {
            let $inputs = leading(inputs);
            $body
        }
    };
    (@formula scalar $inputs:tt $body:expr) => {
        #[inline(always)]
        fn scalar(inputs: [f64; MAX_ARITY]) -> f64 {
            let $inputs = leading(inputs);
            $body
        }
    };
    (@formula int $inputs:tt $body:expr) => {
        #[inline(always)]
        fn int<I: Integer>(inputs: [I; MAX_ARITY]) -> I {
            let $inputs = leading(inputs);
            $body
        }
    };
    ($(
        $(#[doc = $doc:literal])*
        $exposure:ident $op:ident $name:literal $inputs:tt $typing:ident { $($form:ident: $body:expr);+ $(;)? }
    )*) => {
        /// A pointwise op.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Pointwise { $($(#[doc = $doc])* $op),* }

        /// Each op's [`Formula`].
        pub mod formulas {
            $(pub struct $op;)*
        }

        $(impl Formula for formulas::$op {
            const ARITY: usize = pointwise!(@count $inputs);
            const FORMS: &[Form] = &[$(pointwise!(@form $form)),+];
            $(pointwise!(@formula $form $inputs $body);)+
        })*

        impl Pointwise {
            pub const ALL: &[Self] = &[$(Self::$op),*];
            pub const SPECS: &[Spec] = &[$(Spec {
                name: $name,
                #[cfg(not(target_arch = "wasm32"))]
                doc: concat!($($doc),*),
                exposure: Exposure::$exposure,
                inputs: pointwise!(@names $inputs),
                written: 0,
                attributes: &[],
                results: 1,
            }),*];

            #[inline]
            pub fn typing(self) -> Typing {
                const TYPINGS: &[Typing] = &[$(Typing::$typing),*];
                TYPINGS[self as usize]
            }

            pub fn visit<T: Visitor>(self, visitor: T) -> T::Output {
                match self { $(Self::$op => visitor.visit::<formulas::$op>()),* }
            }
        }
    };
}
use pointwise;
