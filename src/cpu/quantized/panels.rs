//! Products of many rows of activations with a 4-bit or 5-bit weight, which is unpacked eight lines at a time.
//!
//! In a panel, each 32-bit lane belongs to one line. A group's whole dot product then stays in two 16-bit lanes, and
//! meets its scale once.

use std::array::from_fn;

use super::activations::round;
use super::formats::{Format, Q4_0, Q4_1, Q4K, Q5_0, Q5_1, Q5K, widened_halves};
use super::lanes::*;
use super::product::Product;
use crate::cpu::gemm::Matrix;
use crate::cpu::parallel::Job;
use crate::cpu::simd::relaxed::{dot_i8_i7, mul_add_f32};
use crate::cpu::simd::{F32x4, Vector, transpose};
use crate::dtype::DType;
use crate::dtype::blocks::GROUP;
use crate::error::Result;
use crate::tensor::Buffer;

/// The rows of activations in a tile, and the lines of the weight in a panel.
pub const HEIGHT: usize = 4;
const WIDTH: usize = 8;

/// One group of a panel.
struct Unpacked {
    /// For each four elements, their levels in four lines and in the other four.
    levels: [[v128; 2]; GROUP / 4],
    scales: [[f32; 4]; 2],
    offsets: [[f32; 4]; 2],
}

/// One group of a tile. Words are kept as floats, so that they load into every lane at once.
#[repr(C)]
struct Tile {
    levels: [[f32; GROUP / 4]; HEIGHT],
    /// Two 16-bit sums that make up for the middle level.
    starts: [f32; HEIGHT],
    /// The group's multiple, twice.
    multiples: [f32; HEIGHT],
    /// The sum of the group, and the unit of its row.
    sums: [f32; HEIGHT],
    units: [f32; HEIGHT],
}

// SAFETY: vectors and floats alone.
unsafe impl Record for Unpacked {}
// SAFETY: floats alone.
unsafe impl Record for Tile {}

/// The sums of a tile of the result, in the units of its rows.
type Sums = [[v128; 2]; HEIGHT];

/// The level that counts as zero here. Sixteen products of a byte and a distance from it fit 16 bits.
const MIDDLE: i16 = 16;

/// Unpacks the lines from `first` on, with the one at `last` in place of any after it.
#[inline(never)]
fn unpack<F: Format>(panel: &mut [Unpacked], weight: &Matrix<u8>, first: usize, last: usize) {
    let halves = widened_halves();
    for line in 0..WIDTH {
        let blocks = weight.row(last.min(first + line)).chunks_exact(F::BYTES);
        for (groups, block) in panel.chunks_exact_mut(F::GROUPS).zip(blocks) {
            let factors = F::factors(block, |bits| halves[usize::from(bits)]);
            for (at, unpacked) in groups.iter_mut().enumerate() {
                let (group, side, lane) = (F::group(block, &factors, at), line / 4, line % 4);
                (unpacked.levels[lane][side], unpacked.levels[4 + lane][side]) = (group.levels[0], group.levels[1]);
                unpacked.scales[side][lane] = group.scales[0];
                if F::HAS_OFFSET {
                    unpacked.offsets[side][lane] = group.offsets[0] + group.scales[0] * f32::from(MIDDLE);
                }
            }
        }
    }
    turn_lines_to_lanes(panel);
}

#[inline(never)]
fn turn_lines_to_lanes(panel: &mut [Unpacked]) {
    for steps in panel.iter_mut().flat_map(|unpacked| unpacked.levels.as_chunks_mut::<4>().0) {
        for side in 0..2 {
            let lanes = transpose(from_fn(|line| steps[line][side]));
            steps.iter_mut().zip(lanes).for_each(|(step, lanes)| step[side] = lanes);
        }
    }
}

/// Rounds one row into its place in a strip of tiles, for a weight in which the level `zero` stands for nothing.
fn put_row(strip: &mut [Tile], place: usize, row: &[f32], zero: i16) {
    let word = |lanes| F32x4(lanes).to_array()[0];
    strip[0].units[place] = round(row, &mut |at, group| {
        let (tile, multiple) = (&mut strip[at], i16x8_splat(group.multiple));
        let sums = fold_lanes(i16x8_add(group.pairs(0), group.pairs(1)), i16x8_add);
        F32x4(group.levels[0]).store(&mut tile.levels[place]);
        F32x4(group.levels[1]).store(&mut tile.levels[place][4..]);
        tile.starts[place] = word(i16x8_mul(sums, i16x8_splat(-zero)));
        tile.multiples[place] = word(multiple);
        tile.sums[place] = word(f32x4_convert_i32x4(i32x4_dot_i16x8(sums, multiple)));
    });
}

/// Adds the products of a strip and a panel to `sums`.
#[inline(never)]
fn add_products<const OFFSETS: bool>(sums: &mut Sums, strip: &[Tile], panel: &[Unpacked]) {
    let stepper = Stepper::default();
    for (tile, unpacked) in strip.iter().zip(panel) {
        let mut pairs: [_; HEIGHT] = from_fn(|row| [f32x4_splat(tile.starts[row]); 2]);
        let (mut weights, mut words) = (unpacked.levels.as_ptr_range(), tile.levels.as_ptr().cast::<f32>());
        while weights.start != weights.end {
            // SAFETY: the loop ends with the panel's levels.
            let levels = unsafe { weights.start.read() };
            pairs = from_fn(|row| {
                // SAFETY: a row of the tile has a word for each of those.
                let four = f32x4_splat(unsafe { words.add(row * GROUP / 4).read() });
                from_fn(|side| i16x8_add(pairs[row][side], dot_i8_i7(four, levels[side])))
            });
            (weights.start, words) = (stepper.step(weights.start, 1), stepper.step(words, 1));
        }
        let scales: [_; 2] = from_fn(|side| F32x4::load(&unpacked.scales[side]).0);
        // A row's two sides are read together and then stored together, which lets V8 join them into one wide vector.
        for (row, sums) in sums.iter_mut().enumerate() {
            let multiples = f32x4_splat(tile.multiples[row]);
            // SAFETY: a reference is valid. The accesses are volatile so that the sums stay out of the registers.
            let old: [_; 2] = from_fn(|side| unsafe { std::ptr::read_volatile(&sums[side]) });
            let mut new: [_; 2] = from_fn(|side| {
                mul_add_f32(f32x4_convert_i32x4(i32x4_dot_i16x8(pairs[row][side], multiples)), scales[side], old[side])
            });
            if OFFSETS {
                let total = f32x4_splat(tile.sums[row]);
                new = from_fn(|side| mul_add_f32(total, F32x4::load(&unpacked.offsets[side]).0, new[side]));
            }
            // SAFETY: as above.
            (0..2).for_each(|side| unsafe { std::ptr::write_volatile(&mut sums[side], new[side]) });
        }
    }
}

/// What depends on a format.
pub struct Kernels {
    unpack: fn(&mut [Unpacked], &Matrix<u8>, usize, usize),
    add: fn(&mut Sums, &[Tile], &[Unpacked]),
    zero: i16,
}

impl Kernels {
    fn new<F: Format>() -> Option<Self> {
        let add = if F::HAS_OFFSET { add_products::<true> } else { add_products::<false> };
        Some(Self { unpack: unpack::<F>, add, zero: if F::HAS_OFFSET { MIDDLE } else { F::ZERO.into() } })
    }

    /// None for a dtype whose levels are too wide.
    pub fn of(dtype: DType) -> Option<Self> {
        match dtype {
            DType::Q4_0 => Self::new::<Q4_0>(),
            DType::Q4_1 => Self::new::<Q4_1>(),
            DType::Q5_0 => Self::new::<Q5_0>(),
            DType::Q5_1 => Self::new::<Q5_1>(),
            DType::Q4K => Self::new::<Q4K>(),
            DType::Q5K => Self::new::<Q5K>(),
            _ => None,
        }
    }

    pub fn multiply(&self, product: Product) -> Result<()> {
        let Product { c, activations, weight, accumulate, .. } = product;
        let (rows, columns, groups) = (activations.rows(), weight.rows(), activations.columns() / GROUP);
        let mut tiles = Buffer::new((rows.div_ceil(HEIGHT) * groups) as u64 * size_of::<Tile>() as u64)?;
        let tiles = Tile::all_in(tiles.as_mut_slice());
        Job::new(15.0 * (rows * groups) as f64).rows(tiles, groups, &|first, strips, _| {
            for (at, strip) in strips.chunks_exact_mut(groups).enumerate() {
                for place in 0..HEIGHT {
                    put_row(strip, place, activations.row((rows - 1).min((first + at) * HEIGHT + place)), self.zero);
                }
            }
        });
        widened_halves();
        let room = groups * size_of::<Unpacked>();
        let job = Job::with_scratch(0.5 * (rows * groups) as f64 * columns as f64, room + 16)?;
        job.blocks(c, columns, [rows, columns], [256, job.share(columns, 2 * WIDTH)], &|mut block, scratch| {
            let (panel, lines) = (Unpacked::all_in(scratch.take(room)), block.columns.clone());
            for first in lines.clone().step_by(WIDTH) {
                (self.unpack)(panel, &weight, first, lines.end - 1);
                for top in block.rows.clone().step_by(HEIGHT) {
                    let (strip, mut sums) = (&tiles[top / HEIGHT * groups..][..groups], [[i32x4_splat(0); 2]; HEIGHT]);
                    (self.add)(&mut sums, strip, panel);
                    for (row, (sums, unit)) in (top..block.rows.end).zip(sums.iter().zip(strip[0].units)) {
                        for (target, &sum) in block.row(row)[first - lines.start..].chunks_mut(4).zip(sums) {
                            put(target, F32x4(sum) * F32x4::splat(unit), accumulate);
                        }
                    }
                }
            }
        });
        Ok(())
    }
}

#[inline(always)]
fn put(target: &mut [f32], values: F32x4, accumulate: bool) {
    if target.len() == 4 {
        (if accumulate { values + F32x4::load(target) } else { values }).store(target);
    } else {
        (if accumulate { values + F32x4::load_partial(target, 0.0) } else { values }).store_partial(target);
    }
}
