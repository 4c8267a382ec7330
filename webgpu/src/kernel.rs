//! Builds one dispatch: the uniforms, the bindings and the accessors that a kernel of the library is written against.

use std::fmt::{Arguments, Write};

use super::merge::Routine;
use super::value::{self, Type};
use super::{Adapter, Binding, Dispatch, DispatchList, Location, Patch, View};
use margay::dtype::DType;
use margay::layout::walk::Axes;

/// The most tensors that one walk covers.
pub const MAX_OPERANDS: usize = 16;
pub type Walk = Axes<MAX_OPERANDS>;

/// The dims of `shape` that are longer than 1, with the strides of each view that is broadcast to it.
#[inline(never)]
pub fn axes(shape: &[usize], views: &[&View]) -> Walk {
    Axes::broadcast(shape, views.iter().map(|view| (view.shape(), &view.layout.strides[..])))
}

/// The invocations in a workgroup of [`Kernel::each`].
const GROUP: usize = 64;
/// An axis of a dispatch takes 65,535 workgroups at most, so more are folded into rows of this many.
pub const GROUPS_ACROSS: usize = 32768;

/// The entry point's further parameters in a kernel that uses subgroups.
pub const LANE_BUILTINS: &str = ", @builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_size) width: u32";

/// A shader's `main`, whose `statements` know their workgroup as `group`, and their invocation in it as `local`.
pub fn entry_point(size: usize, builtins: &str, statements: &str) -> String {
    format!(
        "@compute @workgroup_size({size})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32{builtins}) {{
  let group = id.y * {GROUPS_ACROSS} + id.x;\n{statements}}}\n"
    )
}

/// The declaration of storage buffer number `n`.
pub fn binding_line(n: usize, &Binding { written, element, .. }: &Binding) -> String {
    let mode = if written { "read_write" } else { "read" };
    format!("@group(0) @binding({n}) var<storage, {mode}> b{n}: array<{element}>;\n")
}

/// The ways in which a kernel reaches a buffer, as bits. Together they decide how it is declared.
pub mod access {
    /// `word{n}(i)`.
    pub const WORD: u8 = 1;
    /// `quad{n}(i)`: words `4i` to `4i + 3`.
    pub const QUAD: u8 = 2;
    /// `pair{n}(i)`: words `2i` and `2i + 1`.
    pub const PAIR: u8 = 4;
    /// `put_word{n}(i, v)`.
    pub const PUT_WORD: u8 = 8;
    /// `put_quad{n}(i, v)`.
    pub const PUT_QUAD: u8 = 16;
    /// `put_bits{n}(i, mask, v)`, and atomic functions on `&b{n}[i]`.
    pub const ATOMIC: u8 = 32;
}

/// Appends a line to a kernel's WGSL.
macro_rules! line {
    ($kernel:expr, $($text:tt)*) => { $kernel.line(format_args!($($text)*)) };
}
pub(super) use line as wgsl;

pub struct Kernel<'a> {
    pub list: &'a mut DispatchList,
    dispatch: Dispatch,
    body: String,
    fields: String,
    accesses: Vec<u8>,
    /// Directives, which come before all else.
    pub enables: &'static str,
    /// The binding and the dtype of the quantised tensor that it reads.
    pub expanded: Option<(usize, DType)>,
    /// Whether some invocations only fill up a workgroup. Those set `is_padding`, which makes their stores do nothing.
    pub has_padding: bool,
    /// See [`Routine::ownership`].
    pub ownership: Option<[usize; 4]>,
}

impl DispatchList {
    #[inline(never)]
    pub(super) fn kernel(&mut self) -> Kernel<'_> {
        let (dispatch, body, fields, accesses) = Default::default();
        Kernel {
            list: self,
            dispatch,
            body,
            fields,
            accesses,
            enables: "",
            expanded: None,
            has_padding: false,
            ownership: None,
        }
    }
}

impl Kernel<'_> {
    #[inline(never)]
    pub fn line(&mut self, text: Arguments) -> &mut Self {
        _ = writeln!(self.body, "{text}");
        self
    }

    /// Names the type that the library knows as `T`, with the suffix `$`.
    pub fn typed(&mut self, of: Type) -> &mut Self {
        self.dispatch.suffix = of.suffix();
        line!(self, "alias T = {};", of.name())
    }

    /// Names the variant that the library knows as `#`.
    pub fn variant(&mut self, name: &'static str) -> &mut Self {
        self.dispatch.variant = name;
        line!(self, "// {name}")
    }

    /// A constant of the shader. Each value is another pipeline.
    #[inline(never)]
    pub fn constant(&mut self, name: &str, value: usize) -> &mut Self {
        line!(self, "const {name} = {value}u;")
    }

    #[inline(never)]
    pub fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        line!(self, "const {name} = {value};")
    }

    #[inline(never)]
    pub fn field(&mut self, name: Arguments, of: &str, word: u32) -> &mut Self {
        _ = write!(self.fields, "{name}: {of}, ");
        self.dispatch.words.push(word);
        self
    }

    /// The uniform `p.{name}`. A negative stride wraps, as does the arithmetic on it.
    #[inline(never)]
    pub fn uint(&mut self, name: &str, value: usize) -> &mut Self {
        self.field(format_args!("{name}"), "u32", value as u32)
    }

    pub fn float(&mut self, name: &str, value: f64) -> &mut Self {
        self.field(format_args!("{name}"), "f32", (value as f32).to_bits())
    }

    /// The number of a buffer's binding, `n`, for the accessors of [`access`].
    #[inline(never)]
    pub fn bind(&mut self, location: Location, ways: u8) -> usize {
        let bindings = &mut self.dispatch.bindings;
        let at = bindings.iter().position(|binding| binding.location == location).unwrap_or(bindings.len());
        if at == bindings.len() {
            bindings.push(Binding { location, written: false, element: "u32" });
            self.accesses.push(0);
        }
        bindings[at].written |= ways >= access::PUT_WORD;
        self.accesses[at] |= ways;
        at
    }

    /// The bits of an immediate that is cast to a dtype of 32 or 64 bits, as an expression.
    pub fn immediate(&mut self, immediate: usize, dtype: DType) -> String {
        let word = self.dispatch.words.len();
        self.dispatch.patches.push(Patch { word, immediate, dtype });
        self.field(format_args!("w{word}"), "u32", 0);
        if dtype.bits() < 64 {
            return format!("p.w{word}");
        }
        self.field(format_args!("h{word}"), "u32", 0);
        format!("vec2u(p.w{word}, p.h{word})")
    }

    /// Declares `{name}(i)`: the element `i` places from a view's first, in a type. An absent input gives zero.
    pub fn read(&mut self, name: &str, view: &View, to: Type) -> &mut Self {
        let element = match view.location {
            _ if !view.is_present() => format!("{}()", to.name()),
            Location::Immediate(at) => value::decode(&self.immediate(at, to.dtype()), to.dtype()),
            location if view.dtype.is_quantized() => {
                let n = self.bind(location, access::WORD);
                self.field(format_args!("{name}_at"), "u32", view.layout.offset as u32).expands(n, view.dtype);
                value::convert(&format!("expand_four(p.{name}_at + i)[(p.{name}_at + i) % 4]"), Type::F32, to)
            }
            location => {
                self.list.supported &= value::is_supported(view.dtype);
                self.field(format_args!("{name}_at"), "u32", view.layout.offset as u32);
                let (n, width, at) =
                    (self.bind(location, access::WORD), view.dtype.bits(), format!("(p.{name}_at + i)"));
                let bits = match width {
                    64 => format!("vec2u(word{n}({at} * 2), word{n}({at} * 2 + 1))"),
                    32 => format!("word{n}{at}"),
                    _ => format!("extractBits(word{n}({at} / {0}), {at} % {0} * {width}, {width})", 32 / width),
                };
                value::convert(&value::decode(&bits, view.dtype), Type::of(view.dtype), to)
            }
        };
        line!(self, "fn {name}(i: u32) -> {} {{ return {element}; }}", to.name())
    }

    /// Declares `put_{name}(i, v)`, which casts `v` and stores it `i` places from a view's first element.
    pub fn write(&mut self, name: &str, view: &View, from: Type) -> &mut Self {
        self.list.supported &= value::is_supported(view.dtype);
        self.field(format_args!("{name}_to"), "u32", view.layout.offset as u32);
        let (width, bits) = (view.dtype.bits(), value::encode("v", from, view.dtype));
        // Narrow elements share a word with those of other invocations.
        let n = self.bind(view.location, if width < 32 { access::ATOMIC } else { access::PUT_WORD });
        line!(self, "fn put_{name}(i: u32, v: {}) {{\n  let at = p.{name}_to + i; let bits = {bits};", from.name());
        match width {
            64 => line!(self, "  put_word{n}(at * 2, bits.x); put_word{n}(at * 2 + 1, bits.y);\n}}"),
            32 => line!(self, "  put_word{n}(at, bits);\n}}"),
            _ => line!(
                self,
                "  let by = at % {0} * {width}; put_bits{n}(at / {0}, {1}u << by, bits << by);\n}}",
                32 / width,
                (1u32 << width) - 1
            ),
        }
    }

    /// Declares `{name}(i)`, and if `written` `put_{name}(i, v)`, for a scratch buffer of `vec4u`.
    pub fn quads(&mut self, name: &str, view: &View, written: bool) -> &mut Self {
        let n = self.bind(view.location, if written { access::QUAD | access::PUT_QUAD } else { access::QUAD });
        line!(self, "fn {name}(i: u32) -> vec4u {{ return quad{n}(i); }}");
        if written { line!(self, "fn put_{name}(i: u32, v: vec4u) {{ put_quad{n}(i, v); }}") } else { self }
    }

    /// Declares `{name}(i)`: how far each of `count` operands is from its first element at position `i` of a walk.
    pub fn walk(&mut self, name: &str, axes: &Walk, count: usize) -> &mut Self {
        line!(self, "fn {name}(i: u32) -> array<u32, {count}> {{\n  var rest = i; var at = array<u32, {count}>();");
        for (dim, axis) in axes.0.iter().enumerate().rev() {
            if dim == 0 {
                line!(self, "  let i0 = rest;");
            } else {
                self.field(format_args!("{name}{dim}"), "u32", axis.size as u32);
                line!(
                    self,
                    "  let r{dim} = rest / p.{name}{dim}; let i{dim} = rest - r{dim} * p.{name}{dim}; rest = r{dim};"
                );
            }
            for (operand, &stride) in axis.strides[..count].iter().enumerate() {
                self.field(format_args!("{name}{dim}_{operand}"), "u32", stride as u32);
                line!(self, "  at[{operand}] += i{dim} * p.{name}{dim}_{operand};");
            }
        }
        line!(self, "  return at;\n}}")
    }

    /// Lets the kernel call the library's `fault` and `checked`.
    pub fn may_fault(&mut self) -> &mut Self {
        let n = self.bind(Location::Status, access::ATOMIC);
        self.dispatch.tickets.push(self.dispatch.words.len());
        self.uint("ticket", 0);
        line!(
            self,
            "fn status_swap(i: u32, v: u32) -> u32 {{ return atomicExchange(&b{n}[i], v); }}
fn status_count(i: u32) -> u32 {{ return atomicAdd(&b{n}[i], 1); }}
fn status_length() -> u32 {{ return arrayLength(&b{n}); }}"
        )
    }

    /// Runs `{entry}(i)` for each `i` below `count`.
    pub fn each(&mut self, count: usize, entry: &str) {
        self.uint("count", count);
        line!(
            self,
            "fn start(group: u32, local: u32) {{ let i = group * {GROUP} + local; if i < p.count {{ {entry}(i); }} }}"
        );
        self.groups(count.div_ceil(GROUP), GROUP, "start");
    }

    /// Runs `{entry}(group, local)` in `count` workgroups of `size` invocations.
    pub fn groups(&mut self, count: usize, size: usize, entry: &str) {
        if count == 0 {
            return;
        }
        self.uint("groups", count).uint("zero", 0);
        let (builtins, keep) = if self.enables.contains("subgroup_matrix") {
            (", @builtin(subgroup_id) subgroup: u32", "own_subgroup = subgroup; ")
        } else if self.enables.contains("subgroups") {
            (LANE_BUILTINS, "measure_subgroups(local, lane, width); ")
        } else {
            ("", "")
        };
        let Adapter { software, flushes_halves, .. } = self.list.adapter;
        self.flag("SOFTWARE", software).flag("FLUSHES_HALVES", flushes_halves);
        for n in 0..self.accesses.len() {
            self.declare_buffer(n);
        }
        let Self { enables, fields, body, accesses, list, ownership, .. } = self;
        let (mut dispatch, n) = (std::mem::take(&mut self.dispatch), accesses.len());
        dispatch.text = format!("{enables}struct P {{ {fields}}}\n@group(0) @binding({n}) var<uniform> p: P;\n{body}");
        dispatch.text.extend(dispatch.bindings.iter().enumerate().map(|(n, binding)| binding_line(n, binding)));
        dispatch.text +=
            &entry_point(size, builtins, &format!("  {keep}if group < p.groups {{ {entry}(group, local); }}\n"));
        dispatch.spread(count);
        if list.keeps_routines && !enables.contains("f16") && !enables.contains("subgroup_matrix") {
            dispatch.routines.push(Routine {
                fields: fields.clone(),
                body: format!(
                    "{body}fn enter(group: u32, local: u32, lane: u32, width: u32) {{ {keep}{entry}(group, local); }}\n"
                ),
                suffix: dispatch.suffix,
                variant: dispatch.variant,
                enables,
                count,
                size,
                ownership: *ownership,
                bindings: (0..n).collect(),
                follows: false,
            });
        }
        list.supported &= n <= list.adapter.buffers && dispatch.words.len() <= Dispatch::MAX_WORDS;
        list.dispatches.push(dispatch);
    }

    fn declare_buffer(&mut self, n: usize) {
        use access::*;
        let ways = self.accesses[n];
        // A store to one word of a vector may rewrite the others.
        let of_quads = ways & (QUAD | PUT_QUAD) != 0 && ways & (PUT_WORD | ATOMIC) == 0;
        let of_pairs = ways & !WORD == PAIR;
        let (element, word, put_word) = match ways & ATOMIC {
            ATOMIC => ("atomic<u32>", "atomicLoad(&B[insideN(i)])", "atomicStore(&B[i], v);"),
            _ if of_quads => ("vec4u", "B[insideN(i / 4)][i % 4]", ""),
            _ if of_pairs => ("vec2u", "B[insideN(i / 2)][i % 2]", ""),
            _ => ("u32", "B[insideN(i)]", "B[i] = v;"),
        };
        let (quad, put_quad) = if of_quads {
            ("B[insideN(i)]", "B[i] = v;")
        } else {
            (
                "vec4u(wordN(4 * i), wordN(4 * i + 1), wordN(4 * i + 2), wordN(4 * i + 3))",
                "for (var j = 0u; j < 4; j++) { put_wordN(4 * i + j, v[j]); }",
            )
        };
        let pair = if of_pairs { "B[insideN(i)]" } else { "vec2u(wordN(2 * i), wordN(2 * i + 1))" };
        self.dispatch.bindings[n].element = element;
        let (buffer, number) = (format!("b{n}"), format!("{n}"));
        for (way, head, body, end) in [
            // Kernels read past a tensor's edges, and drop what they find. Past a buffer's, WGSL may end the invocation.
            (WORD | QUAD | PAIR, "insideN(i: u32) -> u32 { return ", "min(i, arrayLength(&B) - 1)", ";"),
            (WORD | QUAD | PAIR, "wordN(i: u32) -> u32 { return ", word, ";"),
            (PAIR, "pairN(i: u32) -> vec2u { return ", pair, ";"),
            (QUAD, "quadN(i: u32) -> vec4u { return ", quad, ";"),
            (PUT_WORD | PUT_QUAD, "put_wordN(i: u32, v: u32) { ", put_word, ""),
            (PUT_QUAD, "put_quadN(i: u32, v: vec4u) { ", put_quad, ""),
            (ATOMIC, "put_bitsN(i: u32, mask: u32, v: u32) { ", "atomicAnd(&B[i], ~mask); atomicOr(&B[i], v);", ""),
        ] {
            if ways & way != 0 {
                let guard = if self.has_padding && way >= PUT_WORD { "if is_padding { return; } " } else { "" };
                let text = format!("fn {head}{guard}{body}{end} }}").replace('B', &buffer).replace('N', &number);
                line!(self, "{text}");
            }
        }
    }
}
