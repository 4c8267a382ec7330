// Sparse tensors and gradients, products of integers, and rows of a quantised table against the CPU.
import * as m from "margay";
import { agree, each, onCpu } from "./support.mjs";

const CLOSE = { rtol: 1e-4, atol: 1e-5 };
const ids = (...list) => m.tensor(list, { dtype: "int64", ...onCpu });

/** Checks a function as it is, and under `jit`. */
async function agreeBothWays(label, inputs, body, tolerances = CLOSE) {
  await agree(label, inputs, body, tolerances);
  await agree(`jit ${label}`, inputs, (...copies) => m.jit(body)(...copies), tolerances);
}

const tableOf = () => new m.nn.Embedding(50, 7, { sparse: true, paddingIdx: 3 });

export default {
  "an embedding's sparse gradient adds up, and is clipped"() {
    return agreeBothWays("gradient", [ids(7, 3, 7, 49, 0, 7), ids(49, 1)], (first, second) => {
      const table = tableOf();
      for (const rows of [first, second]) table.forward(rows).square().sum().backward();
      if (!table.weight.grad.isSparse) throw new Error("the gradient is dense");
      const before = table.weight.grad.toDense();
      return [before, m.nn.utils.clipGradNorm_([table.weight], 0.5), table.weight.grad.toDense()];
    });
  },

  "optimisers step on sparse gradients"() {
    const { SparseAdam, SGD, Adagrad } = m.Optim;
    const settings = [[SparseAdam], [SGD], [SGD, { momentum: 0.9 }], [Adagrad], [Adagrad, { weightDecay: 0.1 }]];
    return each(settings, ([Optimizer, options]) =>
      agreeBothWays(`${Optimizer.kind} ${JSON.stringify(options)}`, [ids(7, 3, 7, 49, 0, 7)], (rows) => {
        const table = tableOf();
        const optimizer = new Optimizer(table.parameters(), { lr: 0.1, ...options });
        for (let step = 0; step < 3; step++) {
          optimizer.zeroGrad();
          table
            .forward(rows.narrow(0, step, 4))
            .sub(1)
            .square()
            .sum()
            .backward();
          optimizer.step();
        }
        return table.weight.detach();
      }),
    );
  },

  "sparse.mm, with the gradients of both factors"() {
    m.manualSeed(2);
    // More entries than one invocation adds in order, and many at one place.
    return each([5, 3000], (entries) => {
      const inputs = [m.randint(0, 11, [2, entries], onCpu), m.randn([entries], onCpu), m.randn([13, 6], onCpu)];
      const body = (indices, ...floats) => {
        const [values, dense] = floats.map((each) => each.detach().requiresGrad_());
        const matrix = m.sparseCooTensor(indices, values, [11, 13]);
        const product = m.sparse.mm(matrix, dense);
        product.tanh().sum().backward();
        return [product, values.grad, dense.grad, matrix.t().mv(product.select(1, 0)).div(entries)].map((x) =>
          x.detach(),
        );
      };
      return agreeBothWays(`${entries} entries`, inputs, body, { rtol: 1e-3, atol: 1e-3 });
    });
  },

  "intMm is exact past the range of a float32"() {
    const matrix = (...shape) => m.randint(-128, 128, shape, onCpu).cast("int8");
    const [left, right] = [matrix(9, 1201), matrix(5, 1201)];
    for (const each of [left, right]) each.select(0, 0).fill_(-127);
    return agreeBothWays("intMm", [left, right], (a, b) => m.intMm(a, b.t()));
  },

  "rows of a q8_0 table are picked as blocks, and as floats"() {
    const inputs = [m.quantize(m.randn([9, 96], onCpu), "q8_0"), ids(8, 0, 3, 3, 1)];
    const body = (table, rows) =>
      [
        table.indexSelect(0, rows),
        table.at(rows),
        table.narrow(0, 1, 3).clone(),
        m.nn.functional.embedding(rows, table),
      ].map((picked) => picked.cast("float32"));
    return agreeBothWays("q8_0", inputs, body, { rtol: 0 });
  },
};
