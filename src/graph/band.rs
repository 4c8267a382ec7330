//! Fusion of a chain into the reduction that reads it, and of a product into the chain that is its epilogue.
//!
//! The pair runs a band of rows at a time. What passes between them then takes one band of memory and stays in the
//! cache, and both keep their tuned kernels.

use std::mem::take;

use super::{Action, Graph, Node, Target, View};
use crate::layout::{Layout, Shape, dim_mask};
use crate::ops::reduce::{Amax, Amin, Mean, Prod, Sum};
use crate::ops::{Compute, Ints};

/// Bands grow past the target's size to stay this few.
const MAX_BANDS: usize = 256;
/// Each band of a product packs the right-hand matrix again, which this many rows make up for.
const PRODUCT_ROWS: usize = 256;
/// In a deeper product, the epilogue's trip through memory is lost in the arithmetic.
const PRODUCT_DEPTH: usize = 256;

/// A dim's rows, in bands of one height.
#[derive(Clone, Copy)]
struct Bands {
    dim: usize,
    height: usize,
    count: usize,
}

impl Bands {
    /// The highest bands that hold at most `elements`, but have `least` rows. All are equal, and there are several.
    fn new(view: &View, dim: usize, elements: usize, least: usize) -> Option<Self> {
        let rows = *view.layout.shape.get(dim)?;
        let fewest = view.numel().div_ceil(elements).min(MAX_BANDS / 2);
        let count = (fewest..=(2 * fewest).min(rows / least)).find(|&count| rows.is_multiple_of(count))?;
        (fewest > 1).then_some(Self { dim, height: rows / count, count })
    }

    /// Narrows a view to a band.
    fn cut(self, view: &mut View, band: usize) {
        let layout = &mut view.layout;
        if layout.rank() > 0 {
            layout.offset = layout.offset.wrapping_add_signed((band * self.height) as isize * layout.strides[self.dim]);
            layout.shape[self.dim] = self.height;
        }
    }
}

/// A reduction's dims, if its results over equal parts can be combined by the same reduction.
fn dims_of(action: &mut Action) -> Option<&mut Ints> {
    match action {
        Action::Compute(
            Compute::Sum(Sum { dims, .. })
            | Compute::Mean(Mean { dims, .. })
            | Compute::Prod(Prod { dims, .. })
            | Compute::Amax(Amax { dims, .. })
            | Compute::Amin(Amin { dims, .. }),
        ) => Some(dims),
        _ => None,
    }
}

impl Graph {
    /// Appends the two nodes once for each band. `cuts` tells the views to narrow, but for those of `between`.
    #[cold]
    fn push_bands(
        &mut self,
        pair: [Node; 2],
        between: usize,
        bands: Bands,
        cuts: &dyn Fn(usize, usize) -> Option<Bands>,
    ) {
        let buffer = &mut self.buffers[between];
        (buffer.length, buffer.bytes) = (buffer.length / bands.count, buffer.bytes / bands.count);
        for band in 0..bands.count {
            for (side, node) in pair.iter().enumerate() {
                let mut node = node.clone();
                for (at, view) in node.views.iter_mut().enumerate() {
                    if view.buffer == between {
                        bands.cut(view, 0);
                    } else if let Some(bands) = cuts(side, at) {
                        bands.cut(view, band);
                    }
                }
                self.nodes.push(node);
            }
        }
    }

    fn band_reduction(&mut self, chain: &Node, reduction: &Node, elements: usize) -> Option<()> {
        let (mut reduction, mut last) = (reduction.clone(), None);
        let (input, result) = (reduction.views[0].clone(), reduction.views[1].clone());
        let shape = &input.layout.shape;
        let mask = dim_mask(dims_of(&mut reduction.action)?, shape.len()).ok()?;
        let bands = Bands::new(&input, shape.iter().position(|&size| size > 1)?, elements, 1)?;
        let chain = Node { views: chain.reshaped(shape)?, ..chain.clone() };
        let mut kept: Shape = shape.clone();
        kept.iter_mut().enumerate().filter(|(dim, _)| (mask >> dim) & 1 == 1).for_each(|(_, size)| *size = 1);
        let mut partial = bands;
        if (mask >> bands.dim) & 1 == 1 {
            // Each band gives partial results, which must be few and must not be rounded to a narrower dtype.
            (result.dtype == result.dtype.compute() && bands.height >= 16).then_some(())?;
            (kept[bands.dim], partial.height) = (bands.count, 1);
            let length = result.numel() * bands.count;
            reduction.views[1].buffer = self.add_temporary(length, length * result.dtype.width());
            last = Some(reduction.clone());
        }
        reduction.views[1].layout = Layout::contiguous(&kept);
        last.iter_mut().for_each(|last| last.views = vec![reduction.views[1].clone(), result.clone()]);
        self.push_bands([chain, reduction], input.buffer, bands, &|side, _| Some([bands, partial][side]));
        self.nodes.extend(last);
        Some(())
    }

    fn band_product(&mut self, product: &Node, chain: &Node, elements: usize) -> Option<()> {
        let [a, b, bias, result] = &product.views[..] else { return None };
        let is_plain = a.layout.rank() == 2 && b.layout.rank() == 2 && bias.layout.rank() <= 1;
        let is_input = |view: &View| product.reads().iter().any(|input| input.buffer == view.buffer);
        (is_plain && a.layout.shape[1] <= PRODUCT_DEPTH && !chain.results().iter().any(is_input)).then_some(())?;
        let bands = Bands::new(result, 0, 2 * elements, PRODUCT_ROWS)?;
        let chain = Node { views: chain.reshaped(&result.layout.shape)?, ..chain.clone() };
        let cuts = |side, at| (side == 1 || at == 0).then_some(bands);
        self.push_bands([product.clone(), chain], result.buffer, bands, &cuts);
        Some(())
    }

    /// Appends two neighbours in bands, if the second is all that reads a result of the first.
    fn band_pair(&mut self, first: &Node, second: &Node, uses: &[usize], elements: usize) -> Option<()> {
        let passes = |view: &&View| {
            let writes = |result: &View| result.buffer == view.buffer && self.is_whole(result);
            uses[view.buffer] == 2
                && self.is_temporary(view)
                && self.is_whole(view)
                && first.results().iter().any(writes)
        };
        let between = second.reads().iter().find(passes)?;
        let (mut chain, is_product) = (first, matches!(first.action, Action::Compute(Compute::Matmul(_))));
        if is_product {
            chain = second;
        }
        // A band must not read what an earlier one wrote.
        let is_apart =
            |result: &View| chain.reads().iter().all(|view| view.buffer != result.buffer || view.is_same(result));
        let is_plain = between.dtype.bits() >= 8 && between.numel() > elements;
        (is_plain && chain.is_elementwise() && chain.results().iter().all(is_apart)).then_some(())?;
        if is_product {
            (second.results()[0].numel() == between.numel()).then_some(())?;
            self.band_product(first, second, elements)
        } else {
            (second.views.len() == 2).then_some(())?;
            self.band_reduction(first, second, elements)
        }
    }

    #[cold]
    pub(super) fn cut_into_bands(&mut self, target: &Target) {
        let uses = self.count(|node| &node.views);
        let mut nodes = take(&mut self.nodes);
        nodes.reverse();
        while let Some(node) = nodes.pop() {
            match nodes
                .last()
                .filter(|_| target.band > 0)
                .and_then(|next| self.band_pair(&node, next, &uses, target.band))
            {
                Some(()) => drop(nodes.pop()),
                None => self.nodes.push(node),
            }
        }
    }
}
