// One recorded call of a function. Its inputs get nodes of their own, so transforms that nest never mix up their
// derivatives, and no `grad` field changes.

import { flatten, flattenLike, type Structure, unflatten } from "../api/tree.js";
import { shouldRecord } from "../autograd/derivative.js";
import { alias, attach, edgeOf, edgesOf, requiresGrad } from "../autograd/graph.js";
import { mode, withRecording } from "../autograd/mode.js";
import { Accumulator, type Grads, Node, nextAge } from "../autograd/node.js";
import { grad } from "../backward/backward.js";
import { AutogradError, DTypeError, IndexError, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { detach } from "../ops/convert.js";
import { zeros } from "../ops/create.js";
import { isInexact } from "../ops/dims.js";
import { scoped } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { sameShape } from "../tensor/layout.js";
import { Tensor } from "../tensor/tensor.js";
import { mapTensors, requireTensor, type Transformable } from "./arguments.js";

class InputNode extends Node {
  readonly name = "InputBackward";

  backward(grads: Grads): Grads {
    return grads;
  }
}

/** A tensor that can be differentiated by. It leads back to `tensor` only if an op on that would. */
export function watched(tensor: Tensor): Tensor {
  const input = detach(tensor);
  attach(input, new InputNode(...edgesOf(mode.recording ? [tensor] : [undefined])));
  return input;
}

/** A tensor's place in the graph as it is now, with no hold on its elements. */
function placeOf(tensor: Tensor): Tensor {
  const place = alias(tensor);
  place.dispose();
  return place;
}

/** The gradients of the outputs that have a cotangent, with zeros for an input that they do not depend on. */
export function pull(outputs: Tensor[], inputs: Tensor[], cotangents: Grads, create: boolean, retain = true): Tensor[] {
  return scoped(() => {
    const used = [...outputs.keys()].filter((at) => cotangents[at] !== undefined && requiresGrad(outputs[at]));
    const [roots, starts] = [used.map((at) => outputs[at]), used.map((at) => cotangents[at])];
    // It may copy a gradient to make it contiguous, and that has to be recorded as the pass is.
    const grads = withRecording(create, () => grad(roots, inputs.filter(requiresGrad), starts, retain, create, true));
    return inputs.map((input) => (requiresGrad(input) ? grads.shift() : null) ?? zeros(input.shape, input.dtype));
  });
}

/** The tensors of a user's value that has to match others in nesting and in shapes. */
export function matching(what: string, value: unknown, structure: Structure, models: readonly Tensor[]): Tensor[] {
  return flattenLike(structure, value, what).map((leaf, at) => {
    const { shape } = requireTensor(what, leaf);
    if (sameShape(shape, models[at].shape)) return leaf as Tensor;
    throw new ShapeError(`${what} has a tensor of shape ${showShape(shape)} for one of ${showShape(models[at].shape)}`);
  });
}

/** The tape whose function is running. */
let running: Tape | null = null;

export class Tape {
  /** The places of the tensors that are differentiated by, and their nesting: that of `argnums`, then their own. */
  readonly inputs: Tensor[];
  readonly inputStructure: Structure;
  readonly outputs: Tensor[];
  readonly outputStructure: Structure;
  /** The function's output and its auxiliary result, as a user gets them. */
  readonly value: unknown;
  readonly aux: unknown;
  /** Whether something outside may differentiate what this call gives, so that its gradients need a graph. */
  readonly isNested: boolean;
  private readonly outer = running;
  private readonly start = nextAge();
  private readonly nodes = new Set<Node>();

  constructor(fn: Transformable, args: readonly unknown[], argnums: number | readonly number[], hasAux: boolean) {
    const positions = [argnums].flat().map((position) => {
      if (position >= -args.length && position < args.length) return (position + args.length) % args.length;
      throw new IndexError(`argnums has ${position}, but there are ${args.length} arguments`);
    });
    if (new Set(positions).size < positions.length) throw new ValueError("argnums names an argument twice");
    const [leaves, structure] = flatten(positions.map((position) => args[position]));
    const inputs = leaves.map((leaf) => {
      const tensor = requireTensor("an argument that is differentiated", leaf);
      if (isInexact(tensor)) return watched(tensor);
      throw new DTypeError(`only floating-point tensors can have gradients, not ${tensor.dtype}`);
    });
    this.inputs = inputs.map(placeOf);
    this.inputStructure = typeof argnums === "number" ? (structure?.children[0] as Structure) : structure;
    const given = unflatten(structure, inputs) as unknown[];
    const all = args.map((arg, at) => (positions.includes(at) ? given[positions.indexOf(at)] : arg));

    const result = this.run(() => fn(...(all as never[])));
    if (inputs.some((input, at) => edgeOf(input) !== edgeOf(this.inputs[at]) && shouldRecord([leaves[at]]))) {
      throw new AutogradError("the function changed an argument that requires a gradient in place; clone it");
    }
    if (hasAux && !(Array.isArray(result) && result.length === 2)) {
      throw new ValueError(`with hasAux the function must give [output, aux], not ${showValue(result)}`);
    }
    const [value, aux] = hasAux ? (result as unknown[]) : [result];
    const [outputs, outputStructure] = flatten(value);
    this.outputs = outputs.map((output) => placeOf(requireTensor("the function's output", output)));
    this.outputStructure = outputStructure;
    this.isNested = this.survey([...outputs, ...flatten(aux)[0]]) && mode.recording;
    const shown = (x: Tensor): Tensor => (this.isNested || !requiresGrad(x) ? x : detach(x));
    this.value = mapTensors(value, shown);
    this.aux = mapTensors(aux, shown);
  }

  private run(body: () => unknown): unknown {
    running = this;
    try {
      return synchronous(withRecording(true, body));
    } finally {
      running = this.outer;
    }
  }

  /** Notes the nodes behind some tensors that are younger than this call, and tells whether any leads outside. */
  survey(values: readonly unknown[]): boolean {
    let leadsOutside = false;
    const found = new Set(values.map((value) => (value instanceof Tensor ? edgeOf(value) : null)));
    for (const node of found) {
      if (node === null) continue;
      if (node instanceof Accumulator || node.age < this.start) {
        leadsOutside = true;
      } else {
        // The outer call's results may not lead to the node, but that call is the one to free it.
        for (let tape: Tape | null = this; tape !== null; tape = tape.outer) tape.nodes.add(node);
        for (const next of node.next) found.add(next);
      }
    }
    return leadsOutside;
  }

  /** Whether a pass from these tangents or cotangents needs a graph of its own. */
  needsGraph(starts: readonly unknown[]): boolean {
    return (this.isNested && mode.recording) || shouldRecord(starts);
  }

  /** Frees what the noted nodes saved. */
  release(): void {
    for (const node of this.nodes) node.release();
  }
}
