//! Products of many rows of activations with a quantised weight, which is unpacked eight lines at a time.
//!
//! In a panel, each 32-bit lane belongs to one line. The whole dot product of a part, which is a group or a half with
//! its own scale, then stays in that lane, and meets its scale once. Where the processor sums four products of bytes in
//! one instruction, the lane is one number. Elsewhere it is two of 16 bits, which limits the levels to 6 bits.

use std::array::from_fn;

use super::activations::round;
use super::formats::{Format, for_format, widened_halves};
use super::lanes::*;
use super::product::Product;
use crate::cpu::gemm::{self, Matrix, wide};
use crate::cpu::parallel::Job;
use crate::cpu::simd::relaxed::{ByteDots, byte_dots, dot_add_i8_i7, dot_i8_i7, mul_add_f32};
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
    /// For each part.
    scales: [[f32; WIDTH]; 2],
    offsets: [[f32; WIDTH]; 2],
}

/// One group of a tile. Words are kept as floats, so that they load into every lane at once.
#[repr(C)]
struct Tile {
    levels: [[f32; GROUP / 4]; HEIGHT],
    /// For each part, what its sums start from, to make up for the level that counts as zero.
    starts: [[f32; HEIGHT]; 2],
    /// The group's multiple: a float for sums of fours, and else twice in 16 bits.
    multiples: [f32; HEIGHT],
    /// The sum of each part, and the unit of its row.
    sums: [[f32; HEIGHT]; 2],
    units: [f32; HEIGHT],
}

// SAFETY: vectors and floats alone.
unsafe impl Record for Unpacked {}
// SAFETY: floats alone.
unsafe impl Record for Tile {}

/// The sums of a tile of the result for one or two panels, in the units of its rows.
type Sums = [[[v128; 2]; 2]; HEIGHT];

/// The level that counts as zero in a format with offsets. Sixteen products of a byte and a distance from it fit 16 bits,
/// as do the eight of a half with 6-bit levels.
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
                for part in 0..=usize::from(F::SPLITS_SCALE) {
                    unpacked.scales[part][line] = group.scales[part];
                    if F::HAS_OFFSET {
                        unpacked.offsets[part][line] = group.offsets[part] + group.scales[part] * f32::from(MIDDLE);
                    }
                }
            }
        }
    }
}

/// It also flips the bits of each level that are set in `flip`.
#[inline(never)]
fn turn_lines_to_lanes(panel: &mut [Unpacked], flip: u8) {
    for steps in panel.iter_mut().flat_map(|unpacked| unpacked.levels.as_chunks_mut::<4>().0) {
        for side in 0..2 {
            let lanes = transpose(from_fn(|line| steps[line][side]));
            steps.iter_mut().zip(lanes).for_each(|(step, lanes)| step[side] = v128_xor(lanes, u8x16_splat(flip)));
        }
    }
}

/// Adds the products of a strip and some panels, which follow each other, to `sums`.
#[inline(never)]
fn add_products<const FOURS: bool, const PARTS: usize, const PANELS: usize>(
    sums: &mut Sums,
    strip: &[Tile],
    panels: &[Unpacked],
) {
    assert!(panels.len() == PANELS * strip.len());
    let (stepper, steps) = (Stepper::default(), GROUP / 4 / PARTS);
    let panel_distance = strip.len() * size_of::<Unpacked>();
    for (tile, first) in strip.iter().zip(panels) {
        let (mut weights, mut words) = (first.levels.as_ptr(), tile.levels.as_ptr().cast::<f32>());
        for part in 0..PARTS {
            let mut dots: [_; HEIGHT] = from_fn(|row| [[f32x4_splat(tile.starts[part][row]); 2]; PANELS]);
            let end = weights.wrapping_add(steps);
            loop {
                // SAFETY: the loop ends with the part's levels, and each panel has this group.
                let levels: [_; PANELS] = from_fn(|panel| unsafe { weights.byte_add(panel * panel_distance).read() });
                dots = from_fn(|row| {
                    // SAFETY: a row of the tile has a word for each of those.
                    let four = f32x4_splat(unsafe { words.add(row * GROUP / 4).read() });
                    let add = |sum, levels| {
                        if FOURS { dot_add_i8_i7(four, levels, sum) } else { i16x8_add(sum, dot_i8_i7(four, levels)) }
                    };
                    from_fn(|at| from_fn(|side| add(dots[row][at][side], levels[at][side])))
                });
                (weights, words) = (stepper.step(weights, 1), stepper.step(words, 1));
                if weights == end {
                    break;
                }
            }
            for panel in 0..PANELS {
                // SAFETY: as above.
                let unpacked = unsafe { &*std::ptr::from_ref(first).byte_add(panel * panel_distance) };
                let scales: [_; 2] = from_fn(|side| F32x4::load(&unpacked.scales[part][4 * side..]).0);
                // A row's two sides are read together and then stored together, which lets V8 join them into one wide vector.
                for (row, sums) in sums.iter_mut().enumerate() {
                    let (sums, multiples) = (&mut sums[panel], f32x4_splat(tile.multiples[row]));
                    // SAFETY: a reference is valid. The accesses are volatile so that the sums stay out of the registers.
                    let old: [_; 2] = from_fn(|at| unsafe { std::ptr::read_volatile(&sums[at]) });
                    // Both ways round the same product once.
                    let whole = |at: usize| match dots[row][panel][at] {
                        dot if FOURS => f32x4_mul(f32x4_convert_i32x4(dot), multiples),
                        dot => f32x4_convert_i32x4(i32x4_dot_i16x8(dot, multiples)),
                    };
                    let new: [_; 2] = from_fn(|at| mul_add_f32(whole(at), scales[at], old[at]));
                    // SAFETY: as above.
                    (0..2).for_each(|at| unsafe { std::ptr::write_volatile(&mut sums[at], new[at]) });
                }
            }
        }
    }
}

/// Adds each part's sum of activations times its offsets, for one of the panels.
#[inline(never)]
fn add_offsets(sums: &mut Sums, at: usize, strip: &[Tile], panel: &[Unpacked], parts: usize) {
    let mut totals: [_; HEIGHT] = from_fn(|row| sums[row][at]);
    for part in 0..parts.min(2) {
        for (tile, unpacked) in strip.iter().zip(panel) {
            let offsets: [_; 2] = from_fn(|side| F32x4::load(&unpacked.offsets[part][4 * side..]).0);
            totals = from_fn(|row| {
                from_fn(|side| mul_add_f32(f32x4_splat(tile.sums[part][row]), offsets[side], totals[row][side]))
            });
        }
    }
    (0..HEIGHT).for_each(|row| sums[row][at] = totals[row]);
}

type Add = fn(&mut Sums, &[Tile], &[Unpacked]);

/// For sums of pairs and of fours; and for one panel and for two, which fit the registers only as wide vectors.
const fn adds<const PARTS: usize>() -> [[Add; 2]; 2] {
    [
        [add_products::<false, PARTS, 1>, add_products::<false, PARTS, 2>],
        [add_products::<true, PARTS, 1>, add_products::<true, PARTS, 2>],
    ]
}

/// What depends on a format and on the processor.
pub struct Kernels {
    unpack: fn(&mut [Unpacked], &Matrix<u8>, usize, usize),
    adds: [Add; 2],
    has_fours: bool,
    has_offsets: bool,
    splits: bool,
    /// The bit that makes signed levels unsigned, if they have to be.
    flip: u8,
    /// The level that then stands for nothing.
    zero: i16,
}

fn kernels<F: Format>(dots: Option<ByteDots>) -> Option<Kernels> {
    let adds = if F::SPLITS_SCALE { adds::<2>() } else { adds::<1>() };
    let (has_fours, flip) = (dots.is_some(), if F::IS_SIGNED && dots? == ByteDots::Unsigned { 128 } else { 0 });
    let zero = if F::HAS_OFFSET { MIDDLE } else { (F::ZERO + flip).into() };
    Some(Kernels {
        unpack: unpack::<F>,
        adds: adds[usize::from(has_fours)],
        has_fours,
        has_offsets: F::HAS_OFFSET,
        splits: F::SPLITS_SCALE,
        flip,
        zero,
    })
}

impl Kernels {
    /// None for a dtype that is not quantised, or whose levels are too wide for this processor.
    pub fn of(dtype: DType) -> Option<Self> {
        dtype.is_quantized().then(|| for_format!(dtype, kernels)(byte_dots()))?
    }

    /// Rounds one row into its place in a strip of tiles.
    #[inline(never)]
    fn put_row(&self, strip: &mut [Tile], place: usize, row: &[f32]) {
        let (word, place, less_zero) = (|lanes| F32x4(lanes).to_array()[0], place % HEIGHT, i16x8_splat(-self.zero));
        strip[0].units[place] = round(row, |at, group| {
            let (tile, multiple) = (&mut strip[at], i16x8_splat(group.multiple));
            F32x4(group.levels[0]).store(&mut tile.levels[place]);
            F32x4(group.levels[1]).store(&mut tile.levels[place][4..]);
            tile.multiples[place] = if self.has_fours { group.multiple.into() } else { word(multiple) };
            let mut put_part = |part: usize, pairs| {
                let sums = fold_lanes(pairs, i16x8_add);
                tile.starts[part][place] =
                    word(if self.has_fours { i32x4_dot_i16x8(sums, less_zero) } else { i16x8_mul(sums, less_zero) });
                tile.sums[part][place] = word(f32x4_convert_i32x4(i32x4_dot_i16x8(sums, multiple)));
            };
            if self.splits {
                (0..2).for_each(|half| put_part(half, group.pairs(half)));
            } else {
                put_part(0, i16x8_add(group.pairs(0), group.pairs(1)));
            }
        });
    }

    pub fn multiply(&self, product: Product) -> Result<()> {
        let Product { c, activations, weight, accumulate, .. } = product;
        let (rows, columns, groups) = (activations.rows(), weight.rows(), activations.columns() / GROUP);
        let mut tiles = Buffer::new((rows.div_ceil(HEIGHT) * groups) as u64 * size_of::<Tile>() as u64)?;
        let tiles = Tile::all_in(tiles.as_mut_slice());
        Job::new(15.0 * (rows * groups) as f64).rows(tiles, groups, &|first, strips, _| {
            for (at, strip) in strips.chunks_exact_mut(groups).enumerate() {
                for place in 0..HEIGHT {
                    self.put_row(strip, place, activations.row((rows - 1).min((first + at) * HEIGHT + place)));
                }
            }
        });
        widened_halves();
        let count = 1 + usize::from(wide::serves::<F32x4>());
        let (add, room) = (self.adds[count - 1], count * groups * size_of::<Unpacked>());
        let job = Job::with_scratch(0.5 * (rows * groups) as f64 * columns as f64, room + 16)?;
        job.blocks(c, columns, [rows, columns], [256, job.share(columns, 2 * WIDTH)], &|mut block, scratch| {
            let (panels, lines) = (Unpacked::all_in(scratch.take(room)), block.columns.clone());
            let mut sums = [[[i32x4_splat(0); 2]; 2]; HEIGHT];
            for first in lines.clone().step_by(count * WIDTH) {
                for (at, panel) in panels.chunks_exact_mut(groups).enumerate() {
                    (self.unpack)(panel, &weight, first + at * WIDTH, lines.end - 1);
                }
                turn_lines_to_lanes(panels, self.flip);
                let place = first - lines.start..lines.end.min(first + count * WIDTH) - lines.start;
                for top in block.rows.clone().step_by(HEIGHT) {
                    let strip = &tiles[top / HEIGHT * groups..][..groups];
                    add(&mut sums, strip, panels);
                    for at in 0..if self.has_offsets { count } else { 0 } {
                        add_offsets(&mut sums, at, strip, &panels[at * groups..], 1 + usize::from(self.splits));
                    }
                    for (row, (sums, unit)) in (top..).zip(sums.iter_mut().zip(strip[0].units)) {
                        let target = if row < block.rows.end { &mut block.row(row)[place.clone()] } else { &mut [] };
                        drain(target, sums, F32x4::splat(unit), accumulate);
                    }
                }
            }
        });
        Ok(())
    }
}

/// As [`wide::heat`], with a dtype for each kernel.
pub fn heat() {
    const GROUPS: usize = 16;
    // SAFETY: a record may hold any bytes.
    let (strip, panels): ([Tile; GROUPS], [Unpacked; 2 * GROUPS]) = unsafe { std::mem::zeroed() };
    let mut sums = [[[i32x4_splat(0); 2]; 2]; HEIGHT];
    for kernels in [DType::Q4_0, DType::Q6K].into_iter().filter_map(Kernels::of) {
        (0..wide::HOT / (GROUPS * GROUP / 4)).for_each(|_| kernels.adds[1](&mut sums, &strip, &panels));
    }
}

/// Stores or adds as many of a row's sums as `target` has room for, and clears them all.
#[inline(always)]
fn drain(target: &mut [f32], sums: &mut [[v128; 2]; 2], unit: F32x4, accumulate: bool) {
    let (eights, rest) = target.as_chunks_mut::<WIDTH>();
    for (panel, sums) in sums.iter_mut().enumerate() {
        let values: [_; 2] = from_fn(|side| F32x4(sums[side]) * unit);
        // SAFETY: a reference is valid. Plain stores would be joined into a `memory.fill`, which is a slow call.
        (0..2).for_each(|side| unsafe { std::ptr::write_volatile(&mut sums[side], i32x4_splat(0)) });
        if let Some(eight) = eights.get_mut(panel) {
            for (values, four) in values.into_iter().zip(eight.chunks_exact_mut(4)) {
                (if accumulate { values + F32x4::load(four) } else { values }).store(four);
            }
        } else if panel == eights.len() && !rest.is_empty() {
            gemm::put::<F32x4>(rest, values.map(F32x4::to_array).as_flattened(), accumulate);
        }
    }
}
