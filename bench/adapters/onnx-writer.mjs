// Just enough protobuf to write small ONNX models (IR version 9, opset 20).
function concat(parts) {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}
function varint(value) {
  const bytes = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Uint8Array.of(...bytes, Number(rest));
}
const int = (field, value) => concat([varint(field << 3), varint(value)]);
function message(field, ...parts) {
  const body = concat(parts.map((part) => (typeof part === "string" ? new TextEncoder().encode(part) : part)));
  return concat([varint((field << 3) | 2), varint(body.length), body]);
}

const FLOAT = 1,
  INT64 = 7,
  ATTRIBUTE_INT = 2,
  ATTRIBUTE_INTS = 7;
const attribute = ([name, value]) =>
  message(
    5,
    message(1, name),
    ...(Array.isArray(value)
      ? [...value.map((v) => int(8, v)), int(20, ATTRIBUTE_INTS)]
      : [int(3, value), int(20, ATTRIBUTE_INT)]),
  );
const valueInfo = (field, name, shape) =>
  message(
    field,
    message(1, name),
    message(2, message(1, int(1, FLOAT), ...(shape ? [message(2, ...shape.map((d) => message(1, int(1, d))))] : []))),
  );

/** Each method returns the name of the value it adds. */
export class Graph {
  #parts = [];
  #name = () => `v${this.#parts.length}`;
  #initializer(name, { data, shape }) {
    this.#parts.push(
      message(
        5,
        ...shape.map((d) => int(1, d)),
        int(2, data instanceof Float32Array ? FLOAT : INT64),
        message(8, name),
        message(9, new Uint8Array(data.buffer, data.byteOffset, data.byteLength)),
      ),
    );
    return name;
  }
  /** A resident input has a stored default: it lives in the runtime's heap but is never constant-folded. */
  input(tensor, resident) {
    const name = this.#name();
    this.#parts.push(valueInfo(11, name, tensor.shape));
    return resident ? this.#initializer(name, tensor) : name;
  }
  scalar = (value) => this.#initializer(this.#name(), { data: Float32Array.of(value), shape: [] });
  ints = (values) =>
    this.#initializer(this.#name(), { data: BigInt64Array.from(values, BigInt), shape: [values.length] });
  op(type, inputs, attributes = {}) {
    const name = this.#name();
    this.#parts.push(
      message(
        1,
        ...inputs.map((input) => message(1, input)),
        message(2, name),
        message(4, type),
        ...Object.entries(attributes).map(attribute),
      ),
    );
    return name;
  }
  model(output) {
    return concat([
      int(1, 9),
      message(8, int(2, 20)),
      message(7, message(2, "bench"), ...this.#parts, valueInfo(12, output)),
    ]);
  }
}
