// A heat map's pixels. The script's worker makes them, so that the page has only to show them.
import { scaleLinear } from "d3-scale";

/** From the least value to the greatest, ever lighter. */
export const RAMP = [
  [22, 14, 48],
  [96, 28, 110],
  [190, 58, 84],
  [244, 140, 36],
  [252, 240, 170],
];
const LEVELS = 256;

function palette(): Uint32Array {
  const colour = scaleLinear(
    RAMP.map((_, at) => (at * (LEVELS - 1)) / (RAMP.length - 1)),
    RAMP,
  );
  const bytes = Array.from({ length: LEVELS }, (_, level) => [...colour(level), 255]).flat();
  return new Uint32Array(Uint8ClampedArray.from(bytes).buffer);
}

/** NaN stays transparent. */
export function coloured(values: readonly number[], columns: number, [low, high]: readonly number[]): ImageData {
  const [image, colours] = [new ImageData(columns, values.length / columns), palette()];
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < values.length; at++) {
    const share = Math.min(Math.max((values[at] - low) / (high - low || 1), 0), 1);
    if (!Number.isNaN(share)) pixels[at] = colours[Math.round(share * (LEVELS - 1))];
  }
  return image;
}
