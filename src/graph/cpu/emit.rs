//! A chain as a wasm module with a SIMD loop.
//!
//! The loop takes the steps of each op's recipe, and those of the eager kernels' own polynomials, so it gives the same
//! bits. Constants are loaded before the loop from a pool in memory, as engines build a constant anew at each use.

use crate::cpu::simd::{math, relaxed};
use crate::dtype::DType;
use crate::graph::Chain;
use crate::ops::Pointwise;
use crate::ops::pointwise::{Basic, Form, Recipe, Step, Symbol};

/// The module's function. `operands` has the inputs' addresses, then the results'. It reads whole vectors, so up to 12
/// bytes past the end of an input, and writes exactly `bytes`, which is not 0, to each result.
pub type Function = unsafe extern "C" fn(operands: *const *mut u8, bytes: usize, pool: *const u64);

// The locals: the parameters, the position in the loop, an address for each operand, and then vectors.
const OPERANDS: usize = 0;
const BYTES: usize = 1;
const POOL: usize = 2;
const POSITION: usize = 3;
const ADDRESSES: usize = 4;

/// The vectors that a long chain takes at once. One vector's steps wait for each other, and leave the processor idle.
const STREAMS: usize = 4;
/// Marks the local of a value that all streams share. Any other has a local for each stream.
const SHARED: usize = 1 << 24;

const LOOP: [u8; 2] = [0x03, 0x40];
const IF: [u8; 2] = [0x04, 0x40];
const END: u8 = 0x0b;
const BR_IF: u8 = 0x0d;
const RETURN: u8 = 0x0f;
const LOCAL_GET: u8 = 0x20;
const LOCAL_SET: u8 = 0x21;
const LOCAL_TEE: u8 = 0x22;
const I32_LOAD: u8 = 0x28;
const I32_CONST: u8 = 0x41;
const I32_LT_U: u8 = 0x49;
const I32_LE_U: u8 = 0x4d;
const I32_ADD: u8 = 0x6a;
/// The prefix of the instructions below, and of those in [`opcode`].
const SIMD: u8 = 0xfd;
const LOAD: usize = 0x00;
const LOAD_SPLAT: [usize; 2] = [0x09, 0x0a];
const STORE: usize = 0x0b;
const SHUFFLE: usize = 0x0d;
const STORE_LANE: usize = 0x5a;

/// All but the code section, for a module that imports `env.memory` and exports one function as `kernel`.
const HEADER: &[u8] = b"\0asm\x01\0\0\0\
    \x01\x07\x01\x60\x03\x7f\x7f\x7f\0\
    \x02\x12\x01\x03env\x06memory\x02\x03\x01\x80\x80\x04\
    \x03\x02\x01\0\
    \x07\x0a\x01\x06kernel\0\0";

/// The SIMD instruction for a step on float32 lanes and on float64 ones.
fn opcode(basic: Basic) -> Option<[u16; 2]> {
    use Basic::*;
    const OPCODES: &[(Basic, [u16; 2])] = &[
        (Add, [0xe4, 0xf0]),
        (Sub, [0xe5, 0xf1]),
        (Mul, [0xe6, 0xf2]),
        (Div, [0xe7, 0xf3]),
        (Neg, [0xe1, 0xed]),
        (Abs, [0xe0, 0xec]),
        (Sqrt, [0xe3, 0xef]),
        (AtMost, [0xea, 0xf6]),
        (AtLeast, [0xeb, 0xf7]),
        (Eq, [0x41, 0x47]),
        (Ne, [0x42, 0x48]),
        (Lt, [0x43, 0x49]),
        (Le, [0x45, 0x4b]),
        (And, [0x4e, 0x4e]),
        (Or, [0x50, 0x50]),
        (Select, [0x52, 0x52]),
        (Copysign, [0x52, 0x52]),
        (Ceil, [0x67, 0x74]),
        (Floor, [0x68, 0x75]),
        (Trunc, [0x69, 0x7a]),
        (Round, [0x6a, 0x94]),
        (MulAdd, [0x105, 0x107]),
        (AddBits, [0xae, 0]),
        (SubBits, [0xb1, 0]),
        (BitsLeft, [0xab, 0]),
        (BitsRight, [0xad, 0]),
        (BitsRightSigned, [0xac, 0]),
        (BitsToFloat, [0xfa, 0]),
    ];
    OPCODES.iter().find(|entry| entry.0 == basic).map(|entry| entry.1)
}

impl math::Bits for Symbol {
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self.apply(Basic::MulAdd, factor, term)
    }

    fn add_bits(self, other: Self) -> Self {
        self.apply(Basic::AddBits, other, other)
    }

    fn sub_bits(self, other: Self) -> Self {
        self.apply(Basic::SubBits, other, other)
    }

    fn shift_left(self, count: u32) -> Self {
        self.apply(Basic::BitsLeft, f64::from(count).into(), self)
    }

    fn shift_right(self, count: u32) -> Self {
        self.apply(Basic::BitsRight, f64::from(count).into(), self)
    }

    fn shift_right_signed(self, count: u32) -> Self {
        self.apply(Basic::BitsRightSigned, f64::from(count).into(), self)
    }

    fn to_float(self) -> Self {
        self.apply(Basic::BitsToFloat, self, self)
    }
}

/// The steps of a float32 function that is no instruction. The others, and all in float64, may call a library.
fn expansion(basic: Basic) -> Option<fn(Symbol) -> Symbol> {
    Some(match basic {
        Basic::Exp => math::exp,
        Basic::Ln => math::ln,
        Basic::Tanh => math::tanh,
        Basic::Erf => math::erf,
        _ => return None,
    })
}

/// Whether a kernel that computes in a dtype can hold an op, or with `None` a copy.
pub fn can_emit(op: Option<Pointwise>, dtype: DType) -> bool {
    let is_known = |step: &Step| match *step {
        Step::Apply(basic, _) => opcode(basic).is_some() || (dtype == DType::F32 && expansion(basic).is_some()),
        _ => true,
    };
    op.is_none_or(|op| op.recipe(Form::Real).is_some_and(|recipe| recipe.steps.iter().all(is_known)))
}

#[derive(Default)]
struct Code(Vec<u8>);

impl Code {
    #[inline(never)]
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline(never)]
    fn number(&mut self, mut number: usize) -> &mut Self {
        while number >= 0x80 {
            self.bytes(&[number as u8 | 0x80]);
            number >>= 7;
        }
        self.bytes(&[number as u8])
    }

    /// An instruction with one immediate.
    #[inline(never)]
    fn with(&mut self, instruction: u8, immediate: usize) -> &mut Self {
        self.bytes(&[instruction]).number(immediate)
    }

    /// A SIMD load or store, at an offset from the address on the stack.
    fn access(&mut self, instruction: usize, offset: usize) -> &mut Self {
        self.with(SIMD, instruction).with(0, offset)
    }

    /// Reads or writes a value in one stream.
    fn local(&mut self, instruction: u8, value: usize, stream: usize) -> &mut Self {
        self.with(instruction, if value >= SHARED { value - SHARED } else { value + stream })
    }

    /// Pushes the position that is `step` on. The constant takes two bytes, as it is signed.
    fn ahead(&mut self, step: usize) -> &mut Self {
        self.bytes(&[LOCAL_GET, POSITION as u8, I32_CONST, step as u8 | 0x80, 0, I32_ADD])
    }

    /// Opens a block that runs if `step` more bytes are left.
    fn if_left(&mut self, step: usize) -> &mut Self {
        self.ahead(step).bytes(&[LOCAL_GET, BYTES as u8, I32_LE_U]).bytes(&IF)
    }

    /// Pushes the address of an operand's elements at the loop's position.
    fn address(&mut self, operand: usize) -> &mut Self {
        self.with(LOCAL_GET, ADDRESSES + operand).with(LOCAL_GET, POSITION).bytes(&[I32_ADD])
    }

    /// Moves the position on, and repeats the loop `depth` levels out while it is before the end.
    fn advance(&mut self, step: usize, depth: u8) -> &mut Self {
        self.ahead(step).bytes(&[LOCAL_TEE, POSITION as u8, LOCAL_GET, BYTES as u8, I32_LT_U, BR_IF, depth])
    }
}

#[derive(Default)]
struct Emitter {
    /// 0 for float32 and 1 for float64.
    wide: usize,
    before: Code,
    /// The loop's steps for one stream, and for all of them.
    bodies: [Code; 2],
    pool: Vec<u64>,
    /// The local that holds each constant of the pool.
    constants: Vec<usize>,
    locals: usize,
}

impl Emitter {
    fn new_value(&mut self) -> usize {
        self.locals += STREAMS;
        self.locals - STREAMS
    }

    /// A value that is loaded before the loop, from the address that `before` has pushed.
    fn load_shared(&mut self, offset: usize) -> usize {
        self.before.access(LOAD_SPLAT[self.wide], offset).with(LOCAL_SET, self.locals);
        self.locals += 1;
        SHARED + self.locals - 1
    }

    /// Adds to both bodies what `step` writes for a stream.
    #[inline(never)]
    fn each_stream(&mut self, step: &dyn Fn(&mut Code, usize)) {
        step(&mut self.bodies[0], 0);
        (0..STREAMS).for_each(|stream| step(&mut self.bodies[1], stream));
    }

    fn constant(&mut self, value: f64) -> usize {
        let bits = if self.wide == 1 { value.to_bits() } else { (value as f32).to_bits().into() };
        let at = self.pool.iter().position(|&known| known == bits).unwrap_or(self.pool.len());
        if at == self.pool.len() {
            self.before.with(LOCAL_GET, POOL);
            let local = self.load_shared(8 * at);
            self.pool.push(bits);
            self.constants.push(local);
        }
        self.constants[at]
    }

    /// Emits a step on the values `a`, `b` and `c`, and gives its own. For a shift, `b` is the count.
    fn apply(&mut self, basic: Basic, [a, b, c]: [usize; 3]) -> usize {
        let Some(opcodes) = opcode(basic) else {
            return self.recipe(&Recipe::of(expansion(basic).expect("checked by can_emit")), &[a]);
        };
        let (mut arguments, mut arity) = ([a, b, c], basic.arity());
        match basic {
            Basic::MulAdd if !relaxed::is_on() => {
                let product = self.apply(Basic::Mul, arguments);
                return self.apply(Basic::Add, [product, c, c]);
            }
            Basic::Select => arguments = [b, c, a],
            Basic::Copysign => (arguments, arity) = ([b, a, self.constant(-0.0)], 3),
            _ => {}
        }
        let (value, opcode) = (self.new_value(), opcodes[self.wide].into());
        self.each_stream(&|code, stream| {
            for (at, &argument) in arguments[..arity].iter().enumerate() {
                match at == 1 && is_shift(basic) {
                    true => code.with(I32_CONST, argument),
                    false => code.local(LOCAL_GET, argument, stream),
                };
            }
            code.with(SIMD, opcode).local(LOCAL_SET, value, stream);
        });
        value
    }

    fn recipe(&mut self, recipe: &Recipe, inputs: &[usize]) -> usize {
        let mut locals = Vec::<usize>::new();
        for step in &recipe.steps {
            let local = match *step {
                Step::Input(at) => inputs.get(at).copied().unwrap_or(0),
                Step::Constant(value) => self.constant(value),
                Step::Apply(basic, steps) => {
                    let mut arguments = steps.map(|step| locals[usize::from(step)]);
                    if let (true, Step::Constant(count)) = (is_shift(basic), recipe.steps[usize::from(steps[1])]) {
                        arguments[1] = count as usize;
                    }
                    self.apply(basic, arguments)
                }
            };
            locals.push(local);
        }
        locals[recipe.result]
    }
}

fn is_shift(basic: Basic) -> bool {
    matches!(basic, Basic::BitsLeft | Basic::BitsRight | Basic::BitsRightSigned)
}

pub struct Emitted {
    pub module: Vec<u8>,
    pub pool: Vec<u64>,
    /// About how many instructions a vector takes.
    pub steps: usize,
}

/// The module of a [`Function`] that will often be given `longest` elements. An input that `is_single` is one element,
/// which stands for all.
#[cold]
pub fn emit(chain: &Chain, is_single: &[bool], longest: usize) -> Emitted {
    let (inputs, operands) = (is_single.len(), is_single.len() + chain.results.len());
    let wide = usize::from(chain.dtype == DType::F64);
    let mut emitter = Emitter { wide, locals: ADDRESSES + operands, ..Emitter::default() };
    let mut values = Vec::new();
    for at in 0..operands {
        emitter.before.with(LOCAL_GET, OPERANDS).bytes(&[I32_LOAD]).with(2, 4 * at).with(LOCAL_SET, ADDRESSES + at);
        match is_single.get(at) {
            Some(true) => {
                emitter.before.address(at);
                values.push(emitter.load_shared(0));
            }
            Some(false) => {
                let value = emitter.new_value();
                emitter.each_stream(&|code, stream| {
                    _ = code.address(at).access(LOAD, 16 * stream).local(LOCAL_SET, value, stream)
                });
                values.push(value);
            }
            None => {}
        }
    }
    for link in &chain.links {
        let recipe = link.op.recipe(Form::Real).expect("checked by can_emit");
        values.push(emitter.recipe(&recipe, &link.arguments.map(|value| values[value])));
    }

    // The last, partial vector is stored a word at a time, from a copy that is turned by a word each time.
    let [single, mut streams] = std::mem::take(&mut emitter.bodies);
    let (mut copies, mut partial) = (Code::default(), Code::default());
    let turned: [u8; 16] = std::array::from_fn(|lane| (lane as u8 + 4) % 16);
    for (at, &value) in (inputs..).zip(&chain.results) {
        let (value, copy) = (values[value], emitter.new_value());
        emitter.each_stream(&|code, stream| {
            _ = code.address(at).local(LOCAL_GET, value, stream).access(STORE, 16 * stream)
        });
        copies.local(LOCAL_GET, value, 0).with(LOCAL_SET, copy);
        partial.address(at).with(LOCAL_GET, copy).access(STORE_LANE, 0).bytes(&[0]);
        partial.with(LOCAL_GET, copy).with(LOCAL_GET, copy).with(SIMD, SHUFFLE).bytes(&turned).with(LOCAL_SET, copy);
    }
    let (mut function, mut section, mut module) = (Code::default(), Code::default(), Code::default());
    function.with(2, 1 + operands).with(0x7f, emitter.locals - ADDRESSES - operands).bytes(&[0x7b]);
    function.bytes(&emitter.before.0);
    let steps = single.0.len() / 10;
    if longest >= 256 && (12..200).contains(&steps) {
        streams.bytes(&emitter.bodies[1].0).advance(16 * STREAMS, 1).bytes(&[RETURN, END, END]);
        function.bytes(&LOOP).if_left(16 * STREAMS).bytes(&streams.0);
    }
    function.bytes(&LOOP).bytes(&single.0).if_left(16).bytes(&emitter.bodies[0].0);
    function.advance(16, 1).bytes(&[RETURN, END]).bytes(&copies.0).bytes(&[END]);
    function.bytes(&LOOP).bytes(&partial.0).advance(4, 0).bytes(&[END, END]);
    section.with(1, function.0.len()).bytes(&function.0);
    module.bytes(HEADER).with(0x0a, section.0.len()).bytes(&section.0);
    Emitted { module: module.0, pool: emitter.pool, steps }
}
