//! Fourier transforms of every row, by rustfft and realfft. The slots hold all the rows as one entry.

use std::cell::RefCell;
use std::thread::LocalKey;

use bytemuck::Pod;
use realfft::RealFftPlanner;
use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftNum, FftPlanner};

use crate::{Outcome, Slots};

/// The plans that have been made. They last until JavaScript drops the instance for its size.
pub struct Planners<T: FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    scratch: Vec<Complex<T>>,
}

pub trait Sample: FftNum + Pod {
    fn planners() -> &'static LocalKey<RefCell<Planners<Self>>>;
}

macro_rules! samples {
    ($($type:ty),*) => {$(
        impl Sample for $type {
            fn planners() -> &'static LocalKey<RefCell<Planners<Self>>> {
                thread_local!(static PLANNERS: RefCell<Planners<$type>> = RefCell::new(Planners {
                    complex: FftPlanner::new(),
                    real: RealFftPlanner::new(),
                    scratch: Vec::new(),
                }));
                &PLANNERS
            }
        }
    )*};
}
samples!(f32, f64);

fn at_least<T: Sample>(scratch: &mut Vec<Complex<T>>, length: usize) -> &mut [Complex<T>] {
    scratch.resize(length.max(scratch.len()), Complex::new(T::zero(), T::zero()));
    &mut scratch[..length]
}

#[inline(never)]
fn rescale<T: Sample>(parts: &mut [T], scale: f64) -> Outcome {
    if let Some(scale) = T::from_f64(scale).filter(|_| scale != 1.0) {
        parts.iter_mut().for_each(|part| *part = *part * scale);
    }
    Ok(())
}

/// Complex rows, which become their transforms.
pub fn fft<T: Sample>([rows, ..]: &mut Slots, _: usize, length: usize, inverse: bool, scale: f64) -> Outcome {
    T::planners().with_borrow_mut(|Planners { complex, scratch, .. }| {
        let plan = complex.plan_fft(length, if inverse { FftDirection::Inverse } else { FftDirection::Forward });
        plan.process_with_scratch(rows.elements(), at_least(scratch, plan.get_inplace_scratch_len()));
    });
    rescale::<T>(rows.elements(), scale)
}

/// Real rows; the first `terms` of their transforms, which are `length / 2 + 1` or all.
pub fn rfft<T: Sample>([rows, spectra, ..]: &mut Slots, _: usize, length: usize, terms: usize, scale: f64) -> Outcome {
    T::planners().with_borrow_mut(|Planners { real, scratch, .. }| {
        let plan = real.plan_fft_forward(length);
        let scratch = at_least(scratch, plan.get_scratch_len());
        let spectra = spectra.elements::<Complex<T>>().chunks_exact_mut(terms);
        for (row, spectrum) in rows.elements().chunks_exact_mut(length).zip(spectra) {
            let (half, mirrored) = spectrum.split_at_mut(length / 2 + 1);
            plan.process_with_scratch(row, half, scratch).expect("the lengths fit the plan");
            mirrored.iter_mut().rev().zip(&half[1..]).for_each(|(to, from)| *to = from.conj());
        }
    });
    rescale::<T>(spectra.elements(), scale)
}

/// The results of [`rfft`]; real rows. Imaginary parts that no real row could have given are passed over.
pub fn irfft<T: Sample>([spectra, rows, ..]: &mut Slots, _: usize, length: usize, scale: f64) -> Outcome {
    T::planners().with_borrow_mut(|Planners { real, scratch, .. }| {
        let plan = real.plan_fft_inverse(length);
        let scratch = at_least(scratch, plan.get_scratch_len());
        let spectra = spectra.elements::<Complex<T>>().chunks_exact_mut(length / 2 + 1);
        for (row, spectrum) in rows.elements().chunks_exact_mut(length).zip(spectra) {
            spectrum[0].im = T::zero();
            if length.is_multiple_of(2) {
                spectrum[length / 2].im = T::zero();
            }
            plan.process_with_scratch(spectrum, row, scratch).expect("the lengths fit the plan");
        }
    });
    rescale::<T>(rows.elements(), scale)
}
