//! A chain as a wasm module with a SIMD loop.
//!
//! The loop takes the steps of each op's recipe, and those of the eager kernels' own polynomials, so it gives the same
//! bits. Constants are loaded before the loop from a pool in memory, as engines build a constant anew at each use.

use wasm_encoder::{
    BlockType, CodeSection, ExportKind, ExportSection, FunctionSection, ImportSection, InstructionSink, MemArg,
    MemoryType, Module, TypeSection, ValType,
};

use crate::cpu::simd::{math, relaxed};
use crate::dtype::DType;
use crate::graph::Chain;
use crate::ops::Pointwise;
use crate::ops::pointwise::{Basic, Form, Recipe, Step, Symbol};

/// The module's function. `operands` has the inputs' addresses, then the results'. It reads whole vectors, so up to 12
/// bytes past the end of an input, and writes exactly `bytes`, which is not 0, to each result.
pub type Function = unsafe extern "C" fn(operands: *const *mut u8, bytes: usize, pool: *const u64);

// The locals: the parameters, the position in the loop, an address for each operand, and then vectors.
const OPERANDS: u32 = 0;
const BYTES: u32 = 1;
const POOL: u32 = 2;
const POSITION: u32 = 3;
const ADDRESSES: usize = 4;

/// The vectors that a long chain takes at once. One vector's steps wait for each other, and leave the processor idle.
const STREAMS: usize = 4;
/// Marks the local of a value that all streams share. Any other has a local for each stream.
const SHARED: usize = 1 << 24;

/// Writes the SIMD instruction for a step, on float64 lanes if `is_wide`. Gives `None` if the step is no instruction.
fn write_step(code: &mut InstructionSink, basic: Basic, is_wide: bool) -> Option<()> {
    use Basic::*;
    match basic {
        Add if is_wide => code.f64x2_add(),
        Add => code.f32x4_add(),
        Sub if is_wide => code.f64x2_sub(),
        Sub => code.f32x4_sub(),
        Mul if is_wide => code.f64x2_mul(),
        Mul => code.f32x4_mul(),
        Div if is_wide => code.f64x2_div(),
        Div => code.f32x4_div(),
        Neg if is_wide => code.f64x2_neg(),
        Neg => code.f32x4_neg(),
        Abs if is_wide => code.f64x2_abs(),
        Abs => code.f32x4_abs(),
        Sqrt if is_wide => code.f64x2_sqrt(),
        Sqrt => code.f32x4_sqrt(),
        AtMost if is_wide => code.f64x2_pmin(),
        AtMost => code.f32x4_pmin(),
        AtLeast if is_wide => code.f64x2_pmax(),
        AtLeast => code.f32x4_pmax(),
        Eq if is_wide => code.f64x2_eq(),
        Eq => code.f32x4_eq(),
        Ne if is_wide => code.f64x2_ne(),
        Ne => code.f32x4_ne(),
        Lt if is_wide => code.f64x2_lt(),
        Lt => code.f32x4_lt(),
        Le if is_wide => code.f64x2_le(),
        Le => code.f32x4_le(),
        Ceil if is_wide => code.f64x2_ceil(),
        Ceil => code.f32x4_ceil(),
        Floor if is_wide => code.f64x2_floor(),
        Floor => code.f32x4_floor(),
        Trunc if is_wide => code.f64x2_trunc(),
        Trunc => code.f32x4_trunc(),
        Round if is_wide => code.f64x2_nearest(),
        Round => code.f32x4_nearest(),
        MulAdd if is_wide => code.f64x2_relaxed_madd(),
        MulAdd => code.f32x4_relaxed_madd(),
        And => code.v128_and(),
        Or => code.v128_or(),
        Select => code.v128_bitselect(),
        Copysign => code.v128_bitselect(),
        AddBits => code.i32x4_add(),
        SubBits => code.i32x4_sub(),
        BitsLeft => code.i32x4_shl(),
        BitsRight => code.i32x4_shr_u(),
        BitsRightSigned => code.i32x4_shr_s(),
        BitsToFloat => code.f32x4_convert_i32x4_s(),
        _ => return None,
    };
    Some(())
}

fn is_instruction(basic: Basic) -> bool {
    write_step(&mut Code::default().sink(), basic, false).is_some()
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
        Step::Apply(basic, _) => is_instruction(basic) || (dtype == DType::F32 && expansion(basic).is_some()),
        _ => true,
    };
    op.is_none_or(|op| op.recipe(Form::Real).is_some_and(|recipe| recipe.steps.iter().all(is_known)))
}

/// A load or a store at an offset from the address on the stack, with no promise of alignment.
fn at_offset(offset: usize) -> MemArg {
    MemArg { offset: offset as u64, align: 0, memory_index: 0 }
}

/// The local that holds a value in one stream.
fn local(value: usize, stream: usize) -> u32 {
    (if value >= SHARED { value - SHARED } else { value + stream }) as u32
}

/// A run of encoded instructions.
#[derive(Default)]
struct Code(Vec<u8>);

impl Code {
    fn sink(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.0)
    }

    fn append(&mut self, other: &Self) -> &mut Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    /// Pushes the position that is `step` bytes on.
    fn ahead(&mut self, step: usize) -> InstructionSink<'_> {
        self.sink().local_get(POSITION).i32_const(step as i32).i32_add();
        self.sink()
    }

    fn open_loop(&mut self) -> &mut Self {
        self.sink().loop_(BlockType::Empty);
        self
    }

    /// Opens a block that runs if `step` more bytes are left.
    fn if_left(&mut self, step: usize) -> &mut Self {
        self.ahead(step).local_get(BYTES).i32_le_u().if_(BlockType::Empty);
        self
    }

    /// Pushes the address of an operand's elements at the loop's position.
    fn address(&mut self, operand: usize) -> InstructionSink<'_> {
        self.sink().local_get((ADDRESSES + operand) as u32).local_get(POSITION).i32_add();
        self.sink()
    }

    /// Moves the position on, and repeats the loop `depth` levels out while it is before the end.
    fn advance(&mut self, step: usize, depth: u32) -> InstructionSink<'_> {
        self.ahead(step).local_tee(POSITION).local_get(BYTES).i32_lt_u().br_if(depth);
        self.sink()
    }
}

/// A module that imports `env.memory`, and exports a [`Function`] as `kernel`.
fn module_of(function: &wasm_encoder::Function) -> Vec<u8> {
    let mut types = TypeSection::new();
    types.ty().function([ValType::I32; 3], []);
    let memory = MemoryType { minimum: 1, maximum: Some(1 << 16), memory64: false, shared: true, page_size_log2: None };
    let mut module = Module::new();
    module
        .section(&types)
        .section(ImportSection::new().import("env", "memory", memory))
        .section(FunctionSection::new().function(0))
        .section(ExportSection::new().export("kernel", ExportKind::Func, 0))
        .section(CodeSection::new().function(function));
    module.finish()
}

#[derive(Default)]
struct Emitter {
    /// Whether the lanes are float64, and not float32.
    is_wide: bool,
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
        let (mut code, place) = (self.before.sink(), at_offset(offset));
        if self.is_wide { code.v128_load64_splat(place) } else { code.v128_load32_splat(place) }
            .local_set(self.locals as u32);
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
        let bits = if self.is_wide { value.to_bits() } else { (value as f32).to_bits().into() };
        let at = self.pool.iter().position(|&known| known == bits).unwrap_or(self.pool.len());
        if at == self.pool.len() {
            self.before.sink().local_get(POOL);
            let local = self.load_shared(8 * at);
            self.pool.push(bits);
            self.constants.push(local);
        }
        self.constants[at]
    }

    /// Emits a step on the values `a`, `b` and `c`, and gives its own. For a shift, `b` is the count.
    fn apply(&mut self, basic: Basic, [a, b, c]: [usize; 3]) -> usize {
        if !is_instruction(basic) {
            return self.recipe(&Recipe::of(expansion(basic).expect("checked by can_emit")), &[a]);
        }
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
        let (value, is_wide) = (self.new_value(), self.is_wide);
        self.each_stream(&|code, stream| {
            let mut code = code.sink();
            for (at, &argument) in arguments[..arity].iter().enumerate() {
                match at == 1 && is_shift(basic) {
                    true => code.i32_const(argument as i32),
                    false => code.local_get(local(argument, stream)),
                };
            }
            write_step(&mut code, basic, is_wide);
            code.local_set(local(value, stream));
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
    let is_wide = chain.dtype == DType::F64;
    let mut emitter = Emitter { is_wide, locals: ADDRESSES + operands, ..Emitter::default() };
    let mut values = Vec::new();
    for at in 0..operands {
        emitter.before.sink().local_get(OPERANDS).i32_load(at_offset(4 * at)).local_set((ADDRESSES + at) as u32);
        match is_single.get(at) {
            Some(true) => {
                emitter.before.address(at);
                values.push(emitter.load_shared(0));
            }
            Some(false) => {
                let value = emitter.new_value();
                emitter.each_stream(&|code, stream| {
                    _ = code.address(at).v128_load(at_offset(16 * stream)).local_set(local(value, stream))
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
    let [single, streams] = std::mem::take(&mut emitter.bodies);
    let (mut copies, mut partial) = (Code::default(), Code::default());
    let turned: [u8; 16] = std::array::from_fn(|lane| (lane as u8 + 4) % 16);
    for (at, &value) in (inputs..).zip(&chain.results) {
        let (value, copy) = (values[value], emitter.new_value() as u32);
        emitter.each_stream(&|code, stream| {
            _ = code.address(at).local_get(local(value, stream)).v128_store(at_offset(16 * stream))
        });
        copies.sink().local_get(local(value, 0)).local_set(copy);
        partial.address(at).local_get(copy).v128_store32_lane(at_offset(0), 0);
        partial.sink().local_get(copy).local_get(copy).i8x16_shuffle(turned).local_set(copy);
    }
    let (mut code, [single_stores, stream_stores]) = (emitter.before, emitter.bodies);
    let steps = single.0.len() / 10;
    if longest >= 256 && (12..200).contains(&steps) {
        code.open_loop().if_left(16 * STREAMS).append(&streams).append(&stream_stores);
        code.advance(16 * STREAMS, 1).return_().end().end();
    }
    code.open_loop().append(&single).if_left(16).append(&single_stores).advance(16, 1).return_().end();
    code.append(&copies).sink().end();
    code.open_loop().append(&partial).advance(4, 0).end().end();
    let vectors = emitter.locals - ADDRESSES - operands;
    let mut function =
        wasm_encoder::Function::new([(1 + operands as u32, ValType::I32), (vectors as u32, ValType::V128)]);
    function.raw(code.0);
    Emitted { module: module_of(&function), pool: emitter.pool, steps }
}
