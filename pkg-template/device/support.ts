// The little that the main entry shares with `webgpu`, as it is needed before that is loaded or without it.

/** Whether a CPU stands in for the GPU. */
export function isSoftware(info: GPUAdapterInfo | undefined): boolean {
  const text = `${info?.vendor} ${info?.architecture} ${info?.device} ${info?.description}`;
  return info?.isFallbackAdapter === true || /swiftshader|llvmpipe|lavapipe|software|basic render/i.test(text);
}

let hasCanvases: boolean | undefined;

/**
 * Whether a GPU tensor can be read synchronously, which is done through a canvas. Deno has an `OffscreenCanvas` too, but
 * no 2D context to read one with.
 */
export function canWaitForGpu(): boolean {
  hasCanvases ??= typeof OffscreenCanvas === "function" && new OffscreenCanvas(1, 1).getContext("2d") !== null;
  return hasCanvases;
}
