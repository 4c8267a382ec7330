// Tensors to and from images and canvases. Between a GPU tensor and a bitmap or a canvas, no pixel leaves the GPU.

import { withRecording } from "../autograd/mode.js";
import { blame, DTypeError, named, ShapeError, showShape, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { full } from "../ops/create.js";
import { cat } from "../ops/join.js";
import { requireBackend } from "../runtime/backend.js";
import { undeferred } from "../runtime/deferral.js";
import { checkOptions } from "../runtime/options.js";
import { checkDevice, onDevice, placement } from "../runtime/placement.js";
import { scoped } from "../runtime/scope.js";
import { requireAttached } from "../tensor/dtypes.js";
import { fromBytes } from "../tensor/input.js";
import { copyElementsLater, withElements } from "../tensor/output.js";
import { requireTensor, storageOf, type Tensor } from "../tensor/tensor.js";
import type { Device, HostObject } from "../types.js";
import { frameOf, pixelsOf } from "./surface.js";

/** An `ImageData`, or any object like one. */
export interface Pixels {
  readonly data: Uint8Array | Uint8ClampedArray;
  readonly width: number;
  readonly height: number;
}

export type Canvas = HostObject<"HTMLCanvasElement"> | HostObject<"OffscreenCanvas">;
export type ImageSource =
  Pixels | Canvas | HostObject<"ImageBitmap"> | HostObject<"HTMLImageElement"> | HostObject<"HTMLVideoElement">;

/**
 * An image's pixels as a `uint8` tensor of `[height, width, 4]`: red, green, blue and alpha. An `<img>` is scaled to its
 * natural size, and a video to its `videoWidth` and `videoHeight`.
 */
export function fromImage(source: ImageSource, options: { device?: Device | undefined } = {}): Tensor {
  const make = (): Tensor => {
    const image = (source ?? {}) as Partial<Pixels & HTMLVideoElement & HTMLImageElement>;
    const width = image.videoWidth ?? image.naturalWidth ?? image.width ?? 0;
    const height = image.videoHeight ?? image.naturalHeight ?? image.height ?? 0;
    if (![width, height].every((size) => Number.isInteger(size) && size > 0))
      throw new ValueError(`${showValue(source)} is no image, or has not loaded`);
    let { data } = image;
    try {
      if (data === undefined && placement.device !== "cpu") {
        const tensor = undeferred(() => requireBackend().fromImage(source as ImageBitmap, width, height));
        if (tensor !== undefined) return tensor;
      }
      data ??= pixelsOf(source as ImageBitmap, width, height);
    } catch (cause) {
      throw new ValueError(`cannot read the image: ${(cause as Error).message}`, undefined, { cause });
    }
    if (ArrayBuffer.isView(data)) requireAttached(data);
    if (!ArrayBuffer.isView(data) || data.byteLength !== 4 * width * height)
      throw new ShapeError(`an image of ${width} by ${height} needs a byte array of ${4 * width * height} as its data`);
    return fromBytes(data, [height, width, 4], "uint8");
  };
  return named("fromImage", () => {
    checkOptions(options, ["device"]);
    return onDevice(checkDevice(options.device ?? placement.device), () => scoped(make));
  });
}

/** Runs `use` in a scope on a tensor as `[height, width, channels]`, with the factor that brings it to levels up to 255. */
function withImage<T>(tensor: Tensor, use: (image: Tensor, scale: number) => T): T {
  requireTensor(tensor);
  const [height, width, channels = 1] = tensor.shape;
  if (tensor.ndim > 3 || !(height * width > 0) || ![1, 3, 4].includes(channels))
    throw new ShapeError(`an image is [height, width] or [height, width, 1, 3 or 4], not ${showShape(tensor.shape)}`);
  if (tensor.dtype.startsWith("complex")) throw new DTypeError(`cannot show ${tensor.dtype}`);
  const convert = (): T =>
    use(P.reshape(tensor, [height, width, channels]), tensor._layout.info.category === 1 ? 1 : 255);
  return onDevice(storageOf(tensor).device, () => withRecording(false, () => scoped(convert)));
}

/** For the GPU: an image as `[height, width, 4]` float32 levels from 0 to 255. */
function levelsOf(image: Tensor, scale: number): Tensor {
  const [height, width, channels] = image.shape;
  const levels = P.round(P.clamp(P.mul(P.cast(image, "float32"), scale), 0, 255));
  return channels === 4
    ? levels
    : cat([P.expand(levels, [height, width, 3]), full([height, width, 1], 255, "float32")], 2);
}

const bytesOf = (image: Tensor, scale: number): Tensor =>
  image.device === "cpu" ? P.pixels(image, scale) : P.cast(levelsOf(image, scale), "uint8");

async function imageDataOf(op: string, tensor: Tensor): Promise<ImageData> {
  try {
    const bytes = await withImage(tensor, (image, scale) => copyElementsLater(bytesOf(image, scale)));
    const [data, [height, width]] = [new Uint8ClampedArray(bytes.buffer as ArrayBuffer), tensor.shape];
    return typeof ImageData === "function"
      ? new ImageData(data, width, height)
      : { data, width, height, colorSpace: "srgb" };
  } catch (error) {
    throw blame(error, op);
  }
}

/**
 * The pixels of a tensor of `[height, width]` or `[height, width, 1, 3 or 4]`. Floats and bools run from 0 to 1, and
 * integers to 255. A host without `ImageData` gets an object like one.
 */
export function toImageData(tensor: Tensor): Promise<Pixels & HostObject<"ImageData">> {
  return imageDataOf("toImageData", tensor);
}

function frameNow(op: string, tensor: Tensor): ImageData {
  const copy = (image: Tensor, scale: number): ImageData =>
    withElements(bytesOf(image, scale), "uint8", (bytes) =>
      frameOf(bytes as Uint8Array, image.shape[1], image.shape[0]),
    );
  return named(op, () => withImage(tensor, copy));
}

async function paint(op: string, tensor: Tensor, canvas: OffscreenCanvas): Promise<void> {
  if (typeof canvas?.getContext !== "function") throw new ValueError(`expected a canvas, not ${showValue(canvas)}`, op);
  const flat = tensor?.device === "webgpu" && canvas.getContext("webgpu") !== null ? null : canvas.getContext("2d");
  if (flat !== null) {
    const image = tensor?.device === "cpu" ? frameNow(op, tensor) : await imageDataOf(op, tensor);
    // Setting a size, even the same one, makes the canvas start afresh.
    if (canvas.width !== image.width || canvas.height !== image.height)
      Object.assign(canvas, { width: image.width, height: image.height });
    flat.putImageData(image, 0, 0);
    return;
  }
  const surface = canvas.getContext("webgpu");
  if (surface === null) throw new ValueError("the canvas has a context that is neither 2d nor webgpu", op);
  try {
    await withImage(tensor, (image, scale) => requireBackend().draw(levelsOf(image, scale), surface));
  } catch (error) {
    throw blame(error, op);
  }
}

/** Sizes a canvas to a tensor and draws it there, as `toImageData` reads it. */
export function toCanvas(tensor: Tensor, canvas: Canvas): Promise<void> {
  return paint("toCanvas", tensor, canvas as OffscreenCanvas);
}

/** A tensor as an `ImageBitmap`, as `toImageData` reads it. */
export async function toImageBitmap(tensor: Tensor): Promise<HostObject<"ImageBitmap">> {
  if (typeof OffscreenCanvas !== "function")
    throw new ValueError("this host has no ImageBitmap; use toImageData", "toImageBitmap");
  const canvas = new OffscreenCanvas(1, 1);
  await paint("toImageBitmap", tensor, canvas);
  return canvas.transferToImageBitmap();
}
