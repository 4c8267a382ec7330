//! Walking several layouts of one shape together.

use smallvec::SmallVec;

/// One dim of a walk: its size, and how far each of `N` operands moves along it.
#[derive(Clone, Copy, Debug)]
pub struct Axis<const N: usize> {
    pub size: usize,
    pub strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    pub const SINGLE: Self = Self { size: 1, strides: [0; N] };
}

/// The dims of a walk, outermost first.
#[derive(Clone, Debug, Default)]
pub struct Axes<const N: usize>(pub SmallVec<[Axis<N>; 6]>);

impl<const N: usize> Axes<N> {
    /// The dims of `shape` that are longer than 1. Each operand, a shape with its strides, is broadcast to it.
    pub fn broadcast<'a>(shape: &[usize], operands: impl Iterator<Item = (&'a [usize], &'a [isize])> + Clone) -> Self {
        let mut axes = Self::default();
        for (dim, &size) in shape.iter().enumerate().filter(|&(_, &size)| size != 1) {
            let mut axis = Axis { size, ..Axis::SINGLE };
            for (stride, (sizes, strides)) in axis.strides.iter_mut().zip(operands.clone()) {
                if let Some(own) = (dim + sizes.len()).checked_sub(shape.len()).filter(|&own| sizes[own] != 1) {
                    *stride = strides[own];
                }
            }
            axes.0.push(axis);
        }
        axes
    }

    /// Puts the dims in the memory order of the first operand.
    #[inline(never)]
    pub fn sorted(mut self) -> Self {
        let axes = &mut self.0[..];
        for next in 1..axes.len() {
            for at in (1..=next).rev() {
                if axes[at - 1].strides[0].abs() >= axes[at].strides[0].abs() {
                    break;
                }
                axes.swap(at - 1, at);
            }
        }
        self
    }

    /// Joins neighbouring dims across which every operand steps evenly.
    #[inline(never)]
    pub fn merged(mut self) -> Self {
        let axes = &mut self.0[..];
        let mut kept = 0;
        for at in 0..axes.len() {
            let axis = axes[at];
            if kept > 0 && axes[kept - 1].strides == axis.strides.map(|stride| stride.wrapping_mul(axis.size as isize))
            {
                axes[kept - 1] = Axis { size: axes[kept - 1].size * axis.size, ..axis };
            } else {
                axes[kept] = axis;
                kept += 1;
            }
        }
        self.0.truncate(kept);
        self
    }

    /// Takes out the innermost dim, or gives one of size 1 if none is left.
    #[inline(never)]
    pub fn pop(&mut self) -> Axis<N> {
        self.0.pop().unwrap_or(Axis::SINGLE)
    }

    /// The number of positions.
    #[inline(never)]
    pub fn count(&self) -> usize {
        self.0.iter().map(|axis| axis.size).product()
    }

    /// Each operand's offset at one position, counted in row-major order.
    #[inline(never)]
    pub fn at(&self, mut start: [isize; N], mut position: usize) -> [isize; N] {
        for axis in self.0.iter().rev() {
            let index = (position % axis.size) as isize;
            start =
                std::array::from_fn(|operand| start[operand].wrapping_add(index.wrapping_mul(axis.strides[operand])));
            position /= axis.size;
        }
        start
    }

    /// Calls `visit` with each operand's offset at every position, in row-major order.
    pub fn for_each(&self, start: [isize; N], visit: &mut dyn FnMut([isize; N])) {
        fn descend<const N: usize>(axes: &[Axis<N>], mut at: [isize; N], visit: &mut dyn FnMut([isize; N])) {
            let Some((axis, inner)) = axes.split_first() else { return visit(at) };
            for _ in 0..axis.size {
                descend(inner, at, visit);
                at = std::array::from_fn(|operand| at[operand].wrapping_add(axis.strides[operand]));
            }
        }
        descend(&self.0, start, visit);
    }
}
