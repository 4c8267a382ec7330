// A line plot that fills its box.
import { html, rounded, svg } from "./dom.js";

interface Scale {
  /** The steps that the x axis has room for. */
  steps: number;
  /** Values from the bottom of the y axis to its top, which it spaces evenly. */
  ticks: number[];
  /** From a value to its height, from 0 to 1. */
  height(value: number): number;
}

export function linearScale(values: readonly number[]): Scale {
  const finite = values.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b), finite[0] ?? 0);
  const range = finite.reduce((a, b) => Math.max(a, b), low) - low || 1;
  const ticks = [0, 0.5, 1].map((share) => low + share * range);
  return { steps: values.length, ticks, height: (value) => (value - low) / range };
}

/** For losses: powers of ten from 0.001 to 10. */
export const logScale = (steps: number): Scale => ({
  steps,
  ticks: [0.001, 0.01, 0.1, 1, 10],
  height: (value) => Math.min(Math.max((Math.log10(value) + 3) / 4, 0), 1),
});

/** Draws series by their CSS class. The lines stretch with the box, and the labels are ordinary text beside them. */
export function linePlot(series: Record<string, readonly number[]>, scale: Scale, label: string): HTMLElement {
  const { steps, ticks, height } = scale;
  const point = (value: number, at: number): string =>
    Number.isFinite(value) ? `${(at / Math.max(steps - 1, 1)).toFixed(4)},${(1 - height(value)).toFixed(4)}` : "";
  const grid = ticks.map((_, at) => `M0 ${at / (ticks.length - 1)}H1`).join("");
  const lines = Object.entries(series).map(([name, values]) =>
    svg("polyline", { class: name, points: values.map(point).join(" ") }),
  );
  const axis = (name: string, values: number[]) =>
    html("div", { class: name }, ...values.map((value) => html("span", {}, rounded(value))));
  return html(
    "div",
    { class: "plot", role: "img", "aria-label": label },
    axis("y", ticks.toReversed()),
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, svg("path", { class: "grid", d: grid }), ...lines),
    html("div", { class: "x" }, html("span", {}, "0"), html("span", {}, "step"), html("span", {}, String(steps))),
  );
}
