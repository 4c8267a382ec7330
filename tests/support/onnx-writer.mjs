// Writes ONNX models for tests and benchmarks, valid or not.
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import * as m from "margay";

export const TYPES = {
  float32: 1,
  uint8: 2,
  int8: 3,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float16: 10,
  float64: 11,
};

/** A message from pairs of a field's number and its value: a whole number, a string, bytes, or a list of those. */
export function message(...fields) {
  const writer = new BinaryWriter();
  for (const [number, given] of fields) {
    for (const value of [given ?? []].flat()) {
      if (typeof value === "string") writer.tag(number, WireType.LengthDelimited).string(value);
      else if (value instanceof Float32Array) writer.tag(number, WireType.Bit32).float(value[0]);
      else if (value instanceof Uint8Array) writer.tag(number, WireType.LengthDelimited).bytes(value);
      else writer.tag(number, WireType.Varint).int64(BigInt(value));
    }
  }
  return writer.finish();
}

/** A tensor, or `{ dtype, shape }` with `bytes`, the entries of `external` data, or further `fields`. */
function tensorProto(name, tensor) {
  const { dtype, shape, external, fields = [], bytes = tensor.toBytes?.() } = tensor;
  const entries = Object.entries(external ?? {}).map(([key, value]) => message([1, key], [2, `${value}`]));
  return message([1, shape], [2, TYPES[dtype]], [8, name], [9, bytes], [13, entries], [14, external && 1], ...fields);
}

function attribute([name, value]) {
  const typed = (type, field, content) => message([1, name], [20, type], [field, content]);
  if (typeof value === "string") return typed(3, 4, value);
  if (Array.isArray(value)) return typed(7, 8, value);
  if (typeof value === "number")
    return Number.isInteger(value) ? typed(2, 3, value) : typed(1, 2, Float32Array.of(value));
  if (value instanceof m.Tensor) return typed(4, 5, tensorProto("", value));
  return value.reference ? message([1, name], [21, value.reference]) : typed(5, 6, graphProto(value));
}

/** A node, from text such as `"y = Add(a, b)"`. Its domain is what comes before the last dot of its type. */
export function node(text, attributes = {}) {
  const [, outputs, domain, type, inputs] = /^(.*) = (?:(.*)\.)?(\w+)\((.*)\)$/.exec(text);
  const names = (list) => (list === "" ? [] : list.split(/, ?/));
  return message(
    [1, names(inputs)],
    [2, names(outputs)],
    [4, type],
    [5, Object.entries(attributes).map(attribute)],
    [7, domain],
  );
}

const nodesOf = (nodes) => nodes.map((item) => (typeof item === "string" ? node(item) : item));

/** A name, or `[name, dtype, shape]`. */
function valueInfo(value) {
  const [name, dtype, shape] = [value].flat();
  const dims = shape?.map((size) => message([typeof size === "string" ? 2 : 1, size]));
  return message([1, name], [2, dtype && message([1, message([1, TYPES[dtype]], [2, dims && message([1, dims])])])]);
}

function graphProto({ nodes = [], inputs = [], outputs = [], initializers = {} }) {
  const tensors = Object.entries(initializers).map(([name, tensor]) => tensorProto(name, tensor));
  return message(
    [1, nodesOf(nodes)],
    [2, "graph"],
    [5, tensors],
    [11, inputs.map(valueInfo)],
    [12, outputs.map(valueInfo)],
  );
}

/** A model's bytes. Its `functions` are in the domain `local`. */
export function onnxModel({ opset = 18, functions = {}, ...graph }) {
  const opsets = Object.entries({ "": opset, "com.microsoft": 1, local: 1 }).map(([domain, version]) =>
    message([1, domain], [2, version]),
  );
  const bodies = Object.entries(functions).map(([name, { inputs, outputs, nodes }]) =>
    message([1, name], [4, inputs], [5, outputs], [7, nodesOf(nodes)], [10, "local"]),
  );
  return message([1, 9], [7, graphProto(graph)], [8, opsets], [25, bodies]);
}
