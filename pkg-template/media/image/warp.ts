// Turning, moving, scaling and shearing an image about a point.
import type { Arguments, Settings } from "../../api/arguments.js";
import { showShape, ValueError } from "../../errors.js";
import { affineGrid, gridSample } from "../../generated/namespaces/nn.functional.js";
import * as m from "../../generated/namespaces/root.js";
import { tensor } from "../../ops/create.js";
import type { Tensor } from "../../tensor/tensor.js";
import { transform } from "../transform.js";
import { asImage, levelsOf } from "./levels.js";
import { perChannel, SAMPLING, sizeOf } from "./sizes.js";

const AFFINE =
  `angle:number, translate:number[]=[0,0], scale:number=1, shear:number|number[]=0, ${SAMPLING}, fill?:number|number[], center?:number[]` as const;
type Motion = Settings<typeof AFFINE>;

/** For the x and the y of a source pixel, their factors of the result's x and y, and a constant. All are from the middle. */
type Matrix = readonly (readonly [number, number, number])[];

const radians = (degrees: number): number => (degrees * Math.PI) / 180;

function sourceOf([height, width]: readonly number[], { angle, translate, scale, shear, center }: Motion): Matrix {
  const shears = typeof shear === "number" ? [shear, 0] : shear;
  const point = center ?? [width / 2, height / 2];
  for (const [name, pair] of Object.entries({ translate, shear: shears, center: point }))
    if (pair.length !== 2 || !pair.every(Number.isFinite))
      throw new ValueError(`${name} must be two finite numbers, not ${showShape(pair)}`);
  if (!Number.isFinite(angle)) throw new ValueError(`angle must be finite, not ${angle}`);
  if (!(scale > 0)) throw new ValueError(`scale must be positive, not ${scale}`);
  const [turn, across, down] = [angle, ...shears].map(radians);
  const [cos, sin] = [Math.cos(turn - down) / Math.cos(down), Math.sin(turn - down) / Math.cos(down)];
  const pivot = [point[0] - width / 2, point[1] - height / 2];
  const [x, y] = pivot.map((at, dim) => at + translate[dim]);
  const rows = [
    [Math.cos(turn) - sin * Math.tan(across), Math.sin(turn) + cos * Math.tan(across)],
    [-sin, cos],
  ];
  return rows.map(([ofX, ofY], dim) => [ofX / scale, ofY / scale, pivot[dim] - (ofX * x + ofY * y) / scale]);
}

/** Samples an image of `size`, with `fill` where its source lies outside. */
function warped(image: Tensor, source: Matrix, size: readonly number[], { interpolation, fill }: Motion): Tensor {
  const [levels, [height, width], [rows, columns]] = [levelsOf(image), sizeOf(image), size];
  const theta = source.map(([ofX, ofY, shift], dim) =>
    [ofX * columns, ofY * rows, 2 * shift].map((factor) => factor / (dim === 0 ? width : height)),
  );
  const grid = affineGrid(tensor([theta], { dtype: levels.dtype }), [1, 1, rows, columns]);
  const sampled = (planes: Tensor) => gridSample(planes.reshape([1, -1, height, width]), grid, interpolation);
  const result = sampled(levels).reshape([...image.shape.slice(0, -2), rows, columns]);
  if (fill === undefined) return asImage(result, image);
  const [colour, covered] = [perChannel("fill", fill, levels), sampled(m.ones([height, width], levels.dtype))];
  return asImage(result.sub(colour).mul(covered.select(0, 0)).add(colour), image);
}

/**
 * Shears, scales, turns clockwise by `angle` degrees about `center`, and moves by `translate` pixels. Points are
 * `[x, y]`, and `center` is the middle unless it is given.
 */
export function affine(image: Tensor, ...args: Arguments<typeof AFFINE>): Tensor {
  return transform("affine", image, AFFINE, args, (motion) =>
    warped(image, sourceOf(sizeOf(image), motion), sizeOf(image), motion),
  );
}

const ROTATE = `angle:number, ${SAMPLING}, expand:boolean=false, center?:number[], fill?:number|number[]` as const;

/** Turns anticlockwise by `angle` degrees. With `expand`, it turns about the middle, and the result has room for all of it. */
export function rotate(image: Tensor, ...args: Arguments<typeof ROTATE>): Tensor {
  return transform("rotate", image, ROTATE, args, ({ angle, expand, center, ...how }) => {
    const motion = {
      ...how,
      angle: -angle,
      translate: [0, 0],
      scale: 1,
      shear: 0,
      center: expand ? undefined : center,
    };
    const [size, [cos, sin]] = [sizeOf(image), [Math.cos, Math.sin].map((of) => Math.abs(of(radians(angle))))];
    const grown = size.map((side, dim) => {
      const needed = side * cos + size[1 - dim] * sin;
      // Each end grows by whole pixels, unless a right angle maps pixels onto pixels.
      return angle % 90 === 0 ? Math.round(needed) : side + 2 * Math.ceil((needed - side) / 2 - 1e-4);
    });
    return warped(image, sourceOf(size, motion), expand ? grown : size, motion);
  });
}
