// margay: eager with nothing freed; with kernel results freed as the peers free theirs ("tidy"); or that and "jit".
import * as m from "../../dist/node/index.mjs";
import "../../dist/node/linalg.mjs";
import { CHAIN } from "../cases.mjs";
import { svdEvidence } from "../numerical.mjs";

export async function open({ variant, threads, device }) {
  m.setNumThreads(threads);
  await m.init({ device });
  const F = m.nn.functional;
  const scoped = variant === "eager" ? (fn) => fn() : m.tidy;
  const compile = variant === "jit" ? m.jit : (fn) => fn;

  const ops = {
    matmul: (a, b) => a.matmul(b),
    add: (a, b) => a.add(b),
    exp: (x) => x.exp(),
    geluChain: (x) => x.mul(x).mul(x).mul(0.044715).add(x).mul(0.7978845608).tanh().add(1).mul(x).mul(0.5),
    gelu: (x) => F.gelu(x),
    sumAll: (x) => x.sum(),
    sumDim0: (x) => x.sum(0),
    sumDim1: (x) => x.sum(1),
    softmax: (x) => x.softmax(-1),
    layerNorm: (x, gain, bias) => F.layerNorm(x, gain.shape, gain, bias),
    transpose: (x) => x.transpose(0, 1).contiguous(),
    conv2d: (x, w, bias) => F.conv2d(x, w, bias, 1, 1), // stride, padding
    index: (x, index) => x.index(index),
    gather: (x, index) => x.gather(1, index),
    scatter: (x, index) => m.zerosLike(x).indexAdd_(0, index, x),
    cat: (a, b) => m.cat([a, b], 1),
    cast: (x) => x.cast("int32"),
    sort: (x) => x.sort(-1, true).values,
    embedding: (table, ids) => F.embedding(ids, table),
    batchNorm: (x, gain, bias) => F.batchNorm(x, null, null, gain, bias, true),
    solve: (a, b) => m.linalg.solve(a, b),
    cholesky: (a) => m.linalg.cholesky(a),
    svd: (a) => m.linalg.svd(a),
    fft: (pairs) => m.fft.fft(pairs.viewAsComplex()).viewAsReal(),
    dropout: (x) => x.dropout(0.1),
    attention: (q, k, v) => F.scaledDotProductAttention(q, k, v),
  };
  const dense = (x, w, b) => x.matmul(w).add(b);
  const block = (x, k, b) => F.maxPool2d(ops.conv2d(x, k, b).relu(), 2);
  /** Those of the case that was prepared last. */
  let sequences;
  function layer(x, [g1, b1, q, k, v, o, g2, b2, w1, c1, w2, c2]) {
    const { batch, length, heads } = sequences,
      normal = ops.layerNorm(x, g1, b1);
    const split = (w) => normal.matmul(w).view(batch, length, heads, -1).transpose(1, 2);
    const mixed = x.add(ops.attention(split(q), split(k), split(v)).transpose(1, 2).reshape(x.shape).matmul(o));
    return mixed.add(dense(dense(ops.layerNorm(mixed, g2, b2), w1, c1).relu(), w2, c2));
  }
  const losses = {
    transformer: (x, y, ...p) => F.crossEntropy(dense(layer(layer(x, p), p.slice(12)), p[24], p[25]), y),
    xor: (x, y, w1, b1, w2, b2) =>
      dense(dense(x, w1, b1).tanh(), w2, b2)
        .sigmoid()
        .sub(y)
        .square()
        .mean(),
    mlp: (x, y, w1, b1, w2, b2) => F.crossEntropy(dense(dense(x, w1, b1).relu(), w2, b2), y),
    cnn: (x, y, k1, c1, k2, c2, w, b) =>
      F.crossEntropy(dense(block(block(x, k1, c1), k2, c2).reshape([x.shape[0], 784]), w, b), y),
  };
  function first(t) {
    return t.get(...t.shape.map(() => 0));
  }
  /** The first element of what `make` gives. A GPU has then finished all its work. */
  function read(make) {
    if (device !== "webgpu") return scoped(() => first(make()));
    const element = scoped(() => make().flatten().narrow(0, 0, 1));
    return element.data().finally(() => element.dispose());
  }

  function prepare(spec, inputs) {
    const { op, lr, dtype, autocast } = spec;
    ({ sequences } = spec);
    const ts = inputs.map(({ data, shape }, i) =>
      m.tensor(data, { shape, dtype, requiresGrad: Boolean(lr) && i >= 2 }),
    );
    if (lr) {
      const params = ts.slice(2),
        adam = new m.Optim.Adam(params, { lr });
      // The scale starts where no step is skipped, so that the losses can be checked.
      const scaler = autocast && new m.amp.GradScaler({ initScale: 1024 });
      const step = compile((x, y) => {
        adam.zeroGrad();
        const forward = () => losses[op](x, y, ...params);
        const loss = autocast ? m.autocast(forward, { dtype: autocast }) : forward();
        if (autocast) {
          scaler.scale(loss).backward();
          scaler.step(adam);
          scaler.update();
        } else {
          loss.backward();
          adam.step();
        }
        return loss;
      });
      if (device === "webgpu") return { run: async () => (await step(ts[0], ts[1]).data())[0] };
      return { run: () => step(ts[0], ts[1]).item() };
    }
    const fn = compile(ops[op === "addChain" ? "add" : op]);
    function compute() {
      let y = fn(...ts);
      if (op === "addChain") for (let i = 1; i < CHAIN; i++) y = fn(y, ts[1]);
      return y;
    }
    if (op === "svd") {
      const result = () => svdEvidence(compute().map((factor) => factor.toFlatArray()));
      return { run: () => scoped(() => first(compute()[0])), result };
    }
    const result = () => (dtype ? compute().float() : compute()).data();
    return { run: () => read(compute), result, close: () => device === "webgpu" && ts.map((t) => t.dispose()) };
  }
  return { version: m.version, prepare };
}
