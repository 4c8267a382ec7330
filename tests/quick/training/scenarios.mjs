// The steps that pytorch.py and pytorch-runs.py recorded, in margay. Each gives the tensors to compare, and takes a
// dtype, so that the tests of `jit` and of WebGPU can run it too. None reads a tensor, apart from `valley`.
import * as m from "margay";
import { camelCase, camelKeys, wave } from "./reference.mjs";

const { nn, Optim } = m;
const { rnn } = nn.utils;

const flat = (value) => [value].flat(2).filter((tensor) => tensor !== undefined);

const KINDS = {
  float: (values) => values.requiresGrad_(),
  unit: (values) => values.mul(0.4).add(0.5),
  labels: (values) => values.mul(1.49).add(1.5).cast("int64"),
  mask: (values) => values.gt(0.3).logicalAnd(m.arange(values.shape.at(-1)).gt(0)),
  signs: (values) => values.sign(),
  causal: (values) => m.onesLike(values).triu(1).gt(0),
};

function make(value, made, dtype) {
  if (Array.isArray(value)) return value.map((item) => make(item, made, dtype));
  if (typeof value !== "object" || value === null) return value;
  if (value.layer !== undefined) return build(value, dtype);
  if (value.kind === "first") return made[0];
  if (value.kind === "indices") return m.tensor(value.values, { dtype: "int64" });
  made.push(KINDS[value.kind](wave(value.shape, made.length + 1, dtype)));
  return made.at(-1);
}

function argumentsOf(args, options, made, dtype) {
  const [values, named] = [make(args, made, dtype), camelKeys(options, (value) => make(value, made, dtype))];
  return Object.keys(named).length === 0 ? values : [...values, named];
}

export const build = ({ layer, args, options }, dtype) => new nn[layer](...argumentsOf(args, options, [], dtype));

function filled(module, dtype) {
  for (const [at, parameter] of module.to(dtype).parameters().entries())
    parameter.detach().copy_(wave(parameter.shape, at, dtype).mul(0.5));
  return module;
}

function backward(outputs) {
  m.autograd.backward(
    outputs,
    outputs.map(({ shape, dtype }) => wave(shape, 2, dtype)),
  );
}

/** A pass in training with its gradients, then the buffers, then a pass after `eval()`. */
export function layers(example, dtype) {
  const [module, made] = [filled(build(example, dtype), dtype), []];
  const args = argumentsOf(example.inputs, example.keywords, made, dtype);
  const outputs = flat(module.forward(...args));
  backward(outputs.filter((output) => output.requiresGrad));
  const grads = [...made, ...module.parameters()].flatMap((tensor) => tensor.grad ?? []);
  const trained = [...outputs, ...grads, ...module.buffers()].map((tensor) => tensor.detach().clone());
  return [...trained, ...flat(module.eval().forward(...args))];
}

/** Rosenbrock's valley: its parameters, an optimiser, a closure, and the count of calls. */
export function valley({ scale, options }, dtype) {
  const [a, b, unused] = [[2, 2], [2, 2], [3]].map((shape, at) => wave(shape, at, dtype).requiresGrad_());
  const run = { a, b, optimizer: new Optim.LBFGS([a, unused, b], camelKeys(options)), calls: 0 };
  run.closure = () => {
    run.calls++;
    run.optimizer.zeroGrad();
    const loss = b
      .sub(a.square())
      .square()
      .mul(scale)
      .add(a.sub(1).square())
      .sum()
      .mul(options.maximize ? -1 : 1);
    loss.backward();
    return loss;
  };
  return run;
}

export function averaged({ rule, decay, useBuffers }, dtype, onModel = () => {}) {
  const model = filled(new nn.Sequential(new nn.Linear(3, 2), new nn.BatchNorm1d(2)), dtype);
  const made = rule && { [camelCase(rule.slice(8))]: Optim.swaUtils[camelCase(rule)](decay ?? undefined) };
  const average = new Optim.swaUtils.AveragedModel(model, { useBuffers, ...made });
  for (let step = 0; step < 4; step++) {
    m.noGrad(() => {
      model.forward(wave([4, 3], step, dtype));
      for (const parameter of model.parameters()) parameter.add_(wave(parameter.shape, step, dtype));
    });
    average.updateParameters(model);
  }
  onModel(average);
  const results = Object.values(average.stateDict()).map((tensor) => tensor.clone());
  Optim.swaUtils.updateBn(
    [0, 1, 2].map((at) => [wave([4, 3], at, dtype)]),
    average.eval(),
  );
  return [...results, average.forward(wave([2, 3], 9, dtype))];
}

export function normed({ form, layer, args, shape, options }, dtype, onModel = () => {}) {
  const apply = form.split(".").reduce((holder, name) => holder[camelCase(name)], nn.utils);
  const settings = camelKeys(options, (value) => (typeof value === "string" ? camelCase(value) : value));
  const module = filled(apply(new nn[layer](...args), settings), dtype);
  for (const [at, buffer] of module.buffers().entries()) buffer.copy_(wave(buffer.shape, at, dtype));
  const outputs = [0, 1, 2].map((at) => flat(module.train(at < 2).forward(wave(shape, at, dtype)))[0]);
  backward(outputs);
  onModel(module);
  return [...outputs, ...module.parameters().map(({ grad }) => grad), ...module.buffers()];
}

export function packed({ layer, options, lengths, states, batchFirst }, dtype) {
  const module = filled(new nn[layer](3, 4, camelKeys(options)), dtype);
  const sequences = lengths.map((length, at) => wave([length, 3], at, dtype).requiresGrad_());
  const padded = rnn.padSequence(sequences, batchFirst, 7);
  const isSorted = lengths.every((length, at) => !(length > lengths[at - 1]));
  const steps = rnn.packPaddedSequence(padded, lengths, batchFirst, isSorted);
  const state = states.map((shape) => wave(shape, 5, dtype).requiresGrad_());
  const [output, final] = module.forward(steps, state.length === 2 ? state : state[0]);
  const outputs = [padded, rnn.padPackedSequence(output, batchFirst, -1, 6)[0], ...flat(final)];
  backward(outputs);
  const grads = [...sequences, ...state, ...module.parameters()].map(({ grad }) => grad);
  return [...outputs, steps.batchSizes.to(padded.device), ...grads];
}

export function hooked({ needsGrad }, dtype) {
  const [module, seen] = [filled(new nn.Bilinear(2, 3, 2), dtype), []];
  const inputs = [wave([4, 2], 0, dtype).requiresGrad_(needsGrad), wave([4, 3], 1, dtype)];
  module.registerFullBackwardPreHook((_, [grad]) => [grad.mul(2)]);
  module.registerFullBackwardHook((_, gradInput, gradOutput) => {
    seen.push(...gradInput, ...gradOutput);
    return gradInput.map((grad) => grad?.mul(3));
  });
  backward([module.forward(...inputs).sin()]);
  return flat([seen, inputs[0].grad, module.weight.grad]);
}

/** Two groups, of which the second has its own rate. `Muon` takes only matrices. */
export function descent({ name, options }, dtype, second = { lr: 0.05 }) {
  const parameters = [[2, 3], name === "Muon" ? [5, 2] : [5]].map((shape, at) =>
    wave(shape, at, dtype).requiresGrad_(),
  );
  const [a, b] = parameters;
  const optimizer = new Optim[name]([{ params: [a] }, { params: [b], ...second }], camelKeys(options));
  /** The second group misses a gradient once. */
  const step = (at) =>
    optimizer.step(() => {
      optimizer.zeroGrad();
      const loss = a
        .mul(a)
        .mul(wave(a.shape, at, dtype))
        .sum()
        .div((at + 1) ** 3);
      (at === 2 ? loss : loss.add(b.sin().sum())).backward();
    });
  return { parameters, optimizer, step };
}

export function optimizers(example, dtype) {
  const { parameters, step } = descent(example, dtype);
  for (let at = 0; at < 8; at++) step(at);
  return parameters;
}
