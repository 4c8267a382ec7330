// Where a graph's boxes and arrows go.
import { Graph, layout } from "@dagrejs/dagre";
import type * as m from "margay";

export interface Drawing {
  width: number;
  height: number;
  /** Each is placed by its centre. */
  boxes: { x: number; y: number; width: number; height: number; lines: string[]; kind: "input" | "op" | "output" }[];
  arrows: { x: number; y: number }[][];
}

/** In pixels, for 12-pixel monospace text. */
const CHARACTER = 7.3;
const MAX_CHARACTERS = 40;

function linesOf({ op, name, inputs, dtype, shape, kernel }: m.Graph["instructions"][number]): string[] {
  const numbers = inputs.filter((input) => input !== undefined && typeof input !== "object");
  const note = kernel === undefined ? "" : typeof kernel === "number" ? `, kernel ${kernel}` : `, ${kernel}`;
  const lines = [[name ?? op, ...numbers].join(" "), `${dtype}[${shape.join(", ")}]${note}`];
  return lines.map((line) => (line.length > MAX_CHARACTERS ? `${line.slice(0, MAX_CHARACTERS)}…` : line));
}

export function drawingOf({ instructions, outputs }: m.Graph): Drawing {
  const graph = new Graph().setGraph({ align: "DL", nodesep: 14, ranksep: 22, marginx: 2, marginy: 2 });
  for (const instruction of instructions) {
    const sources = instruction.inputs.filter((input) => typeof input === "object");
    const lines = linesOf(instruction);
    const kind = outputs.includes(instruction) ? "output" : sources.length === 0 ? "input" : "op";
    const width = Math.ceil(CHARACTER * Math.max(...lines.map(({ length }) => length))) + 12;
    graph.setNode(`n${instruction.id}`, { width, height: 38, lines, kind });
    for (const { id } of sources) graph.setEdge(`n${id}`, `n${instruction.id}`, {});
  }
  if (instructions.length > 0) layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  const boxes = graph.nodes().map((node) => graph.node(node));
  return { width, height, boxes, arrows: graph.edges().map((edge) => graph.edge(edge).points) };
}
