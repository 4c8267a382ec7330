// The ONNX panel: a model's inputs, a field for each size that it leaves open, and what it gives.
import type { ValueInfo } from "margay/onnx";
import { onSubmit } from "../models/form.js";
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { byId, duration, html } from "../shell/dom.js";
import { onFiles, requireSize } from "../shell/files.js";
import { Client } from "../work/client.js";
import { Problem } from "../work/protocol.js";
import type { Source, Summary } from "./jobs.js";

const MAX_BYTES = 2e9;
/** The inputs, sizes and outputs that are listed. */
const MAX_LISTED = 200;

const client = new Client("onnx");
let sources = 0;
/** A file that is yet to be loaded. The model in view stays until that has worked. */
let offered: Source | undefined;
/** Each input's dims are fixed sizes, or the fields that hold them. */
let current: { source: Source; dims: (number | HTMLInputElement)[][] } | undefined;

/** A size that suits most models, from a dim's name and its place. */
function likelySize(name: string, dim: number, rank: number): number {
  if (/^past.*(length|len)$/i.test(name)) return 0;
  if (/batch/i.test(name) || (dim === 0 && rank > 1)) return 1;
  if (/channel/i.test(name)) return 3;
  return /height|width/i.test(name) || (rank === 4 && dim > 1) ? 224 : 16;
}

const item = (name: string, type: string, ...more: Node[]): HTMLElement =>
  html("li", {}, html("b", {}, name), ` ${type}`, ...more);

function list(id: string, items: HTMLElement[]): void {
  const rest = items.length > MAX_LISTED ? [html("li", {}, `and ${items.length - MAX_LISTED} more`)] : [];
  byId(id).replaceChildren(...items.slice(0, MAX_LISTED), ...rest);
}

function showModel(source: Source, inputs: ValueInfo[]): void {
  const fields = new Map<string, HTMLInputElement>();
  const dims = inputs.map(({ name, shape = [null] }) =>
    shape.map((size, dim) => {
      if (typeof size === "number") return size;
      const label = size ?? `${name}, dim ${dim}`;
      const value = likelySize(size ?? "", dim, shape.length);
      const field = fields.get(label) ?? html("input", { type: "number", min: 0, value, required: "" });
      fields.set(label, field);
      return field;
    }),
  );
  current = { source, dims };
  byId("onnx-name").textContent = source.name;
  const typeOf = ({ dtype, shape }: ValueInfo) =>
    `${dtype ?? "float32"}[${shape?.map((size) => size ?? "?").join(", ") ?? "?"}]`;
  list(
    "onnx-inputs",
    inputs.map((info) => item(info.name, typeOf(info))),
  );
  byId("onnx-sizes").replaceChildren(
    ...[...fields].slice(0, MAX_LISTED).map(([label, field]) => html("label", {}, label, field)),
  );
}

const brief = (value: number): string => String(Number.isInteger(value) ? value : Number(value.toPrecision(4)));

function outputItem({ name, dtype, shape, count, first, least, mean, most }: Summary): HTMLElement {
  const values = html("span", { class: "elements" }, first.map(brief).join(", ") + (count > first.length ? ", …" : ""));
  const range = html("small", {}, `least ${brief(least)}, mean ${brief(mean)}, greatest ${brief(most)}`);
  return item(name, `${dtype}[${shape.join(", ")}]`, values, ...(count > 1 ? [range] : []));
}

const restart = onSubmit("onnx", async (listeners) => {
  // A run does not look up from its work, so only closing its worker stops it.
  listeners.signal.addEventListener("abort", () => client.close());
  const candidate = offered;
  offered = undefined;
  if (candidate !== undefined)
    showModel(candidate, (await client.call("describe", await deviceInUse(), candidate, listeners)).inputs);
  if (current === undefined) throw new Problem("Choose an ONNX file first, or try the sample.");
  list("onnx-outputs", []);
  const shapes = current.dims.map((dims) => dims.map((dim) => (typeof dim === "number" ? dim : dim.valueAsNumber)));
  const input = { source: current.source, shapes };
  const { outputs, device, firstMs, laterMs } = await client.call("run", await deviceInUse(), input, listeners);
  list("onnx-outputs", outputs.map(outputItem));
  const later = laterMs === undefined ? "" : `, and then in ${duration(laterMs)} a run`;
  return `Ran in ${duration(firstMs)} on ${DEVICE_NAMES[device]}${later}.`;
});

onFiles<Source>("onnx", {
  open(files) {
    const model = files.find(({ name }) => /\.onnx$/i.test(name));
    if (model === undefined) throw new Problem(`${files[0].name} is not an ONNX model, whose name ends in .onnx.`);
    requireSize(
      model.name,
      files.reduce((sum, { size }) => sum + size, 0),
      MAX_BYTES,
    );
    const externalData = Object.fromEntries(files.map((file) => [file.name, file]));
    return { id: sources++, name: model.name, model, externalData };
  },
  openSample() {
    const model = byId<HTMLInputElement>("onnx-model").value.trim();
    return { id: sources++, name: model, model, externalData: {} };
  },
  take(source) {
    offered = source;
    return restart();
  },
});
