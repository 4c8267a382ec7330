// An image from a file, a browser's image source or a tensor, as `[height, width, channels]` bytes.
import { fromImage, type ImageSource } from "../../device/images.js";
import { ShapeError, showShape, showValue, ValueError } from "../../errors.js";
import * as P from "../../generated/primitives.js";
import { contiguous } from "../../ops/convert.js";
import { full } from "../../ops/create.js";
import { cat } from "../../ops/join.js";
import { onDevice } from "../../runtime/placement.js";
import { scoped } from "../../runtime/scope.js";
import { fromBytes } from "../../tensor/input.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Device } from "../../types.js";
import { filled, isFile, type MediaFile, type ReadOptions, readContents, reading } from "../reading.js";
import type { Decoded } from "./decoded.js";
import { decodeImage } from "./host.js";

/** A file, a browser's image source, or a `[height, width, channels]` uint8 tensor. */
export type ImageInput = MediaFile | ImageSource | Tensor;

export type ImageMode = "unchanged" | "gray" | "grayAlpha" | "rgb" | "rgba";

export interface ReadImageOptions extends ReadOptions {
  /** The channels to give. By default they are the file's own, with a palette and CMYK as RGB. */
  mode?: ImageMode | undefined;
}

/** Each mode by its number of channels. */
const MODES: readonly ImageMode[] = ["unchanged", "gray", "grayAlpha", "rgb", "rgba"];

const RASTER_FILE = /^(\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|II\*|MM.\*|....ftypavi)/s;

/** The pixels that are converted between two pauses. */
const STRIP_PIXELS = 2 ** 18;

/** Pillow's conversion, which takes each ink as a filter over what the black leaves. */
function fromInks(inks: Tensor): Tensor {
  const light = P.sub(255, P.cast(inks, "float32"));
  return P.cast(P.round(P.div(P.mul(light.narrow(2, 0, 3), light.narrow(2, 3, 1)), 255)), "uint8");
}

/** Pillow's weights for the luma of ITU-R 601, in 16 binary places. */
function lumaOf(colours: Tensor): Tensor {
  const weighted = P.mul(colours, fromBytes(Int32Array.of(19595, 38470, 7471), [3], "int32"));
  return P.cast(P.bitwiseRightShift(P.add(P.sum(weighted, [2], true, undefined), 2 ** 15), 16), "uint8");
}

/** As Pillow's `convert`, it drops an alpha that is not wanted without blending. */
function withChannels(pixels: Tensor, channels: number): Tensor {
  const [height, width, given] = pixels.shape;
  if (given === channels) return pixels;
  const own = pixels.narrow(2, 0, given < 3 ? 1 : 3);
  const colours = channels >= 3 ? P.expand(own, [height, width, 3]) : given < 3 ? own : lumaOf(own);
  if (channels % 2 === 1) return contiguous(colours);
  return cat([colours, given % 2 === 0 ? pixels.narrow(2, given - 1, 1) : full([height, width, 1], 255, "uint8")], 2);
}

function* convertStrips({ data, width, height, layout }: Decoded, result: Tensor): Generator<void> {
  const [rows, rowBytes] = [Math.ceil(STRIP_PIXELS / width), width * layout.length];
  for (let top = 0; top < height; top += rows) {
    const count = Math.min(rows, height - top);
    const bytes = data.subarray(top * rowBytes, (top + count) * rowBytes);
    const strip = fromBytes(bytes, [count, width, layout.length], "uint8");
    result.narrow(0, top, count).copy_(withChannels(layout === "cmyk" ? fromInks(strip) : strip, result.shape[2]));
    yield;
  }
}

function fromPixels(image: ImageSource | Tensor, channels: number, device: Device): Tensor {
  if (!(image instanceof Tensor) && typeof image?.width !== "number")
    throw new ValueError(`expected a path, a URL, bytes, a Blob, an image or a tensor, not ${showValue(image)}`);
  const pixels = image instanceof Tensor ? image : fromImage(image, { device });
  if (pixels.dtype !== "uint8" || pixels.ndim !== 3 || pixels.shape[2] > 4 || pixels.numel === 0) {
    const given = `${pixels.dtype} ${showShape(pixels.shape)}`;
    throw new ShapeError(`an image is a uint8 tensor of [height, width, 1 to 4 channels], not ${given}`);
  }
  return withChannels(pixels.detach().to(device), channels || pixels.shape[2]);
}

/**
 * An image as a uint8 tensor of `[height, width, channels]`, turned upright as its EXIF orientation says. It reads PNG
 * and JPEG, and WebP, GIF and AVIF too. Outside a browser, a file needs the package `sharp`.
 *
 * @throws {FileError} If the file is missing, corrupt, of another kind, or past the limit of 178,956,970 pixels.
 */
export function readImage(image: ImageInput, options: ReadImageOptions = {}): Promise<Tensor> {
  return reading("readImage", options, ["mode"], async (device) => {
    const { mode = "unchanged", signal } = options;
    const channels = MODES.indexOf(mode);
    if (channels < 0) throw new ValueError(`mode must be one of ${MODES.join(", ")}, not ${showValue(mode)}`);
    if (!isFile(image)) return onDevice(device, () => scoped(() => fromPixels(image, channels, device)));
    const decoded = await decodeImage(await readContents(image, RASTER_FILE, "a PNG or JPEG image", signal));
    const shape = [decoded.height, decoded.width, channels || (decoded.isGray ? 1 : 3) + Number(decoded.hasAlpha)];
    return filled(shape, "uint8", { device, signal }, (result) => convertStrips(decoded, result));
  });
}
