// numpy-ts: no autograd, convolution, erf or threads. Temporaries are disposed, because it
// drops to slower JavaScript arrays once its fixed wasm heap is full.
import { CHAIN } from "../cases.mjs";
import { svdEvidence } from "../numerical.mjs";

export async function open({ versionOf }) {
  const np = await import("numpy-ts");
  np.configureWasm({ maxMemory: 2 ** 30 });

  /** Applies the steps in turn and frees each intermediate. */
  const pipe = (x, ...steps) =>
    steps.reduce((value, step) => {
      const next = step(value);
      if (value !== x) value.dispose();
      return next;
    }, x);
  const using = (value, fn) => {
    const out = fn(value);
    value.dispose?.();
    return out;
  };
  const times = (k) => (v) => np.multiply(v, k),
    plus = (k) => (v) => np.add(v, k);
  const ops = {
    matmul: (a, b) => np.matmul(a, b),
    add: (a, b) => np.add(a, b),
    addChain: (a, b) => pipe(a, ...Array(CHAIN).fill(plus(b))),
    exp: (x) => np.exp(x),
    geluChain: (x) =>
      pipe(
        x,
        times(x),
        times(x),
        times(0.044715),
        plus(x),
        times(0.7978845608),
        (v) => np.tanh(v),
        plus(1),
        times(x),
        times(0.5),
      ),
    sumAll: (x) => np.sum(x),
    sumDim0: (x) => np.sum(x, 0),
    sumDim1: (x) => np.sum(x, 1),
    softmax: (x) =>
      pipe(
        x,
        (v) => using(np.max(v, 1, true), (top) => np.subtract(v, top)),
        (v) => np.exp(v),
        (v) => using(np.sum(v, 1, true), (sum) => np.divide(v, sum)),
      ),
    layerNorm: (x, gain, bias) =>
      pipe(
        x,
        (v) => using(np.mean(v, 1, true), (mean) => np.subtract(v, mean)),
        (v) =>
          using(
            pipe(
              v,
              times(v),
              (s) => np.mean(s, 1, true),
              plus(1e-5),
              (s) => np.sqrt(s),
            ),
            (sd) => np.divide(v, sd),
          ),
        times(gain),
        plus(bias),
      ),
    solve: (a, b) => np.linalg.solve(a, b),
    cholesky: (a) => np.linalg.cholesky(a),
    fft: (x) => np.fft.fft(x),
    svd(a) {
      const { u, s, vt } = np.linalg.svd(a);
      const dispose = () => [u, s, vt].map((factor) => factor.dispose());
      return { data: u.data, factors: [u, s, vt], dispose };
    },
    transpose: (x) => using(np.transpose(x), (view) => np.ascontiguousarray(view)),
  };

  function prepare({ op }, inputs) {
    if (!ops[op]) return null;
    const ts = inputs.map(({ data, shape }) => {
      const t = op === "fft" ? np.zeros([shape[0]], "complex64") : np.zeros(shape, "float32");
      t.data.set(data);
      return t;
    });
    return {
      run: () => using(ops[op](...ts), (y) => (typeof y === "number" ? y : y.data[0])),
      result: () =>
        using(ops[op](...ts), (y) => {
          if (typeof y === "number") return [y];
          if (op === "svd") return svdEvidence(y.factors.map((factor) => factor.toArray().flat()));
          if (y.dtype !== ts[0].dtype) throw new Error(`the result is ${y.dtype}`);
          return y.data.slice();
        }),
      close() {
        for (const t of ts) t.dispose();
      },
    };
  }
  return { version: versionOf("numpy-ts"), prepare };
}
