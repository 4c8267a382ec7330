// Cases in which the library calls the user back: transforms, hooks, custom functions and kernels.
import * as m from "margay";
import { callback } from "./junk.mjs";
import { REFUSED } from "./oracle.mjs";
import { t } from "./seeds.mjs";
import { attempt, invoke, poke, send } from "./steps.mjs";
import { realize } from "./values.mjs";

const leaf = (...shape) => t(...shape).with({ state: "grad" });
const loss = (x, y = x) => x.mul(y).sin().sum();
const WRITES = { writes: true };

/** Each gives a function, and takes these options. */
const TRANSFORMS = {
  grad: { argnums: [0, 1], hasAux: false },
  valueAndGrad: { argnums: 1 },
  jacobian: { argnums: 0, chunkSize: 2 },
  hessian: { chunkSize: 1 },
  vmap: { inDims: [0, null], outDims: 0, randomness: "same", chunkSize: 2 },
  jit: { cacheSize: 2 },
};

export function transformCase(world) {
  const { random } = world;
  let callee = loss;
  for (let left = 1 + random.below(2); left > 0 && callee !== REFUSED; left--) {
    const name = random.pick([...Object.keys(TRANSFORMS), "jit"]);
    callee = attempt(world, name, m[name], random.chance(0.5) ? [callee] : [callee, TRANSFORMS[name]]);
  }
  const input = random.chance(0.3) ? leaf(3) : t(3);
  for (let left = 2; left > 0; left--) invoke(world, "the transformed function", callee, [input, t(3)]);
  callee.clear?.();
}

const RUNNERS = [
  [m.tidy, () => m.ones([2]).sin()],
  [m.noGrad, () => m.ones([2])],
  [m.enableGrad, () => m.ones([2])],
  [m.autograd.detectAnomaly, () => m.ones([2]).log()],
  [m.profile, () => m.ones([2]).sin()],
  [m.traceGraph, loss, t(2), t(2)],
  [m.autograd.checkpoint, loss, leaf(2), leaf(2)],
  [m.vjp, loss, t(2), t(2)],
  [m.jvp, loss, [t(2)], [t(2)], { hasAux: false }],
  [m.autograd.gradcheck, loss, [leaf(2).with({ dtype: "float64" })], { eps: 1e-6, atol: 1e-5 }],
  [m.autograd.gradgradcheck, loss, [leaf(2).with({ dtype: "float64" })]],
  [m.graphOf, t(2).with({ state: "lazy" })],
  [m.autograd.graphOf, t(2).with({ state: "computed" })],
];

export function runnerCase(world) {
  const [callee, ...values] = world.random.pick(RUNNERS);
  const result = attempt(world, callee.name, callee, values, { loose: true });
  if (result instanceof m.Tensor) send(world, result, "backward");
  else if (Array.isArray(result)) invoke(world, "the pullback", result[1], [t()]);
  else poke(world, result);
}

export function hookCase(world) {
  const { random } = world;
  const x = realize(leaf(3), world);
  const y = world.own(x.exp());
  const z = world.own(y.mul(x).sum());
  const hook = send(world, random.pick([x, y, z]), "registerHook", [(grad) => grad.mul(2)]);
  if (random.chance(0.3)) send(world, y, "retainGrad");
  if (random.chance(0.3)) poke(world, random.pick([x, y, hook]));
  for (let left = 2; left > 0; left--) {
    const options = { retainGraph: random.chance(0.7), createGraph: random.chance(0.2) };
    if (random.chance(0.7)) send(world, z, "backward", [options]);
    else attempt(world, "autograd.grad", m.autograd.grad, [[z], [x], options]);
  }
  world.call("the gradient", () => x.grad, []);
}

function differentiate(world, output) {
  if (!(output instanceof m.Tensor)) return;
  const total = send(world, output, "sum");
  send(world, total, "backward", [{ createGraph: world.random.chance(0.3) }]);
}

export function functionCase(world) {
  const { random } = world;
  const risky = (good) => realize(callback(random, good), world);
  const forward = risky((context, x) => {
    context.saveForBackward(x);
    if (random.chance(0.3)) poke(world, context);
    return x.square();
  });
  const backward = risky((context, grad) => grad.mul(context.savedTensors[0]).mul(2));
  const Square = Object.assign(class extends m.autograd.Function {}, { forward, backward });
  const custom = attempt(world, "customVjp", m.customVjp, [(x) => x.round(), (grad) => [grad]]);
  const callee = random.chance(0.5) ? custom : (...values) => Square.apply(...values);
  differentiate(world, invoke(world, "the custom function", callee, [leaf(3)]));
}

export function kernelCase(world) {
  const { random } = world;
  const forward = ([x], output) => void output.fill(x[0]);
  if (random.chance(0.5)) {
    const definition = {
      forward,
      shape: ([shape]) => shape,
      dtype: ([dtype]) => dtype,
      backward: (grad) => grad,
      batches: true,
    };
    if (attempt(world, "defineOp", m.defineOp, ["fuzzed", definition]) === REFUSED) return;
    const wrap = random.pick([(run) => run, m.vmap, m.jit]);
    const callee = wrap((...values) => m.customOp("fuzzed", ...values));
    differentiate(world, attempt(world, "customOp", callee, [random.pick([leaf, t])(2, 3)]));
    return callee.clear?.();
  }
  const name = random.pick(["tanh", "matmul", "sum", "add"]);
  const values = name === "matmul" || name === "add" ? [t(2, 2), t(2, 2)] : [t(2, 2)];
  const swapped = (set, kernels, ...given) => {
    try {
      m.useKernels(set, kernels);
      return m[name](...given);
    } finally {
      m.useKernels("default");
    }
  };
  attempt(world, `${name} in useKernels`, swapped, ["fuzzed", { [name]: forward }, ...values], WRITES);
}

export function lazyCase(world) {
  const x = attempt(world, "placeholder", m.placeholder, [[2, 3], { name: "x" }]);
  world.isLazy = true;
  if (x === REFUSED || x.numel > 1e4) return;
  const y = send(world, world.own(x), "add", [t(3)]);
  send(world, x, "bind", [world.random.pick([t(2, 3), [1, 2, 3, 4, 5, 6]])]);
  poke(world, world.random.pick([x, y]));
  send(world, y, "eval");
}
