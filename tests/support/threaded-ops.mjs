// Ops that are large enough to be shared among threads, for Node and for pages.

/** Named functions that each compute some tensors from seeded inputs. */
export function threadedOps(m) {
  const F = m.nn.functional;
  m.manualSeed(1);
  const r = (...shape) => m.randn(shape);
  const [wide, tall, cube, images] = [r(301, 517), r(517, 203), r(37, 61, 67), r(5, 12, 22, 23)];
  const [long, double] = [r(300_001), wide.double()];
  const withGradients = (fn, ...inputs) => {
    return () => {
      const leaves = inputs.map((input) => input.detach().requiresGrad_());
      const result = fn(...leaves);
      return [result, ...m.autograd.grad(result.square().sum(), leaves)];
    };
  };
  const labels = m.randint(0, 517, [301]);
  const narrow = [r(301, 512).quantize("q4_0"), r(301, 512).quantize("q8_0"), r(301, 512).bfloat16()];
  const [rows, bias] = [r(41, 512), r(301)];
  const attend = (q, k, v) =>
    F.scaledDotProductAttention(q, k, v, { isCausal: true, causalOffset: 250, enableGqa: true });
  const triples = r(70_001, 3);
  const [keys, values] = [r(3, 301, 32), r(3, 301, 32)];
  const fused = m.jit((x) => [x.mul(x).add(x.select(0, 0)).tanh(), x.T.add(1).exp(), x.sigmoid().mul(2).sum(1)]);
  return {
    fused: () => fused(wide),
    narrow: () =>
      narrow.flatMap((weight) =>
        [1, 3, 41].flatMap((count) => withGradients((x) => F.linear(x, weight, bias), rows.narrow(0, 0, count))()),
      ),
    attention: withGradients(attend, r(6, 29, 32), keys, values),
    decoding: withGradients(attend, r(18, 1, 32), keys, values),
    matmul: () => [wide.matmul(tall), tall.t().matmul(wide.t()), double.matmul(double.t())],
    thin: () => [1, 3, 7, 16, 70].flatMap((rows) => [tall, wide.t()].map((b) => wide.narrow(0, 0, rows).matmul(b))),
    matvec: () => [
      wide.matmul(wide.select(0, 0)),
      wide.t().matmul(wide.select(1, 0)),
      wide.matmul(tall.narrow(1, 0, 2)),
    ],
    batched: () => [cube.matmul(cube.mT), cube.mul(9).int().matmul(cube.mT.mul(9).int())],
    winograd: withGradients((x, w, b) => F.conv2d(x, w, b, 1, 1), images, r(9, 12, 3, 3), r(9)),
    strided: withGradients((x, w) => F.conv2d(x, w, null, 2, 2, 1, 2), images, r(8, 6, 5, 5)),
    oneImage: withGradients((x, w) => F.conv2d(x, w), r(1, 70, 9, 9), r(130, 70, 2, 2)),
    depthwise: withGradients((x, w) => F.conv2d(x, w, null, 1, 1, 1, 12), images, r(24, 1, 3, 3)),
    pools: withGradients((x) => F.maxPool2d(x, 3, 1).add(F.avgPool2d(x, 3, 1)), images),
    softmax: withGradients((x) => x.softmax(1).add(x.logSoftmax(0)), wide),
    crossEntropy: withGradients((x) => F.crossEntropy(x, labels), wide),
    layerNorm: withGradients((x, w, b) => F.layerNorm(x, [517], w, b), wide, r(517), r(517)),
    pointwise: () => [long.exp(), long.mul(3), wide.add(wide.select(0, 1)), cube.permute([2, 0, 1]).tanh(), long.gt(0)],
    copies: () => [wide.t().contiguous(), double.t().contiguous(), long.half(), long.int(), long.mul(3).cast("int4")],
    sums: () => [long.sum(), long.mean(), wide.sum(0), wide.sum(1), cube.sum([0, 2]), cube.amax(1), double.sum()],
    shortRows: withGradients((x, w) => F.layerNorm(x.softmax(1), [7], w), r(9001, 7), r(7)),
    shortSums: () => [triples.sum(0), triples.sum(1), triples.argmax(1), wide.argmin(1), triples.t().add(1)],
    orders: () => [wide.cumsum(1), cube.cumsum(1), wide.argsort(1), wide.topk(3).indices],
    picks: () => [
      wide.gather(1, wide.argsort(1)),
      wide.indexSelect(1, labels),
      cube.indexSelect(1, labels.remainder(61)),
    ],
    scatters: () => [
      wide.scatterAdd(1, wide.argsort(1).remainder(9), wide),
      cube.scatter(1, cube.argsort(1).narrow(2, 0, 50), cube),
      cube.scatterReduce(2, cube.argsort(2).narrow(1, 0, 40), cube, "amax"),
      tall.indexAdd(0, labels, tall.narrow(0, 0, 301)),
      cube.indexAdd(1, labels.narrow(0, 0, 61).remainder(61), cube),
      cube.indexAdd(2, labels.narrow(0, 0, 67).remainder(67), cube),
    ],
    draws() {
      m.manualSeed(2);
      return [m.rand([50_001]), m.randn([50_001]), m.randn([9001], "float64"), m.randint(0, 99, [20_001])];
    },
    generated() {
      const fused = m.jit((x) => x.mul(x).add(1).log().tanh());
      return Array.from({ length: 12 }, () => fused(long)).slice(-2);
    },
    adam() {
      const weight = long.clone().requiresGrad_();
      weight.grad = long.flip([0]);
      new m.Optim.Adam([weight], { lr: 0.1 }).step();
      return [weight];
    },
  };
}

/** Waits until the workers are up, or have been given up. */
export async function workersUp(m, count) {
  m.setNumThreads(count);
  while (/workers are up/.test(m.info().reasons.threads)) await new Promise((done) => setTimeout(done, 10));
  return m.info();
}

/** The names of the ops whose bytes differ between one thread and `count`. */
export async function opsThatDiffer(m, count) {
  const ops = Object.entries(threadedOps(m));
  const results = () => ops.map(([, run]) => m.tidy(() => run().map((result) => result.toBytes())));
  m.setNumThreads(1);
  const alone = results();
  await workersUp(m, count);
  const same = (a, b) => a.length === b.length && a.every((byte, at) => byte === b[at]);
  return results().flatMap((got, op) => (got.every((bytes, at) => same(bytes, alone[op][at])) ? [] : [ops[op][0]]));
}
