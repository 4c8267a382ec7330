// Moves pixels between images and bytes through a canvas. A loop over frames reuses the canvas and the array, as new
// ones cost more to fill than the copy itself does.

let reader: WeakRef<OffscreenCanvasRenderingContext2D> | undefined;
let frame: WeakRef<ImageData> | undefined;

/** The contexts of canvases that were made to be read, which need not be drawn on another first. */
const readable = new WeakMap<object, OffscreenCanvasRenderingContext2D>();

/** For a source that shows something. A blank canvas may have no context yet, and asking for one would fix its kind. */
function noteIfReadable(source: Partial<OffscreenCanvas>): void {
  try {
    const context = source.getContext?.("2d") as OffscreenCanvasRenderingContext2D & CanvasSettings;
    if (context?.getContextAttributes().willReadFrequently) readable.set(source, context);
  } catch {
    // It has handed its drawing to a worker.
  }
}

/** The RGBA bytes of all of an image, drawn at a size. */
export function pixelsOf(source: CanvasImageSource, width: number, height: number): Uint8ClampedArray {
  const own = readable.get(source);
  if (own !== undefined) return own.getImageData(0, 0, width, height, { colorSpace: "srgb" }).data;
  let surface = reader?.deref();
  // An image from another origin makes a canvas unreadable for good, so it is kept only once it has been read.
  reader = undefined;
  if (surface?.canvas.width !== width || surface.canvas.height !== height) {
    // Without this setting the canvas is on the GPU, and each read waits for a copy there and back.
    const settings = { willReadFrequently: true };
    surface = new OffscreenCanvas(width, height).getContext("2d", settings) as OffscreenCanvasRenderingContext2D;
    surface.globalCompositeOperation = "copy";
  }
  surface.drawImage(source, 0, 0, width, height);
  const { data } = surface.getImageData(0, 0, width, height);
  reader = new WeakRef(surface);
  if (data[3] > 0) noteIfReadable(source as OffscreenCanvas);
  return data;
}

/** An `ImageData` with a copy of some RGBA bytes, to be drawn before the next call. */
export function frameOf(bytes: Uint8Array, width: number, height: number): ImageData {
  let image = frame?.deref();
  if (image?.width !== width || image.height !== height) {
    image = new ImageData(width, height);
    frame = new WeakRef(image);
  }
  image.data.set(bytes);
  return image;
}
