//! A formula as a list of basic steps, from which kernels are generated at run time. It is found by running the
//! formula on symbols.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use super::{Form, Formula, Integer, MAX_ARITY, Pointwise, Real, Visitor};

macro_rules! basics {
    ($($basic:ident $name:literal $arity:literal),* $(,)?) => {
        /// One method or operator of [`Real`] or [`Integer`], whichever the recipe is for.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Basic { $($basic),* }

        impl Basic {
            pub fn name(self) -> &'static str {
                [$($name),*][self as usize]
            }

            pub fn arity(self) -> usize {
                const ARITIES: &[u8] = &[$($arity),*];
                ARITIES[self as usize].into()
            }
        }
    };
}

basics! {
    Add "add" 2, Sub "sub" 2, Mul "mul" 2, Div "div" 2, Lt "lt" 2, Eq "eq" 2, And "and" 2, Or "or" 2, Select "select" 3,
    // Floats alone
    Neg "neg" 1, Le "le" 2, Ne "ne" 2, AtLeast "at_least" 2, AtMost "at_most" 2, Abs "abs" 1, Copysign "copysign" 2,
    Floor "floor" 1, Ceil "ceil" 1, Trunc "trunc" 1, Round "round" 1, Sqrt "sqrt" 1, Exp "exp" 1, Ln "ln" 1,
    Tanh "tanh" 1, Erf "erf" 1, Sin "sin" 1, Cos "cos" 1,
    // Integers alone
    Not "not" 1, Xor "xor" 2, ShiftLeft "shift_left" 2, ShiftRight "shift_right" 2, Power "power" 2,
    // The polynomials of the CPU's elementary functions alone. A shift's count is a constant.
    MulAdd "" 3, AddBits "" 2, SubBits "" 2, BitsLeft "" 2, BitsRight "" 2, BitsRightSigned "" 2, BitsToFloat "" 1,
}

/// A value is named by the position of the step that gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Input(usize),
    Constant(f64),
    /// Of the arguments, those past the arity are arbitrary.
    Apply(Basic, [u8; 3]),
}

/// Steps in an order in which they can run. Some inputs and constants may be unused.
#[derive(Clone, Debug)]
pub struct Recipe {
    pub steps: Vec<Step>,
    pub result: usize,
}

thread_local! {
    static STEPS: RefCell<Vec<Step>> = const { RefCell::new(Vec::new()) };
}

/// A value in the recipe that is being recorded.
#[derive(Clone, Copy)]
pub struct Symbol(u8);

#[inline(never)]
fn record(step: Step) -> Symbol {
    STEPS.with_borrow_mut(|steps| {
        steps.push(step);
        Symbol(steps.len() as u8 - 1)
    })
}

#[inline(never)]
fn apply(basic: Basic, a: Symbol, b: Symbol, c: Symbol) -> Symbol {
    record(Step::Apply(basic, [a.0, b.0, c.0]))
}

impl Symbol {
    pub fn apply(self, basic: Basic, second: Self, third: Self) -> Self {
        apply(basic, self, second, third)
    }
}

impl Recipe {
    /// The steps of a function of one input.
    pub fn of(function: fn(Symbol) -> Symbol) -> Self {
        STEPS.set(vec![Step::Input(0)]);
        let result = function(Symbol(0)).0.into();
        Self { steps: STEPS.take(), result }
    }
}

impl From<f64> for Symbol {
    #[inline(never)]
    fn from(value: f64) -> Self {
        record(Step::Constant(value))
    }
}

macro_rules! methods {
    ($($method:ident $basic:ident $($other:ident: $type:ty)?),*) => {$(
        fn $method(self $(, $other: $type)?) -> Self {
            let last = [self $(, $other.into())?].last().copied().unwrap_or(self);
            apply(Basic::$basic, self, last, last)
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $method:ident $basic:ident),*) => {$(
        impl<T: Into<Symbol>> $trait<T> for Symbol {
            type Output = Self;
            methods!($method $basic other: T);
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl Neg for Symbol {
    type Output = Self;
    methods!(neg Neg);
}

impl Not for Symbol {
    type Output = Self;
    methods!(not Not);
}

impl Real for Symbol {
    methods! {
        lt Lt other: impl Into<Self>, le Le other: impl Into<Self>, eq Eq other: impl Into<Self>,
        ne Ne other: impl Into<Self>, and And other: Self, or Or other: Self, at_least AtLeast other: impl Into<Self>,
        at_most AtMost other: impl Into<Self>, copysign Copysign other: Self, abs Abs, floor Floor, ceil Ceil,
        trunc Trunc, round Round, sqrt Sqrt, exp Exp, ln Ln, tanh Tanh, erf Erf, sin Sin, cos Cos
    }

    fn select(self, if_set: impl Into<Self>, if_clear: impl Into<Self>) -> Self {
        apply(Basic::Select, self, if_set.into(), if_clear.into())
    }
}

impl Integer for Symbol {
    const ZERO: Self = Self(MAX_ARITY as u8);
    const ONE: Self = Self(MAX_ARITY as u8 + 1);

    methods! {
        plus Add other: Self, minus Sub other: Self, times Mul other: Self, quotient Div other: Self,
        less Lt other: Self, equals Eq other: Self, shift_left ShiftLeft other: Self,
        shift_right ShiftRight other: Self, power Power other: Self
    }

    fn choose(self, if_set: Self, if_clear: Self) -> Self {
        apply(Basic::Select, self, if_set, if_clear)
    }
}

/// Runs one of a formula's forms on symbols.
struct Trace(Form);

impl Visitor for Trace {
    type Output = Option<Symbol>;

    #[inline(always)]
    fn visit<F: Formula>(self) -> Self::Output {
        let inputs = std::array::from_fn(|at| Symbol(at as u8));
        match self.0 {
            Form::Real if F::FORMS.contains(&Form::Real) => Some(F::real(inputs)),
            Form::Int if F::FORMS.contains(&Form::Int) => Some(F::int(inputs)),
            _ => None,
        }
    }
}

impl Pointwise {
    /// The steps of the op's `Real` or `Int` formula, if it has that one. The first [`MAX_ARITY`] are the inputs.
    pub fn recipe(self, form: Form) -> Option<Recipe> {
        STEPS.set((0..MAX_ARITY).map(Step::Input).chain([Step::Constant(0.0), Step::Constant(1.0)]).collect());
        let result = self.visit(Trace(form));
        let steps = STEPS.take();
        result.map(|Symbol(result)| Recipe { steps, result: result.into() })
    }
}
