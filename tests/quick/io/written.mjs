// One small file of each kind that margay writes. `node written.mjs FOLDER` writes them, for a new `files/margay-N`.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import * as m from "margay";

const { nn, LRScheduler } = m;

const OPTIMIZERS = {
  sgd: (params) => new m.SGD(params, { lr: 0.25, momentum: 0.5 }),
  adamw: (params) =>
    new m.AdamW([{ params: params.slice(0, 1), lr: 0.125 }, { params: params.slice(1) }], { amsgrad: true }),
  rmsprop: (params) => new m.Optim.RMSprop(params, { momentum: 0.5, centered: true }),
};

/** By optimiser: a model whose weights are all `weight`, the optimiser and a schedule. */
export function makeRuns(weight) {
  const runs = Object.entries(OPTIMIZERS).map(([name, make]) => {
    const model = new nn.Sequential([new nn.Linear(2, 1), new nn.BatchNorm1d(1)]);
    m.noGrad(() => model.parameters().map((parameter) => parameter.fill_(weight)));
    const optimizer = make(model.parameters());
    const stages = [new LRScheduler.ExponentialLR(optimizer, 0.5), new LRScheduler.StepLR(optimizer, 1, 0.25)];
    return [name, { model, optimizer, scheduler: new LRScheduler.SequentialLR(optimizer, stages, [3]) }];
  });
  return Object.fromEntries(runs);
}

/** The loss is half the sum of the squared weights. */
export function train(runs, steps) {
  for (const { model, optimizer, scheduler } of Object.values(runs)) {
    for (let step = 0; step < steps; step++) {
      optimizer.zeroGrad();
      model.forward(m.tensor([1, 2, 3, 5], { shape: [2, 2] }));
      for (const parameter of model.parameters()) parameter.square().sum().div(2).backward();
      optimizer.step();
      scheduler.step();
    }
  }
  return runs;
}

/** By name: a dtype and its values. The first three are NumPy's. */
export const TENSORS = {
  matrix: [
    "float32",
    [
      [1.5, -0],
      [NaN, -Infinity],
    ],
  ],
  wide: ["uint64", 2n ** 64n - 1n],
  mask: ["bool", [1, 0, 1]],
  half: ["bfloat16", [0.5, -3]],
  packed: ["int4", [1, -2, 7]],
  blocks: ["q8_0", Array.from({ length: 32 }, (_, at) => 127 - 8 * at)],
};
export const PLAIN = { numbers: [0.1, -0, NaN, Infinity, 2n ** 70n], other: [null, undefined, true, "é", {}] };

const made = ([dtype, values]) =>
  dtype === "q8_0" ? m.quantize(m.tensor(values), dtype) : m.tensor(values, { dtype });

export function writeAll(folder, runs = train(makeRuns(1), 2)) {
  const at = (name) => join(folder, name);
  const entries = Object.entries(TENSORS).map(([name, tensor]) => [name, made(tensor)]);
  const [tensors, standard] = [entries, entries.slice(0, 3)].map(Object.fromEntries);
  mkdirSync(folder, { recursive: true });
  m.manualSeed(7);
  m.rand([1]);
  m.save({ runs, rng: m.getRngState(), ...PLAIN }, at("checkpoint.safetensors"));
  m.save(tensors, at("tensors.safetensors"), { metadata: { note: "é" } });
  m.save({ tensors, ...PLAIN }, at("sharded.index.json"), { maxShardBytes: 40 });
  const tied = new nn.Sequential(nn.Embedding.fromPretrained(tensors.matrix), new nn.Linear(2, 2, false));
  tied[1].weight = tied[0].weight;
  m.save(tied, at("tied.safetensors"));
  m.save(tensors.matrix, at("matrix.npy"));
  m.save(standard, at("stored.npz"));
  m.save(standard, at("deflated.npz"), { compress: true });
  writeFileSync(at("tensors.json"), JSON.stringify(tensors));
  for (const name of ["matrix", "packed", "blocks"]) writeFileSync(at(`${name}.bin`), tensors[name].serialize());
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeAll(process.argv[2]);
