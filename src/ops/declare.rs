//! How an op is declared.

use super::Attributes;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;
use crate::tensor::Operand;

/// Where users meet an op. Whatever is not `Internal` is in `margay/core`, and is promised to stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Internal,
    /// In `margay/core` alone; the main entry wraps it in a function of its own.
    Core,
    /// Also a top-level function and a method, as it stands.
    Root,
    /// Also in `nn.functional` and a method.
    Functional,
    /// Both of those.
    RootAndFunctional,
}

/// What the op table says of an op.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    /// Only the generator of the bindings reads it, so no wasm module carries it.
    #[cfg(not(target_arch = "wasm32"))]
    pub doc: &'static str,
    pub exposure: Exposure,
    /// Names, joined by commas. `mut` marks an input that is written, and `?` one that may be left out.
    pub inputs: &'static str,
    /// How many leading inputs are written.
    pub written: usize,
    /// Each attribute's name and [`Attribute::KIND`](super::Attribute::KIND).
    pub attributes: &'static [(&'static str, &'static str)],
    pub results: usize,
}

impl Spec {
    /// Whether each input is optional.
    pub fn optional_inputs(&self) -> impl Iterator<Item = bool> {
        self.inputs.split(',').filter(|input| !input.is_empty()).map(|input| input.ends_with('?'))
    }
}

/// Implemented by [`op!`].
pub trait Declared: Sized {
    const SPEC: Spec;
    fn parse(attributes: &mut Attributes) -> Result<Self>;
}

/// Receives the shape and dtype of each result. Results are contiguous.
pub type Emit<'a> = &'a mut dyn FnMut(&[usize], DType) -> Result<()>;

/// An op's shape and dtype rules. They read no data, and refuse whatever the kernels cannot take.
pub trait Rule {
    fn plan(&self, inputs: &[Operand], emit: Emit) -> Result<()>;
}

/// A view's layout rule.
pub trait ViewRule {
    fn apply(&self, input: Layout) -> Result<Option<Layout>>;
}

/// Declares ops: `Exposure Type "name" [written inputs] (inputs) -> results { attributes }`.
macro_rules! op {
    ($(
        $(#[doc = $doc:literal])*
        $exposure:ident $op:ident $name:literal $([$($written:ident),*])? ($($inputs:tt)*) -> $results:literal
        { $($attribute:ident: $type:ty),* $(,)? }
    )*) => {$(
        $(#[doc = $doc])*
        #[derive(Clone, Debug)]
        pub struct $op { $(pub $attribute: $type),* }

        impl $crate::ops::Declared for $op {
            const SPEC: $crate::ops::Spec = $crate::ops::Spec {
                name: $name,
                #[cfg(not(target_arch = "wasm32"))]
                doc: concat!($($doc),*),
                exposure: $crate::ops::Exposure::$exposure,
                inputs: concat!($($("mut ", stringify!($written), ",",)*)? stringify!($($inputs)*)),
                written: <[&str]>::len(&[$($(stringify!($written)),*)?]),
                attributes: &[$((stringify!($attribute), <$type as $crate::ops::Attribute>::KIND)),*],
                results: $results,
            };

            fn parse(_attributes: &mut $crate::ops::Attributes) -> $crate::error::Result<Self> {
                Ok(Self { $($attribute: $crate::ops::Attribute::read(_attributes)?),* })
            }
        }
    )*};
}
pub(super) use op;
