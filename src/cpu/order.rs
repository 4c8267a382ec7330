//! Sorting and searching, on unsigned keys that order as the elements do.
//!
//! A sort moves entries of 64 bits: 32 bits of a key above the element's index. A key of 64 bits takes two stable sorts.

use super::parallel::Job;
use super::{Kernel, dense, with_element};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::layout::wrap_dim;
use crate::ops::order::{Argsort, Nonzero, SearchSorted};
use crate::tensor::Operand;

trait Keyed: Element {
    /// Has as many bits as the element.
    fn key(self) -> u64;
}

macro_rules! keyed {
    ($($float:ty, $signed:ty, $unsigned:ty;)*) => {$(
        impl Keyed for $signed {
            #[inline(always)]
            fn key(self) -> u64 {
                ((self ^ <$signed>::MIN) as $unsigned).into()
            }
        }

        impl Keyed for $float {
            #[inline(always)]
            fn key(self) -> u64 {
                // Adding zero turns −0 into 0. Negative floats order backwards by their bits.
                let bits = if self.is_nan() { <$signed>::MAX } else { (self + 0.0).to_bits() as $signed };
                (bits ^ ((bits >> (<$signed>::BITS - 1)) & <$signed>::MAX)).key()
            }
        }
    )*};
}
keyed! { f32, i32, u32; f64, i64, u64; }

impl Keyed for u64 {
    fn key(self) -> u64 {
        self
    }
}

/// Up to this length, clearing and summing the radix sort's counters costs more than an insertion sort.
const SHORT: usize = 48;
/// From this length, three passes of 11 bits beat four of 8.
const LONG: usize = 4096;

/// Up to this many picked elements, newcomers are inserted among them a few at a time.
const FEW: usize = 128;

#[inline(never)]
fn insertion_sort(entries: &mut [u64]) {
    for next in 1..entries.len() {
        let (entry, mut at) = (entries[next], next);
        while at > 0 && entries[at - 1] > entry | u64::from(u32::MAX) {
            entries[at] = entries[at - 1];
            at -= 1;
        }
        entries[at] = entry;
    }
}

/// Least significant digit first. A digit in which all keys agree takes no pass.
#[inline(never)]
fn radix_sort<const RADIX: usize, const PASSES: usize>(entries: &mut [u64], spare: &mut [u64]) {
    let digit = |entry: u64, pass: usize| (entry >> (32 + pass as u32 * RADIX.ilog2())) as usize % RADIX;
    let mut counts = [[0u32; RADIX]; PASSES];
    for &entry in entries.iter() {
        counts.iter_mut().enumerate().for_each(|(pass, counts)| counts[digit(entry, pass)] += 1);
    }
    let (mut from, mut to, mut in_spare) = (entries, spare, false);
    for (pass, places) in counts.iter_mut().enumerate() {
        if places[digit(from[0], pass)] as usize == from.len() {
            continue;
        }
        places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
        for &entry in from.iter() {
            let place = &mut places[digit(entry, pass)];
            to[*place as usize] = entry;
            *place += 1;
        }
        (from, to, in_spare) = (to, from, !in_spare);
    }
    if in_spare {
        to.copy_from_slice(from);
    }
}

/// A stable sort by the high 32 bits.
#[inline(never)]
fn sort_entries(entries: &mut [u64], spare: &mut [u64]) {
    match entries.len() {
        ..=SHORT => insertion_sort(entries),
        length @ ..LONG => radix_sort::<256, 4>(entries, &mut spare[..length]),
        length => radix_sort::<2048, 3>(entries, &mut spare[..length]),
    }
}

/// Sorts entries by the elements that their low 32 bits name. `flip` is all ones for a descending order.
#[inline(never)]
fn sort_indices<T: Keyed>(row: &[T], flip: u64, entries: &mut [u64], spare: &mut [u64], mostly_sorted: bool) {
    for shift in (0..8 * size_of::<T>()).step_by(32) {
        for entry in entries.iter_mut() {
            let index = *entry as u32;
            *entry = ((row[index as usize].key() ^ flip) >> shift << 32) | u64::from(index);
        }
        if mostly_sorted { insertion_sort(entries) } else { sort_entries(entries, spare) }
    }
}

/// A key of 64 bits is first sorted by its low half, which would undo the order that insertion relies on.
fn inserts<T>(count: usize) -> bool {
    count <= FEW && size_of::<T>() == 4
}

/// Leaves the first `count` of a row's order at the start of `entries`, which has room for the row or for more than that.
///
/// Whenever the room fills, it is sorted and cut to `count`, and from then on only what beats the last of those gets in.
#[inline(never)]
fn pick<T: Keyed>(row: &[T], flip: u64, count: usize, entries: &mut [u64], spare: &mut [u64]) {
    entries.iter_mut().zip(0..).for_each(|(entry, at)| *entry = at);
    let (mut next, mut held) = (entries.len(), entries.len());
    loop {
        let mostly_sorted = next > entries.len() && inserts::<T>(count);
        sort_indices(row, flip, &mut entries[..held], spare, mostly_sorted);
        if next == row.len() {
            return;
        }
        let last = row[entries[count - 1] as u32 as usize].key() ^ flip;
        let stays_out = |x: T| {
            if size_of::<T>() == 4 { (x.key() ^ flip) as u32 >= last as u32 } else { x.key() ^ flip >= last }
        };
        held = count;
        while held < entries.len() && next < row.len() {
            next += leading(&row[next..], stays_out);
            if next < row.len() {
                entries[held] = next as u64;
                (held, next) = (held + 1, next + 1);
            }
        }
    }
}

/// How many elements at the start pass a test. Eight at a time make a vector loop, if they are narrow.
#[inline(always)]
fn leading<T: Copy>(row: &[T], passes: impl Fn(T) -> bool) -> usize {
    let all_pass = |chunk: &&[T; 8]| chunk.iter().fold(true, |all, &x| all & passes(x));
    let whole = if size_of::<T>() == 4 { 8 * row.as_chunks::<8>().0.iter().take_while(all_pass).count() } else { 0 };
    whole + row[whole..].iter().take_while(|&&x| passes(x)).count()
}

#[inline(never)]
fn write_indices(order: &mut [i64], entries: &[u64]) {
    order.iter_mut().zip(entries).for_each(|(index, &entry)| *index = (entry as u32).into());
}

fn argsort<T: Keyed>(op: &Argsort, input: &Operand, result: &Operand) -> Result<()> {
    let dim = wrap_dim(op.dim, input.rank())?;
    let (length, count, flip) = (input.size(dim), op.count as usize, if op.descending { u64::MAX } else { 0 });
    let room = length.min(count + if inserts::<T>(count) { 8 + count / 4 } else { count.max(8) });
    let (rows, mut orders) = (dense::read_rows::<T>(input, dim)?, dense::write_rows::<i64>(result, dim)?);
    let (rows, nanos) = (&*rows, rows.len() as f64 + 15.0 * orders.len() as f64);
    // A single row needs scratch space for only one thread.
    let job =
        Job::with_scratch(if rows.len() == length { 0.0 } else { nanos }, room.saturating_add(1).saturating_mul(16))?;
    job.rows(&mut orders, count, &|first, orders, scratch| {
        let (entries, spare) = (scratch.take(room), scratch.take(room));
        for (row, order) in rows[first * length..].chunks_exact(length).zip(orders.chunks_exact_mut(count)) {
            pick(row, flip, count, entries, spare);
            write_indices(order, entries);
        }
    });
    Ok(())
}

impl Kernel for Argsort {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        if results[0].numel() == 0 {
            return Ok(());
        }
        with_element!(inputs[0].dtype(), argsort(self, &inputs[0], &results[0]))
    }
}

const SEARCHES: usize = 16;

fn search<T: Keyed>(sorted: &Operand, values: &Operand, right: bool, places: &mut [i64]) -> Result<()> {
    let length = sorted.size(sorted.rank() - 1);
    let each = if sorted.rank() == 1 { places.len() } else { values.size(values.rank() - 1) };
    let (sorted, values) = (dense::read::<T>(sorted)?, dense::read::<T>(values)?);
    let (sorted, values, nanos) = (&*sorted, &*values, places.len() as f64 * f64::from(length.max(2).ilog2()));
    Job::new(nanos).rows(places, 1, &|first, places, _| {
        // Several searches take each step together, so that they wait for memory at the same time.
        for (first, places) in (first..).step_by(SEARCHES).zip(places.chunks_mut(SEARCHES)) {
            let (mut searches, mut left) = ([(0, 0, 0); SEARCHES], length);
            let searches = &mut searches[..places.len()];
            for (search, at) in searches.iter_mut().zip(first..) {
                *search = (at / each * length, 0, values[at].key());
            }
            while left > 0 {
                let step = left.div_ceil(2);
                for (row, passed, key) in searches.iter_mut() {
                    let other = sorted[*row + *passed + step - 1].key();
                    *passed += step * usize::from((other < *key) | (right & (other == *key)));
                }
                left -= step;
            }
            places.iter_mut().zip(searches).for_each(|(place, search)| *place = search.1 as i64);
        }
    });
    Ok(())
}

impl Kernel for SearchSorted {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let mut places = dense::write(&results[0])?;
        with_element!(inputs[0].dtype(), search(&inputs[0], &inputs[1], self.right, &mut places))
    }
}

impl Kernel for Nonzero {
    fn run(&self, inputs: &[Operand], results: &[Operand]) -> Result<()> {
        let (shape, count) = (inputs[0].shape(), self.count as usize);
        if results[0].numel() == 0 {
            return Ok(());
        }
        let mask = dense::read::<u8>(&inputs[0].reinterpreted(DType::U8))?;
        let indices = &mut *dense::write::<i64>(&results[0])?;
        let mut found = 0;
        for (&set, at) in mask.iter().zip(0..) {
            if found == count {
                break;
            }
            indices[found] = at;
            found += usize::from(set != 0);
        }
        indices[found * shape.len()..].fill(0);
        if shape.len() > 1 {
            // From the back, so that a flat position is read before a row is written over it.
            for row in (0..found).rev() {
                let mut rest = indices[row] as usize;
                for (index, size) in indices[row * shape.len()..].iter_mut().zip(shape).rev() {
                    (*index, rest) = ((rest % size) as i64, rest / size);
                }
            }
        }
        Ok(())
    }
}
