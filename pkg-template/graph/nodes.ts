// What has been recorded: ops that read and write views of slots, which stand for storages.

import { encodeAttributes, type Primitive } from "../runtime/primitive.js";
import type { Storage } from "../runtime/storage.js";
import type { Layout } from "../tensor/layout.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Device, Scalar } from "../types.js";

export class Slot {
  /**
   * - `value`: the graph computes it.
   * - `input`: a placeholder.
   * - `captured`: an ordinary tensor's storage, which is read when the graph runs.
   * - `variable`: a plain number that changes from run to run.
   */
  readonly kind: "value" | "input" | "captured" | "variable";
  readonly length: number;
  readonly bytes: number;
  readonly device: Device;
  /** The elements, where the slot itself knows them. */
  storage: Storage | null = null;
  /** A variable's value, and whether the program takes it for a fraction even if it is whole. */
  number: Scalar = 0;
  isFraction = false;
  /** The name and the layout of the tensor that it came from, for printing. */
  name: string | undefined = undefined;
  layout: Layout | undefined = undefined;
  /** The node that wrote it last. */
  last: Node | null = null;

  constructor(kind: Slot["kind"], size: Pick<Storage, "length" | "bytes" | "device">) {
    this.kind = kind;
    this.length = size.length;
    this.bytes = size.bytes;
    this.device = size.device;
  }

  /** Notes what a tensor on this slot's storage tells of it. */
  label(tensor: Tensor): this {
    const { name, _layout: layout } = tensor._base ?? tensor;
    this.name ??= name;
    if (layout.numel === this.length && layout.contiguous) this.layout ??= layout;
    return this;
  }
}

/** A tensor, as a graph sees it. */
export interface Use {
  readonly slot: Slot;
  readonly layout: Layout;
  readonly offset: number;
}

export interface Node {
  /** Nodes run in this order. */
  readonly order: number;
  readonly op: Primitive;
  readonly attributes: readonly unknown[];
  /** The attributes as Rust reads them. */
  readonly encoded: readonly number[];
  readonly inputs: readonly (Use | Scalar | undefined)[];
  /** None for an op that writes its leading inputs. */
  readonly results: readonly Use[];
  /** What it depends on without reading it: the guards (`webgpu/guards.ts`) that were open when it was recorded. */
  readonly guards: readonly Use[];
  /** The nodes that must run for this one to be right. */
  readonly needs: Node[];
  /** Whether the dispatcher runs it, between two kernels of a program. */
  isDispatched: boolean;
}

const numbers = new Float64Array(256);

/** A node that comes after all those that have written its slots so far. */
export function newNode(
  order: number,
  op: Primitive,
  attributes: readonly unknown[],
  inputs: Node["inputs"],
  guards: readonly Use[],
  results: readonly Use[],
): Node {
  const needs = [...inputs, ...guards].flatMap((use) => (typeof use === "object" && use.slot.last) || []);
  const encoded = [...numbers.subarray(0, encodeAttributes(op.kinds, attributes, numbers))];
  const node: Node = {
    order,
    op,
    attributes,
    encoded,
    inputs,
    guards,
    results,
    needs,
    isDispatched: op.script !== null,
  };
  for (const { slot } of writesOf(node)) slot.last = node;
  return node;
}

/** The views that a node writes. */
export function writesOf({ op, inputs, results }: Node): readonly Use[] {
  return results.length > 0 ? results : (inputs.slice(0, op.written || 1) as Use[]);
}

/** The nodes that some slots depend on, in order. */
export function nodesBehind(slots: readonly Slot[]): Node[] {
  const found = new Set(slots.flatMap(({ last }) => last ?? []));
  for (const node of found) for (const need of node.needs) found.add(need);
  return [...found].sort((a, b) => a.order - b.order);
}

/** Every slot that the nodes touch, after the ones given. */
export function slotsOf(nodes: readonly Node[], first: Iterable<Slot>): Slot[] {
  const slots = new Set(first);
  for (const { inputs, guards, results } of nodes) {
    for (const use of [...inputs, ...guards, ...results]) if (typeof use === "object") slots.add(use.slot);
  }
  return [...slots];
}
