// What decoding an image gives, on any host.
import type { Contents } from "../reading.js";

export interface Decoded {
  /** Rows of pixels, upright. */
  readonly data: Uint8Array | Uint8ClampedArray;
  readonly width: number;
  readonly height: number;
  /** The channels of `data`. */
  readonly layout: "rgb" | "rgba" | "cmyk";
  /** What the file itself has. */
  readonly isGray: boolean;
  readonly hasAlpha: boolean;
}

/** Pillow refuses a larger image too. */
const MAX_PIXELS = 178_956_970;

/** A small file can claim a huge image, so this is called before its pixels are decoded. */
export function requireWithinLimit({ fault }: Contents, width: number, height: number): void {
  if (width * height > MAX_PIXELS)
    throw fault(`an image of ${width} by ${height} is past the limit of ${MAX_PIXELS} pixels`);
}
