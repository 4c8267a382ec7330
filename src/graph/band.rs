//! Fusion of a chain into the reduction that reads it, and of a product with the chains before and after it.
//!
//! The nodes run a band of rows at a time. What passes between them then takes one band of memory and stays in the
//! cache, and each keeps its tuned kernel.

use std::mem::take;

use super::{Action, Graph, Node, Target, View};
use crate::layout::{Layout, Shape, dim_mask, is_contiguous};
use crate::ops::reduce::{Amax, Amin, Mean, Prod, Sum};
use crate::ops::{Compute, Ints};

/// Bands grow past the target's size to stay this few.
const MAX_BANDS: usize = 256;
/// Each band of a product packs the right-hand matrix again, which this many rows make up for.
const PRODUCT_ROWS: usize = 256;
/// In a deeper product, a chain's trip through memory is lost in the arithmetic.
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
    /// Appends the nodes once for each band. `cuts` tells the views to narrow, but for those of the buffers `between`.
    #[cold]
    fn push_bands(
        &mut self,
        nodes: &[Node],
        between: &[usize],
        bands: Bands,
        cuts: &dyn Fn(usize, usize) -> Option<Bands>,
    ) {
        for &buffer in between {
            let buffer = &mut self.buffers[buffer];
            (buffer.length, buffer.bytes) = (buffer.length / bands.count, buffer.bytes / bands.count);
        }
        for band in 0..bands.count {
            for (side, node) in nodes.iter().enumerate() {
                let mut node = node.clone();
                for (at, view) in node.views.iter_mut().enumerate() {
                    if between.contains(&view.buffer) {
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
        self.push_bands(&[chain, reduction], &[input.buffer], bands, &|side, _| Some([bands, partial][side]));
        self.nodes.extend(last);
        Some(())
    }

    /// For a product that is node `at` of a run, in which each node passes its result to the next through `between`.
    fn band_product(&mut self, run: &[Node], at: usize, between: &[usize], elements: usize) -> Option<()> {
        let mut run = run.to_vec();
        let [a, b, bias, result] = &mut run[at].views[..] else { return None };
        let &[depth @ 1..=PRODUCT_DEPTH, columns] = &b.layout.shape[..] else { return None };
        (bias.layout.rank() <= 1 && (at == 0 || a.buffer == between[0])).then_some(())?;
        if a.layout.rank() != 2 {
            (a.layout.rank() > 2 && is_contiguous(&a.layout.shape, &a.layout.strides)).then_some(())?;
            let rows = a.numel() / depth;
            a.layout = Layout { offset: a.layout.offset, ..Layout::contiguous(&[rows, depth]) };
            result.layout = result.layout.try_reshape(&[rows as isize, columns as isize]).ok()??;
        }
        let (shapes, widest) = ([&*a, &*result], if at > 0 && depth > columns { &*a } else { &*result });
        let bands = Bands::new(widest, 0, 2 * elements, PRODUCT_ROWS)?;
        let shapes = shapes.map(|view| view.layout.shape.clone());
        for place in (0..run.len()).filter(|&place| place != at) {
            run[place].views = run[place].reshaped(&shapes[usize::from(place > at)])?;
        }
        // A band must not read what an earlier one wrote.
        for (place, node) in run.iter().enumerate() {
            let is_written = |view: &View| node.results().iter().any(|result| result.buffer == view.buffer);
            (!run[..place].iter().flat_map(Node::reads).any(is_written)).then_some(())?;
        }
        let cuts = |place, view| (place != at || view == 0 || view == 3).then_some(bands);
        self.push_bands(&run, between, bands, &cuts);
        Some(())
    }

    /// The temporary through which `first` passes a large result to `second` alone, if one of them is a chain that can be
    /// cut and has as many elements.
    fn link(&self, first: &Node, second: &Node, uses: &[usize], elements: usize) -> Option<usize> {
        let passes = |view: &&View| {
            let writes = |result: &View| result.buffer == view.buffer && self.is_whole(result);
            uses[view.buffer] == 2
                && self.is_temporary(view)
                && self.is_whole(view)
                && first.results().iter().any(writes)
        };
        let between = second.reads().iter().find(passes)?;
        let chain = [first, second].into_iter().find(|node| node.is_elementwise())?;
        // A band must not read what an earlier one wrote.
        let is_apart =
            |result: &View| chain.reads().iter().all(|view| view.buffer != result.buffer || view.is_same(result));
        let is_plain = between.dtype.bits() >= 8 && between.numel() > elements;
        (is_plain && chain.results().iter().all(is_apart) && chain.results()[0].numel() == between.numel())
            .then_some(between.buffer)
    }

    /// Appends two or three neighbours in bands, if they allow it.
    fn band_run(&mut self, run: &[Node], uses: &[usize], elements: usize) -> Option<()> {
        let mut between = Vec::new();
        for pair in run.windows(2) {
            between.push(self.link(&pair[0], &pair[1], uses, elements)?);
        }
        match run.iter().position(|node| matches!(node.action, Action::Compute(Compute::Matmul(_)))) {
            Some(0) if run.len() == 2 => self.band_product(run, 0, &between, elements),
            Some(1) if run[0].results().len() == 1 => self.band_product(run, 1, &between, elements),
            None if run.len() == 2 && run[0].is_elementwise() && run[1].views.len() == 2 => {
                self.band_reduction(&run[0], &run[1], elements)
            }
            _ => None,
        }
    }

    #[cold]
    pub(super) fn cut_into_bands(&mut self, target: &Target) {
        if target.band == 0 {
            return;
        }
        let (uses, nodes) = (self.count(|node| &node.views), take(&mut self.nodes));
        let mut rest = &nodes[..];
        while let Some(node) = rest.first() {
            let banded = [3, 2]
                .into_iter()
                .find(|&length| rest.get(..length).and_then(|run| self.band_run(run, &uses, target.band)).is_some());
            if banded.is_none() {
                self.nodes.push(node.clone());
            }
            rest = &rest[banded.unwrap_or(1)..];
        }
    }
}
