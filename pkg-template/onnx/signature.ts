// A model's inputs and outputs: what the file declares, and the check of what a caller passes.
import * as m from "../index.js";
import { show } from "../models/options.js";
import type { TypeProto, ValueInfoProto } from "./file/messages.js";
import { dtypeOf } from "./file/tensors.js";
import { type Datum, isFloat, Sequence } from "./values.js";

/** One of a model's inputs or outputs. */
export interface ValueInfo {
  readonly name: string;
  /** `undefined` for an output that the file gives no type. */
  readonly dtype: m.DType | undefined;
  /** A symbolic dim is its name, and one that has neither a size nor a name is `null`. `undefined` if the file gives no shape. */
  readonly shape: readonly (number | string | null)[] | undefined;
  /** Set if it is an array of such tensors. */
  readonly isSequence?: true;
  /** Set if it may be `null`. */
  readonly isOptional?: true;
}

/** A tensor; an array for a sequence; `null` for an optional that holds nothing. */
export type OnnxValue = m.Tensor | readonly m.Tensor[] | null;

export function infoOf({ name = "", type }: ValueInfoProto, refuse: (cause: string) => never): ValueInfo {
  const unsupported = (what: string): never => refuse(`${show(name)} has the type ${what}, which is not supported`);
  const inner: TypeProto | undefined = type?.optional?.type ?? type;
  const element = inner?.sequence ? inner.sequence.type : inner;
  if (element?.sequence || element?.optional) unsupported("sequence of sequences or optionals");
  const { type: code, shape } = element?.tensor ?? {};
  return {
    name,
    dtype: code ? dtypeOf(code, unsupported) : undefined,
    // Some exporters write -1 for a size that they leave open.
    shape: shape && (shape.dims ?? []).map(({ size = -1, name }) => name || (size < 0 ? null : size)),
    ...(inner?.sequence && { isSequence: true }),
    ...(type?.optional && { isOptional: true }),
  };
}

function checkedTensor(
  given: unknown,
  { name, dtype, shape, isSequence }: ValueInfo,
  device: m.Device,
  float: m.DType,
): m.Tensor {
  const what = `the input ${show(name)}`;
  if (!(given instanceof m.Tensor)) throw new m.ValueError(`${what} must be a tensor, not ${show(given)}`, "forward");
  if (given.device !== "cpu" && device === "cpu")
    throw new m.DeviceError(
      `${what} is on ${given.device}, but the model is on the CPU; move one of them with to()`,
      "forward",
    );
  // ONNX Runtime does not hold the items of a sequence to their declared shape, and models rely on that.
  if (
    shape &&
    !isSequence &&
    (shape.length !== given.ndim || shape.some((size, dim) => typeof size === "number" && size !== given.shape[dim]))
  ) {
    const wanted = shape.map((size) => size ?? "?").join(", ");
    throw new m.ShapeError(`${what} must have the shape [${wanted}], not [${given.shape.join(", ")}]`, "forward");
  }
  if (dtype === undefined || given.dtype === dtype || (dtype === "float32" && given.dtype === float)) return given;
  if (dtype === "int64" && /^u?int(8|16|32)$/.test(given.dtype)) return given.long();
  const remedy = isFloat(given.dtype) && !isFloat(dtype) ? `; make it with { dtype: "${dtype}" }` : "";
  throw new m.DTypeError(`${what} must be ${dtype}, not ${given.dtype}${remedy}`, "forward");
}

/** The caller's inputs in the graph's order. */
export function checkedInputs(given: unknown, infos: readonly ValueInfo[], device: m.Device, float: m.DType): Datum[] {
  const names = (): string => infos.map(({ name }) => show(name)).join(", ") || "none";
  if (typeof given !== "object" || given === null || given instanceof m.Tensor || Array.isArray(given))
    throw new m.ValueError(`expected an object of tensors by name; the model's inputs are ${names()}`, "forward");
  const entries = new Map(Object.entries(given));
  const inputs = infos.map((info) => {
    const value: unknown = entries.get(info.name) ?? null;
    entries.delete(info.name);
    if (value === null && info.isOptional) return null;
    if (value === null)
      throw new m.ValueError(`the input ${show(info.name)} is missing; the model's inputs are ${names()}`, "forward");
    if (!info.isSequence) return checkedTensor(value, info, device, float);
    if (!Array.isArray(value))
      throw new m.ValueError(`the input ${show(info.name)} must be an array of tensors`, "forward");
    return new Sequence(value.map((item) => checkedTensor(item, info, device, float)));
  });
  for (const name of entries.keys())
    throw new m.ValueError(`there is no input ${show(name)}; there are ${names()}`, "forward");
  return inputs;
}
