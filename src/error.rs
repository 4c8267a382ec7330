//! Errors that become typed JavaScript errors. The caller adds the op's name.

use std::fmt;

/// Which subclass of `MargayError` an error becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Shape,
    DType,
    Index,
    Value,
    OutOfMemory,
}

impl ErrorKind {
    /// The name of the JavaScript class.
    pub fn class_name(self) -> &'static str {
        match self {
            Self::Shape => "ShapeError",
            Self::DType => "DTypeError",
            Self::Index => "IndexError",
            Self::Value => "ValueError",
            Self::OutOfMemory => "OutOfMemoryError",
        }
    }
}

/// Boxed, so that `Result<()>` fits in a register.
#[derive(Debug)]
pub struct Error(Box<(ErrorKind, String)>);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(kind: ErrorKind, message: fmt::Arguments) -> Self {
        Self(Box::new((kind, fmt::format(message))))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    pub fn message(&self) -> &str {
        &self.0.1
    }
}

#[cfg(target_arch = "wasm32")]
impl From<Error> for wasm_bindgen::JsValue {
    /// An `Error` whose name is that of the class that the TypeScript side turns it into.
    fn from(error: Error) -> Self {
        let thrown = js_sys::Error::new(error.message());
        thrown.set_name(error.kind().class_name());
        thrown.into()
    }
}

/// Makes an [`Error`] of a kind from a format string.
#[macro_export]
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format_args!($($message)*))
    };
}

/// Returns an [`Error`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::error!($($error)*));
        }
    };
}

pub use {ensure, error};
