//! Pointwise ops, casts and copies. Each is a chain of one link; `jit` makes longer ones.

use std::slice::from_ref;

use super::Lower;
use crate::formula::arity;
use crate::kernel::{Kernel, MAX_OPERANDS, Walk, access, axes, wgsl};
use crate::value::{self, Type};
use crate::{DispatchList, Location, View};
use margay::dtype::DType;
use margay::error::Result;
use margay::ops::Pointwise;
use margay::ops::copy::{Assign, Cast};
use margay::ops::pointwise::MAX_ARITY;

#[derive(Clone, Copy, Debug)]
pub enum Transform {
    Cast,
    /// An op, with the dtype in which its inputs meet.
    Op(Pointwise, DType),
}

/// One step of a chain. The chain's inputs are its values 0, 1 and so on, and each link adds one more.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub transform: Transform,
    /// Values, of which those past the op's arity are not used.
    pub arguments: [usize; MAX_ARITY],
    pub dtype: DType,
}

/// A value of a chain: the variable `v{n}` in a type, not yet rounded to its dtype, or an immediate.
#[derive(Clone, Copy)]
pub(super) struct Value {
    pub held: Type,
    dtype: DType,
    is_rounded: bool,
    immediate: Option<usize>,
}

/// Value `n` as an expression of a type.
fn use_value(kernel: &mut Kernel, values: &[Value], n: usize, to: Type) -> String {
    let Value { held, dtype, is_rounded, immediate } = values[n];
    match immediate {
        Some(at) => value::decode(&kernel.immediate(at, to.dtype()), to.dtype()),
        None if is_rounded => value::convert(&format!("v{n}"), held, to),
        None => value::convert(&value::round(&format!("v{n}"), held, dtype), Type::of(dtype), to),
    }
}

/// Declares `chain(v0, v1, …)`, which gives a struct of the outputs, and returns all the values.
pub(super) fn declare_chain(
    kernel: &mut Kernel,
    inputs: &[View],
    links: &[Link],
    outputs: &[(usize, View)],
) -> Vec<Value> {
    let (mut values, mut parameters, mut body) = (Vec::new(), String::new(), String::new());
    for (n, &View { location, dtype, .. }) in inputs.iter().enumerate() {
        let immediate = if let Location::Immediate(at) = location { Some(at) } else { None };
        values.push(Value { held: Type::of(dtype), dtype, is_rounded: true, immediate });
        if immediate.is_none() {
            parameters += &format!("v{n}: {}, ", Type::of(dtype).name());
        }
    }
    for link in links {
        let (n, first) = (values.len(), values[link.arguments[0]]);
        let (held, expression) = match link.transform {
            Transform::Cast => {
                // The host casts an immediate, which may be a float64.
                let by_host = first.immediate.is_some() && link.dtype != DType::Bool;
                let held = Type::of(if by_host { link.dtype } else { first.dtype });
                (held, use_value(kernel, &values, link.arguments[0], held))
            }
            Transform::Op(op, common) => {
                let (held, mut arguments) = (Type::of(common), String::new());
                kernel.list.supported &= value::is_supported(common);
                kernel.formula(&format!("link{n}"), op, held);
                for (at, &argument) in link.arguments[..arity(op)].iter().enumerate() {
                    let mut argument = use_value(kernel, &values, argument, held);
                    if let Some(dtype) = op.rounds_to(common) {
                        argument = value::round(&argument, held, dtype);
                    } else if at == 1 && op.refuses_zero(common) {
                        body += &format!("  if !nonzero_{}({argument}) {{ fault(vec2u(), ~0u); }}\n", held.suffix());
                    }
                    arguments += &format!("{argument}, ");
                }
                (held, format!("link{n}({arguments})"))
            }
        };
        kernel.list.supported &= value::is_supported(link.dtype);
        body += &format!("  let v{n} = {expression};\n");
        values.push(Value { held, dtype: link.dtype, is_rounded: false, immediate: None });
    }
    let (mut fields, mut results) = (String::new(), String::new());
    for (at, (n, _)) in outputs.iter().enumerate() {
        fields += &format!("o{at}: {}, ", values[*n].held.name());
        results += &format!("v{n}, ");
    }
    wgsl!(
        kernel,
        "struct Outputs {{ {fields}}}\nfn chain({parameters}) -> Outputs {{\n{body}  return Outputs({results});\n}}"
    );
    values
}

/// Whether operand `at` of a walk, whose innermost axis was `inner`, starts every four elements on a multiple of four.
pub(super) fn is_aligned(view: &View, at: usize, outer: &Walk, inner: isize) -> bool {
    inner == 1 && view.layout.offset.is_multiple_of(4) && outer.0.iter().all(|axis| axis.strides[at] % 4 == 0)
}

impl DispatchList {
    /// The most tensors, inputs and outputs together, that a chain may have.
    pub fn chain_limit(&self) -> usize {
        // One binding may go to the status.
        (self.adapter.buffers - 1).min(MAX_OPERANDS)
    }

    /// Appends a chain as one kernel. Each output is a link's value and a view of that link's dtype, or an input that is
    /// cast to it. They all have one shape, to which the inputs broadcast; an input is an output's own view or apart.
    pub fn chain(&mut self, inputs: &[View], links: &[Link], outputs: &[(usize, View)]) {
        let loaded = inputs.iter().enumerate().filter(|(_, view)| !matches!(view.location, Location::Immediate(_)));
        let views: Vec<&View> =
            outputs.iter().map(|(_, view)| view).chain(loaded.clone().map(|(_, view)| view)).collect();
        if views[0].numel() == 0 {
            return;
        }
        self.supported &= views.len() <= MAX_OPERANDS && views.iter().all(|view| value::is_supported(view.dtype));
        if !self.supported {
            return;
        }
        let faults =
            links.iter().any(|link| matches!(link.transform, Transform::Op(op, common) if op.refuses_zero(common)));
        let mut walk = axes(views[0].shape(), &views).sorted().merged();
        let mut inner = walk.pop();
        // Four elements at a time, if they are whole words of each output. The last four may run into a buffer's padding.
        let takes_four = views[..outputs.len()].iter().enumerate().all(|(at, view)| {
            let may_overrun = walk.0.is_empty() && view.layout.offset + inner.size == view.capacity && !faults;
            let stride = if inner.size == 1 { 1 } else { inner.strides[at] };
            (inner.size.is_multiple_of(4) || may_overrun)
                && view.dtype.bits() >= 8
                && is_aligned(view, at, &walk, stride)
        });
        let (width, steps) = (if takes_four { 4 } else { 1 }, inner.strides);
        let is_quad: Vec<bool> = (views.iter().enumerate())
            .map(|(at, view)| takes_four && view.dtype.bits() == 32 && is_aligned(view, at, &walk, steps[at]))
            .collect();
        (inner.size, inner.strides) = (inner.size.div_ceil(width), steps.map(|step| step.wrapping_mul(width as isize)));
        walk.0.push(inner);

        let mut kernel = self.kernel();
        if faults {
            kernel.may_fault();
        }
        let values = declare_chain(&mut kernel, inputs, links, outputs);
        kernel.walk("place", &walk, views.len());
        let (mut body, mut arguments) = (String::new(), vec![String::new(); width]);
        for (at, view) in views.iter().enumerate().skip(outputs.len()) {
            if is_quad[at] {
                let n = kernel.bind(view.location, access::QUAD);
                kernel.field(format_args!("x{at}"), "u32", view.layout.offset as u32);
                body += &format!("  let x{at} = quad{n}((p.x{at} + at[{at}]) / 4);\n");
            } else {
                kernel.read(&format!("x{at}"), view, Type::of(view.dtype));
                kernel.field(format_args!("step{at}"), "u32", steps[at] as u32);
            }
            for (lane, arguments) in arguments.iter_mut().enumerate() {
                let strided = format!("x{at}(at[{at}] + {lane} * p.step{at})");
                *arguments += &if is_quad[at] { value::decode(&format!("x{at}[{lane}]"), view.dtype) } else { strided };
                *arguments += ", ";
            }
        }
        for (lane, arguments) in arguments.iter().enumerate() {
            body += &format!("  let y{lane} = chain({arguments});\n");
        }
        for (at, (n, view)) in outputs.iter().enumerate() {
            body += &store(&mut kernel, at, view, values[*n].held, width);
        }
        wgsl!(kernel, "fn pointwise(i: u32) {{\n  let at = place(i);\n{body}}}");
        kernel.each(walk.count(), "pointwise");
    }

    pub(super) fn pointwise(&mut self, op: Pointwise, inputs: &[View], result: &View) -> Result<()> {
        let common = op.dtypes(&inputs.iter().map(View::operand).collect::<Vec<_>>())?.0;
        // An integer that is too wide for 32 bits arrives as an immediate of int64, and widens the op.
        let is_wide = |input: &View| matches!(input.location, Location::Immediate(_)) && input.dtype == DType::I64;
        let common = if common.compute() == DType::I32 && inputs.iter().any(is_wide) { DType::I64 } else { common };
        let link = Link { transform: Transform::Op(op, common), arguments: [0, 1, 2, 3], dtype: result.dtype };
        self.chain(inputs, &[link], &[(inputs.len(), result.clone())]);
        Ok(())
    }

    /// Writes `source`, broadcast and cast, into `target`.
    pub(crate) fn assign(&mut self, target: &View, source: &View) {
        let moves_bits = source.dtype == target.dtype && !matches!(source.location, Location::Immediate(_));
        let (target, source) = if moves_bits { (target.raw(), source.raw()) } else { (target.clone(), source.clone()) };
        if moves_bits && self.transpose(&target, &source) {
            return;
        }
        let link = Link { transform: Transform::Cast, arguments: [0; MAX_ARITY], dtype: target.dtype };
        self.chain(from_ref(&source), &[link], &[(1, target)]);
    }

    /// Sets every bit of a whole storage to zero.
    pub(crate) fn clear(&mut self, target: &View) {
        let quads = target.dtype.bytes_for(target.numel()).div_ceil(16);
        self.kernel().quads("cleared", target, true).each(quads as usize, "clear_quad");
    }
}

/// The statements that store output `at` of the `width` results `y0`, `y1` and so on.
pub(super) fn store(kernel: &mut Kernel, at: usize, view: &View, held: Type, width: usize) -> String {
    let bits = view.dtype.bits();
    if width == 1 || bits == 64 {
        kernel.write(&format!("y{at}"), view, held);
        return (0..width).map(|lane| format!("  put_y{at}(at[{at}] + {lane}, y{lane}.o{at});\n")).collect();
    }
    let [a, b, c, d] = [0, 1, 2, 3].map(|lane| value::encode(&format!("y{lane}.o{at}"), held, view.dtype));
    let n = kernel.bind(view.location, if bits == 32 { access::PUT_QUAD } else { access::PUT_WORD });
    kernel.field(format_args!("y{at}"), "u32", view.layout.offset as u32);
    let location = format!("(p.y{at} + at[{at}])");
    match bits {
        32 => format!("  put_quad{n}({location} / 4, vec4u({a}, {b}, {c}, {d}));\n"),
        16 => {
            format!(
                "  put_word{n}({location} / 2, {a} | ({b} << 16)); put_word{n}({location} / 2 + 1, {c} | ({d} << 16));\n"
            )
        }
        _ => format!("  put_word{n}({location} / 4, {a} | ({b} << 8) | ({c} << 16) | ({d} << 24));\n"),
    }
}

impl Lower for Cast {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], results: &[View]) -> Result<()> {
        list.assign(&results[0], &inputs[0]);
        Ok(())
    }
}

impl Lower for Assign {
    fn lower(&self, list: &mut DispatchList, inputs: &[View], _: &[View]) -> Result<()> {
        list.assign(&inputs[0], &inputs[1]);
        Ok(())
    }
}
