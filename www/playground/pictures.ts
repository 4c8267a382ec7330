// The module that scripts import as "playground". Like `console.log`, each function adds to the output.
import * as m from "margay";
import { extentOf } from "../shell/scale.js";
import { coloured } from "./colours.js";
import { isFull, print } from "./console.js";
import { drawingOf } from "./layout.js";

const MAX_SIDE = 1024;
const MAX_POINTS = 100_000;
const MAX_NODES = 500;

/** Shows a matrix with a colour for each element. */
export function heatmap(matrix: m.Tensor, title = ""): void {
  if (!(matrix instanceof m.Tensor)) throw new m.ValueError("expected a tensor", "heatmap");
  const { shape } = matrix;
  if (shape.length !== 2 || shape.some((side) => side < 1 || side > MAX_SIDE))
    throw new m.ShapeError(`expected a matrix with sides of 1 to ${MAX_SIDE}, not [${shape.join(", ")}]`, "heatmap");
  if (isFull()) return;
  const values = matrix.toFlatArray().map(Number);
  const extent = extentOf(values);
  print({ kind: "heatmap", title: String(title), image: coloured(values, shape[1], extent), extent });
}

/** Shows numbers as a line. */
export function plot(series: m.Tensor | readonly number[], title = ""): void {
  if (!(series instanceof m.Tensor || Array.isArray(series)))
    throw new m.ValueError("expected a tensor or an array of numbers", "plot");
  const count = series instanceof m.Tensor ? series.numel : series.length;
  if (count > MAX_POINTS) throw new m.ValueError(`expected at most ${MAX_POINTS} numbers, not ${count}`, "plot");
  const values = (series instanceof m.Tensor ? series.toFlatArray() : series).map(Number);
  print({ kind: "plot", title: String(title), values });
}

/** Shows the autograd graph behind a tensor, or a graph from `traceGraph`. */
export function graph(of: m.Tensor | m.Graph, title = ""): void {
  const found = of instanceof m.Tensor ? m.autograd.graphOf(of) : of;
  const count = found?.instructions?.length;
  if (count === undefined) throw new m.ValueError("expected a tensor or a Graph", "graph");
  if (count > MAX_NODES) throw new m.ValueError(`expected at most ${MAX_NODES} nodes, not ${count}`, "graph");
  if (!isFull()) print({ kind: "graph", title: String(title), drawing: drawingOf(found), text: found.toString() });
}
