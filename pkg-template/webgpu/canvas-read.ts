// Reading a canvas is the one way in which a browser waits for the GPU. So a synchronous read shows bytes as pixels, and
// reads those back. Canvases are blank on some machines, and some browsers add noise to them against fingerprinting, so
// the pixels carry a checksum that the GPU has made.
import { DeviceError } from "../errors.js";
import type { Context } from "./context.js";
import { roundUp, TEXTURE } from "./flags.js";

/** The pixels in a row of the canvases, and the most rows. */
const SIDE = 1024;
const SUM_WORDS = 2;
/** The most bytes of one read. */
export const MAX_CANVAS_BYTES = 4 * (SIDE * SIDE - SUM_WORDS);
/** The words that one workgroup sums. */
const GROUP_WORDS = 4096;

/** Adds a hash of each word and its position to the last two words. `hasChecksum` does the same arithmetic. */
const CHECKSUM = `@group(0) @binding(0) var<storage, read_write> words: array<atomic<u32>>;
@compute @workgroup_size(64) fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) local: u32) {
  let count = arrayLength(&words) - ${SUM_WORDS};
  var sums = vec2u();
  for (var at = group.x * ${GROUP_WORDS} + local; at < min((group.x + 1) * ${GROUP_WORDS}, count); at += 64) {
    let a = (atomicLoad(&words[at]) + (at + 1) * 0x9e3779b1u) * 0x85ebca6bu;
    let b = (a ^ (a >> 15)) * 0xc2b2ae35u;
    let c = (b ^ (b >> 13)) * 0x27d4eb2fu;
    sums += vec2u(b ^ (b >> 16), c ^ (c >> 16));
  }
  atomicAdd(&words[count], sums.x);
  atomicAdd(&words[count + 1], sums.y);
}`;

/** Whether the last two words are the checksum of the others, begun at `seed`. */
function hasChecksum(words: Int32Array, seed: number): boolean {
  const count = words.length - SUM_WORDS;
  let [first, second] = [seed, seed];
  for (let at = 0; at < count; at++) {
    const a = Math.imul(words[at] + Math.imul(at + 1, 0x9e3779b1), 0x85ebca6b);
    const b = Math.imul(a ^ (a >>> 15), 0xc2b2ae35);
    const c = Math.imul(b ^ (b >>> 13), 0x27d4eb2f);
    first = (first + (b ^ (b >>> 16))) | 0;
    second = (second + (c ^ (c >>> 16))) | 0;
  }
  return first === words[count] && second === words[count + 1];
}

function resize(canvas: { width: number; height: number }, width: number, height: number): void {
  if (canvas.width !== width) canvas.width = width;
  if (canvas.height !== height) canvas.height = height;
}

class Canvases {
  private readonly device: GPUDevice;
  /** An opaque canvas keeps a pixel's colour bytes, and a premultiplied one its alpha. */
  private readonly shown: readonly GPUCanvasContext[];
  private readonly reader: OffscreenCanvasRenderingContext2D;
  private readonly checksum: GPUComputePipeline;
  /** Each read's checksum starts from its number, so that the pixels of an earlier read do not pass. */
  private reads = 0;

  constructor(device: GPUDevice) {
    this.device = device;
    this.shown = (["opaque", "premultiplied"] as const).map((alphaMode) => {
      const surface = new OffscreenCanvas(1, 1).getContext("webgpu") as GPUCanvasContext;
      surface.configure({ device, format: "bgra8unorm", usage: TEXTURE.COPY_DST, alphaMode });
      return surface;
    });
    const reader = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    this.reader = reader as OffscreenCanvasRenderingContext2D;
    const module = device.createShaderModule({ code: CHECKSUM });
    this.checksum = device.createComputePipeline({ layout: "auto", compute: { module } });
  }

  /** This work has a command buffer of its own, so a canvas that WebGPU refuses takes no op down with it. */
  private show(buffer: GPUBuffer, width: number, height: number, seed: number): void {
    const { device, checksum } = this;
    device.queue.writeBuffer(buffer, buffer.size - 4 * SUM_WORDS, Int32Array.of(seed, seed));
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    const entries = [{ binding: 0, resource: { buffer } }];
    pass.setPipeline(checksum);
    pass.setBindGroup(0, device.createBindGroup({ layout: checksum.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil((width * height) / GROUP_WORDS));
    pass.end();
    for (const surface of this.shown) {
      resize(surface.canvas, width, height);
      const texture = surface.getCurrentTexture();
      encoder.copyBufferToTexture({ buffer, bytesPerRow: 4 * width }, { texture }, [width, height]);
    }
    device.queue.submit([encoder.finish()]);
  }

  /** The words of a buffer of `width` by `height` of them, or `undefined` if they did not come through unchanged. */
  read(buffer: GPUBuffer, width: number, height: number): Int32Array | undefined {
    const { reader } = this;
    const seed = ++this.reads | 0;
    this.show(buffer, width, height, seed);
    resize(reader.canvas, width, height);
    const [words, alphas] = this.shown.map(({ canvas }) => {
      reader.clearRect(0, 0, width, height);
      reader.drawImage(canvas, 0, 0);
      return new Int32Array(reader.getImageData(0, 0, width, height).data.buffer);
    });
    for (let at = 0; at < words.length; at++) {
      const rgb = words[at];
      words[at] = (alphas[at] & 0xff000000) | ((rgb & 0xff) << 16) | (rgb & 0xff00) | ((rgb >> 16) & 0xff);
    }
    return hasChecksum(words, seed) ? words : undefined;
  }
}

const canvases = new WeakMap<Context, Canvases>();

/** Waits for the first `bytes` of a new buffer, which `fill` writes and submits. A failure changes nothing. */
export function readThroughCanvases(context: Context, bytes: number, fill: (buffer: GPUBuffer) => void): Uint8Array {
  const pixels = Math.ceil(bytes / 4) + SUM_WORDS;
  const width = Math.min(roundUp(pixels, 64), SIDE);
  const height = Math.ceil(pixels / width);
  const [{ device }, buffer] = [context, context.createBuffer(4 * width * height)];
  let cause: unknown;
  fill(buffer);
  // The checksum tells of whatever WebGPU refuses here.
  device.pushErrorScope("validation");
  try {
    if (!canvases.has(context)) canvases.set(context, new Canvases(device));
    const words = canvases.get(context)?.read(buffer, width, height);
    if (words !== undefined) return new Uint8Array(words.buffer);
  } catch (error) {
    cause = error;
  } finally {
    device.popErrorScope().catch(() => {});
    buffer.destroy();
  }
  throw new DeviceError(
    "a synchronous read goes through a canvas, which came back blank or altered: this browser hides canvases or adds " +
      "noise to them, or the GPU was lost. Read with await tensor.data(), which needs no canvas",
    undefined,
    { cause },
  );
}
