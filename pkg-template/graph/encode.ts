// Recorded nodes as the numbers that `src/graph/decode.rs` reads.
import { ABSENT, BOOLEAN, FRACTION, TENSOR, WHOLE } from "../runtime/frame.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import type { Scalar } from "../types.js";
import { type Node, type Slot, type Use, writesOf } from "./nodes.js";
import type { Plan } from "./plan.js";

// The kinds of buffer.
const TEMPORARY = 0;
const OUTPUT = 1;
const SHARED = 2;
const CONSTANT = 3;

/** A plain number's role and dtype, as in a call frame. */
function describeNumber(value: Scalar | undefined, isFraction = false): number[] {
  if (typeof value === "bigint") return [WHOLE, dtypeInfo(value < 2n ** 63n ? "int64" : "uint64").id];
  const isWhole = !isFraction && Number.isInteger(value) && Math.abs(value as number) < 2 ** 63;
  const role = value === undefined ? ABSENT : typeof value === "boolean" ? BOOLEAN : isWhole ? WHOLE : FRACTION;
  return [role, dtypeInfo("float64").id];
}

/** The graph, and the plain numbers in it, whose buffers follow those of the slots. Callbacks use the slots in `lent`. */
export function encodeGraph(
  { nodes, ids, seen }: Plan,
  callbacks: ReadonlySet<Node>,
  lent: ReadonlySet<Slot>,
): [graph: Float64Array, literals: (Scalar | undefined)[]] {
  const literals = new Map<unknown, number>();
  const signatures = new Map<unknown, number>();
  const indexIn = (known: Map<unknown, number>, key: unknown): number =>
    known.get(key) ?? known.set(key, known.size).size - 1;
  const body = [nodes.length];
  const addOperand = (operand: Use | Scalar | undefined): void => {
    if (typeof operand !== "object") {
      // A map cannot tell the two zeros apart.
      const index = indexIn(literals, Object.is(operand, -0) ? null : operand);
      body.push(ids.size + index, ...describeNumber(operand), 0, 0);
      return;
    }
    const { slot, layout, offset } = operand;
    const type = slot.kind === "variable" ? describeNumber(slot.number, slot.isFraction) : [TENSOR, layout.info.id];
    body.push(ids.get(slot) as number, ...type, offset, layout.rank);
    for (let dim = 0; dim < layout.rank; dim++) body.push(layout.shape[dim], layout.strides[dim]);
  };
  for (const node of nodes) {
    const { op, encoded, inputs } = node;
    const [id, results] = callbacks.has(node) ? [-1, writesOf(node)] : [op.id, node.results];
    const signature = indexIn(signatures, `${id} ${encoded}`);
    body.push(id, signature, encoded.length, ...encoded, inputs.length, inputs.length + results.length);
    for (const operand of [...inputs, ...results]) addOperand(operand);
  }

  const head = [ids.size + literals.size];
  for (const slot of ids.keys()) {
    const ofValue = lent.has(slot) ? SHARED : seen.has(slot) ? OUTPUT : TEMPORARY;
    head.push(slot.kind === "value" ? ofValue : SHARED, slot.length, slot.bytes);
  }
  for (let left = literals.size; left > 0; left--) head.push(CONSTANT, 1, 8);
  const values = [...literals.keys()].map((key) => (key === null ? -0 : (key as Scalar | undefined)));
  return [Float64Array.from(head.concat(body)), values];
}
