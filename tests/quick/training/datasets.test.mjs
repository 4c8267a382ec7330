// Datasets, samplers, prefetching, and a loader that resumes.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const { DataLoader } = m;
const range = (length) => Array.from({ length }, (_, at) => at);
const valuesOf = (loader) => Array.from(loader, (batch) => batch.val());
const seeded = (seed = 1) => new m.Generator().manualSeed(seed);
const sorted = (items) => [...items].sort((a, b) => a - b);
const tick = () => new Promise((resolve) => setImmediate(resolve));

async function collect(loader, most = Infinity) {
  const batches = [];
  for await (const batch of loader) if (batches.push(batch.val()) === most) break;
  return batches;
}

test("arrays, iterables and async iterables of samples are batched", async () => {
  const wanted = [[0, 1], [2, 3], [4]];
  for (const source of [range(5), Float32Array.from(range(5)), new Set(range(5)), range(5).values()])
    assert.deepEqual(valuesOf(new DataLoader(source, { batchSize: 2 })), wanted);
  const stream = {
    async *[Symbol.asyncIterator]() {
      yield* range(5);
    },
  };
  const loader = new DataLoader(stream, { batchSize: 2 });
  assert.deepEqual([await collect(loader), await collect(loader)], [wanted, wanted]);
  assert.equal((await collect(new DataLoader(stream, { batchSize: 2, dropLast: true }))).length, 2);
  assertRefuses(() => [...loader], m.ValueError, /for await/);
  assertRefuses(() => loader.length, m.ValueError, /dataset has no length/);

  const [[x, label]] = new DataLoader(
    range(3).map((at) => [m.full([2], at), BigInt(at)]),
    { batchSize: 3 },
  );
  assert.deepEqual([x.shape, label.dtype], [[3, 2], "int64"]);
  const collateFn = (samples) => m.nn.utils.rnn.padSequence(samples, true);
  assert.deepEqual(valuesOf(new DataLoader([m.ones([1]), m.ones([2])], { batchSize: 2, collateFn })), [
    [
      [1, 0],
      [1, 1],
    ],
  ]);
  const once = new DataLoader(range(2).values());
  assert.equal([...once].length, 2);
  assertRefuses(() => [...once], m.ValueError, /gives one pass/);
});

test("views of datasets give the same samples, one by one and in batches", () => {
  const whole = new m.TensorDataset(m.arange(6), m.arange(6).neg());
  const subset = new m.Subset(new m.Subset(whole, m.arange(1, 6)), [4, 0, 2]);
  assert.deepEqual(
    subset.get(-1).map((value) => value.item()),
    [3, -3],
  );
  assert.deepEqual(
    Array.from(new DataLoader(subset, { batchSize: 2 }), ([x]) => x.val()),
    [[5, 1], [3]],
  );
  class Doubled extends m.TensorDataset {
    get(index) {
      return super.get(index)[0].mul(2);
    }
  }
  assert.deepEqual(valuesOf(new DataLoader(new m.Subset(new Doubled(m.arange(3)), [2, 1]), { batchSize: 2 })), [
    [4, 2],
  ]);
  const joined = new m.ConcatDataset([[1, 2], [], { length: 1, get: () => 3 }, new m.Subset([9, 4], [1])]);
  assert.deepEqual(
    [valuesOf(new DataLoader(joined, { batchSize: 4 })), joined.cumulativeSizes],
    [[[1, 2, 3, 4]], [2, 2, 3, 4]],
  );
});

test("randomSplit deals every sample once, in PyTorch's sizes, and a generator leaves the default stream alone", () => {
  const before = m.getRngState().val();
  for (const [lengths, sizes] of [
    [
      [0.3, 0.3, 0.4],
      [4, 3, 4],
    ],
    [
      [0.5, 0.5],
      [6, 5],
    ],
    [
      [9, 0, 2],
      [9, 0, 2],
    ],
  ]) {
    const parts = m.randomSplit(m.arange(11), lengths, { generator: seeded() });
    assert.deepEqual(
      parts.map(({ length }) => length),
      sizes,
    );
    assert.deepEqual(sorted(parts.flatMap(({ indices }) => indices)), range(11));
  }
  const shuffled = () => valuesOf(new DataLoader(m.arange(9), { shuffle: true, generator: seeded() }));
  assert.deepEqual(shuffled(), shuffled());
  assert.deepEqual(m.getRngState().val(), before);
});

/** Pearson's test of counts against shares, at a level that chance passes once in a thousand for 5 degrees of freedom. */
function assertShares(draws, shares) {
  const statistic = shares.reduce((sum, share, value) => {
    const count = draws.filter((draw) => draw === value).length;
    return (
      sum + (share === 0 ? (count === 0 ? 0 : Infinity) : (count - share * draws.length) ** 2 / (share * draws.length))
    );
  }, 0);
  assert.ok(statistic < 20.5, `chi-squared is ${statistic}`);
}

test("samplers draw from their distributions", () => {
  const [generator, even] = [seeded(), Array(6).fill(1 / 6)];
  const passes = (sampler) => range(1500).map(() => [...sampler]);
  assertShares([...new m.RandomSampler(range(6), true, 6000, generator)], even);
  assertShares([...new m.WeightedRandomSampler([1, 0, 3, 4, 2], 6000, { generator })], [0.1, 0, 0.3, 0.4, 0.2]);
  const pairs = passes(new m.WeightedRandomSampler(m.tensor([1, 1, 2]), 2, false, generator));
  assert.ok(pairs.every(([a, b]) => a !== b));
  assertShares(
    pairs.map(([first]) => first),
    [1 / 4, 1 / 4, 1 / 2],
  );
  assertShares(
    pairs.map(([, second]) => second),
    [1 / 3, 1 / 3, 1 / 3],
  );
  // Each of the six orders of three is equally likely.
  const orderOf = ([a, b, c]) => 2 * a + Number(b > c);
  assertShares(passes(new m.RandomSampler({ length: 3 }, { generator })).map(orderOf), even);
  assertShares(
    passes(new m.SubsetRandomSampler([7, 8, 9], generator)).map((pass) => orderOf(pass.map((at) => at - 7))),
    even,
  );
  assertShares(
    range(1500).map(() => orderOf(m.randomSplit(range(3), [1, 1, 1], generator).map((part) => part.get(0)))),
    even,
  );
  const long = [...new m.RandomSampler(range(3), { numSamples: 7, generator })];
  assert.deepEqual([long.length, sorted(long.slice(0, 3)), sorted(long.slice(3, 6))], [7, range(3), range(3)]);
});

test("a distributed sampler gives each rank an equal share, and each epoch an order of its own", async () => {
  const shares = (length, options, epoch = 0) =>
    range(3).map((rank) => {
      const sampler = new m.DistributedSampler(range(length), 3, rank, options);
      sampler.setEpoch(epoch);
      return [...sampler];
    });
  assert.deepEqual(shares(7, { shuffle: false }), [
    [0, 3, 6],
    [1, 4, 0],
    [2, 5, 1],
  ]);
  assert.deepEqual(shares(7, { shuffle: false, dropLast: true }), [
    [0, 3],
    [1, 4],
    [2, 5],
  ]);
  assert.deepEqual(shares(1, {}), [[0], [0], [0]]);
  assert.deepEqual(sorted(shares(12, {}, 1).flat()), range(12));
  assert.notDeepEqual(shares(12, {}, 1), shares(12, {}, 2));
  assertShares(
    range(600).map((epoch) => shares(6, {}, epoch)[1][0]),
    Array(6).fill(1 / 6),
  );
  assertRefuses(() => new m.DistributedSampler(range(3)), m.ValueError, /needs numReplicas/);
  await import("margay/distributed");
  assert.deepEqual([...new m.DistributedSampler(range(3), { shuffle: false })], range(3));
});

test("an async dataset loads ahead in order, and an error waits for its batch", async () => {
  for (const [prefetchFactor, wanted] of [
    [undefined, 6],
    [0, 2],
    [1, 4],
  ]) {
    let asked = 0;
    const get = async (at) => {
      asked++;
      if (at % 2 === 0) await tick();
      return at === 5 ? Promise.reject(new Error("lost")) : at;
    };
    const [loader, seen] = [new DataLoader({ length: 20, get }, { batchSize: 2, prefetchFactor }), []];
    await assert.rejects(async () => {
      for await (const batch of loader) if (seen.push(batch.val()) === 1) assert.equal(asked, wanted);
    }, /lost/);
    assert.deepEqual(seen, [
      [0, 1],
      [2, 3],
    ]);
    assert.equal((await collect(loader, 1)).length, 1);
  }
  let isClosed = false;
  async function* endless() {
    try {
      for (let at = 0; ; at++) yield at;
    } finally {
      isClosed = true;
    }
  }
  assert.deepEqual(await collect(new DataLoader(endless()), 2), [[0], [1]]);
  await tick();
  assert.ok(isClosed);
});

const noisy = { length: 11, get: (at) => m.rand([]).add(at) };
const LOADERS = {
  "in order": () => new DataLoader(m.arange(11), { batchSize: 3 }),
  shuffled: () => new DataLoader(m.arange(11), { batchSize: 2, shuffle: true, dropLast: true }),
  "with random samples": () => new DataLoader(noisy, { batchSize: 3, shuffle: true, generator: seeded() }),
  prefetched: () => new DataLoader({ length: 11, get: async (at) => at }, { batchSize: 3, shuffle: true }),
  weighted: () =>
    new DataLoader(range(4), { batchSize: 2, sampler: new m.WeightedRandomSampler([1, 2, 3, 4], 9, true, seeded()) }),
  "with a batch sampler": () =>
    new DataLoader(range(11), {
      batchSampler: new m.BatchSampler(new m.RandomSampler(range(11), { generator: seeded() }), 3),
    }),
  "with uneven batches": () => new DataLoader(range(6), { batchSampler: [[5], [0, 1, 2], [3, 4], [1]] }),
  "with a sampler of no length": () =>
    new DataLoader(range(7), { batchSize: 2, sampler: new Set([6, 5, 4, 3, 2, 1, 0]) }),
  distributed: () => new DataLoader(range(15), { batchSize: 2, sampler: new m.DistributedSampler(range(15), 2, 1) }),
  iterable: () => new DataLoader(new Set(range(11)), { batchSize: 3 }),
  "async iterable": () =>
    new DataLoader({ [Symbol.asyncIterator]: () => ReadableStream.from(range(11)).values() }, { batchSize: 3 }),
};

for (const [name, make] of Object.entries(LOADERS)) {
  test(`a loader that is ${name} resumes from any batch`, async () => {
    const train = async (loader, firstEpoch, onBatch) => {
      const batches = [];
      for (let epoch = firstEpoch; epoch < 3; epoch++) {
        loader.sampler?.setEpoch?.(epoch);
        for await (const batch of loader) {
          batches.push(batch.add(m.rand([])).val());
          onBatch?.(epoch);
        }
      }
      return batches;
    };
    m.manualSeed(5);
    const [loader, files] = [make(), []];
    const whole = await train(loader, 0, (epoch) =>
      files.push([m.save({ loader, rng: m.getRngState(), epoch }), JSON.stringify(loader.stateDict())]),
    );
    assert.equal(loader.stateDict().pass, undefined);
    for (const [at, [file, text]] of files.entries()) {
      const [saved, resumed] = [m.load(file), make()];
      resumed.loadStateDict(at % 2 === 0 ? saved.loader : JSON.parse(text));
      m.setRngState(saved.rng);
      assert.deepEqual(await train(resumed, saved.epoch), whole.slice(at + 1));
    }
  });
}

test("a loop that broke off is saved where it stopped, and starts afresh unless that is loaded", () => {
  const loader = new DataLoader(m.arange(3));
  const [first] = loader;
  const state = loader.stateDict();
  assert.deepEqual([first.val(), valuesOf(loader)], [[0], [[0], [1], [2]]]);
  loader.loadStateDict(state);
  assert.deepEqual([valuesOf(loader), valuesOf(loader).length], [[[1], [2]], 3]);
  assertRefuses(
    () => new DataLoader(m.arange(4)).loadStateDict(state),
    m.ValueError,
    /3 samples in batches of 1, but this loader has 4/,
  );
  assertRefuses(
    () => new DataLoader(m.arange(3), { generator: seeded() }).loadStateDict(state),
    m.ValueError,
    /without a generator/,
  );
});

test("bad arguments are named", () => {
  const three = range(3);
  for (const [action, pattern] of [
    [() => new DataLoader([]), /DataLoader: the dataset is empty/],
    [() => new DataLoader(m.zeros([0, 2])), /dataset is empty/],
    [() => new DataLoader(three, { shuffle: true, sampler: three }), /shuffle or sampler/],
    [() => new DataLoader(three, { batchSize: 2, batchSampler: [three] }), /batchSampler takes the place/],
    [() => new DataLoader(three, { sampler: 3 }), /sampler must be iterable/],
    [() => new DataLoader(three, { prefetchFactor: -1 }), /prefetchFactor/],
    [() => new DataLoader(new Set(three), { shuffle: true }), /no indices/],
    [() => [...new DataLoader(three, { sampler: [3] })], /3 is not the index of one of 3 samples/],
    [() => new DataLoader(three).loadStateDict({}), /what a loader's stateDict gives/],
    [() => new m.TensorDataset(m.zeros([2]), m.zeros([3])), /TensorDataset: .*\[2\], \[3\]/],
    [() => new m.Subset(three, [0.5]), /Subset: 0.5 is not the index/],
    [() => new m.Subset(three, [0]).get(1), /index 1 is out of range/],
    [() => new m.ConcatDataset([]), /datasets must be/],
    [() => m.randomSplit(three, [2, 2]), /lengths must .* the 3 samples; they sum to 4/],
    [() => m.randomSplit(three, [1.5, -0.5]), /lengths must be an array of numbers from 0/],
    [() => m.randomSplit([], [1]), /dataset is empty/],
    [() => new m.RandomSampler([]), /RandomSampler: the dataset is empty/],
    [() => new m.RandomSampler(three, { numSamples: 0 }), /numSamples must be positive/],
    [() => new m.WeightedRandomSampler([1, -1], 1), /weights must be/],
    [() => new m.WeightedRandomSampler([1, 0], 2, false), /numSamples is 2/],
    [() => new m.BatchSampler(three, 0), /batchSize must be positive/],
    [() => new m.DistributedSampler(three, 2, 2), /rank must be/],
  ])
    assertRefuses(action, m.MargayError, pattern);
});
