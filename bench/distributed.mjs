// A data-parallel training step on two ranks against the same global batch on one, and what the collectives cost.
// It launches two workers; under `mpirun -n 2` it measures MPI instead. Each rank has one thread.
import { parseArgs } from "node:util";
import { DataParallel, launch, world } from "../dist/node/distributed.mjs";
import * as m from "../dist/node/index.mjs";
import { median, table } from "./table.mjs";

const { values: args } = parseArgs({ options: { rounds: { type: "string", default: "5" } } });
const { Conv2d, Flatten, Linear, MaxPool2d, ReLU, Sequential } = m.nn;

const MODELS = {
  "MNIST CNN": {
    input: [256, 1, 28, 28],
    steps: 25,
    layers: () => [
      ...[new Conv2d(1, 8, 5), new MaxPool2d(2), new ReLU(), new Conv2d(8, 24, 5), new MaxPool2d(2), new ReLU()],
      ...[new Flatten(), new Linear(384, 96), new ReLU(), new Linear(96, 10)],
    ],
  },
  "MLP 784-1024-1024-10": {
    input: [512, 784],
    steps: 4,
    layers: () => [new Linear(784, 1024), new ReLU(), new Linear(1024, 1024), new ReLU(), new Linear(1024, 10)],
  },
};

function timed(body) {
  const start = performance.now();
  m.tidy(body);
  return performance.now() - start;
}

/** A model, and a function that trains it for one step and gives the time of each phase. */
function trainer({ input, layers }, isParallel) {
  m.manualSeed(0);
  const model = new Sequential(...layers());
  const optimizer = new m.SGD(model.parameters(), { lr: 0.01, momentum: 0.9 });
  const parallel = isParallel ? new DataParallel(model) : undefined;
  const [x, y] = [m.randn(input), m.randint(0, 10, [input[0]])].map((batch) => parallel?.split(batch) ?? batch);
  const step = () => {
    optimizer.zeroGrad();
    const compute = timed(() => m.nn.functional.crossEntropy(model.forward(x), y).backward());
    const wait = timed(() => parallel?.group.barrier());
    const average = timed(() => parallel?.averageGradients());
    const update = timed(() => optimizer.step());
    return { compute, wait, average, update, total: compute + wait + average + update };
  };
  return { model, step };
}

const ms = (value) => `${Number(value.toPrecision(3))} ms`;

/** The two runs take turns, because a shared machine's speed drifts. */
function trainingRow(name, spec) {
  const [one, two] = [trainer(spec, false), trainer(spec, true)];
  const turn = ({ step }, takesPart) => {
    world().barrier();
    return takesPart ? Array.from({ length: spec.steps }, step) : [];
  };
  const turns = () => [turn(one, world().rank === 0), turn(two, true)];
  for (let round = 0; round < 2; round++) turns();
  // Compared now, as hundreds of steps amplify the rounding of sums in another order.
  const agrees = (parameter, at) => parameter.allclose(two.model.parameters()[at], 1e-3, 1e-3);
  if (world().rank === 0 && !one.model.parameters().every(agrees)) throw new Error(`${name}: the two runs differ`);
  const rounds = Array.from({ length: Number(args.rounds) }, turns);
  if (world().rank !== 0) return [];
  const middle = (steps, phase) => median(steps.map((times) => times[phase]));
  const [alone, spread] = [0, 1].map((run) => rounds.flatMap((round) => round[run]));
  const gain = median(rounds.map(([a, b]) => middle(a, "total") / middle(b, "total")));
  const bytes = one.model.parameters().reduce((sum, { numel }) => sum + 4 * numel, 0);
  return [
    `${name}, batch ${spec.input[0]}`,
    ...[alone, spread].map((steps) => ms(middle(steps, "total"))),
    `${gain.toFixed(2)}x`,
    ...["compute", "wait", "average", "update"].map((phase) => ms(middle(spread, phase))),
    String(bytes),
  ];
}

function messageRow(bytes, calls) {
  const data = m.ones([bytes / 4]);
  const call = () => timed(() => void world().allReduce(data));
  return [`${bytes} bytes`, ms(median(Array.from({ length: calls }, call)))];
}

/** `split` moves nothing, so its time is that of hashing a tensor and comparing the hashes. */
function comparisonRow(bytes, calls) {
  const [data, parallel] = [m.ones([bytes / 4]), new DataParallel(new ReLU())];
  const call = () => timed(() => void parallel.split(data));
  return [`${bytes} bytes`, ms(median(Array.from({ length: calls }, call)))];
}

if (world().transport === "none") {
  await launch(import.meta.url, { ranks: 2, threads: 1, args: process.argv.slice(2) });
} else {
  m.setNumThreads(1);
  const { rank, size, transport } = world();
  const training = Object.entries(MODELS).map(([name, spec]) => trainingRow(name, spec));
  const messages = [messageRow(4, 5000), messageRow(2 ** 18, 200), messageRow(2 ** 24, 15)];
  const comparisons = [comparisonRow(4, 5000), comparisonRow(2 ** 23, 500)];
  const head = ["a training step", "one rank", `${size} ranks (${transport})`, "speed-up"];
  if (rank === 0) {
    console.log(
      table([...head, "its compute", "waiting", "averaging", "update", "gradient bytes"], training).join("\n"),
    );
    console.log(table(["allReduce of", "time"], messages).join("\n"));
    console.log(table(["comparing replicas of", "time"], comparisons).join("\n"));
  }
}
