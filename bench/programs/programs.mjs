// Whole programs, each written as a user would write it in margay and, where that is short, as a plain loop.
//
// `size` is 1 for a usual input and 10 for ten times the work. `margay` gets the inputs as tensors and `plain` as
// Float32Arrays, and each gives the function that is timed. `finish` reads margay's result, as `data()` does otherwise.

const floats = (...shape) => ({ shape, scale: 1 });
const ids = (count, classes) => ({ shape: [count], classes });

const SEPIA = [0.393, 0.349, 0.272, 0.769, 0.686, 0.534, 0.189, 0.168, 0.131];
const frameOf = (size, bytes) => ({ width: 640, height: 480 * size, data: Uint8ClampedArray.from(bytes) });

/** `rows` of `a` times `b`, which is `width` wide. */
function product(a, b, rows, width) {
  const [depth, c] = [a.length / rows, new Float32Array(rows * width)];
  for (let i = 0; i < rows; i++)
    for (let k = 0; k < depth; k++) {
      const factor = a[i * depth + k];
      for (let j = 0; j < width; j++) c[i * width + j] += factor * b[k * width + j];
    }
  return c;
}

/** A training step's gradients for a model with seeded weights. The result is the model's output. */
function trainingStep(m, make, x, outputOf = (y) => y) {
  m.manualSeed(0);
  const model = make().to(x.dtype);
  return () => {
    model.zeroGrad();
    const output = outputOf(model.forward(x));
    output.sin().mean().backward();
    return output.detach();
  };
}

export const PROGRAMS = {
  // From pixels to pixels, with a task for each frame.
  frameFilter: {
    yields: true,
    inputs: (size) => [ids(640 * 480 * 4 * size, 256)],
    margay(m, [bytes], size) {
      const [frame, sepia] = [frameOf(size, bytes.cast("uint8").value), m.tensor(SEPIA, { shape: [3, 3] })];
      return () =>
        m.fromImage(frame).at("..., :3").float().div(255).matmul(sepia).sub(0.5).mul(1.2).add(0.5).clamp(0, 1);
    },
    finish: async (m, image) => (await m.toImageData(image)).data,
    plain([bytes], size) {
      const { data } = frameOf(size, bytes);
      return () => {
        const out = new Uint8ClampedArray(data.length);
        for (let at = 0; at < data.length; at += 4) {
          const [r, g, b] = [data[at], data[at + 1], data[at + 2]];
          for (let c = 0; c < 3; c++)
            out[at + c] = (r * SEPIA[c] + g * SEPIA[3 + c] + b * SEPIA[6 + c] - 127.5) * 1.2 + 127.5;
          out[at + 3] = 255;
        }
        return out;
      };
    },
  },

  // The ten best scores of one query.
  vectorSearch: {
    inputs: (size) => [floats(10_000 * size, 384), floats(384)],
    margay:
      (_, [table, query]) =>
      () =>
        table.mv(query).topk(10).values,
    plain:
      ([table, query]) =>
      () => {
        const best = new Float32Array(10).fill(-Infinity);
        for (let start = 0; start < table.length; start += 384) {
          let score = 0;
          for (let k = 0; k < 384; k++) score += table[start + k] * query[k];
          for (let at = 9; at >= 0 && score > best[at]; at--) [best[at + 1], best[at]] = [best[at], score];
        }
        return best;
      },
  },

  // Two graph convolutions, with ten edges for each node.
  graphNetwork: {
    inputs(size) {
      const [nodes, edges] = [5000 * size, 50_000 * size];
      return [ids(edges, nodes), ids(edges, nodes), floats(edges), floats(nodes, 32), floats(32, 32), floats(32, 8)];
    },
    margay(m, [rows, columns, weights, x, first, second]) {
      const graph = m.sparseCooTensor(m.stack([rows, columns]), weights, [x.length, x.length]);
      return () => m.sparse.mm(graph, m.sparse.mm(graph, x.mm(first)).relu().mm(second));
    },
    plain([rows, columns, weights, x, first, second]) {
      const nodes = x.length / 32;
      function spread(h, width) {
        const sums = new Float32Array(h.length);
        for (let edge = 0; edge < weights.length; edge++) {
          const [to, from, weight] = [rows[edge] * width, columns[edge] * width, weights[edge]];
          for (let k = 0; k < width; k++) sums[to + k] += weight * h[from + k];
        }
        return sums;
      }
      return () => {
        const hidden = spread(product(x, first, nodes, 32), 32);
        for (let at = 0; at < hidden.length; at++) hidden[at] = Math.max(hidden[at], 0);
        return spread(product(hidden, second, nodes, 8), 8);
      };
    },
  },

  // One round, for 32 centres in 16 dims.
  kMeans: {
    inputs: (size) => [floats(10_000 * size, 16), floats(32, 16)],
    margay:
      (m, [points, centres]) =>
      () => {
        const nearest = m.cdist(points, centres).argmin(1);
        const counts = m.bincount(nearest, { minlength: 32 }).clamp(1).unsqueeze(1);
        return m.zerosLike(centres).indexAdd_(0, nearest, points).div(counts);
      },
    plain:
      ([points, centres]) =>
      () => {
        const [sums, counts] = [new Float32Array(centres.length), new Int32Array(32)];
        for (let start = 0; start < points.length; start += 16) {
          let [nearest, least] = [0, Infinity];
          for (let centre = 0; centre < 32; centre++) {
            let distance = 0;
            for (let k = 0; k < 16; k++) distance += (points[start + k] - centres[16 * centre + k]) ** 2;
            if (distance < least) [nearest, least] = [centre, distance];
          }
          counts[nearest]++;
          for (let k = 0; k < 16; k++) sums[16 * nearest + k] += points[start + k];
        }
        return sums.map((sum, at) => sum / Math.max(counts[at >> 4], 1));
      },
  },

  manhattan: {
    inputs: (size) => [floats(100 * size, 128), floats(500, 128)],
    margay:
      (m, [a, b]) =>
      () =>
        m.cdist(a, b, 1),
    plain:
      ([a, b]) =>
      () => {
        const distances = new Float32Array((a.length / 128) * 500);
        for (let at = 0; at < distances.length; at++) {
          let sum = 0;
          for (let k = 0, i = ((at / 500) | 0) * 128, j = (at % 500) * 128; k < 128; k++)
            sum += Math.abs(a[i + k] - b[j + k]);
          distances[at] = sum;
        }
        return distances;
      },
  },

  // The largest message that each node gets, in each of 16 features.
  scatterMax: {
    inputs: (size) => [floats(2000 * size, 16), ids(20_000 * size, 2000 * size), floats(20_000 * size, 16)],
    margay:
      (_, [nodes, index, messages]) =>
      () =>
        nodes.scatterReduce(0, index.unsqueeze(1).expand(messages.shape), messages, "amax"),
    plain:
      ([nodes, index, messages]) =>
      () => {
        const largest = nodes.slice();
        for (let edge = 0; edge < index.length; edge++)
          for (let k = 0, to = 16 * index[edge]; k < 16; k++)
            if (messages[16 * edge + k] > largest[to + k]) largest[to + k] = messages[16 * edge + k];
        return largest;
      },
  },

  // SGD on 1,024 rows of a table. The result is the rows before the step.
  sparseEmbedding: {
    inputs: (size) => [floats(100_000 * size, 64), ids(1024, 100_000 * size)],
    margay(m, [weights, index]) {
      const table = m.nn.Embedding.fromPretrained(weights, { freeze: false, sparse: true });
      const optimizer = new m.SGD(table.parameters(), { lr: 1e-7 });
      return () => {
        optimizer.zeroGrad();
        const rows = table.forward(index);
        rows.square().sum().backward();
        optimizer.step();
        return rows.detach();
      };
    },
    plain:
      ([weights, index]) =>
      () => {
        const rows = new Float32Array(64 * index.length);
        for (let at = 0; at < index.length; at++)
          for (let k = 0, from = 64 * index[at]; k < 64; k++) rows[64 * at + k] = weights[from + k];
        for (let at = 0; at < index.length; at++)
          for (let k = 0, to = 64 * index[at]; k < 64; k++) weights[to + k] -= 2e-7 * rows[64 * at + k];
        return rows;
      },
  },

  // The gradient of a loss that is written as a loop over rows.
  rowLoop: {
    inputs: (size) => [floats(500 * size, 256)],
    margay: (m, [x]) => {
      x.requiresGrad_();
      return () =>
        m.autograd.grad(
          [...x].reduce((total, row) => total.add(row.square().sum()), m.zeros([], x.dtype)),
          x,
        )[0];
    },
  },

  lstmStep: {
    inputs: (size) => [floats(size === 1 ? 64 : 160, size === 1 ? 32 : 128, 128)],
    margay: (m, [x]) =>
      trainingStep(
        m,
        () => new m.nn.LSTM(128, 256),
        x,
        ([output]) => output,
      ),
  },

  // On 512 or 1,620 tokens. Dropout costs the same at any rate, and at this one the result can be checked.
  encoderStep: {
    inputs: (size) => [floats(Math.round(512 * Math.sqrt(size)), 1, 64)],
    margay: (m, [x]) => trainingStep(m, () => new m.nn.TransformerEncoderLayer(64, 4, 128, 1e-7), x),
  },
};

/** Lets the host's other tasks run, without a timer's delay. */
export function nextTask() {
  if (typeof setImmediate === "function") return new Promise(setImmediate);
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((done) => Object.assign(port1, { onmessage: done }));
}
