// A script's output as elements.
import { html, rounded } from "../shell/dom.js";
import { linearScale, linePlot } from "../shell/plot.js";
import type { Output } from "./console.js";

/** From the least value to the greatest, ever lighter. */
const RAMP = [
  [22, 14, 48],
  [96, 28, 110],
  [190, 58, 84],
  [244, 140, 36],
  [252, 240, 170],
];

function colour(share: number): number[] {
  const place = Math.min(Math.max(share, 0), 1) * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  return RAMP[below].map((from, channel) => from + (RAMP[below + 1][channel] - from) * (place - below));
}

function heatmap({ rows, columns, values }: Extract<Output, { kind: "heatmap" }>): HTMLElement[] {
  const [{ ticks, height }, image] = [linearScale([...values]), new ImageData(columns, rows)];
  // NaN stays transparent.
  for (const [at, value] of values.entries())
    if (!Number.isNaN(value)) image.data.set([...colour(height(value)), 255], 4 * at);
  const label = `A heat map of ${rows} by ${columns} values`;
  const canvas = html("canvas", { class: "heatmap", width: columns, height: rows, role: "img", "aria-label": label });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  canvas.style.aspectRatio = String(Math.min(Math.max(columns / rows, 0.5), 12));
  canvas.style.width = `${Math.min(Math.max(columns / rows, 0.5), 1.6) * 16}rem`;
  const ramp = html("span", { class: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
  return [canvas, html("div", { class: "legend" }, rounded(ticks[0]), ramp, rounded(ticks[2]))];
}

/** As an image, in which nothing can run. */
function graph({ svg, text }: Extract<Output, { kind: "graph" }>): HTMLElement[] {
  return [html("img", { class: "graph", alt: text, src: `data:image/svg+xml,${encodeURIComponent(svg)}` })];
}

export function render(output: Output): HTMLElement {
  if (!("title" in output)) return html("pre", { class: output.kind === "warning" ? "warning" : "" }, output.text);
  const parts =
    output.kind === "plot"
      ? [linePlot({ line: output.values }, linearScale(output.values), `A plot of ${output.values.length} values`)]
      : output.kind === "heatmap"
        ? heatmap(output)
        : graph(output);
  return html("figure", {}, html("figcaption", {}, output.title), ...parts);
}
