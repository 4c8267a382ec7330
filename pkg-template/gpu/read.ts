// From a GPU buffer to JavaScript. Each read brings the status with it, so that no failure can look like data.
import { DeviceError } from "../errors.js";
import { type Context, STATUS_BYTES } from "./context.js";
import { BUFFER, roundUp, TEXTURE } from "./flags.js";

/** The pixels in a row of the canvases, and the most rows. */
const SIDE = 1024;
const SMALL_STAGE = 4096;

/** Mappable buffers of `SMALL_STAGE` bytes that no read is using. */
const idleStages = new WeakMap<Context, GPUBuffer[]>();

/** Queues copies of the status, and after it of the words that hold some bytes. Returns where those land. */
function stage(
  context: Context,
  source: GPUBuffer,
  start: number,
  length: number,
  target: GPUBuffer,
  takesFault = true,
): number {
  const [encoder, skipped] = [context.encoder(), start % 4];
  context.copyStatus(encoder, target, takesFault);
  if (length > 0)
    encoder.copyBufferToBuffer(source, start - skipped, target, STATUS_BYTES, roundUp(skipped + length, 4));
  return STATUS_BYTES + skipped;
}

/** The bytes as they are once all that is queued has run. */
export async function readLater(
  context: Context,
  source: GPUBuffer,
  start: number,
  length: number,
  takesFault = true,
): Promise<Uint8Array<ArrayBuffer>> {
  const most = (context.maxBytes - 2 * STATUS_BYTES) & ~15;
  if (length > most) {
    const parts = [readLater(context, source, start, most), readLater(context, source, start + most, length - most)];
    const whole = new Uint8Array(length);
    for (const [at, part] of (await Promise.all(parts)).entries()) whole.set(part, at * most);
    return whole;
  }
  const size = Math.max(roundUp(STATUS_BYTES + length + 3, 8), SMALL_STAGE);
  const idle = idleStages.get(context) ?? [];
  idleStages.set(context, idle);
  const target = (size === SMALL_STAGE && idle.pop()) || context.createBuffer(size, BUFFER.MAP_READ | BUFFER.COPY_DST);
  const [first, submission] = [stage(context, source, start, length, target, takesFault), context.queue.submission()];
  context.queue.submit();
  let reusable = false;
  try {
    const mapping = context.watched("validation", () => target.mapAsync(BUFFER.MAP_READ));
    const [mapped] = await Promise.allSettled([mapping, ...context.pending]);
    // A loss may be announced a little after the mapping that it ends.
    if (mapped.status === "rejected")
      await Promise.race([context.device.lost, new Promise((go) => setTimeout(go, 50))]);
    const bytes = new Uint8Array(mapped.status === "rejected" ? new ArrayBuffer(size) : target.getMappedRange());
    context.verify(bytes, submission);
    reusable = size === SMALL_STAGE && idle.length < 16;
    return bytes.slice(first, first + length);
  } finally {
    if (reusable) target.unmap();
    if (reusable) idle.push(target);
    else target.destroy();
  }
}

let hasCanvases: boolean | undefined;

/** Deno has an `OffscreenCanvas` too, but no 2D context to read one with. */
export function canReadNow(): boolean {
  hasCanvases ??= typeof OffscreenCanvas === "function" && new OffscreenCanvas(1, 1).getContext("2d") !== null;
  return hasCanvases;
}

interface Canvases {
  /** An opaque canvas keeps a pixel's colour bytes, and a premultiplied one its alpha. */
  readonly shown: readonly GPUCanvasContext[];
  readonly reader: OffscreenCanvasRenderingContext2D;
}

const canvases = new WeakMap<Context, Canvases>();

function canvasesOf(context: Context): Canvases {
  const known = canvases.get(context);
  if (known !== undefined) return known;
  const shown = (["opaque", "premultiplied"] as const).map((alphaMode) => {
    const surface = new OffscreenCanvas(1, 1).getContext("webgpu") as GPUCanvasContext;
    surface.configure({ device: context.device, format: "bgra8unorm", usage: TEXTURE.COPY_DST, alphaMode });
    return surface;
  });
  const reader = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  canvases.set(context, { shown, reader: reader as OffscreenCanvasRenderingContext2D });
  return canvasesOf(context);
}

function resize(canvas: { width: number; height: number }, width: number, height: number): void {
  if (canvas.width !== width) canvas.width = width;
  if (canvas.height !== height) canvas.height = height;
}

/** Reading a canvas is the one way in which a browser waits for the GPU. So bytes are shown as pixels, and read back. */
function readThroughCanvases(context: Context, source: GPUBuffer, start: number, length: number): Uint8Array {
  const pixels = Math.ceil((STATUS_BYTES + length + 3) / 4);
  const width = Math.min(roundUp(pixels, 64), SIDE);
  const height = Math.ceil(pixels / width);
  const { shown, reader } = canvasesOf(context);
  const target = context.createBuffer(4 * width * height, BUFFER.COPY_SRC | BUFFER.COPY_DST);
  const [first, submission] = [stage(context, source, start, length, target), context.queue.submission()];
  for (const surface of shown) {
    resize(surface.canvas, width, height);
    const texture = surface.getCurrentTexture();
    context.encoder().copyBufferToTexture({ buffer: target, bytesPerRow: 4 * width }, { texture }, [width, height]);
  }
  context.queue.submit();
  target.destroy();
  resize(reader.canvas, width, height);
  const [colours, alphas] = shown.map(({ canvas }) => {
    reader.clearRect(0, 0, width, height);
    reader.drawImage(canvas, 0, 0);
    return new Uint32Array(reader.getImageData(0, 0, width, height).data.buffer);
  });
  for (let at = 0; at < pixels; at++) {
    const rgb = colours[at];
    colours[at] = (alphas[at] & 0xff000000) | ((rgb & 0xff) << 16) | (rgb & 0xff00) | ((rgb >> 16) & 0xff);
  }
  const bytes = new Uint8Array(colours.buffer);
  context.verify(bytes, submission);
  return bytes.subarray(first, first + length);
}

/** As `readLater`, but it waits. */
export function readNow(context: Context, source: GPUBuffer, start: number, length: number): Uint8Array {
  if (length === 0) return new Uint8Array(0);
  if (!canReadNow())
    throw new DeviceError("this host cannot wait for the GPU, so a tensor there is read with await tensor.data()");
  const [whole, most] = [new Uint8Array(length), 4 * SIDE * SIDE - 2 * STATUS_BYTES];
  for (let done = 0; done < length; done += most)
    whole.set(readThroughCanvases(context, source, start + done, Math.min(most, length - done)), done);
  return whole;
}
