import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const { autograd, nn } = m;
const leaf = (data) => m.tensor(data, { requiresGrad: true, dtype: "float64" });

/** `[scale * exp(x), x * y, argmax(x), "note"]` */
class Mixed extends autograd.Function {
  static forward(context, x, scale, y) {
    const grown = x.exp().mul(scale);
    context.saveForBackward(x, undefined, y, grown);
    return [grown, x.mul(y), x.argmax(), "note"];
  }

  static backward(context, grownGrad, productGrad) {
    const [x, , y, grown] = context.savedTensors;
    Mixed.needed = context.needsInputGrad;
    return [grownGrad.mul(grown).add(productGrad.mul(y)), null, productGrad.mul(x)];
  }
}

const custom = (forward, backward) => Object.assign(class Custom extends autograd.Function {}, { forward, backward });

test("a custom function has several results, and gradients of any order", () => {
  const [x, y] = [leaf([0.5, -1]), leaf(2)];
  const [grown, product, index, note] = Mixed.apply(x, 3, y);
  assert.deepEqual(
    [grown.gradFn.name, product.val(), index.requiresGrad, note],
    ["MixedBackward", [1, -2], false, "note"],
  );
  const both = (a, b) => m.mul(...Mixed.apply(a, 3, b).slice(0, 2));
  assert.ok(autograd.gradcheck(both, [x, y]) && autograd.gradgradcheck(both, [x, y]));
  Mixed.apply(x, 3, y.detach())[1].sum().backward();
  assert.deepEqual(
    [x.grad.val(), Mixed.needed],
    [
      [2, 2],
      [true, false, false],
    ],
  );
  assert.equal(m.noGrad(() => Mixed.apply(x, 3, y))[0].requiresGrad, false);
});

test("a custom function may return its argument, and its context outlives tidy", () => {
  const Reverse = custom(
    (context, x) => {
      context.sign = m.tensor(-1);
      return x;
    },
    (context, grad) => grad.mul(context.sign),
  );
  const x = leaf([1, 2]);
  m.tidy(() => Reverse.apply(x).square().sum()).backward();
  assert.deepEqual([x.isLeaf, x.grad.val()], [true, [-2, -4]]);
});

test("results can be marked constant, and unused ones left without a gradient", () => {
  let given;
  const Triple = custom(
    (context, x) => {
      const results = [x.add(1), x.add(2), x.sign()];
      context.markNonDifferentiable(results[2]);
      context.setMaterializeGrads(false);
      return results;
    },
    (_, ...grads) => {
      given = grads;
      return grads[1];
    },
  );
  const results = Triple.apply(leaf(1));
  results[1].backward();
  assert.deepEqual([results[2].requiresGrad, given.map((grad) => grad?.item())], [false, [undefined, 1, undefined]]);
});

test("a faulty custom function is named", () => {
  const run = (forward, backward) => () =>
    custom(forward, backward)
      .apply(leaf([1, 2]).clone(), leaf(1))
      .sum()
      .backward();
  const add = (_, x, y) => x.add(y);
  assertRefuses(run(add), m.AutogradError, /Custom has no static backward/);
  assertRefuses(
    run(add, (_, grad) => grad),
    m.AutogradError,
    /1 gradients for 2 arguments/,
  );
  assertRefuses(
    run(add, () => [m.ones([3]), null]),
    m.AutogradError,
    /shape \[3\] for argument 0, of shape \[2\]/,
  );
  assertRefuses(
    run((_, x) => x.add_(1)),
    m.AutogradError,
    /in place/,
  );
  assertRefuses(
    run((context) => context.saveForBackward(2)),
    m.ValueError,
    /only tensors/,
  );
  const [grown] = Mixed.apply(leaf(1), 1, leaf(1));
  grown.backward();
  assertRefuses(() => grown.backward(), m.AutogradError, /earlier pass freed what MixedBackward saved/);
});

test("a checkpoint gives the same gradients, to what it closes over too, and leaves the random stream alone", () => {
  const run = (through) => {
    m.manualSeed(5);
    const block = new nn.TransformerEncoderLayer(4, 2, 8, 0.3);
    const x = m.randn([3, 2, 4]);
    const inner = (input, scale) => Mixed.apply(block.forward(input), scale, input)[0];
    const loss = m.tidy(() =>
      through((input) => through(inner, input.sin(), 2).tanh(), x)
        .square()
        .sum(),
    );
    const between = m.rand([2]);
    loss.backward();
    return [loss, between, m.rand([2]), ...block.parameters().map(({ grad }) => grad)].map((tensor) => tensor.val());
  };
  assert.deepEqual(
    run(autograd.checkpoint),
    run((body, ...args) => body(...args)),
  );
});

test("a checkpoint runs once more in all, and has second derivatives", () => {
  let runs = 0;
  const body = (x) => {
    runs++;
    return x.sin().mul(x).exp();
  };
  const x = leaf([0.3, 1]);
  const y = autograd.checkpoint(body, x).sum();
  y.backward({ retainGraph: true });
  y.backward();
  assert.equal(runs, 2);
  assertRefuses(() => y.backward(), m.AutogradError, /earlier pass freed/);
  assert.ok(autograd.gradgradcheck((input) => autograd.checkpoint(body, input), [x]));
});

test("a checkpoint refuses a changed input, or a function that changes", () => {
  const x = leaf([1, 2]).clone();
  const y = autograd.checkpoint((input) => input.exp().sum(), x);
  x.add_(1);
  assertRefuses(() => y.backward(), m.AutogradError, /changed in place/);
  let length = 2;
  const fickle = autograd.checkpoint((input) => input.narrow(0, 0, length--).exp().sum(), x);
  assertRefuses(() => fickle.backward(), m.AutogradError, /other ops the second time/);
});

test("anomaly mode names the op that made the first NaN", () => {
  const x = m.tensor([4, -1]);
  const detect = (body) => () => autograd.detectAnomaly(body);
  assertRefuses(
    detect(() => x.mul(2).sqrt().sum()),
    m.AutogradError,
    /^sqrt: made a NaN .*\[2\]/,
  );
  assertRefuses(
    detect(() => x.clone().log_()),
    m.AutogradError,
    /^log_: made a NaN/,
  );
  assertRefuses(
    detect(() => m.zeros([2]).div(0)),
    m.AutogradError,
    /^div: made a NaN/,
  );
  const data = m.tensor([Number.NaN], { name: "pixels" });
  assertRefuses(
    detect(() => data.add(1)),
    m.AutogradError,
    /^add: its input "pixels" .* already holds a NaN/,
  );
  assert.deepEqual(detect(() => data.nanToNum().val())(), [0]);
  assert.deepEqual([autograd.isAnomalyEnabled(), x.sqrt().val()], [false, [2, Number.NaN]]);
});

test("anomaly mode names the op whose gradient made the first NaN, and where it was called", () => {
  const culprit = (x) => x.sqrt();
  autograd.setDetectAnomaly(true);
  try {
    const loss = culprit(leaf([0, 1]).mul(2))
      .mul(0)
      .sum();
    assert.throws(
      () => loss.backward(),
      ({ message, cause }) =>
        /gradient of sqrt \(SqrtBackward\) made a NaN/.test(message) && /culprit/.test(cause.stack),
    );
  } finally {
    autograd.setDetectAnomaly(false);
  }
});

test("backward takes several roots, and can be confined to some inputs", () => {
  const [a, b] = [leaf(2), leaf(3)];
  const product = a.mul(b);
  product.square().backward({ inputs: [a, product, a], retainGraph: true });
  assert.deepEqual([a.grad.item(), b.grad, product.grad.item()], [36, undefined, 12]);
  autograd.backward([product, m.stack([b, b])], [null, m.tensor([10, 100])]);
  assertClose([a.grad.item(), b.grad.item()], [39, 112]);
  assertRefuses(() => a.exp().backward({ inputs: [] }), m.AutogradError, /must not be empty/);
  assertRefuses(() => a.exp().backward({ inputs: m.ones([1]) }), m.AutogradError, /does not require/);
});

test("events report a pass with its root", () => {
  const [x, seen] = [leaf(2), []];
  const loss = x.square();
  const listener = ({ type, root }) => seen.push([type, root === loss, x.grad?.item()]);
  for (const type of ["beforeBackward", "afterBackward"]) m.events.addEventListener(type, listener, { once: true });
  loss.backward();
  x.exp().backward();
  assert.ok(m.events instanceof EventTarget);
  assert.deepEqual(seen, [
    ["beforeBackward", true, undefined],
    ["afterBackward", true, 4],
  ]);
});
