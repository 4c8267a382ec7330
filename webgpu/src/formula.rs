//! A pointwise op as a WGSL function, made from its recipe.

use super::kernel::{Kernel, wgsl};
use super::library;
use super::value::Type;
use margay::ops::Pointwise;
use margay::ops::pointwise::{Basic, Form, Step};

/// How many inputs an op takes.
pub fn arity(op: Pointwise) -> usize {
    Pointwise::SPECS[op as usize].optional_inputs().count()
}

/// A step on floats, and whether it gives a mask, which is a `bool` here. `is_mask` says so of each argument.
fn float_step(basic: Basic, [a, b, c]: [u8; 3], is_mask: [bool; 3]) -> (String, bool) {
    let (mask, value) = if is_mask[0] { (a, b) } else { (b, a) };
    match basic {
        Basic::And if is_mask[0] && is_mask[1] => (format!("t{a} & t{b}"), true),
        Basic::Or if is_mask[0] && is_mask[1] => (format!("t{a} | t{b}"), true),
        Basic::And => (format!("select(0.0, t{value}, t{mask})"), false),
        // A mask's bits are those of a NaN.
        Basic::Or => (format!("select(t{value}, not_a_number(), t{mask})"), false),
        Basic::Select => (format!("select(t{c}, t{b}, t{a})"), is_mask[1]),
        Basic::Sub => (format!("as_rounded(t{a}) - t{b}"), false),
        _ => (call(basic, [a, b, c], Type::F32), matches!(basic, Basic::Lt | Basic::Le | Basic::Eq | Basic::Ne)),
    }
}

fn call(basic: Basic, [a, b, c]: [u8; 3], of: Type) -> String {
    let (name, suffix) = (basic.name(), of.suffix());
    match (basic, basic.arity()) {
        (Basic::Not, _) => format!("~t{a}"),
        (Basic::And, _) => format!("t{a} & t{b}"),
        (Basic::Or, _) => format!("t{a} | t{b}"),
        (Basic::Xor, _) => format!("t{a} ^ t{b}"),
        (Basic::Select, _) => format!("select(t{c}, t{b}, nonzero_{suffix}(t{a}))"),
        (_, 1) => format!("{name}_{suffix}(t{a})"),
        _ => format!("{name}_{suffix}(t{a}, t{b})"),
    }
}

impl Kernel<'_> {
    /// Declares an op on a type as the function `name`. An op whose float formula is a library call on the CPU is the
    /// library's `scalar_{op}` here.
    pub fn formula(&mut self, name: &str, op: Pointwise, of: Type) -> &mut Self {
        let list = |each: &dyn Fn(usize) -> String| (0..arity(op)).map(each).collect::<String>();
        wgsl!(self, "fn {name}({}) -> {} {{", list(&|at| format!("t{at}: {}, ", of.name())), of.name());
        let Some(recipe) = op.recipe(if of == Type::F32 { Form::Real } else { Form::Int }) else {
            let scalar = format!("scalar_{}", Pointwise::SPECS[op as usize].name);
            self.list.supported &= library::has(&scalar);
            return wgsl!(self, "  return {scalar}({});\n}}", list(&|at| format!("t{at}, ")));
        };
        let mut masks = vec![false; recipe.steps.len()];
        for (at, &step) in recipe.steps.iter().enumerate() {
            let value = match step {
                Step::Input(_) => continue,
                // Through a call, since an infinity is no constant of WGSL's.
                Step::Constant(value) if of == Type::F32 => {
                    let hide = if (value as f32).is_finite() { "" } else { "hidden" };
                    format!("from_bits({hide}({}))", (value as f32).to_bits())
                }
                Step::Constant(value) => format!("i_to_{}({})", of.suffix(), value as i32),
                Step::Apply(basic, arguments) if of == Type::F32 => {
                    let value;
                    (value, masks[at]) = float_step(basic, arguments, arguments.map(|step| masks[step as usize]));
                    value
                }
                Step::Apply(basic, arguments) => call(basic, arguments, of),
            };
            wgsl!(self, "  let t{at} = {value};");
        }
        wgsl!(self, "  return t{};\n}}", recipe.result)
    }
}
