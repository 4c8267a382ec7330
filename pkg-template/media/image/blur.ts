// Blurring an image.
import type { Arguments } from "../../api/arguments.js";
import { showShape, ValueError } from "../../errors.js";
import { conv2d } from "../../generated/namespaces/nn.functional.js";
import * as m from "../../generated/namespaces/root.js";
import type { Tensor } from "../../tensor/tensor.js";
import { transform } from "../transform.js";
import { boundsOf, drawing, uniform } from "./draws.js";
import { asImage, levelsOf } from "./levels.js";
import { pairOf, sizeOf } from "./sizes.js";

const BLUR = "kernelSize:Dims, sigma?:number|number[]";

/** Blurs with a Gaussian, and mirrors the edges. Each setting is one number or `[across, down]`; sizes are odd. */
export function gaussianBlur(image: Tensor, ...args: Arguments<typeof BLUR>): Tensor {
  return transform("gaussianBlur", image, BLUR, args, ({ kernelSize, sigma }) => {
    const [sizes, levels] = [pairOf(kernelSize), levelsOf(image)];
    if (sizes.some((size) => size % 2 === 0)) throw new ValueError(`kernelSize must be odd, not ${showShape(sizes)}`);
    const sigmas = sigma === undefined ? sizes.map((size) => 0.15 * size + 0.35) : [sigma].flat();
    if (sigmas.length < 1 || sigmas.length > 2 || !sigmas.every((one) => one > 0))
      throw new ValueError(`sigma must be one or two positive numbers, not ${showShape(sigmas)}`);
    const reaches = sizes.map((size) => size >> 1);
    const padded = levels.reshape([-1, 1, ...sizeOf(image)]).pad(
      reaches.flatMap((reach) => [reach, reach]),
      "reflect",
    );
    const [across, down] = reaches.map((reach, dim) => {
      const places = m.arange(-reach, reach + 1, { dtype: levels.dtype }).div(sigmas[dim] ?? sigmas[0]);
      return places.square().mul(-0.5).softmax(0);
    });
    const blurred = conv2d(conv2d(padded, across.view([1, 1, 1, -1])), down.view([1, 1, -1, 1]));
    return asImage(blurred.reshape(image.shape), image);
  });
}

/** Blurs with a `sigma` that is drawn from a range. */
export class GaussianBlur extends drawing(
  "GaussianBlur",
  "kernelSize:Dims, sigma:number|number[]=[0.1,2]",
  (image, { kernelSize, sigma }) =>
    gaussianBlur(image, kernelSize, typeof sigma === "number" ? sigma : uniform(...boundsOf("sigma", sigma, 0))),
) {}
