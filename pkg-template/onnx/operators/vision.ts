// Sampling images at points and in boxes, and choosing among boxes.
import * as m from "../../index.js";
import { numbersOf } from "../values.js";
import { type Attributes, oneOf, operator, type Table, TEXT } from "./define.js";
import { along, count, F, requireLength, requireRank, span, widened } from "./shared.js";

/** A box as its least and greatest coordinates on two axes. */
type Box = readonly [low: number, left: number, high: number, right: number];

function overlap(a: Box, b: Box): number {
  const shared =
    Math.max(Math.min(a[2], b[2]) - Math.max(a[0], b[0]), 0) * Math.max(Math.min(a[3], b[3]) - Math.max(a[1], b[1]), 0);
  const area = (box: Box): number => (box[2] - box[0]) * (box[3] - box[1]);
  return shared > 0 ? Math.fround(shared / (area(a) + area(b) - shared)) : 0;
}

/** The rows `[batch, class, box]` of the best boxes that overlap no better one of their class. */
function suppress(
  corners: number[],
  scores: number[],
  shape: readonly number[],
  isCentred: boolean,
  most: number,
  mostOverlap: number,
  leastScore: number,
): number[][] {
  const [batches, classes, length] = shape;
  requireLength("boxes", corners, batches * length * 4);
  const boxAt = (at: number): Box => {
    const [a, b, c, d] = corners.slice(4 * at, 4 * at + 4);
    return isCentred
      ? [a - c / 2, b - d / 2, a + c / 2, b + d / 2]
      : [Math.min(a, c), Math.min(b, d), Math.max(a, c), Math.max(b, d)];
  };
  const rows: number[][] = [];
  for (let line = 0; length > 0 && line < batches * classes; line++) {
    const [batch, own] = [Math.floor(line / classes), scores.slice(line * length, (line + 1) * length)];
    const kept: Box[] = [];
    for (const at of span(0, length)
      .filter((at) => own[at] > leastScore)
      .sort((a, b) => own[b] - own[a])) {
      if (kept.length >= most) break;
      const box = boxAt(batch * length + at);
      if (kept.some((better) => overlap(better, box) > mostOverlap)) continue;
      kept.push(box);
      rows.push([batch, line % classes, at]);
    }
  }
  return rows;
}

const ROI_ALIGN = {
  coordinate_transformation_mode: { ...TEXT, choices: ["half_pixel", "output_half_pixel"] },
  mode: oneOf("avg", "max"),
  output_height: 1,
  output_width: 1,
  sampling_ratio: 0,
  spatial_scale: 1,
};

/** Along one axis of a box, the two neighbours of each sample in each bin, and their weights, as `[bins, 2 * samples]`. */
function samplesAlong(
  start: number,
  length: number,
  bins: number,
  samples: number,
  size: number,
  device: m.Device,
): m.Tensor[] {
  const at = count(bins * samples, device)
    .add(0.5)
    .mul(length / bins / samples)
    .add(start);
  const [isInside, inside] = [at.ge(-1).logicalAnd(at.le(size)), at.clamp(0, size - 1)];
  const low = inside.floor();
  const indices = m.stack([low, low.add(1).clamp(0, size - 1)], 1).long();
  const weights = m.stack([low.add(1).sub(inside), inside.sub(low)], 1).mul(isInside.unsqueeze(1));
  return [indices.reshape([-1]), weights.reshape([bins, 2 * samples])];
}

function alignBox(
  image: m.Tensor,
  box: number[],
  isShifted: boolean,
  attributes: Attributes<typeof ROI_ALIGN>,
): m.Tensor {
  const bins = [attributes.output_height, attributes.output_width];
  const [left, top, right, bottom] = box.map((at) => at * attributes.spatial_scale - (isShifted ? 0.5 : 0));
  const lengths = [bottom - top, right - left].map((length) => Math.fround(isShifted ? length : Math.max(length, 1)));
  const samples = lengths.map((length, dim) => attributes.sampling_ratio || Math.ceil(Math.fround(length / bins[dim])));
  if (!samples.every((each) => each > 0))
    return m.zeros([image.shape[0], ...bins], { dtype: image.dtype, device: image.device });
  // The weights are positive, so a maximum can be taken one axis at a time, as a sum can.
  return [top, left].reduce((x, start, dim) => {
    const [indices, weights] = samplesAlong(
      start,
      lengths[dim],
      bins[dim],
      samples[dim],
      image.shape[dim + 1],
      image.device,
    );
    const terms = x
      .indexSelect(dim + 1, indices)
      .unflatten(dim + 1, weights.shape)
      .mul(dim === 0 ? weights.unsqueeze(2) : weights);
    return attributes.mode === "max" ? terms.amax(dim + 2) : terms.sum(dim + 2).div(samples[dim]);
  }, image);
}

const MODES = {
  linear: "bilinear",
  bilinear: "bilinear",
  nearest: "nearest",
  cubic: "bicubic",
  bicubic: "bicubic",
} as const;

export const VISION: Table = {
  GridSample: operator(
    "tensor tensor",
    {
      align_corners: 0,
      mode: oneOf("linear", "nearest", "cubic", "bilinear", "bicubic"),
      padding_mode: oneOf("zeros", "border", "reflection"),
    },
    ([x, grid], { align_corners, mode, padding_mode }) => {
      const wide = widened(x);
      return F.gridSample(wide, grid.to(wide.dtype), MODES[mode], padding_mode, align_corners !== 0).to(x.dtype);
    },
  ),
  AffineGrid: operator("tensor list", { align_corners: 0 }, ([theta, shape], { align_corners }, { device }) => {
    requireRank("theta", theta, 3);
    const sizes = shape.slice(2);
    requireLength("size", shape, theta.shape[1] + 2);
    const coordinates = sizes.map((size, dim) => {
      const doubled = count(size, device)
        .mul(2)
        .add(1 - size)
        .to(widened(theta).dtype);
      return along(doubled.div(align_corners ? Math.max(size - 1, 1) : size), dim, sizes.length).expand(sizes);
    });
    const points = m.stack([...coordinates.toReversed(), m.onesLike(coordinates[0])], -1).flatten(0, -2);
    return points.matmul(widened(theta).mT).unflatten(1, sizes).to(theta.dtype);
  }),
  RoiAlign: operator("tensor list list", ROI_ALIGN, ([x, boxes, images], attributes, { opset, device }) => {
    requireRank("X", x, 4);
    requireLength("rois", boxes, 4 * images.length);
    if (images.length === 0)
      return m.zeros([0, x.shape[1], attributes.output_height, attributes.output_width], { dtype: x.dtype, device });
    const isShifted = opset >= 16 && attributes.coordinate_transformation_mode !== "output_half_pixel";
    const aligned = images.map((image, at) =>
      m.tidy(() => alignBox(x.select(0, image), boxes.slice(4 * at, 4 * at + 4), isShifted, attributes)),
    );
    return m.stack(aligned).to(x.dtype);
  }),
  NonMaxSuppression: operator(
    "list typed number? number? number?",
    { center_point_box: oneOf(0, 1) },
    ([boxes, scores, most = 0, mostOverlap = 0, leastScore = -Infinity], { center_point_box }) => {
      requireRank("scores", scores, 3);
      const rows = suppress(
        boxes,
        numbersOf(scores),
        scores.shape,
        center_point_box === 1,
        most,
        mostOverlap,
        leastScore,
      );
      return m.tensor(rows, { dtype: "int64", device: "cpu" }).reshape([rows.length, 3]);
    },
  ),
};
