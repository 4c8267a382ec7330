//! A graph from the numbers that `pkg-template/graph/encode.ts` writes.

use super::{Action, Buffer, Graph, Kind, Node, View};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;
use crate::ops::{Compute, Op};
use crate::tensor::Role;

struct Reader<'a>(&'a [f64]);

impl<'a> Reader<'a> {
    #[inline(never)]
    fn signed(&mut self) -> isize {
        self.take(1)[0] as isize
    }

    fn whole(&mut self) -> usize {
        self.signed() as usize
    }

    fn take(&mut self, count: usize) -> &'a [f64] {
        let (first, rest) = self.0.split_at(count);
        self.0 = rest;
        first
    }

    fn view(&mut self) -> View {
        let (buffer, role, dtype) = (self.whole(), Role::ALL[self.whole()], DType::ALL[self.whole()]);
        let mut layout = Layout { offset: self.whole(), ..Layout::default() };
        for _ in 0..self.whole() {
            layout.shape.push(self.whole());
            layout.strides.push(self.signed());
        }
        View { buffer, role, dtype, layout }
    }

    #[cold]
    fn node(&mut self, source: usize) -> Result<Node> {
        let (id, signature, count) = (self.signed(), self.whole(), self.whole());
        let (attributes, mut inputs) = (self.take(count), self.whole());
        let mut views = Vec::new();
        for _ in 0..self.whole() {
            views.push(self.view());
        }
        let action = match usize::try_from(id).ok().map(|id| Op::parse(id, attributes)).transpose()? {
            Some(Op::Pointwise(op)) => Action::Pointwise(op),
            Some(Op::Compute(Compute::Cast(_))) => Action::Copy,
            Some(Op::Compute(Compute::Assign(_))) => {
                views.swap(0, 1);
                inputs = 1;
                Action::Copy
            }
            Some(Op::Compute(op)) => Action::Compute(op),
            _ => Action::Callback,
        };
        if matches!(action, Action::Pointwise(_)) && views.len() == inputs {
            views.push(views[0].clone());
        }
        Ok(Node { action, views, inputs, signature, sources: vec![source] })
    }
}

impl Graph {
    /// The numbers are the buffers, then the nodes, each list after its length. Every node has passed its op's rule.
    pub fn decode(numbers: &[f64]) -> Result<Self> {
        const KINDS: [Kind; 4] = [Kind::Temporary, Kind::Output, Kind::Shared, Kind::Constant];
        let (mut reader, mut graph) = (Reader(numbers), Self::default());
        for _ in 0..reader.whole() {
            graph.buffers.push(Buffer { kind: KINDS[reader.whole()], length: reader.whole(), bytes: reader.whole() });
        }
        for source in 0..reader.whole() {
            let node = reader.node(source)?;
            if !node.is_elementwise() || node.results()[0].numel() > 0 {
                graph.nodes.push(node);
            }
        }
        Ok(graph)
    }
}
