// Plain float64 JavaScript answers for every case, with hand-written gradients for the training steps.
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHAIN, CHECK_STEPS, makeInputs } from "./cases.mjs";
import { checksum, lossTrace } from "./checksum.mjs";
import { NUMERICAL } from "./numerical.mjs";

const zeros = (n) => new Float64Array(n);
const total = (x) => x.reduce((a, b) => a + b, 0);

/** margay, while a case that is sized for a GPU is computed. Its products would take JavaScript a quarter of an hour. */
let margay;

function matmul(a, b, m, k, n) {
  if (margay && m * k * n >= 2 ** 24) {
    const matrix = (data, shape) => margay.tensor(data, { shape, dtype: "float64" });
    return margay.tidy(() =>
      matrix(a, [m, k])
        .matmul(matrix(b, [k, n]))
        .borrow((elements) => elements.slice()),
    );
  }
  const out = zeros(m * n);
  for (let i = 0; i < m; i++)
    for (let p = 0; p < k; p++) {
      const v = a[i * k + p];
      for (let j = 0; j < n; j++) out[i * n + j] += v * b[p * n + j];
    }
  return out;
}
const transpose = (x, rows, cols) => x.map((_, i) => x[(i % rows) * cols + Math.floor(i / rows)]);
const sumDim0 = (x, rows, cols) => matmul(zeros(rows).fill(1), x, 1, rows, cols);

function byRow(x, cols, fn) {
  const out = zeros(x.length);
  for (let at = 0; at < x.length; at += cols) out.set(fn(x.subarray(at, at + cols), at), at);
  return out;
}
const softmax = (x, cols) =>
  byRow(x, cols, (row) => {
    const top = Math.max(...row),
      e = row.map((v) => Math.exp(v - top)),
      sum = total(e);
    return e.map((v) => v / sum);
  });

/** Abramowitz and Stegun 7.1.26, good to 1.5e-7. */
function erf(x) {
  const t = 1 / (1 + 0.3275911 * Math.abs(x));
  const poly = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return Math.sign(x) * (1 - poly * Math.exp(-x * x));
}

/** Calls visit(outAt, inAt, weightAt, count) for each row run of a 3x3, padding 1 convolution. */
function convRuns(batch, cin, cout, side, visit) {
  for (let n = 0; n < batch; n++)
    for (let o = 0; o < cout; o++)
      for (let c = 0; c < cin; c++)
        for (let k = 0; k < 9; k++) {
          const dy = Math.floor(k / 3) - 1,
            dx = (k % 3) - 1,
            x0 = Math.max(0, -dx);
          for (let y = Math.max(0, -dy); y < Math.min(side, side - dy); y++)
            visit(
              ((n * cout + o) * side + y) * side + x0,
              ((n * cin + c) * side + y + dy) * side + x0 + dx,
              (o * cin + c) * 9 + k,
              side - Math.abs(dx),
            );
        }
}
function conv(x, w, batch, cin, cout, side) {
  const out = zeros(batch * cout * side * side);
  convRuns(batch, cin, cout, side, (o, i, k, count) => {
    for (let j = 0; j < count; j++) out[o + j] += x[i + j] * w[k];
  });
  return out;
}

// A layer maps x to [y, back]; back(dy) stores its parameters' gradients and returns dx.
const dense = (w, b) => (x) => {
  const [k, n] = w.shape,
    m = x.length / k;
  return [
    matmul(x, w.data, m, k, n).map((v, i) => v + b.data[i % n]),
    (dy) => {
      w.grad = matmul(transpose(x, m, k), dy, k, m, n);
      b.grad = sumDim0(dy, m, n);
      return matmul(dy, transpose(w.data, k, n), m, n, k);
    },
  ];
};
const pointwise = (fn, slope) => (x) => {
  const y = x.map(fn);
  return [y, (dy) => dy.map((g, i) => g * slope(y[i]))];
};
const relu = pointwise(
  (v) => Math.max(v, 0),
  (y) => +(y > 0),
);
const tanh = pointwise(Math.tanh, (y) => 1 - y * y);
const sigmoid = pointwise(
  (v) => 1 / (1 + Math.exp(-v)),
  (y) => y * (1 - y),
);
const convLayer = (w, b, side) => (x) => {
  const [cout, cin] = w.shape,
    batch = x.length / (cin * side * side);
  const channel = (i) => Math.floor(i / (side * side)) % cout;
  return [
    conv(x, w.data, batch, cin, cout, side).map((v, i) => v + b.data[channel(i)]),
    (dy) => {
      const dx = zeros(x.length),
        dw = zeros(w.data.length),
        db = zeros(cout);
      [w.grad, b.grad] = [dw, db];
      for (const [i, g] of dy.entries()) db[channel(i)] += g;
      convRuns(batch, cin, cout, side, (o, i, k, count) => {
        for (let j = 0; j < count; j++) {
          dw[k] += dy[o + j] * x[i + j];
          dx[i + j] += dy[o + j] * w.data[k];
        }
      });
      return dx;
    },
  ];
};
const maxPool = (side) => (x) => {
  const half = side / 2;
  const from = new Int32Array(x.length / 4).map((_, i) => {
    const at = Math.floor(i / half) * 2 * side + (i % half) * 2;
    return [at, at + 1, at + side, at + side + 1].reduce((a, b) => (x[b] > x[a] ? b : a));
  });
  return [
    Float64Array.from(from, (at) => x[at]),
    (dy) => {
      const dx = zeros(x.length);
      for (const [i, at] of from.entries()) dx[at] = dy[i];
      return dx;
    },
  ];
};

const plus = (a, b) => a.map((v, i) => v + b[i]);
const chain =
  (...layers) =>
  (x) => {
    const backs = [];
    const y = layers.reduce((h, layer) => {
      const [next, back] = layer(h);
      backs.push(back);
      return next;
    }, x);
    return [y, (dy) => backs.reduceRight((g, back) => back(g), dy)];
  };
const residual = (layer) => (x) => {
  const [y, back] = layer(x);
  return [plus(x, y), (dy) => plus(dy, back(dy))];
};
function standardize(row) {
  const mean = total(row) / row.length,
    scale = 1 / Math.sqrt(total(row.map((v) => (v - mean) ** 2)) / row.length + 1e-5);
  return [row.map((v) => (v - mean) * scale), scale];
}
const layerNorm = (gain, bias) => (x) => {
  const n = gain.data.length,
    normal = byRow(x, n, (row) => standardize(row)[0]);
  return [
    normal.map((v, i) => v * gain.data[i % n] + bias.data[i % n]),
    (dy) => {
      gain.grad = sumDim0(
        dy.map((g, i) => g * normal[i]),
        x.length / n,
        n,
      );
      bias.grad = sumDim0(dy, x.length / n, n);
      return byRow(dy, n, (row, at) => {
        const g = row.map((v, i) => v * gain.data[i]),
          mean = total(g) / n,
          along = total(g.map((v, i) => v * normal[at + i])) / n;
        const [, scale] = standardize(x.subarray(at, at + n));
        return g.map((v, i) => (v - mean - normal[at + i] * along) * scale);
      });
    },
  ];
};
/** Attention for one head of [length, size] matrices; `back` gives the gradients of all three. */
function attend(q, k, v, length, size) {
  const scale = 1 / Math.sqrt(size),
    p = softmax(
      matmul(q, transpose(k, length, size), length, size, length).map((s) => s * scale),
      length,
    );
  const times = (square, x) => matmul(square, x, length, length, size),
    flip = (square) => transpose(square, length, length);
  return [
    times(p, v),
    (dy) => {
      const ds = byRow(matmul(dy, transpose(v, length, size), length, size, length), length, (dp, at) => {
        const mean = total(dp.map((g, i) => g * p[at + i]));
        return dp.map((g, i) => p[at + i] * (g - mean) * scale);
      });
      return [times(ds, k), times(flip(ds), q), times(flip(p), dy)];
    },
  ];
}
const project = (w) => dense(w, { data: zeros(w.shape[1]) });
const selfAttention =
  ({ batch, length, heads }, ...weights) =>
  (x) => {
    const [width] = weights[0].shape,
      size = width / heads;
    const places = Array.from({ length: batch * heads }, (_, h) =>
      new Int32Array(length * size).map(
        (_, i) => (Math.floor(h / heads) * length + Math.floor(i / size)) * width + (h % heads) * size + (i % size),
      ),
    );
    const head = (values, h) => Float64Array.from(places[h], (at) => values[at]);
    function join(parts) {
      const out = zeros(x.length);
      for (const [h, part] of parts.entries()) for (const [i, at] of places[h].entries()) out[at] = part[i];
      return out;
    }
    const projected = weights.map((w) => project(w)(x));
    const results = places.map((_, h) => attend(...projected.map(([y]) => head(y, h)), length, size));
    return [
      join(results.map(([y]) => y)),
      (dy) => {
        const grads = results.map(([, back], h) => back(head(dy, h)));
        return projected.map(([, back], which) => back(join(grads.map((g) => g[which])))).reduce(plus);
      },
    ];
  };
const transformerLayer = ([g1, b1, q, k, v, o, g2, b2, w1, c1, w2, c2], sequences) =>
  chain(
    residual(chain(layerNorm(g1, b1), selfAttention(sequences, q, k, v), project(o))),
    residual(chain(layerNorm(g2, b2), dense(w1, c1), relu, dense(w2, c2))),
  );

// A loss maps (y, target) to [value, dy].
const mse = (y, t) => [
  total(y.map((v, i) => (v - t[i]) ** 2)) / y.length,
  y.map((v, i) => (2 * (v - t[i])) / y.length),
];
function crossEntropy(y, t) {
  const n = y.length / t.length,
    p = softmax(y, n);
  return [
    -total(t.map((label, row) => Math.log(p[row * n + label]))) / t.length,
    p.map((v, i) => (v - +(t[Math.floor(i / n)] === i % n)) / t.length),
  ];
}

const train =
  (lossFn, build) =>
  ([x, target, ...params], { lr }) => {
    const layers = build(...params),
      losses = [];
    for (const p of params) Object.assign(p, { m: zeros(p.data.length), v: zeros(p.data.length) });
    for (let step = 1; step <= CHECK_STEPS; step++) {
      const [y, back] = chain(...layers)(x.data);
      const [loss, dy] = lossFn(y, target.data);
      losses.push(loss);
      back(dy);
      for (const { data, grad, m, v } of params)
        grad.forEach((g, i) => {
          m[i] = 0.9 * m[i] + 0.1 * g;
          v[i] = 0.999 * v[i] + 0.001 * g * g;
          data[i] -= (lr * m[i]) / (1 - 0.9 ** step) / (Math.sqrt(v[i] / (1 - 0.999 ** step)) + 1e-8);
        });
    }
    return lossTrace(losses);
  };

const pickRows = ([x, index]) =>
  byRow(zeros(index.data.length * x.shape[1]), x.shape[1], (row, at) =>
    x.data.subarray(index.data[at / row.length] * row.length).subarray(0, row.length),
  );

const OPS = {
  ...NUMERICAL,
  matmul: ([a, b]) => matmul(a.data, b.data, ...a.shape, b.shape[1] ?? 1),
  add: ([a, b]) => a.data.map((v, i) => v + b.data[i]),
  addChain: ([a, b]) => a.data.map((v, i) => v + CHAIN * b.data[i]),
  exp: ([x]) => x.data.map(Math.exp),
  geluChain: ([x]) => x.data.map((v) => 0.5 * v * (1 + Math.tanh(0.7978845608 * (v + 0.044715 * v * v * v)))),
  gelu: ([x]) => x.data.map((v) => 0.5 * v * (1 + erf(v * Math.SQRT1_2))),
  sumAll: ([x]) => [total(x.data)],
  sumDim0: ([x]) => sumDim0(x.data, ...x.shape),
  sumDim1: ([x]) => matmul(x.data, zeros(x.shape[1]).fill(1), ...x.shape, 1),
  softmax: ([x]) => softmax(x.data, x.shape[1]),
  layerNorm: ([x, gain, bias]) => layerNorm(gain, bias)(x.data)[0],
  transpose: ([x]) => transpose(x.data, ...x.shape),
  conv2d: ([x, w]) => conv(x.data, w.data, x.shape[0], x.shape[1], w.shape[0], x.shape[2]),
  xor: train(mse, (w1, b1, w2, b2) => [dense(w1, b1), tanh, dense(w2, b2), sigmoid]),
  mlp: train(crossEntropy, (w1, b1, w2, b2) => [dense(w1, b1), relu, dense(w2, b2)]),
  cnn: train(crossEntropy, (k1, c1, k2, c2, w, b) => [
    convLayer(k1, c1, 28),
    relu,
    maxPool(28),
    convLayer(k2, c2, 14),
    relu,
    maxPool(14),
    dense(w, b),
  ]),
  transformer(inputs, spec) {
    const layer = (parameters) => transformerLayer(parameters, spec.sequences);
    return train(crossEntropy, (...p) => [layer(p), layer(p.slice(12)), dense(p[24], p[25])])(inputs, spec);
  },
  index: pickRows,
  embedding: pickRows,
  gather: ([x, index]) => index.data.map((column, i) => x.data[i - (i % x.shape[1]) + column]),
  scatter([x, index]) {
    const out = zeros(x.data.length),
      cols = x.shape[1];
    for (const [i, v] of x.data.entries()) out[index.data[Math.floor(i / cols)] * cols + (i % cols)] += v;
    return out;
  },
  cat: ([a, b]) =>
    byRow(zeros(2 * a.data.length), a.shape[1], (row, at) => {
      const part = at / row.length;
      return [a, b][part % 2].data.subarray((part >> 1) * row.length).subarray(0, row.length);
    }),
  cast: ([x]) => x.data.map(Math.trunc),
  sort: ([x]) => byRow(x.data, x.shape[1], (row) => row.toSorted().reverse()),
  batchNorm([x, gain, bias]) {
    const [, channels, height, width] = x.shape,
      channel = (i) => Math.floor(i / (height * width)) % channels;
    const [mean, square] = [zeros(channels), zeros(channels)],
      share = channels / x.data.length;
    for (const [i, v] of x.data.entries()) {
      mean[channel(i)] += v * share;
      square[channel(i)] += v * v * share;
    }
    const scale = gain.data.map((g, c) => g / Math.sqrt(square[c] - mean[c] ** 2 + 1e-5));
    return x.data.map((v, i) => (v - mean[channel(i)]) * scale[channel(i)] + bias.data[channel(i)]);
  },
  dropout: () => [1, 1 / 0.9],
  attention([q, k, v]) {
    const [length, size] = q.shape.slice(2);
    return byRow(
      q.data,
      length * size,
      (head, at) => attend(head, ...[k, v].map(({ data }) => data.subarray(at, at + head.length)), length, size)[0],
    );
  },
};

/** The answers take half a minute in all, so they are kept in `cacheDir` under a hash of the code that makes them. */
export async function referenceChecksum(spec, cacheDir) {
  const hash = createHash("sha256").update(JSON.stringify(spec));
  for (const source of ["cases.mjs", "checksum.mjs", "numerical.mjs", "reference.mjs"])
    hash.update(readFileSync(new URL(source, import.meta.url)));
  const file = join(cacheDir, `${hash.digest("hex").slice(0, 24)}.json`);
  try {
    return JSON.parse(readFileSync(file));
  } catch {
    margay = spec.isLarge ? await import("../dist/node/index.mjs") : undefined;
    const inputs = makeInputs(spec).map(({ shape, data }) => ({ shape, data: new Float64Array(data) }));
    const answer = checksum(OPS[spec.op](inputs, spec));
    mkdirSync(cacheDir, { recursive: true });
    writeFileSync(file, JSON.stringify(answer));
    return answer;
  }
}
