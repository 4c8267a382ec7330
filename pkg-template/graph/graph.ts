// A graph as users see it: a list of instructions, which prints as text, DOT and SVG.

import { showShape } from "../errors.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import type { DType, Scalar } from "../types.js";
import { toDot, toSvg } from "./draw.js";

/** One value of a graph, and how it comes about. */
export interface Instruction {
  /** Its position in the list, which other instructions refer to. */
  readonly id: number;
  /**
   * A primitive's name, with a trailing `_` where it writes in place; `"input"`, `"constant"`, `"variable"`, `"empty"` or
   * `"view"`; `"result"` for an op's further results; or the name of an autograd node.
   */
  readonly op: string;
  /** Earlier instructions and plain numbers. An optional input that was left out is `undefined`. */
  readonly inputs: readonly (Instruction | Scalar | undefined)[];
  readonly attributes: readonly unknown[];
  readonly shape: readonly number[];
  readonly dtype: DType;
  /** The `name` of the tensor that it stands for. */
  readonly name?: string | undefined;
  /** What compiling makes of an op: the number of the kernel that runs it, which fused ops share, or that none does. */
  readonly kernel?: number | "constant" | "removed" | undefined;
}

/** Quoted, unless it is a plain word, so that a user's text cannot pass for anything else. */
const shown = (text: string): string => (/^[\w.]+$/.test(text) ? text : JSON.stringify(text));

function showAttribute(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(showAttribute).join(", ")}]`;
  if (typeof value === "string") return shown(value);
  return (typeof value === "object" && value !== null) || typeof value === "function" ? "..." : String(value ?? "none");
}

/** An instruction's op with its inputs, and its type with any notes. */
function describe({ op, inputs, attributes, shape, dtype, name, kernel }: Instruction): [call: string, type: string] {
  const given = inputs.slice(0, inputs.findLastIndex((input) => input !== undefined) + 1);
  const operands = given.map((input) => (typeof input === "object" ? `%${input.id}` : showAttribute(input)));
  const list = [operands, attributes.map(showAttribute)].flatMap((part) => part.join(", ") || []).join("; ");
  const label = name === undefined ? "" : ` ${JSON.stringify(name)}`;
  const note = kernel === undefined ? "" : typeof kernel === "number" ? `, kernel ${kernel}` : `, ${kernel}`;
  return [`${shown(op)}${list === "" ? "" : `(${list})`}${label}`, `${dtype}${showShape(shape)}${note}`];
}

/** What `traceGraph` and `graphOf` give. It holds no tensor. */
export class Graph {
  /** Each comes after its inputs. */
  readonly instructions: readonly Instruction[];
  readonly outputs: readonly Instruction[];

  /** @internal */
  constructor(instructions: readonly Instruction[], outputs: readonly Instruction[]) {
    this.instructions = instructions;
    this.outputs = outputs;
  }

  /** A function's tensor arguments, or a lazy tensor's placeholders. */
  get inputs(): Instruction[] {
    return this.instructions.filter(({ op }) => op === "input");
  }

  /** The tensors that were closed over or made from data. */
  get constants(): Instruction[] {
    return this.instructions.filter(({ op }) => op === "constant");
  }

  /** A line for each instruction. `console.log` shows the same. */
  toString(): string {
    const lines = this.instructions.map((instruction) => `%${instruction.id} = ${describe(instruction).join(": ")}`);
    return [...lines, `return ${this.outputs.map(({ id }) => `%${id}`).join(", ")}`.trim()].join("\n");
  }

  /** The source of a Graphviz drawing. */
  toDot(): string {
    return toDot(this.boxes());
  }

  /** A drawing, as a document of its own or to put in a page. */
  toSvg(): string {
    return toSvg(this.boxes());
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }

  private boxes(): Parameters<typeof toDot>[0] {
    const outputs = new Set(this.outputs);
    return this.instructions.map((instruction) => {
      const [call, type] = describe(instruction);
      const sources = [...new Set(instruction.inputs.flatMap((input) => (typeof input === "object" ? input.id : [])))];
      return { lines: [`%${instruction.id} ${call}`, type], sources, isOutput: outputs.has(instruction) };
    });
  }
}

keepOutOfProxies(Graph);
