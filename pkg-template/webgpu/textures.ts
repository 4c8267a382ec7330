// Between GPU tensors and images or canvases. The pixels pass through a texture, and never leave the GPU.
import { ShapeError } from "../errors.js";
import { cast, div, mul, round, slice } from "../generated/primitives.js";
import { full } from "../ops/create.js";
import { cat } from "../ops/join.js";
import { uninitialised } from "../tensor/input.js";
import { storageOf, type Tensor } from "../tensor/tensor.js";
import { requireContext } from "./context.js";
import { ROW_ALIGNMENT, roundUp, TEXTURE } from "./flags.js";
import { requireSound } from "./read.js";
import type { GpuStorage } from "./storage.js";
import { denseStorage } from "./tensors.js";

/** The pixels in a row of a buffer that is copied to or from a texture. */
const paddedWidth = (width: number): number => roundUp(width, ROW_ALIGNMENT / 4);

/**
 * Copies an image to a texture of its stated size, and tells whether WebGPU could. It cannot scale an `<img>` whose
 * pixels are more or fewer than that, as with `srcset`, and Firefox takes no video.
 */
function copyDirectly(queue: GPUQueue, source: ImageBitmap, texture: GPUTexture): boolean {
  const { width, height } = texture;
  const copies = (origin: number[], size: number[]): boolean => {
    try {
      queue.copyExternalImageToTexture({ source, origin }, { texture }, size);
      return true;
    } catch {
      return false;
    }
  };
  // A copy from outside the pixels throws, which is the one way to learn at once where they end.
  const isLarger = "naturalWidth" in source && (copies([width, 0], [1, 1]) || copies([0, height], [1, 1]));
  return !isLarger && copies([0, 0], [width, height]);
}

export function fromImage(source: ImageBitmap, width: number, height: number): Tensor | undefined {
  const context = requireContext();
  const { device } = context;
  if (Math.max(width, height) > device.limits.maxTextureDimension2D) return undefined;
  const padded = uninitialised([height, paddedWidth(width), 4], "uint8");
  const { buffer } = (storageOf(padded) as GpuStorage).pooled();
  context.queue.submit();
  context.watched("validation", () => {
    const usage = TEXTURE.COPY_SRC | TEXTURE.COPY_DST | TEXTURE.RENDER_ATTACHMENT;
    const texture = device.createTexture({ size: [width, height], format: "rgba8unorm", usage });
    try {
      if (!copyDirectly(device.queue, source, texture)) {
        const canvas = new OffscreenCanvas(width, height);
        canvas.getContext("2d")?.drawImage(source, 0, 0, width, height);
        device.queue.copyExternalImageToTexture({ source: canvas }, { texture }, [width, height]);
      }
      context
        .encoder()
        .copyTextureToBuffer({ texture }, { buffer, bytesPerRow: 4 * paddedWidth(width) }, [width, height]);
      context.queue.submit();
    } finally {
      texture.destroy();
    }
  });
  return cast(slice(padded, 1, 0, width, 1), "uint8");
}

/** Draws at once. The promise rejects if a fault has spoilt the pixels. */
export function draw(levels: Tensor, surface: GPUCanvasContext): Promise<void> {
  const [height, width] = levels.shape;
  const alpha = slice(levels, 2, 3, 4, 1);
  const premultiplied = cat([round(mul(slice(levels, 2, 0, 3, 1), div(alpha, 255))), alpha], 2);
  const padding = full([height, paddedWidth(width) - width, 4], 0, "uint8");
  const storage = denseStorage(cat([cast(premultiplied, "uint8"), padding], 1));
  const { context } = storage;
  const most = context.device.limits.maxTextureDimension2D;
  if (Math.max(width, height) > most)
    throw new ShapeError(`a canvas has at most ${most} pixels a side, not ${width} by ${height}`);
  Object.assign(surface.canvas, { width, height });
  surface.configure({
    device: context.device,
    format: "rgba8unorm",
    usage: TEXTURE.COPY_DST,
    alphaMode: "premultiplied",
  });
  const source = { buffer: storage.pooled().buffer, bytesPerRow: 4 * paddedWidth(width) };
  context.encoder().copyBufferToTexture(source, { texture: surface.getCurrentTexture() }, [width, height]);
  context.queue.submit();
  return requireSound(context, storage.doubt());
}
