// A bad index, a division by zero or a failed check spoils the values that depend on it, and no others.
import * as m from "margay";
import { ok, refuses, requestDevice, same } from "./support.mjs";

const F = m.nn.functional;
const ids = (...values) => m.tensor(values, { dtype: "int64" });
/** A `[1, 2]` row of a table of three, which is spoilt for an index outside that. */
const row = (index) => m.arange(6).float().view(3, 2).indexSelect(0, ids(index));
const outOfRange = (index) => [m.IndexError, new RegExp(`index ${index} is out of range`)];
const PROBABILITIES = [m.ValueError, /between 0 and 1/];

/** Every read throws, again and again. */
async function isSpoilt(tensor, Class, pattern) {
  for (const read of [() => tensor.data(), () => tensor.val(), () => tensor.data()])
    await refuses(read, Class, pattern);
}

/** Runs a check on a function as it is, as `jit` traces it, and as `jit` replays it. */
async function eagerAndJitted(fn, check) {
  const jitted = m.jit(fn);
  for (const form of [fn, jitted, jitted]) await check(form);
}

export default {
  "each kind of fault names its op": async () => {
    const x = m.ones([3, 2]);
    await isSpoilt(x.indexSelect(0, ids(2n ** 32n + 1n)), m.IndexError, /indexSelect.*index 4294967297 .* size 3/);
    await isSpoilt(F.crossEntropy(x, ids(0, 1, 2)), m.IndexError, /crossEntropy.*index 2/);
    await isSpoilt(m.arange(3).remainder(m.arange(3)), m.ValueError, /remainder.*division by zero/);
    await isSpoilt(x.neg().multinomial(1), m.ValueError, /must be finite and not negative/);
    await isSpoilt(x.clone().indexAdd_(0, ids(-9), m.ones([1, 2])), ...outOfRange(-9));
    await isSpoilt(x.gather(1, ids(5).view(1, 1)), ...outOfRange(5));
    same(x.sum().item(), 6);
  },

  "of many requests in flight, each bad one gets its own error": async () => {
    const indices = Array.from({ length: 600 }, (_, at) => (at % 2 === 0 ? at % 3 : 3 + at));
    const results = indices.map((index) => row(index).add(1));
    const outcomes = await Promise.allSettled(results.reverse().map((result) => result.data()));
    for (const [at, { value, reason }] of outcomes.reverse().entries()) {
      if (at % 2 === 0) same(value, [2 * indices[at] + 1, 2 * indices[at] + 2]);
      else ok(reason?.message.includes(`index ${indices[at]} is`), `request ${at} gave ${value ?? reason}`);
    }
  },

  "later ops, views and every way of reading pass a fault on": async () => {
    for (const isKnown of [false, true]) {
      const bad = row(7);
      if (isKnown) await isSpoilt(bad, ...outOfRange(7));
      const later = [bad.t(), bad.select(1, 1), bad.exp().matmul(m.ones([2, 2])), m.cat([row(0), bad]), bad.sort()[1]];
      for (const tensor of later) await isSpoilt(tensor, ...outOfRange(7));
      const reads = [
        () => bad.cpu(),
        () => bad.double(),
        () => String(bad),
        () => bad.nonzero(),
        () => m.save({ bad }),
        () => m.quantize(bad.repeat(1, 16), "q8_0"),
        () => m.toImageData(bad),
        () => m.toCanvas(row(7), new OffscreenCanvas(1, 1)),
        () => m.toImageBitmap(bad),
        () => m.toGPUBuffer(bad),
      ];
      for (const read of reads) await refuses(read, ...outOfRange(7));
    }
    await m.toCanvas(row(1), new OffscreenCanvas(1, 1));
  },

  "a custom shader passes a fault on": async () => {
    m.defineOp("nothing", {
      forward: () => {},
      wgsl: () => ({ code: "@compute @workgroup_size(1) fn main() {}", workgroups: 1 }),
    });
    await isSpoilt(m.customOp("nothing", row(7)), ...outOfRange(7));
    same(m.customOp("nothing", row(1)).val(), [[0, 0]]);
  },

  "a write spoils the elements that it reaches, until they are overwritten": async () => {
    for (const readsBetween of [false, true]) {
      const cache = m.ones([3, 4]);
      const early = cache.clone();
      cache.select(1, 1).narrow(0, 0, 2).copy_(row(8).view(2));
      if (readsBetween) await isSpoilt(cache, ...outOfRange(8));
      const [sound, reached] = [cache.select(1, 2).mul(2), cache.select(0, 1).mul(2)];
      cache.select(1, 3).add_(row(2).select(1, 0));
      const whole = cache.clone();
      cache.t().select(0, 1).fill_(7);
      same(
        [sound.val(), cache.select(0, 0).val(), cache.sum().item(), early.sum().item()],
        [[2, 2, 2], [1, 7, 1, 5], 42, 12],
      );
      for (const tensor of [reached, whole]) await isSpoilt(tensor, ...outOfRange(8));
    }
    const repairs = [(x) => x.zero_(), (x) => x.copy_(m.zeros([1, 2], { device: "cpu" })), (x) => x.t().fill_(0)];
    for (const repair of repairs) {
      const x = m.ones([1, 2]).mul_(row(8));
      await isSpoilt(x, ...outOfRange(8));
      repair(x);
      same(x.val(), [[0, 0]]);
    }
    const joined = m.cat([row(1), row(2), row(9)]);
    same([joined.select(0, 1).val(), joined.narrow(0, 0, 2).double().sum().item()], [[4, 5], 14]);
    const packed = m.zeros([4], { dtype: "int4" });
    packed.narrow(0, 0, 2).copy_(row(8).view(2));
    packed.select(0, 0).fill_(1);
    await isSpoilt(packed.select(0, 1), ...outOfRange(8));
  },

  "random writes to views spoil what NaN reaches on the CPU": async () => {
    let state = 1;
    const below = (limit) => {
      state = (state * 48271) % 2147483647;
      return state % limit;
    };
    const randomView = () => {
      const [swaps, step, top, left, rows, columns] = [2, 2, 3, 3, 2, 2].map(below);
      return (x) => x.asStrided([rows + 1, columns + 1], swaps ? [1, 6] : [6, step + 1], 6 * top + left);
    };
    const [gpu, model] = ["webgpu", "cpu"].map((device) => m.zeros([6, 6], { device }));
    const outcomes = [];
    for (let turn = 0; turn < 300; turn++) {
      const [target, source, choice] = [randomView(), randomView(), below(8)];
      if (choice === 0) target(gpu).copy_(row(3).sum());
      else if (choice === 1) target(gpu).copy_(source(gpu).sum());
      else target(gpu).zero_();
      target(model).copy_(
        choice === 0
          ? m.full([], Number.NaN, { device: "cpu" })
          : choice === 1
            ? source(model).sum()
            : m.zeros([], { device: "cpu" }),
      );
      const threw = source(gpu)
        .data()
        .then(
          () => false,
          () => true,
        );
      outcomes.push([threw, Number.isNaN(source(model).sum().item())]);
      if (below(20) === 0) await threw;
    }
    const expected = outcomes.map(([, isReached]) => isReached);
    ok(expected.includes(true) && expected.includes(false), "the turns are all alike");
    same(await Promise.all(outcomes.map(([threw]) => threw)), expected);
  },

  "a spoilt loss spoils its gradients and the weights that they step, until those are loaded again": async () => {
    const losses = [
      [(out, label) => F.crossEntropy(out, label.long()), outOfRange(5)],
      [(out, label) => F.binaryCrossEntropy(out.sigmoid().select(1, 0), label), PROBABILITIES],
      [(out, label) => new m.nn.BCELoss().forward(out.sigmoid().select(1, 0), label), PROBABILITIES],
    ];
    for (const [lossOf, fault] of losses) {
      const model = new m.nn.Linear(2, 2);
      const optimizer = new m.Optim.Adam(model.parameters());
      const step = (label) => {
        optimizer.zeroGrad();
        const loss = lossOf(model.forward(m.ones([1, 2])), label);
        const unrelated = label.add(1);
        loss.backward();
        optimizer.step();
        return [loss, unrelated];
      };
      await eagerAndJitted(step, async (step) => {
        ok(Number.isFinite(step(m.tensor([1]))[0].item()), "a sound step fails");
        const saved = m.save({ model, optimizer });
        const [loss, unrelated] = m.tidy(() => step(m.tensor([5])));
        const [next] = step(m.tensor([1]));
        same(unrelated.val(), [6]);
        for (const tensor of [loss, model.bias.grad, model.weight, next]) await isSpoilt(tensor, ...fault);
        model.loadStateDict(m.load(saved).model);
        optimizer.loadStateDict(m.load(saved).optimizer);
      });
    }
    await isSpoilt(m.grad((p) => F.binaryCrossEntropy(p, m.ones([1])))(m.tensor([2])), ...PROBABILITIES);
  },

  "only the results of a compiled function that depend on a fault are spoilt": async () => {
    const table = m.arange(3).float();
    const pick = (first, second, x) => {
      const [a, again, b] = [first, first, second].map((index) => table.indexSelect(0, index));
      const doubled = x.mul(2);
      return [a.add(doubled), again.neg(), b.add(doubled), doubled.add(1)];
    };
    await eagerAndJitted(pick, async (pick) => {
      const [bad, good, given] = [
        pick(ids(4), ids(1), m.ones([1])),
        pick(ids(2), ids(1), m.ones([1])),
        pick(ids(2), ids(1), row(6).select(1, 0)),
      ];
      same(
        [...good, bad[2], bad[3], given[1]].map((tensor) => tensor.item()),
        [4, -2, 3, 3, 3, 3, -2],
      );
      for (const tensor of bad.slice(0, 2)) await isSpoilt(tensor, ...outOfRange(4));
      await isSpoilt(given[3], ...outOfRange(6));
    });
    const constant = (x) => [x.add(row(5)), x.neg()];
    await eagerAndJitted(constant, async (constant) => {
      const [bad, good] = constant(m.ones([2]));
      same(good.val(), [-1, -1]);
      await isSpoilt(bad, ...outOfRange(5));
    });
    const write = (target, index) => void target.copy_(table.indexSelect(0, index));
    await eagerAndJitted(write, async (write) => {
      const x = m.zeros([3, 1]);
      for (const [at, index] of [2, 9, 1].entries()) write(x.select(0, at), ids(index));
      same([x.get(0, 0), x.get(2, 0)], [2, 1]);
      await isSpoilt(x, ...outOfRange(9));
    });
  },

  "a failed check spoils the results of its op, in every way of running it": async () => {
    const loss = (p) => F.binaryCrossEntropy(p, m.onesLike(p));
    const both = (p, q) => [loss(p), loss(q), p.log()];
    const overlapping = m.jit((p, same) => [loss(p), same.add_(1).clone()]);
    await eagerAndJitted(both, async (both) => {
      const [bad, good, unchecked] = both(m.tensor([2]), m.tensor([1]));
      same([good.item(), unchecked.item() > 0], [0, true]);
      await isSpoilt(bad, ...PROBABILITIES);
    });
    for (let run = 0; run < 2; run++) {
      const p = m.tensor([2]);
      const [bad, good] = overlapping(p, p.view(1));
      same(good.val(), [3]);
      await isSpoilt(bad, ...PROBABILITIES);
    }
    const lazy = (values) => {
      const input = m.placeholder([1]);
      input.bind(m.tensor(values));
      return input;
    };
    const batched = m.vmap(loss)(m.tensor([[1], [2]]));
    const lazyInput = loss(lazy([2]));
    const lazyBeside = F.binaryCrossEntropy(lazy([0.5]), m.tensor([2]));
    for (const tensor of [batched, lazyInput, lazyBeside]) await isSpoilt(tensor, ...PROBABILITIES);
    await refuses(() => loss(m.tensor([2], { dtype: "float64" })).item(), ...PROBABILITIES);
    await isSpoilt(m.tensor([2]).bernoulli(), m.ValueError, /from 0 to 1/);
    await isSpoilt(m.normal(m.zeros([1]), m.tensor([-1])), m.ValueError, /must not be negative/);
    await isSpoilt(m.ones([3]).quantile(m.tensor([2])), m.ValueError, /q must be/);
    same(
      m
        .vmap(loss)(m.ones([2, 1]))
        .val(),
      [0, 0],
    );
  },

  "synchronize reports a fault that no read has thrown, once": async () => {
    await m.synchronize().catch(() => {});
    const [read, unread] = [row(4), row(5)];
    await isSpoilt(read, ...outOfRange(4));
    await refuses(() => m.synchronize(), m.IndexError, /^synchronize: .*index 5/);
    await m.synchronize();
    await isSpoilt(unread, ...outOfRange(5));
  },

  "when more faults come than the log holds, no spoilt value reads as sound": async () => {
    await m.init({ device: await requestDevice() });
    const [table, index] = [m.ones([1]), ids(1)];
    const before = row(1);
    await before.data();
    const results = Array.from({ length: 4200 }, () => table.indexSelect(0, index));
    const after = row(2);
    await isSpoilt(results[0], m.ValueError, /too many/);
    await isSpoilt(results.at(-1), ...outOfRange(1));
    same([before.val(), after.val(), row(0).val()], [[[2, 3]], [[4, 5]], [[0, 1]]]);
  },

  "a long loop that neither reads nor yields keeps its faults": async () => {
    await m.init({ device: await requestDevice() });
    const [first, second] = [row(0), row(1)];
    // Compiling drops these sums, so each call makes a thousand doubts and little work for the GPU.
    const churn = m.jit((a, b) => {
      for (let left = 1000; left > 0; left--) a.add(b);
      return a.add(b);
    });
    for (const index of [2, 7]) {
      const [a, b, early] = [first.add(row(0)), second.add(row(0)), row(1)];
      for (let left = 300; left > 0; left--) churn(a, b).dispose();
      const late = m.cat([row(index), churn(a, b)]);
      if (index === 2)
        same(late.val(), [
          [4, 5],
          [2, 6],
        ]);
      else await isSpoilt(late, ...outOfRange(7));
      same([early.val(), row(2).val()], [[[2, 3]], [[4, 5]]]);
    }
  },
};
