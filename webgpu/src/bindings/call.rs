//! One op's call, from the words that `pkg-template/webgpu/call.ts` writes, and the cache of lowered calls.
//!
//! The words are the op, the counts of its attributes, inputs and results, each attribute as two words, and then each
//! operand: its role, dtype, buffer, offset, capacity and rank, and the size and stride of each dim. They hold all that
//! the dispatches depend on but the size of a whole number, so they are the cache's key too.

use margay::dtype::DType;
use margay::error::Result;
use margay::layout::Layout;
use margay::ops::Op;
use margay::tensor::Role;

use crate::queue::{Arguments, Executable, Queue, hash};
use crate::variants::with_choices;
use crate::{DispatchList, Immediate, Location, View, numerical};

const CAPACITY: usize = 2048;
/// Stands for the buffer of an operand that is an immediate.
const NO_BUFFER: usize = usize::MAX;

/// `None` if WGSL cannot do the call.
fn lower(queue: &mut Queue, words: &[u32], immediates: &[u32]) -> Result<Option<Executable>> {
    let mut words = words.iter();
    let mut next = || *words.next().expect("a call's words are complete") as usize;
    let (op, attribute_count, inputs, results) = (next(), next(), next(), next());
    let attributes: Vec<_> =
        (0..attribute_count).map(|_| f64::from_bits(next() as u64 | ((next() as u64) << 32))).collect();
    let mut views = Vec::new();
    for at in 0..inputs + results {
        let (role, dtype, buffer) = (Role::ALL[next()], DType::ALL[next()], next());
        let (mut layout, capacity) = (Layout { offset: next(), ..Layout::default() }, next());
        for _ in 0..next() {
            layout.shape.push(next());
            layout.strides.push(next() as isize);
        }
        let (location, dtype) = match buffer {
            NO_BUFFER => (Location::Immediate(at), Immediate::read(immediates, at).kernel_dtype(role)),
            _ => (Location::Buffer(buffer), dtype),
        };
        views.push(View { location, dtype, layout, capacity, role });
    }
    let mut list = DispatchList::new(queue.adapter);
    if op >= numerical::FIRST_OP {
        list.push_numerical(op, &attributes, &views[..inputs], &views[inputs..]);
    } else {
        list.push(&Op::parse(op, &attributes)?, &views[..inputs], &views[inputs..])?;
    }
    list.supported.then(|| queue.compile(list)).transpose()
}

/// Each call has one possible entry, by its hash, and replaces the call that was there.
pub struct Calls {
    entries: Vec<(Vec<u32>, Option<Executable>)>,
    key: Vec<u32>,
}

impl Calls {
    pub fn new() -> Self {
        Self { entries: std::iter::repeat_with(Default::default).take(CAPACITY).collect(), key: Vec::new() }
    }

    /// Queues a call, and tells whether WGSL can do it.
    pub fn run(&mut self, queue: &mut Queue, words: &[u32], arguments: &Arguments) -> Result<bool> {
        let (key, inputs) = (&mut self.key, words[2] as usize);
        key.clear();
        key.extend(words);
        key.push(with_choices(|choices| choices.generation));
        for at in (0..inputs).filter(|&at| arguments.ids[at] == 0) {
            key.push(Immediate::read(arguments.immediates, at).fits_int32().into());
        }
        let entry = &mut self.entries[hash(key.iter().copied()) % CAPACITY];
        if entry.0 != *key {
            *entry = (key.clone(), lower(queue, words, arguments.immediates)?);
        }
        let Some(executable) = &entry.1 else { return Ok(false) };
        queue.run(executable, arguments).map(|()| true)
    }
}
