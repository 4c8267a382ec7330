// jax-js on its wasm or WebGPU device, eager or under jit. An op consumes its arguments; `.ref` keeps one alive.
// It has no thread setting: it uses workers only where a global `Worker` exists, so never in Node.
import { CHAIN, oneHot } from "../cases.mjs";
import { svdEvidence } from "../numerical.mjs";

export async function open({ require, versionOf, variant, device }) {
  const { init, defaultDevice, jit, valueAndGrad, numpy: np, nn, lax, random } = await require("@jax-js/jax");
  const backend = device === "webgpu" ? device : "wasm";
  await init(backend);
  defaultDevice(backend);
  const read = (array) => (device === "webgpu" ? array.data() : array.dataSync());
  const compile = variant === "jit" ? jit : (fn) => fn;

  const ops = {
    matmul: (a, b) => np.matmul(a, b),
    add: (a, b) => a.add(b),
    exp: (x) => np.exp(x),
    geluChain: (x) =>
      np.tanh(x.ref.mul(x.ref).mul(x.ref).mul(0.044715).add(x.ref).mul(0.7978845608)).add(1).mul(x).mul(0.5),
    gelu: (x) => nn.gelu(x, { approximate: false }),
    sumAll: (x) => x.sum(),
    sumDim0: (x) => x.sum(0),
    sumDim1: (x) => x.sum(1),
    softmax: (x) => nn.softmax(x, -1),
    layerNorm: (x, gain, bias) => nn.standardize(x, -1).mul(gain).add(bias),
    transpose: (x) => x.transpose().mul(1), // a transpose alone is a view
    conv2d: (x, w) => lax.conv(x, w, [1, 1], "SAME"),
    index: (x, index) => np.take(x, index, 0),
    gather: (x, index) => np.takeAlongAxis(x, index, 1),
    cat: (a, b) => np.concatenate([a, b], 1),
    cast: (x) => x.astype(np.int32),
    sort: (x) => np.sort(x.neg(), -1).neg(),
    embedding: (table, ids) => np.take(table, ids, 0),
    batchNorm: (x, gain, bias) =>
      nn
        .standardize(x, [0, 2, 3])
        .mul(gain.reshape([-1, 1, 1]))
        .add(bias.reshape([-1, 1, 1])),
    solve: (a, b) => np.linalg.solve(a, b),
    cholesky: (a) => np.linalg.cholesky(a, { symmetrizeInput: false }),
    dropout: (x, key) => np.where(random.bernoulli(key, 0.9, x.shape), x.mul(1 / 0.9), 0),
    attention: (q, k, v) => np.matmul(nn.softmax(np.matmul(q, np.matrixTranspose(k)).mul(k.shape[3] ** -0.5), -1), v),
  };
  const dense = (x, w, b) => np.matmul(x, w).add(b);
  const block = (x, k, b) =>
    lax.reduceWindow(nn.relu(ops.conv2d(x, k).add(b.reshape([-1, 1, 1]))), np.max, [2, 2], [2, 2]);
  const crossEntropy = (logits, hot) =>
    nn
      .logSoftmax(logits, -1)
      .mul(hot)
      .sum()
      .mul(-1 / hot.shape[0]);
  /** Those of the case that was prepared last. */
  let sequences;
  function layer(x, [g1, b1, q, k, v, o, g2, b2, w1, c1, w2, c2]) {
    const { batch, length, heads } = sequences,
      { shape } = x,
      normal = ops.layerNorm(x.ref, g1, b1);
    const split = (h, w) => np.matmul(h, w).reshape([batch, length, heads, -1]).transpose([0, 2, 1, 3]);
    const attended = ops.attention(split(normal.ref, q), split(normal.ref, k), split(normal, v));
    const mixed = x.add(np.matmul(attended.transpose([0, 2, 1, 3]).reshape(shape), o));
    return mixed.ref.add(dense(nn.relu(dense(ops.layerNorm(mixed, g2, b2), w1, c1)), w2, c2));
  }
  const losses = {
    transformer: (p, x, y) => crossEntropy(dense(layer(layer(x, p), p.slice(12)), p[24], p[25]), y),
    xor: ([w1, b1, w2, b2], x, y) => np.square(nn.sigmoid(dense(np.tanh(dense(x, w1, b1)), w2, b2)).sub(y)).mean(),
    mlp: ([w1, b1, w2, b2], x, y) => crossEntropy(dense(nn.relu(dense(x, w1, b1)), w2, b2), y),
    cnn: ([k1, c1, k2, c2, w, b], x, y) =>
      crossEntropy(dense(block(block(x, k1, c1), k2, c2).reshape([-1, 784]), w, b), y),
  };
  const refs = (arrays) => arrays.map((a) => a.ref);
  function dispose(arrays) {
    for (const array of arrays) array.dispose();
  }

  // Under jit the loss, the gradients and the Adam update are one compiled function.
  function trainer(lossFn, lr, [x, y, ...initial]) {
    const step = compile((params, ms, vs, x, y, rate, vScale) => {
      const [loss, grads] = valueAndGrad(lossFn)(refs(params), x, y);
      const m = grads.map((g, i) => ms[i].mul(0.9).add(g.ref.mul(0.1)));
      const v = grads.map((g, i) => vs[i].mul(0.999).add(g.ref.mul(g).mul(0.001)));
      const next = params.map((p, i) => p.sub(m[i].ref.mul(rate.ref).div(np.sqrt(v[i].ref.mul(vScale.ref)).add(1e-8))));
      dispose([rate, vScale]);
      return [loss, next, m, v];
    });
    const zeros = () => initial.map((p) => np.zeros(p.shape));
    const scalar = (value) => np.array(Float32Array.of(value), { shape: [] });
    let state = [initial, zeros(), zeros()],
      t = 0;
    return {
      run() {
        t++;
        const [loss, ...next] = step(...state, x.ref, y.ref, scalar(lr / (1 - 0.9 ** t)), scalar(1 / (1 - 0.999 ** t)));
        state = next;
        // Work is lazy: the loss alone would leave the update undone.
        const updates = state.flat().map((a) => a.blockUntilReady());
        return Promise.all([read(loss), ...updates]).then(([[value]]) => value);
      },
      close: () => dispose([x, y, ...state.flat()]),
    };
  }

  const first = (y) => read(y.size > 4 ? y.slice(...y.shape.map(() => 0)) : y);

  /** An op with several results, which `combine` makes one list of. */
  function several(op, ts, combine) {
    const fn = compile(op);
    return {
      run: () => fn(...refs(ts)).map(first),
      result: () => combine(fn(...refs(ts)).map((y) => y.dataSync())),
      close: () => dispose(ts),
    };
  }

  function prepare(spec, inputs) {
    const { op, lr } = spec;
    ({ sequences } = spec);
    if (spec.dtype || spec.autocast) return null;
    if (op === "svd")
      return several((a) => np.linalg.svd(a), [np.array(inputs[0].data, { shape: inputs[0].shape })], svdEvidence);
    if (op === "fft") {
      // Its complex numbers are two arrays, so the pairs are split before timing.
      const { data } = inputs[0];
      const transform = (real, imag) => Object.values(np.fft.fft({ real, imag }));
      const parts = [0, 1].map((part) => np.array(data.filter((_, at) => at % 2 === part)));
      return several(transform, parts, (results) => data.map((_, at) => results[at % 2][at >> 1]));
    }
    if (op === "scatter") return null;
    const ts = inputs.map((input) => {
      const { data, shape } = lr && input.data instanceof Int32Array ? oneHot(input) : input;
      return np.array(data, { shape });
    });
    if (op === "dropout") ts.push(random.key(0));
    if (lr) return trainer(losses[op], lr, ts);
    const fn = compile(ops[op === "addChain" ? "add" : op]);
    function compute() {
      let y = fn(...refs(ts));
      if (op === "addChain") for (let i = 1; i < CHAIN; i++) y = fn(y, ts[1].ref);
      return y;
    }
    return { run: () => first(compute()), result: () => read(compute()), close: () => dispose(ts) };
  }
  return { version: versionOf("@jax-js/jax"), prepare };
}
