// Branches and loops. Their conditions and counts are read on the host.
import * as m from "../../index.js";
import type { Graph } from "../graph/graph.js";
import { alias, type Datum, numberOf, Sequence, Small } from "../values.js";
import { type Attributes, type Call, GRAPH, NUMBER, NUMBERS, operator, required, type Table } from "./define.js";
import { axisOf, span } from "./shared.js";

const CONTROL = { outputs: Infinity, folds: false };

/** Frees the states that a turn of a loop has replaced. */
function release(states: readonly Datum[]): void {
  for (const state of states) if (state instanceof m.Tensor) state.dispose();
}

/** What a loop gave at each turn, as one tensor. With no turns, it is an empty one like the output that the body declares. */
function stacked(turns: Datum[][], at: number, body: Graph, call: Call, axis = 0, isReversed = false): m.Tensor {
  const slices = turns.map((results) => call.tensor(results[at]));
  if (slices.length > 0) return m.stack(isReversed ? slices.reverse() : slices, axis);
  const { dtype, shape } = body.declared[at];
  return m.zeros([0, ...shape], { dtype, device: call.device }).movedim(0, shape.length > 0 ? axis : 0);
}

function loop(most: number, isRunning: boolean, initial: Datum[], body: Graph, call: Call): Datum[] {
  const turns: Datum[][] = [];
  const end = 1 + initial.length;
  let states = initial;
  for (let [turn, goesOn] = [0, isRunning]; turn < most && goesOn; turn++) {
    const results = call.run(body, [Small.scalar("int64", turn), Small.scalar("bool", 1), ...states]);
    goesOn = numberOf(results[0]) !== 0;
    release([results[0], ...(turn > 0 ? states : [])]);
    states = results.slice(1, end);
    if (results.length > end) turns.push(results.fill(null, 0, end));
  }
  return [...states, ...span(end, body.outputs.length).map((at) => stacked(turns, at, body, call))];
}

const SCAN = {
  body: required(GRAPH),
  num_scan_inputs: required(NUMBER),
  directions: NUMBERS,
  scan_input_axes: NUMBERS,
  scan_input_directions: NUMBERS,
  scan_output_axes: NUMBERS,
  scan_output_directions: NUMBERS,
};

function scan(inputs: m.Tensor[], attributes: Attributes<typeof SCAN>, call: Call): Datum[] {
  const { body, num_scan_inputs, scan_input_axes, scan_output_axes, scan_output_directions } = attributes;
  const end = inputs.length - num_scan_inputs;
  if (end < 0 || num_scan_inputs < 1)
    throw new m.ValueError(`cannot scan ${num_scan_inputs} of ${inputs.length} inputs`);
  const scanned = inputs.slice(end).map((x, at) => {
    const slices = x.unbind(axisOf(scan_input_axes?.[at] ?? 0, x.ndim));
    return (attributes.scan_input_directions ?? attributes.directions)?.[at] ? slices.reverse() : slices;
  });
  if (scanned.some(({ length }) => length !== scanned[0].length))
    throw new m.ShapeError("the scanned inputs differ in length");
  let states: Datum[] = inputs.slice(0, end);
  const turns = scanned[0].map((_, turn) => {
    const results = call.run(body, [...states, ...scanned.map((slices) => slices[turn])]);
    if (turn > 0) release(states);
    states = results.slice(0, end);
    return results;
  });
  const outputs = span(end, body.outputs.length).map((at) =>
    stacked(turns, at, body, call, scan_output_axes?.[at - end], scan_output_directions?.[at - end] === 1),
  );
  return [...states, ...outputs];
}

export const CONTROL_FLOW: Table = {
  If: operator(
    "number",
    { then_branch: required(GRAPH), else_branch: required(GRAPH) },
    ([holds], { then_branch, else_branch }, call) => call.run(holds ? then_branch : else_branch, []),
    CONTROL,
  ),
  Loop: operator(
    "number? number? any...",
    { body: required(GRAPH) },
    ([most = Infinity, holds = 1, ...states], { body }, call) => loop(most, holds !== 0, states, body, call),
    CONTROL,
  ),
  Scan: operator(
    "tensor? tensor...",
    SCAN,
    ([first, ...rest], attributes, call) => {
      if (call.opset > 8) return scan([call.tensor(first), ...rest], attributes, call);
      // In opset 8 every tensor has a batch dim in front, and the first input gives the sequences' lengths.
      if (first !== undefined) throw new m.ValueError("the input sequence_lens is not supported");
      const rows = rest[0].unbind(0).map((_, row) =>
        scan(
          rest.map((x) => x.select(0, row)),
          attributes,
          call,
        ),
      );
      return attributes.body.outputs.map((_, at) => stacked(rows, at, attributes.body, call));
    },
    CONTROL,
  ),
  SequenceMap: operator(
    "sequence any...",
    { body: required(GRAPH) },
    (inputs, { body }, call) => {
      const { items } = inputs[0];
      if (inputs.some((input) => input instanceof Sequence && input.items.length !== items.length))
        throw new m.ShapeError("the sequences differ in length");
      const turns = items.map((_, at) =>
        call.run(
          body,
          inputs.map((input) => (input instanceof Sequence ? input.items[at] : input)),
        ),
      );
      return body.outputs.map((_, at) => new Sequence(turns.map((results) => alias(call.tensor(results[at])))));
    },
    CONTROL,
  ),
};
