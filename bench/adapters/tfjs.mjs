// TensorFlow.js on its wasm or WebGPU back end (variant "cpu": its plain JavaScript back end).
import { CHAIN, oneHot } from "../cases.mjs";

export async function open({ require, versionOf, variant, threads, device }) {
  const tf = await require("@tensorflow/tfjs");
  tf.enableProdMode();
  const backend = device === "webgpu" ? device : variant;
  if (device === "webgpu") await require("@tensorflow/tfjs-backend-webgpu");
  else (await require("@tensorflow/tfjs-backend-wasm")).setThreadsCount(threads);
  if (!(await tf.setBackend(backend))) throw new Error(`the ${backend} back end did not start`);

  const ops = {
    matmul: (a, b) => (b.rank === 1 ? tf.dot(a, b) : tf.matMul(a, b)),
    add: (a, b) => tf.add(a, b),
    addChain(a, b) {
      for (let i = 0; i < CHAIN; i++) a = tf.add(a, b);
      return a;
    },
    exp: (x) => tf.exp(x),
    geluChain: (x) => x.mul(x).mul(x).mul(0.044715).add(x).mul(0.7978845608).tanh().add(1).mul(x).mul(0.5),
    gelu: (x) => x.mul(Math.SQRT1_2).erf().add(1).mul(x).mul(0.5),
    sumAll: (x) => x.sum(),
    sumDim0: (x) => x.sum(0),
    sumDim1: (x) => x.sum(1),
    softmax: (x) => tf.softmax(x),
    layerNorm(x, gain, bias) {
      const centred = x.sub(x.mean(1, true));
      return centred.mul(centred.square().mean(1, true).add(1e-5).rsqrt()).mul(gain).add(bias);
    },
    transpose: (x) => x.transpose(),
    conv2d: (x, w) => tf.conv2d(x, w, 1, "same"),
    index: (x, index) => tf.gather(x, index),
    gather: (x, index) => tf.gather(x, index, 1, 1),
    scatter: (x, index) => tf.scatterND(index.reshape([-1, 1]), x, x.shape),
    cat: (a, b) => tf.concat([a, b], 1),
    cast: (x) => x.cast("int32"),
    sort: (x) => tf.topk(x, x.shape[1]).values,
    embedding: (table, ids) => tf.gather(table, ids),
    batchNorm(x, gain, bias) {
      const { mean, variance } = tf.moments(x, [0, 1, 2]);
      return tf.batchNorm(x, mean, variance, bias, gain, 1e-5);
    },
    dropout: (x) => tf.dropout(x, 0.1),
    attention: (q, k, v) => tf.softmax(tf.matMul(q, k, false, true).mul(q.shape[3] ** -0.5)).matMul(v),
  };
  const dense = (x, w, b) => x.matMul(w).add(b);
  const block = (x, k, b) => tf.maxPool(tf.conv2d(x, k, 1, "same").add(b).relu(), 2, 2, "valid");
  const crossEntropy = (logits, hot) => tf.losses.softmaxCrossEntropy(hot, logits);
  /** Those of the case that was prepared last. */
  let sequences;
  function layer(x, [g1, b1, q, k, v, o, g2, b2, w1, c1, w2, c2]) {
    const { batch, length, heads } = sequences,
      normal = ops.layerNorm(x, g1, b1);
    const split = (w) => normal.matMul(w).reshape([batch, length, heads, -1]).transpose([0, 2, 1, 3]);
    const mixed = x.add(ops.attention(split(q), split(k), split(v)).transpose([0, 2, 1, 3]).reshape(x.shape).matMul(o));
    return mixed.add(dense(dense(ops.layerNorm(mixed, g2, b2), w1, c1).relu(), w2, c2));
  }
  const losses = {
    transformer: (x, y, ...p) => crossEntropy(dense(layer(layer(x, p), p.slice(12)), p[24], p[25]), y),
    xor: (x, y, w1, b1, w2, b2) =>
      dense(dense(x, w1, b1).tanh(), w2, b2)
        .sigmoid()
        .sub(y)
        .square()
        .mean(),
    mlp: (x, y, w1, b1, w2, b2) => crossEntropy(dense(dense(x, w1, b1).relu(), w2, b2), y),
    cnn: (x, y, k1, c1, k2, c2, w, b) =>
      crossEntropy(
        dense(
          block(block(x, k1, c1), k2, c2)
            .transpose([0, 3, 1, 2])
            .reshape([-1, 784]),
          w,
          b,
        ),
        y,
      ),
  };

  // Images and filters go to the library's own layouts (NHWC, HWIO) before timing.
  const hasImages = (op) => op !== "attention";
  const upload = ({ op, lr }, input, index) =>
    tf.tidy(() => {
      const { data, shape } = lr && input.data instanceof Int32Array ? oneHot(input) : input;
      const t = tf.tensor(data, shape);
      return t.rank === 4 && hasImages(op) ? t.transpose(index ? [2, 3, 1, 0] : [0, 2, 3, 1]) : t;
    });
  const first = (t) => (t.size > 4 ? t.reshape([-1]).slice(0, 1) : t);
  /** The elements of what `make` gives. All that it made is freed. */
  function read(make) {
    if (device !== "webgpu") return tf.tidy(() => make().dataSync());
    const t = tf.tidy(make);
    return t.data().finally(() => t.dispose());
  }

  /** Only the plain JavaScript back end has it. */
  function prepareFft({ data }) {
    const x = tf.tidy(() => tf.complex(...[0, 1].map((part) => data.filter((_, at) => at % 2 === part))));
    const compute = (read) => tf.tidy(() => read(tf.spectral.fft(x)));
    return { run: () => compute((y) => y.size), result: () => compute((y) => y.dataSync()), close: () => x.dispose() };
  }

  function prepare(spec, inputs) {
    const { op, lr } = spec;
    ({ sequences } = spec);
    if (spec.dtype || spec.autocast) return null;
    if (op === "fft" && variant === "cpu") return prepareFft(inputs[0]);
    if (!lr && !ops[op]) return null;
    const ts = inputs.map((input, index) => upload({ op, lr }, input, index));
    if (lr) {
      const params = ts.slice(2).map((t) => tf.variable(t)),
        adam = tf.train.adam(lr, 0.9, 0.999, 1e-8);
      return {
        run: () => read(() => adam.minimize(() => losses[op](ts[0], ts[1], ...params), true, params)),
        close() {
          adam.dispose();
          tf.dispose([ts, params]);
        },
      };
    }
    return {
      run: () => read(() => first(ops[op](...ts))),
      result: () =>
        read(() => {
          const y = ops[op](...ts);
          return y.rank === 4 && hasImages(op) ? y.transpose([0, 3, 1, 2]) : y;
        }),
      close: () => tf.dispose(ts),
    };
  }
  return { version: versionOf("@tensorflow/tfjs"), prepare };
}
