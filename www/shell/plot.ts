// A line plot that fills its box.
import { html, svg, whole } from "./dom.js";
import type { Scale } from "./scale.js";

/** Up to this many steps, each value gets a dot too. */
const FEW = 30;

/**
 * Draws series by their CSS class, on an x axis with room for `steps` values. The lines stretch with the box, and the
 * labels are ordinary text beside them.
 */
export function linePlot(
  series: Record<string, readonly number[]>,
  scale: Scale,
  steps: number,
  label: string,
): HTMLElement {
  const { labels, height } = scale;
  const point = (value: number, at: number): string[] =>
    Number.isFinite(value)
      ? [`${(steps > 1 ? at / (steps - 1) : 0.5).toFixed(4)},${(1 - height(value)).toFixed(4)}`]
      : [];
  const grid = labels.map((_, at) => `M0 ${at / (labels.length - 1)}H1`).join("");
  const lines = Object.entries(series).flatMap(([name, values]) => {
    const points = values.flatMap(point);
    const line = svg("polyline", { class: name, points: points.join(" ") });
    if (steps > FEW && points.length !== 1) return line;
    return [line, svg("path", { class: "dots", d: points.map((place) => `M${place}h0`).join("") })];
  });
  const axis = (name: string, texts: string[]) =>
    html("div", { class: name }, ...texts.map((text) => html("span", {}, text)));
  return html(
    "div",
    { class: "plot", role: "img", "aria-label": label },
    axis("y", labels.toReversed()),
    svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, svg("path", { class: "grid", d: grid }), ...lines),
    axis("x", steps > 1 ? ["1", "step", whole(steps)] : ["", "step 1", ""]),
  );
}
