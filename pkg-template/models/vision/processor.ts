// An image as a network's input, as `preprocessor_config.json` says: resized, cropped, rescaled and normalised.
import * as m from "../../index.js";
import { crop, type ImageInput, normalize, readImage, resize } from "../../media/index.js";
import type { Settings } from "../files/settings.js";
import { COUNT, isRecord, numberIn, POSITIVE, rule, SWITCH, show, TEXT } from "../options.js";
import { awaited, inPieces, type Steps, step } from "../serving/steps.js";

type Size = readonly [height: number, width: number];

const HALVES = { image_mean: 0.5, image_std: 0.5 };
const CLIP = {
  size: { shortest_edge: 224 },
  do_center_crop: true,
  crop_size: 224,
  image_mean: [0.48145466, 0.4578275, 0.40821073],
  image_std: [0.26862954, 0.26130258, 0.27577711],
};

/** transformers' classes, with their defaults. Those whose `size` is square take a plain number for a square too. */
const PROCESSORS: Partial<Record<string, Record<string, unknown>>> = {
  ViT: { ...HALVES, size: 224, resample: 2 },
  DeiT: { ...HALVES, size: 256, do_center_crop: true, crop_size: 224 },
  ConvNext: { ...HALVES, size: { shortest_edge: 384 }, crop_pct: 0.875 },
  Bit: CLIP,
  CLIP,
};

/** By Pillow's number for each. */
const FILTERS = ["nearest-exact", "lanczos", "bilinear", "bicubic"] as const;

const SIZE = rule<unknown>("a size", (value) => COUNT[1](value) || isRecord(value) || Array.isArray(value));
const LEVELS = rule<number | number[]>("one or more numbers", (value) => [value].flat().every(Number.isFinite));

/** A height and a width, or the length of the shorter side. */
function sizeOf(json: Settings, key: string, isSquare: boolean): Size | number {
  const given = json.required(key, SIZE);
  if (typeof given === "number") return isSquare ? [given, given] : given;
  if (Array.isArray(given)) {
    if (given.length === 2 && given.every(COUNT[1])) return given as [number, number];
    throw json.fault(`${key} must be a height and a width`);
  }
  const sides = json.nested(key);
  const shortest = key === "size" ? sides.optional("shortest_edge", COUNT) : undefined;
  const size = shortest ?? ([sides.required("height", COUNT), sides.required("width", COUNT)] as const);
  sides.refuseUnknown(/./);
  return size;
}

/** A narrow strip would be stretched to a vast image, only for its middle to be kept. */
const MOST_RESIZED_PIXELS = 2 ** 24;

/** Resizing a byte takes about as long as this many multiplications in a product. */
const RESIZING_WORK = 100;

export class ImageProcessor {
  readonly #channels: number;
  readonly #size: Size | number | undefined;
  readonly #filter: (typeof FILTERS)[number];
  /** The sizes of the middles that are taken, in turn. */
  readonly #crops: Size[] = [];
  readonly #factor: number;
  readonly #levels: { mean: number | number[]; std: number | number[] } | undefined;

  /** `usual` is the class for a file that names none. */
  constructor(given: Settings, usual: string, channels: number) {
    const named = given.optional("image_processor_type", TEXT) ?? given.optional("feature_extractor_type", TEXT);
    const kind = named?.replace(/(ImageProcessor(Fast|Pil)?|FeatureExtractor)$/, "") ?? usual;
    const defaults = Object.hasOwn(PROCESSORS, kind) ? PROCESSORS[kind] : undefined;
    if (defaults === undefined)
      throw given.fault(
        `unknown image processor ${show(named)}; the known ones are ${Object.keys(PROCESSORS).join(", ")}`,
      );
    const json = given.withDefaults(defaults);
    const does = (job: string, usually = true) => json.optional(`do_${job}`, SWITCH) ?? usually;
    this.#channels = channels;
    this.#filter = FILTERS[json.choice("resample", "filter", [0, 1, 2, 3], 3)];
    if (does("resize"))
      this.#size = sizeOf(
        json,
        "size",
        json.optional("default_to_square", SWITCH) ?? typeof defaults.size === "number",
      );
    if (kind === "ConvNext" && this.#size !== undefined) {
      // Below 384 pixels it keeps a share of the image's middle, and from there on it squeezes all of it into a square.
      const side = this.#size;
      if (typeof side !== "number") throw json.fault("size must give the shortest edge");
      const share = json.optional("crop_pct", numberIn("above 0", POSITIVE[1])) ?? 0.875;
      this.#size = side < 384 ? Math.floor(side / share) : [side, side];
      this.#crops.push([side, side]);
    }
    if (does("center_crop", false)) this.#crops.push(sizeOf(json, "crop_size", true) as Size);
    this.#factor = does("rescale") ? (json.optional("rescale_factor", POSITIVE) ?? 1 / 255) : 1;
    if (does("normalize"))
      this.#levels = { mean: json.required("image_mean", LEVELS), std: json.required("image_std", LEVELS) };
    if (channels !== 1 && channels !== 3)
      throw json.fault(`the model takes ${channels} channels, and not an image's 1 or 3`);
    // Every image is converted, as the pipelines of transformers do.
    json.ignore("do_convert_rgb");
    json.refuseUnknown(/^do_/);
  }

  #resizedSize(height: number, width: number): Size {
    const size = this.#size ?? [height, width];
    if (typeof size !== "number") return size;
    const long = Math.floor((size * Math.max(height, width)) / Math.min(height, width));
    if (size * long > MOST_RESIZED_PIXELS)
      throw new m.ValueError(
        `an image of ${width} by ${height} is too narrow: it would be resized to ${size} by ${long}`,
      );
    return width <= height ? [long, size] : [size, long];
  }

  /** Resizes `[channels, height, width]` along one dim, in strips that cut the other. */
  *#resizeAlong(image: m.Tensor, dim: 1 | 2, to: number): Steps<m.Tensor> {
    const [{ shape, device }, across, mode] = [image, 3 - dim, this.#filter];
    if (shape[dim] === to) return image;
    const work = RESIZING_WORK * shape[0] * Math.max(shape[dim], to);
    const [result] = yield* inPieces({ length: shape[across], dim: across, device, work }, (...span) => {
      const strip = image.narrow(across, ...span);
      const size = strip.shape.with(dim, to).slice(1);
      if (mode !== "bilinear" && mode !== "bicubic") return [resize(strip, size, mode)];
      // transformers resizes with PyTorch, whose bytes differ here and there from Pillow's.
      return [m.nn.functional.interpolate(strip.unsqueeze(0), { size, mode, antialias: true }).squeeze(0)];
    });
    return result;
  }

  /** An image as `[channels, height, width]` floats. */
  *prepare(input: ImageInput, device: m.Device, signal: AbortSignal | undefined): Steps<m.Tensor> {
    const pixels = yield* awaited(readImage(input, { mode: this.#channels === 1 ? "gray" : "rgb", device, signal }));
    const [height, width] = this.#resizedSize(pixels.shape[0], pixels.shape[1]);
    const narrowed = yield* this.#resizeAlong(yield* step(() => pixels.permute([2, 0, 1])), 2, width);
    const resized = yield* this.#resizeAlong(narrowed, 1, height);
    return yield* step(() => {
      let image = resized;
      for (const size of this.#crops) {
        const [top, left] = size.map((side, dim) => Math.trunc((image.shape[1 + dim] - side) / 2));
        image = crop(image, top, left, ...size);
      }
      const scaled = image.cast("float32").mul(this.#factor);
      return this.#levels ? normalize(scaled, this.#levels) : scaled;
    });
  }
}
