// Conversions between element types.
import * as m from "../../index.js";
import { isFloat } from "../values.js";
import { type Attributes, DTYPE, oneOf, operator, required, type Table } from "./define.js";

const ROUNDING = { saturate: 1, round_mode: oneOf("up", "down", "nearest") };

/** To a power of two, as `float8_e8m0fnu` holds no other numbers. */
function toPowerOfTwo(x: m.Tensor, { saturate, round_mode }: Attributes<typeof ROUNDING>): m.Tensor {
  // The exponent is in the bits of a float32, and adding to its fraction carries into it.
  const carry = { up: 2 ** 23 - 1, down: 0, nearest: 2 ** 22 }[round_mode];
  const exponent = x.float().abs().clamp(null, m.finfo("float32").max).view("int32").add(carry).bitwiseRightShift(23);
  return m
    .where(x.isnan(), 255, saturate ? exponent.clamp(0, 254) : exponent)
    .byte()
    .view("float8_e8m0fnu");
}

export function cast(x: m.Tensor, to: m.DType, rounding: Attributes<typeof ROUNDING>): m.Tensor {
  if (x.dtype === to) return x;
  if (to === "float8_e8m0fnu") return toPowerOfTwo(x, rounding);
  if (to.startsWith("float8") && rounding.saturate) {
    const { max } = m.finfo(to);
    return (x.dtype === "float64" ? x : x.float()).clamp(-max, max).to(to);
  }
  // A float that is out of a packed integer's range wraps, as an integer does.
  return (isFloat(x.dtype) && /int[24]$/.test(to) ? x.int() : x).to(to);
}

export const CASTS: Table = {
  Cast: operator("tensor", { to: required(DTYPE), ...ROUNDING }, ([x], attributes) =>
    cast(x, attributes.to, attributes),
  ),
  CastLike: operator("tensor like", ROUNDING, ([x, { dtype }], rounding) => cast(x, dtype, rounding)),
  BitCast: operator("tensor", { to: required(DTYPE) }, ([x], { to }) =>
    to === "bool" ? x.view("uint8").bool() : x.view(to),
  ),
};
