// A tensor as text, in PyTorch's layout.

import { gradFnOf, requiresGrad } from "../autograd/graph.js";
import { ValueError } from "../errors.js";
import { deferral } from "../runtime/deferral.js";
import type { Storage } from "../runtime/storage.js";
import { withPairs } from "../tensor/complex.js";
import { getDefaultDtype } from "../tensor/default-dtype.js";
import type { DTypeInfo } from "../tensor/dtypes.js";
import { Layout } from "../tensor/layout.js";
import { flatValues } from "../tensor/output.js";
import { handle, storageOf, type Tensor } from "../tensor/tensor.js";
import type { Int } from "../types.js";

const STANDARD = { precision: 4, threshold: 1000, edgeitems: 3, linewidth: 80 };
const PROFILES = {
  default: STANDARD,
  short: { ...STANDARD, precision: 2, edgeitems: 2 },
  full: { ...STANDARD, threshold: Infinity },
};
const OPENING = "tensor(";

let settings: typeof STANDARD & { sciMode?: boolean | undefined } = STANDARD;

/**
 * Sets how tensors print: the digits after the point (4), the most elements shown in full (1000), how many are shown
 * at each end of a dim beyond that (3), and the width of a line (80). A `profile` resets them first. `sciMode` turns
 * scientific notation on or off until the next call; without it the values decide.
 *
 * @op
 */
export function setPrintoptions(
  precision?: Int,
  threshold?: number,
  edgeitems?: Int,
  linewidth?: Int,
  profile?: "default" | "short" | "full",
  sciMode?: boolean,
): void {
  const given = Object.entries({ precision, threshold, edgeitems, linewidth }).filter(([, value]) => value != null);
  for (const [name, value] of given) {
    if (!(Number(value) >= 0)) throw new ValueError(`${name} must be 0 or more, not ${value}`);
  }
  if (Number(precision) > 60) throw new ValueError(`precision must be 60 or less, not ${precision}`);
  settings = { ...(profile === undefined ? settings : PROFILES[profile]), ...Object.fromEntries(given), sciMode };
}

/** JavaScript rounds a tie away from zero, and PyTorch prints it rounded to even. */
function roundedText(digits: number, write: (digits: number) => string): string {
  const tie = /^(.*[02468])\.?50{39}(e.*)?$/.exec(write(digits + 40));
  return tie === null ? write(digits) : tie[1] + (tie[2] ?? "");
}

function fixed(magnitude: number, digits: number): string {
  if (magnitude >= 1e21) return BigInt(magnitude) + (0).toFixed(digits).slice(1);
  return roundedText(digits, (count) => magnitude.toFixed(count));
}

function scientific(magnitude: number, digits: number): string {
  return roundedText(digits, (count) => magnitude.toExponential(count)).replace(/e([+-])(\d)$/, "e$10$2");
}

/** The one notation in which all of some floats are written. */
function notationFor(magnitudes: number[]): (magnitude: number) => string {
  const least = magnitudes.reduce((a, b) => Math.min(a, b), Infinity);
  const most = magnitudes.reduce((a, b) => Math.max(a, b), 0);
  const { precision, sciMode = most / least > 1000 || most > 1e8 || least < 1e-4 } = settings;
  if (sciMode && magnitudes.length > 0) return (magnitude) => scientific(magnitude, precision);
  if (magnitudes.every(Number.isInteger)) return (magnitude) => `${fixed(magnitude, 0)}.`;
  return (magnitude) => fixed(magnitude, precision);
}

/** Each element's text, and the width of a column. As in PyTorch, a zero, a NaN or an infinity may overhang it. */
function cellsOf(values: number[], { kind, part }: DTypeInfo): [cells: string[], width: number] {
  if (part !== null) {
    const [[re, reWidth], [im, imWidth]] = [0, 1].map((which) =>
      cellsOf(
        values.filter((_, at) => at % 2 === which),
        part,
      ),
    );
    return [
      re.map((cell, at) => `${cell.padStart(reWidth)}${im[at][0] === "-" ? "" : "+"}${im[at]}j`),
      reWidth + imWidth + 1,
    ];
  }
  const isOrdinary = (value: number): boolean => kind !== "float" || (value !== 0 && Number.isFinite(value));
  const notation = kind === "float" ? notationFor(values.filter(isOrdinary).map(Math.abs)) : undefined;
  const cells = values.map((value) => {
    if (notation === undefined) return kind === "bool" ? (value ? "True" : "False") : String(value);
    if (Number.isNaN(value)) return "nan";
    const sign = value < 0 || Object.is(value, -0) ? "-" : "";
    return sign + (Number.isFinite(value) ? notation(Math.abs(value)) : "inf");
  });
  return [cells, cells.reduce((width, cell, at) => (isOrdinary(values[at]) ? Math.max(width, cell.length) : width), 1)];
}

/** The elements that are shown, read through one view in which each elided dim is split into its two ends. */
function shownValues(tensor: Tensor, elided: readonly boolean[]): number[] {
  const { edgeitems } = settings;
  const dims = tensor.shape.flatMap((size, dim) => {
    const stride = tensor.strides[dim];
    if (!elided[dim]) return size === 1 ? [] : [{ size, stride }];
    return [
      { size: 2, stride: (size - edgeitems) * stride },
      { size: edgeitems, stride },
    ];
  });
  if (dims.some(({ size }) => size === 0)) return [];
  const [shape, strides] = [dims.map(({ size }) => size), dims.map(({ stride }) => stride)];
  const ends = handle(storageOf(tensor), new Layout(tensor._layout.info, shape, strides), tensor._offset);
  try {
    return withPairs(ends, flatValues);
  } finally {
    ends.dispose();
  }
}

function elementsText(tensor: Tensor): string {
  const { shape, ndim } = tensor;
  const { threshold, edgeitems, linewidth } = settings;
  const elided = shape.map((size) => tensor.numel > threshold && size > 2 * edgeitems);
  const [cells, width] = cellsOf(shownValues(tensor, elided), tensor._layout.info);
  let next = 0;
  const block = (dim: number): string => {
    if (dim === ndim) return cells[next++].padStart(tensor._layout.info.part === null ? width : 0);
    const isRow = dim === ndim - 1;
    const items = Array.from({ length: elided[dim] ? 2 * edgeitems : shape[dim] }, () => block(dim + 1));
    if (elided[dim]) items.splice(edgeitems, 0, isRow && edgeitems > 0 ? " ..." : "...");
    const indent = OPENING.length + dim;
    const perLine = isRow ? Math.max(1, Math.floor((linewidth - indent) / (width + 2))) : 1;
    const newLine = `,${"\n".repeat(Math.max(ndim - dim - 1, 1))}${" ".repeat(indent + 1)}`;
    return `[${items.map((item, at) => (at === 0 ? "" : at % perLine === 0 ? newLine : ", ") + item).join("")}]`;
  };
  return block(0);
}

/** What the elements do not tell. */
function notesOn(tensor: Tensor, showsElements: boolean): string[] {
  const { dtype, shape, name } = tensor;
  const notes: string[] = [];
  if (showsElements ? settings.edgeitems === 0 : shape.length !== 1 || shape[0] !== 0)
    notes.push(`size=(${shape.join(", ")}${shape.length === 1 ? "," : ""})`);
  const device = tensor._storage?.device ?? "cpu";
  if (device !== "cpu") notes.push(`device=${device}`);
  if (tensor._storage?.remark !== undefined) notes.push(tensor._storage.remark);
  if (dtype !== getDefaultDtype() && !(showsElements && ["int64", "bool", "complex64"].includes(dtype)))
    notes.push(`dtype=${dtype}`);
  const node = gradFnOf(tensor);
  if (node !== undefined) notes.push(`grad_fn=<${node.name}>`);
  else if (requiresGrad(tensor)) notes.push("requires_grad=True");
  if (name !== undefined) notes.push(`name=${JSON.stringify(name)}`);
  return notes;
}

export function printed(tensor: Tensor): string {
  const isDisposed = tensor._storage === null;
  if (tensor.hasData) deferral.current?.settle(tensor._storage as Storage);
  const isUnread =
    tensor._storage?.remark !== undefined ||
    (!isDisposed && !tensor.hasData) ||
    tensor._storage?.canReadNow() === false;
  const showsElements = !isDisposed && !isUnread && tensor.numel > 0;
  let text = OPENING + (showsElements ? elementsText(tensor) : isDisposed ? "<disposed>" : isUnread ? "..." : "[]");
  let column = text.length - text.lastIndexOf("\n") + 1;
  for (const note of notesOn(tensor, showsElements)) {
    const fits = column + note.length + 2 <= settings.linewidth;
    text += fits ? `, ${note}` : `,\n${" ".repeat(OPENING.length)}${note}`;
    column = note.length + (fits ? column + 2 : OPENING.length);
  }
  return `${text})`;
}
