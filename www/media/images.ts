// The Images panel, which classifies a picture.
import { onSubmit } from "../models/form.js";
import { DEVICE_NAMES, deviceInUse } from "../shell/device.js";
import { bar, byId, duration, html, whole } from "../shell/dom.js";
import { onFiles, requireSize, sampleFile } from "../shell/files.js";
import { Client } from "../work/client.js";
import { Problem } from "../work/protocol.js";

const MAX_BYTES = 50e6;
const MAX_PIXELS = 64e6;
/** A classifier scales the shorter side up, which makes a thin strip enormous. */
const MAX_ASPECT = 50;
/** A larger picture is scaled down to this, which is still more than a classifier looks at. */
const LONGEST_SIDE = 1024;

const client = new Client("media");
const [canvas, labels] = [byId<HTMLCanvasElement>("picture"), byId("labels")];
let pixels: ImageData | undefined;

async function decode(image: HTMLImageElement, name: string): Promise<ImageBitmap> {
  // Loading reads only the size, so a picture of too many pixels is never decoded.
  await new Promise((resolve) => {
    image.onload = image.onerror = resolve;
  });
  const { naturalWidth: width, naturalHeight: height } = image;
  const count = width * height;
  if (count > MAX_PIXELS)
    throw new Problem(`${name} is too large: it has ${whole(count)} pixels, and the limit is ${whole(MAX_PIXELS)}.`);
  if (Math.max(width, height) > MAX_ASPECT * Math.min(width, height))
    throw new Problem(`${name} is too narrow: one side may be at most ${MAX_ASPECT} times as long as the other.`);
  const scale = Math.min(LONGEST_SIDE / Math.max(width, height), 1);
  const [resizeWidth, resizeHeight] = [width, height].map((side) => Math.round(side * scale));
  // This refuses a damaged or truncated file, which `image.decode()` accepts and leaves partly blank.
  return createImageBitmap(image, { resizeWidth, resizeHeight, resizeQuality: "high" }).catch(() => {
    throw new Problem(`${name} is not a picture that this browser can read. Try a JPEG or a PNG.`);
  });
}

/** The picture upright and on white, as the visitor and the model both see it. */
async function open([file]: File[]): Promise<{ name: string; pixels: ImageData }> {
  requireSize(file.name, file.size, MAX_BYTES);
  const image = html("img", { src: URL.createObjectURL(file) });
  const bitmap = await decode(image, file.name).finally(() => URL.revokeObjectURL(image.src));
  const { width, height } = bitmap;
  const context = html("canvas", { width, height }).getContext("2d") as CanvasRenderingContext2D;
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  return { name: file.name, pixels: context.getImageData(0, 0, width, height) };
}

const restart = onSubmit("images", async ({ source, ...listeners }) => {
  if (pixels === undefined) throw new Problem("Choose a picture first, or try the sample.");
  labels.replaceChildren();
  const { predictions, device, ms } = await client.call("classify", await deviceInUse(), { source, pixels }, listeners);
  const items = predictions.map(({ label, score }) =>
    html("li", {}, html("p", {}, label), bar(score), html("span", { class: "value" }, `${(100 * score).toFixed(1)}%`)),
  );
  labels.replaceChildren(...items);
  return `Classified in ${duration(ms)} on ${DEVICE_NAMES[device]}.`;
});

onFiles("images", {
  open,
  openSample: async () => open([await sampleFile("cat.jpg")]),
  take(picture) {
    pixels = picture.pixels;
    byId("images-name").textContent = picture.name;
    Object.assign(canvas, { width: pixels.width, height: pixels.height, hidden: false });
    canvas.getContext("2d")?.putImageData(pixels, 0, 0);
    return restart();
  },
});
