// Convolutions, and their relatives.
import * as m from "../../index.js";
import { product } from "../values.js";
import { type Attributes, NUMBERS, oneOf, operator, type Table } from "./define.js";
import { along, count, F, filled, padded, requireLength, requireRank, sameShape, span, widened } from "./shared.js";
import { forRank, WINDOW, windowOf, windowsOver } from "./windows.js";

export const CONV = { ...WINDOW, group: 1 };

export function conv(
  x: m.Tensor,
  weight: m.Tensor,
  bias: m.Tensor | undefined,
  attributes: Attributes<typeof CONV>,
): m.Tensor {
  const convolve = forRank(x, F.conv1d, F.conv2d, F.conv3d);
  const { strides, dilations, before, after } = windowOf(x.shape.slice(2), weight.shape.slice(2), attributes);
  // The kernel pads both ends alike, so only the excess at one end takes a copy.
  const both = before.map((amount, dim) => Math.min(amount, after[dim]));
  const [front, back] = [before, after].map((amounts) => amounts.map((amount, dim) => amount - both[dim]));
  return convolve(padded(x, 2, front, back), weight, bias, strides, both, dilations, attributes.group);
}

const CONV_TRANSPOSE = { ...CONV, output_padding: NUMBERS, output_shape: NUMBERS };

function convTranspose(
  x: m.Tensor,
  weight: m.Tensor,
  bias: m.Tensor | undefined,
  attributes: Attributes<typeof CONV_TRANSPOSE>,
): m.Tensor {
  const convolve = forRank(x, F.convTranspose1d, F.convTranspose2d, F.convTranspose3d);
  const [sizes, { auto_pad, group, output_shape }] = [x.shape.slice(2), attributes];
  const extras = attributes.output_padding ?? filled(sizes.length, 0);
  requireLength("output_padding", extras, sizes.length);
  let { strides, dilations, spans, before, after } = windowOf(sizes, weight.shape.slice(2), attributes);
  const same = auto_pad.startsWith("SAME") ? sizes.map((size, dim) => size * strides[dim]) : undefined;
  const wanted = output_shape?.slice(-sizes.length) ?? same;
  if (wanted !== undefined) {
    const totals = sizes.map((size, dim) => strides[dim] * (size - 1) + extras[dim] + spans[dim] - wanted[dim]);
    before = totals.map((total) => (auto_pad === "SAME_UPPER" ? Math.floor : Math.ceil)(Math.max(total, 0) / 2));
    after = totals.map((total, dim) => total - before[dim]);
  }
  if (sameShape(before, after) && extras.every((extra, dim) => extra < strides[dim]))
    return convolve(x, weight, bias, strides, before, extras, group, dilations);
  const whole = convolve(x, weight, undefined, strides, 0, 0, group, dilations);
  const result = padded(
    whole,
    2,
    before.map((amount) => 0 - amount),
    after.map((amount, dim) => extras[dim] - amount),
  );
  return bias ? result.add(along(bias, 1, x.ndim)) : result;
}

const { auto_pad: _, ...DEFORM_CONV } = { ...CONV, offset_group: 1 };

/** Samples the input at each tap of each window, moved by its offset, and then takes the product with the weight. */
function deformConv(
  [x, weight, offset, bias, mask]: [m.Tensor, m.Tensor, m.Tensor, m.Tensor?, m.Tensor?],
  attributes: Attributes<typeof DEFORM_CONV>,
) {
  requireRank("X", x, 4);
  const [[batch, channels, ...sizes], positions] = [x.shape, offset.shape.slice(2)];
  const { kernel, strides, dilations, before } = windowOf(sizes, weight.shape.slice(2), attributes);
  const [planes, taps, { group }] = [batch * attributes.offset_group, product(kernel), attributes];
  // `gridSample` takes coordinates from -1 to 1 across the image, which are exact if its sizes are powers of two.
  const whole = sizes.map((size) => 2 ** Math.ceil(Math.log2(size)));
  const image = padded(
    widened(x),
    2,
    [],
    whole.map((size, dim) => size - sizes[dim]),
  );
  const moves = widened(offset).reshape([planes, ...kernel, 2, ...positions]);
  const [rows, columns] = span(0, 2).map((dim) => {
    const starts = along(count(positions[dim], x.device).mul(strides[dim]).sub(before[dim]), 3 + dim, 5);
    const at = moves
      .select(3, dim)
      .add(starts)
      .add(along(count(kernel[dim], x.device).mul(dilations[dim]), 1 + dim, 5));

    return at.mul(2).add(1).div(whole[dim]).sub(1).reshape([planes, taps, -1]);
  });
  let samples = F.gridSample(image.reshape([planes, -1, ...whole]), m.stack([columns, rows], -1)).to(x.dtype);
  if (mask) samples = samples.mul(mask.reshape([planes, 1, taps, -1]));
  const depth = (channels / group) * taps;
  const result = weight
    .reshape([group, -1, depth])
    .matmul(samples.reshape([batch, group, depth, -1]))
    .reshape([batch, -1, ...positions]);
  return bias ? result.add(along(bias, 1, 4)) : result;
}

export const CONVOLUTION: Table = {
  Conv: operator("tensor tensor tensor?", CONV, ([x, weight, bias], attributes) => conv(x, weight, bias, attributes)),
  ConvTranspose: operator("tensor tensor tensor?", CONV_TRANSPOSE, ([x, weight, bias], attributes) =>
    convTranspose(x, weight, bias, attributes),
  ),
  DeformConv: operator("tensor tensor tensor tensor? tensor?", DEFORM_CONV, deformConv),
  Col2Im: operator(
    "tensor list list",
    { dilations: NUMBERS, pads: NUMBERS, strides: NUMBERS },
    ([x, sizes, block], attributes) => {
      requireRank("the input", x, 3);
      const window = windowOf(sizes, block, attributes);
      const whole = sizes.map((size, dim) => size + window.before[dim] + window.after[dim]);
      // Each column goes back to where it would have been taken from in the padded image.
      const places = windowsOver(count(product(whole), x.device).reshape(whole), window)
        .reshape([-1, product(block)])
        .t();
      const columns = x.reshape([x.shape[0], -1, places.numel]);
      const image = m.zeros([...columns.shape.slice(0, 2), product(whole)], { dtype: x.dtype, device: x.device });
      const [front, back] = [window.before, window.after].map((amounts) => amounts.map((amount) => 0 - amount));
      return padded(image.indexAdd(2, places.reshape([-1]), columns).unflatten(2, whole), 2, front, back);
    },
  ),
  CausalConvWithState: operator(
    "tensor tensor tensor? tensor?",
    { activation: oneOf("none", "silu", "swish") },
    ([x, weight, bias, past], { activation }) => {
      requireRank("the input", x, 3);
      const kept = weight.shape[2] - 1;
      const whole = past ? m.cat([past, x], 2) : padded(x, 2, [kept], [0]);
      const result = F.conv1d(whole, weight, bias, { groups: x.shape[1] });
      return [activation === "none" ? result : F.silu(result), whole.narrow(2, x.shape[2], kept)];
    },
    { outputs: 2 },
  ),
};
