// Ops that a program joins into one dispatch, and attention whose keys are split among workgroups.
import * as m from "margay";
import { agree, each, onCpu, refuses, same } from "./support.mjs";

const F = m.nn.functional;
const random = (...shape) => m.randn(shape, onCpu);
const CLOSE = { rtol: 1e-4, atol: 1e-4 };

/** Compares `jit(body)` on the two devices, and gives how many dispatches it takes. */
async function joined(label, inputs, body) {
  let dispatches = 0;
  const counted = (...copies) => {
    // The copy opens a submission, which takes a dispatch of its own.
    const before = copies[0].clone().device === "cpu" ? 0 : m.info().gpu.dispatches;
    const results = m.jit(body)(...copies);
    dispatches = m.info().gpu.dispatches - before;
    return results;
  };
  await agree(label, inputs, counted, CLOSE);
  return dispatches;
}

const norm = (x, weight) => F.rmsNorm(x, x.shape.slice(-1), weight);
const gated = (x, gain, gate, up) => F.silu(F.linear(norm(x, gain), gate)).mul(F.linear(norm(x, gain), up));

export default {
  async "a normalisation, two products and their gate are one dispatch"() {
    m.manualSeed(1);
    // biome-ignore format: a table
    await each([[1, 64, 96], [3, 37, 13], [8, 130, 6]], async ([rows, depth, columns]) => {
      const inputs = [random(rows, depth), random(depth), random(columns, depth).div(8), random(columns, depth).div(8)];
      same(await joined(`${rows} × ${depth} × ${columns}`, inputs, gated), 1);
    });
  },

  async "products of different dtypes share a dispatch"() {
    const weights = ["q4_0", "q8_0"].map((dtype, at) => m.quantize(random(20 + at, 64), dtype));
    const body = (x, ...all) =>
      all.map((weight) => F.linear(norm(x), x.device === "cpu" ? weight.cast("float32") : weight));
    same(await joined("mixed", [random(2, 1, 64), ...weights, random(8, 64).cast("float16")], body), 1);
  },

  async "a product takes a centred normalisation, a bias, and a chain with several results"() {
    const inputs = [random(5, 37).add(100), random(37), random(37), random(37, 10), random(10), random(10, 5)];
    const body = (x, gain, shift, weight, bias, other) => {
      const sum = F.linear(F.layerNorm(x, [37], gain, shift), weight.t(), bias)
        .div(8)
        .add(other.t());
      return [sum, sum.gt(0.123), sum.tanh().mul(bias)];
    };
    await joined("chain", inputs, body);
  },

  async "a large product or a convolution runs the chain after it"() {
    const [half, matrices] = [(x) => x.half(), [random(2, 21, 24), random(24, 36), random(2, 21, 36)]];
    const residual = (x, weight, other) => x.matmul(weight).relu().add(other);
    const convolution = (options) => (x, weight, gain) => F.conv2d(x, weight, undefined, options).mul(gain).sigmoid();
    const cases = {
      "in fours": [matrices, residual],
      "an odd width": [[random(17, 9), random(9, 15), random(15)], residual],
      "in place": [matrices, (x, weight, other) => other.sub_(x.matmul(weight))],
      "a column": [[random(20, 9), random(9)], (x, vector) => x.matmul(vector).exp().gt(1.1)],
      halves: [matrices.map((x) => half(x.round())), (x, weight, other) => x.matmul(weight).mul(other)],
      "images of 16 positions": [[random(3, 2, 6, 6), random(12, 2, 3, 3), random(12, 1, 1)], convolution()],
      "images of 15 positions": [[random(3, 2, 7, 5), random(12, 2, 3, 3), random(12, 1, 1)], convolution()],
      depthwise: [[random(2, 3, 7, 6), random(3, 1, 3, 3), random(3, 1, 1)], convolution({ groups: 3 })],
    };
    await each(Object.entries(cases), async ([label, [inputs, body]]) =>
      same([label, await joined(label, inputs, body)], [label, 1]),
    );
    // Its sum is in parts, so the chain comes after their total.
    await joined("long", [random(9, 9000).div(100), random(9000, 16), random(16)], residual);
  },

  async "what is still needed, or is overwritten, keeps its order"() {
    const bodies = {
      "a kept normalisation": (x, a) => ((rows) => [rows, rows.matmul(a)])(norm(x)),
      "a kept product": (x, a) => ((product) => [product, product.add(x)])(x.matmul(a)),
      "a sum into the factor": (x, a) => x.add_(x.matmul(a)),
      "a sum into the normalised rows": (x, a) => x.add_(norm(x).matmul(a)),
      "a product of a product": (x, a, b) => x.matmul(a).matmul(b),
      "a gate that is turned": (x, a, b) => ((gate) => x.matmul(b).mul(gate.view([16, 4]).t()))(x.matmul(a)),
      "a write between products": (x, a, b) => [x.matmul(a), a.narrow(0, 0, 4).add_(x.matmul(b)), x.matmul(a)],
    };
    await each(Object.entries(bodies), ([label, body]) =>
      joined(label, [random(4, 16), random(16, 16), random(16, 16)], body),
    );
  },

  async "a rotation goes straight into a slice, and a bad index spoils only that tensor"() {
    const body = (store, x, cos, sin, index) => {
      const other = F.rotaryEmbedding(x, sin, cos, true);
      return [store.indexCopy_(2, index, F.rotaryEmbedding(x, cos, sin)), other];
    };
    const inputs = [
      random(2, 3, 5, 6),
      random(2, 3, 1, 6),
      random(3),
      random(3),
      m.tensor([3], { dtype: "int32", ...onCpu }),
    ];
    same(await joined("slice", inputs, body), 1);
    const [store, other] = m.jit(body)(...inputs.with(4, inputs[4].add(2)).map((each) => each.to("webgpu")));
    await other.data();
    await refuses(() => store.data(), m.IndexError, /indexCopy.*index 5 is out of range/);
  },

  async "a few queries share many keys among workgroups"() {
    const hidden = m.ones([3, 1001], { dtype: "bool", ...onCpu });
    hidden.narrow(1, 0, 600).fill_(false);
    hidden.select(0, 1).fill_(false);
    const cases = {
      decoding: [1, () => ({ enableGqa: true })],
      "parts and a query that see no key": [3, (attnMask) => ({ attnMask, enableGqa: true })],
      "causal, with dropout": [3, () => ({ isCausal: true, causalOffset: 500, dropoutP: 0.2, enableGqa: true })],
    };
    await each(Object.entries(cases), ([label, [queries, options]]) => {
      const inputs = [random(4, queries, 10).requiresGrad_(), random(2, 1001, 10), random(2, 1001, 7), hidden];
      const body = (query, key, value, mask) => {
        const result = F.scaledDotProductAttention(query, key, value, options(mask));
        result.square().sum().backward();
        return [result.detach(), query.grad];
      };
      return agree(label, inputs, body, { rtol: 1e-4, atol: 1e-5 });
    });
  },
};
