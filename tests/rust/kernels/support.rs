use margay::cpu;
use margay::dtype::DType;
use margay::layout::{Layout, numel};
use margay::ops::{Op, specs};
use margay::tensor::{Operand, Tensor};

/// Sizes on both sides of the vector widths, the tiles and the thresholds between paths.
const ODD_SIZES: [usize; 16] = [1, 2, 3, 4, 5, 7, 8, 11, 12, 13, 16, 17, 31, 33, 63, 65];

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    pub fn size(&mut self) -> usize {
        self.pick(&ODD_SIZES)
    }

    /// Up to three dims, of which one may be longer than a block.
    pub fn shape(&mut self) -> Vec<usize> {
        let mut shape: Vec<usize> = (0..self.below(4)).map(|_| self.size()).collect();
        if !shape.is_empty() && self.below(5) == 0 {
            let dim = self.below(shape.len());
            shape[dim] = 1020 + self.below(10);
        }
        if numel(&shape) > 20_000 { self.shape() } else { shape }
    }

    /// A tensor of small whole numbers, which every dtype holds and whose sums are exact. Its dims lie in any order in
    /// memory, may have gaps or run backwards, and start at an offset.
    pub fn sample(&mut self, shape: &[usize], dtype: DType) -> Sample {
        let plain = self.below(3) == 0;
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if !plain && !order.is_empty() {
            let other = self.below(order.len());
            order.swap(0, other);
        }
        let mut layout = Layout { offset: self.below(4), ..Layout::contiguous(shape) };
        let mut step = 1;
        for dim in order {
            step *= if plain { 1 } else { self.pick(&[1, 1, 1, 2]) };
            layout.strides[dim] = step as isize;
            if !plain && self.below(6) == 0 {
                layout.offset += (shape[dim] - 1) * step;
                layout.strides[dim] *= -1;
            }
            step = step * shape[dim] + if plain { 0 } else { self.pick(&[0, 0, 3]) };
        }
        let storage: Vec<f64> = (0..step + 4).map(|_| self.below(15) as f64 - 7.0).collect();
        let place = |index: Vec<usize>| {
            index.iter().zip(&layout.strides).fold(layout.offset as isize, |at, (&i, stride)| at + i as isize * stride)
        };
        let values = indices(shape).map(|index| storage[place(index) as usize]).collect();
        let flat = Tensor::from_slice(&storage, &[storage.len()]).unwrap();
        let tensor = cpu::copy_as(&flat.operand(), dtype).unwrap().view(layout).unwrap();
        Sample { tensor, shape: shape.to_vec(), values }
    }
}

/// A tensor, and its elements in row-major order as the plain loops read them.
pub struct Sample {
    pub tensor: Tensor,
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Sample {
    /// The element at an index, which may be one of a shape that this one broadcasts to.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = &index[index.len() - self.shape.len()..];
        self.values[own.iter().zip(&self.shape).fold(0, |flat, (&i, &size)| flat * size + i % size)]
    }
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> + use<> {
    let shape = shape.to_vec();
    (0..numel(&shape))
        .map(move |flat| (0..shape.len()).map(|dim| flat / numel(&shape[dim + 1..]) % shape[dim]).collect())
}

/// A list attribute.
pub fn list(items: &[usize]) -> Vec<f64> {
    std::iter::once(items.len()).chain(items.iter().copied()).map(|item| item as f64).collect()
}

/// Runs an op by name, and gives the elements of each result. Optional inputs at the end may be left out.
pub fn run(name: &str, inputs: &[&Sample], attributes: &[f64]) -> Vec<Vec<f64>> {
    let (id, spec) = specs().enumerate().find(|(_, spec)| spec.name == name).unwrap();
    let mut operands: Vec<_> = inputs.iter().map(|input| input.tensor.operand()).collect();
    operands.resize(spec.optional_inputs().count(), Operand::ABSENT);
    let results = cpu::evaluate(&Op::parse(id, attributes).unwrap(), &operands).unwrap();
    results.iter().map(|result| cpu::to_vec(&result.operand()).unwrap()).collect()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64, inputs: &[&Sample]) {
    let layouts: Vec<_> = inputs.iter().map(|input| (input.tensor.dtype(), input.tensor.layout())).collect();
    assert_eq!(actual.len(), expected.len(), "{layouts:?}");
    for (at, (got, want)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (got - want).abs() <= tolerance * (1.0 + want.abs()),
            "element {at}: {got}, not {want}, for {layouts:?}"
        );
    }
}
