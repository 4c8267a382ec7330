// A script's output as elements.
import { html, svg } from "../shell/dom.js";
import { linePlot } from "../shell/plot.js";
import { formatFor, linearScale } from "../shell/scale.js";
import { RAMP } from "./colours.js";
import type { Output } from "./console.js";

function heatmap({ image, extent: [low, high] }: Extract<Output, { kind: "heatmap" }>): HTMLElement[] {
  const { width, height } = image;
  const label = `A heat map of ${height} by ${width} values`;
  const canvas = html("canvas", { class: "heatmap", width, height, role: "img", "aria-label": label });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  canvas.style.aspectRatio = String(Math.min(Math.max(width / height, 0.5), 12));
  canvas.style.width = `${Math.min(Math.max(width / height, 0.5), 1.6) * 16}rem`;
  const ramp = html("span", { class: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
  const format = formatFor(low, high, 100);
  return [canvas, html("div", { class: "legend" }, format(low), ramp, format(high))];
}

/** At its own size, in a box that scrolls, so that its text stays readable. */
function graph({ drawing, text }: Extract<Output, { kind: "graph" }>): HTMLElement[] {
  const arrows = drawing.arrows.map((points) => {
    const [from, to] = points.slice(-2);
    const turn = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
    const head = svg("path", { d: "M-6 -3L0 0-6 3", transform: `translate(${to.x} ${to.y}) rotate(${turn})` });
    return svg("g", {}, svg("polyline", { points: points.map(({ x, y }) => `${x},${y}`).join(" ") }), head);
  });
  const boxes = drawing.boxes.map(({ x, y, width, height, lines, kind }) =>
    svg(
      "g",
      { class: kind },
      svg("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 6 }),
      ...lines.map((line, at) => svg("text", { x, y: y - 3 + 15 * at }, line)),
    ),
  );
  const { width, height } = drawing;
  const picture = svg("svg", { class: "graph", width, height, role: "img", "aria-label": text }, ...arrows, ...boxes);
  return [html("div", { class: "scrolls", tabindex: 0 }, picture)];
}

function plot({ values }: Extract<Output, { kind: "plot" }>): HTMLElement[] {
  return [linePlot({ line: values }, linearScale(values), values.length, `A plot of ${values.length} values`)];
}

export function render(output: Output): HTMLElement {
  if (!("title" in output)) return html("pre", { class: output.kind === "warning" ? "warning" : "" }, output.text);
  const parts = output.kind === "plot" ? plot(output) : output.kind === "heatmap" ? heatmap(output) : graph(output);
  return html("figure", {}, html("figcaption", {}, output.title), ...parts);
}
