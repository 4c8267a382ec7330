// Recurrent layers. The inputs of all steps are projected by one product, and only the hidden state's is in the loop.
import * as m from "../../index.js";
import { type Attribute, type Attributes, NUMBER, NUMBERS, oneOf, operator, type Table } from "./define.js";
import { hardSigmoid, thresholdedRelu } from "./elementwise.js";
import { reverseWithin } from "./indexing.js";
import { F, requireLength, requireRank, span } from "./shared.js";

type Activation = (x: m.Tensor) => m.Tensor;

/** Each activation, with the defaults of the alpha and the beta that it takes. */
const ACTIVATIONS: Record<
  string,
  [apply: (x: m.Tensor, alpha: number, beta: number) => m.Tensor, alpha?: number, beta?: number]
> = {
  Relu: [(x) => x.relu()],
  Tanh: [(x) => x.tanh()],
  Sigmoid: [(x) => x.sigmoid()],
  Affine: [(x, alpha, beta) => x.mul(alpha).add(beta), 1, 0],
  LeakyRelu: [(x, alpha) => F.leakyRelu(x, alpha), 0.01],
  ThresholdedRelu: [thresholdedRelu, 1],
  ScaledTanh: [(x, alpha, beta) => x.mul(beta).tanh().mul(alpha), 1, 1],
  HardSigmoid: [hardSigmoid, 0.2, 0.5],
  Elu: [(x, alpha) => F.elu(x, alpha), 1],
  Softsign: [(x) => F.softsign(x)],
  Softplus: [(x) => F.softplus(x)],
};

const RECURRENT = {
  activation_alpha: NUMBERS,
  activation_beta: NUMBERS,
  activations: { kind: "texts", choices: Object.keys(ACTIVATIONS) } as Attribute<string[] | undefined>,
  clip: NUMBER,
  direction: oneOf("forward", "reverse", "bidirectional"),
  hidden_size: NUMBER,
  layout: oneOf(0, 1),
};

/** The activations of every direction. Only those that have an alpha or a beta take one from the lists. */
function activationsOf(
  names: string[],
  { activation_alpha = [], activation_beta = [] }: Attributes<typeof RECURRENT>,
): Activation[] {
  const [alphas, betas] = [[...activation_alpha], [...activation_beta]];
  return names.map((name) => {
    const [apply, ...defaults] = ACTIVATIONS[name];
    const [alpha, beta] = defaults.map((fallback, at) => [alphas, betas][at].shift() ?? (fallback as number));
    return (x) => apply(x, alpha, beta);
  });
}

/** What one direction's steps use. */
interface Direction {
  readonly index: number;
  readonly recurrence: m.Tensor;
  readonly bias: m.Tensor | undefined;
  readonly activations: Activation[];
  /** Applies the `clip` attribute to a gate's input. */
  readonly clip: Activation;
}

/** Gives the function that takes a step's projected input and the states, and gives the next states. */
type Cell = (direction: Direction) => (input: m.Tensor, states: m.Tensor[]) => m.Tensor[];

type Given = [
  x: m.Tensor,
  weight: m.Tensor,
  recurrence: m.Tensor,
  bias: m.Tensor | undefined,
  lengths: m.Tensor | undefined,
];

/** The outputs of one direction, and then its last states. `inputs` has been projected. */
function sweep(step: ReturnType<Cell>, inputs: m.Tensor, first: m.Tensor[], lengths: m.Tensor | undefined): m.Tensor[] {
  let states = first;
  const outputs = inputs.unbind(0).map((input, time) => {
    const [output, ...next] = m.tidy(() => {
      const next = step(input, states);
      // Past the end of its sequence, a row gives zeros and keeps its states.
      const isLive = lengths?.gt(time).unsqueeze(1);
      return isLive
        ? [m.where(isLive, next[0], 0), ...next.map((state, at) => m.where(isLive, state, states[at]))]
        : [next[0], ...next];
    });
    states = next;
    return output;
  });
  return [outputs.length > 0 ? m.stack(outputs) : first[0].expand([0, ...first[0].shape]), ...states];
}

/** One of margay's layers, whose steps are fused, and where ONNX has each of that layer's gates. */
interface Layer {
  readonly Class: new (
    inputSize: number,
    hiddenSize: number,
    options: { bias: boolean },
  ) => { forward(...args: never[]): unknown };
  readonly gates: readonly number[];
}

/** With fewer steps, putting the gates in a layer's order costs more than its fused steps save. */
const FEWEST_FUSED = 8;

/** As `sweep`, from inputs that have not been projected. `weights` are the two matrices, and then any two biases. */
function fusedSweep({ Class, gates }: Layer, inputs: m.Tensor, first: m.Tensor[], weights: m.Tensor[]): m.Tensor[] {
  const layer = m.nn.utils.withoutWeights(
    () => new Class(inputs.shape[2], first[0].shape[1], { bias: weights.length > 2 }),
  );
  const entries = weights.map((weight, at) => {
    const parts = weight.unflatten(0, [gates.length, -1]);
    return [
      ["weightIhL0", "weightHhL0", "biasIhL0", "biasHhL0"][at],
      m.cat(gates.map((gate) => parts.select(0, gate))),
    ];
  });
  const states = first.map((state) => state.unsqueeze(0));
  const args = [inputs, states.length > 1 ? states : states[0]] as never[];
  const [outputs, last] = m.functionalCall(layer, Object.fromEntries(entries), args) as [
    m.Tensor,
    m.Tensor | m.Tensor[],
  ];
  return [outputs, ...[last].flat().map((state) => state.squeeze(0))];
}

/** `layer` is one that does what `cell` does, with the usual activations. */
function recur(
  [input, weight, recurrence, bias, lengths]: Given,
  initial: (m.Tensor | undefined)[],
  usual: string[],
  attributes: Attributes<typeof RECURRENT>,
  cell: Cell,
  layer?: Layer,
): m.Tensor[] {
  for (const tensor of [input, weight, recurrence]) requireRank("each of X, W and R", tensor, 3);
  const { layout, direction, clip } = attributes;
  const timeFirst = (x: m.Tensor): m.Tensor => (layout ? x.transpose(0, 1) : x);
  const [x, directions] = [timeFirst(input), span(0, direction === "bidirectional" ? 2 : 1)];
  const names = attributes.activations?.slice(0, usual.length * directions.length) ?? directions.flatMap(() => usual);
  requireLength("activations", names, usual.length * directions.length);
  const activations = activationsOf(names, attributes);
  const zeros = m.zeros([x.shape[1], recurrence.shape[2]], { dtype: x.dtype, device: x.device });
  const isUsual = clip === undefined && !lengths && names.every((name, at) => name === usual[at % usual.length]);
  const runs = directions.map((index) => {
    const isReversed = direction === "reverse" || index === 1;
    const turned = (y: m.Tensor): m.Tensor =>
      !isReversed ? y : lengths ? reverseWithin(y, lengths, 0, 1) : y.flip([0]);
    const weights = [weight.select(0, index), recurrence.select(0, index), ...(bias?.select(0, index).chunk(2) ?? [])];
    const states = initial.map((state) => (state ? timeFirst(state).select(0, index) : zeros));
    const step = cell({
      index,
      recurrence: weights[1],
      bias: weights[3],
      activations: activations.slice(index * usual.length),
      clip: (gates) => (clip === undefined ? gates : gates.clamp(-clip, clip)),
    });
    const [outputs, ...last] =
      layer && isUsual && x.shape[0] >= FEWEST_FUSED
        ? fusedSweep(layer, turned(x), states, weights)
        : sweep(step, F.linear(turned(x), weights[0], weights[2]), states, lengths);
    return [turned(outputs), ...last];
  });
  const [all, ...last] = span(0, initial.length + 1).map((at) =>
    m.stack(
      runs.map((run) => run[at]),
      at === 0 ? 1 : 0,
    ),
  );
  return [layout ? all.permute([2, 0, 1, 3]) : all, ...last.map(timeFirst)];
}

const plainCell: Cell =
  ({ recurrence, bias, activations: [f], clip }) =>
  (input, [h]) => [f(clip(F.linear(h, recurrence, bias).add(input)))];

/** The gates are in the order update, reset, candidate. */
const gruCell =
  (resetsAfter: boolean): Cell =>
  ({ recurrence, bias, activations: [f, g], clip }) => {
    const size = recurrence.shape[1];
    const parts = (x: m.Tensor, dim: number): m.Tensor[] => x.split([2 * size, size], dim);
    const [[gateWeight, ownWeight], [gateBias, ownBias]] = [parts(recurrence, 0), bias ? parts(bias, 0) : []];
    return (input, [h]) => {
      const [gateInput, ownInput] = parts(input, 1);
      const [update, reset] = f(clip(F.linear(h, gateWeight, gateBias).add(gateInput))).chunk(2, 1);
      const carried = resetsAfter
        ? F.linear(h, ownWeight, ownBias).mul(reset)
        : F.linear(h.mul(reset), ownWeight, ownBias);
      return [g(clip(ownInput.add(carried))).lerp(h, update)];
    };
  };

/** The gates are in the order input, output, forget, candidate. */
const lstmCell =
  (peepholes: m.Tensor | undefined, isCoupled: boolean): Cell =>
  ({ index, recurrence, bias, activations: [f, g, squash], clip }) => {
    const peeps = peepholes?.select(0, index).chunk(3);
    return (input, [h, c]) => {
      const gates = F.linear(h, recurrence, bias).add(input).chunk(4, 1);
      const gate = (at: number, cell: m.Tensor): m.Tensor =>
        f(clip(peeps ? gates[at].addcmul(cell, peeps[at]) : gates[at]));
      const admitted = gate(0, c);
      const next = c.mul(isCoupled ? m.sub(1, admitted) : gate(2, c)).addcmul(admitted, g(clip(gates[3])));
      return [gate(1, next).mul(squash(next)), next];
    };
  };

const LSTM = { ...RECURRENT, input_forget: 0 };

function lstm(
  [x, w, r, b, lengths, h, c, peepholes]: [...Given, ...(m.Tensor | undefined)[]],
  attributes: Attributes<typeof LSTM>,
): m.Tensor[] {
  const isCoupled = attributes.input_forget !== 0;
  const layer = peepholes || isCoupled ? undefined : { Class: m.nn.LSTM, gates: [0, 2, 3, 1] };
  return recur(
    [x, w, r, b, lengths],
    [h, c],
    ["Sigmoid", "Tanh", "Tanh"],
    attributes,
    lstmCell(peepholes, isCoupled),
    layer,
  );
}

/** Bytes as `[directions, inputs, gates]`, with a scale and a zero point for each direction or each of its gates. */
function dequantized(bytes: m.Tensor, scale: m.Tensor, zero: m.Tensor): m.Tensor {
  requireRank("each of W and R", bytes, 3);
  const spread = (parameter: m.Tensor): m.Tensor => parameter.float().reshape([bytes.shape[0], -1, 1]);
  return bytes.mT.contiguous().float().sub(spread(zero)).mul(spread(scale));
}

export const RECURRENTS: Table = {
  RNN: operator(
    "tensor tensor tensor tensor? tensor? tensor?",
    RECURRENT,
    ([x, w, r, b, lengths, h], attributes) => recur([x, w, r, b, lengths], [h], ["Tanh"], attributes, plainCell),
    { outputs: 2 },
  ),
  GRU: operator(
    "tensor tensor tensor tensor? tensor? tensor?",
    { ...RECURRENT, linear_before_reset: 0 },
    ([x, w, r, b, lengths, h], attributes) =>
      recur(
        [x, w, r, b, lengths],
        [h],
        ["Sigmoid", "Tanh"],
        attributes,
        gruCell(attributes.linear_before_reset !== 0),
        attributes.linear_before_reset ? { Class: m.nn.GRU, gates: [1, 0, 2] } : undefined,
      ),
    { outputs: 2 },
  ),
  LSTM: operator("tensor tensor tensor tensor? tensor? tensor? tensor? tensor?", LSTM, lstm, { outputs: 3 }),
  "com.microsoft.DynamicQuantizeLSTM": operator(
    "tensor tensor tensor tensor? tensor? tensor? tensor? tensor? tensor tensor tensor tensor",
    LSTM,
    ([x, w, r, b, lengths, h, c, peepholes, wScale, wZero, rScale, rZero], attributes) =>
      lstm([x, dequantized(w, wScale, wZero), dequantized(r, rScale, rZero), b, lengths, h, c, peepholes], attributes),
    { outputs: 3 },
  ),
};
