// A canvas to draw a digit on, with a pointer or the keyboard.
import { html } from "../shell/dom.js";
import { PIXELS, SIDE } from "./plan.js";

const PEN = 20;
const KEY_STEP = 14;
/** MNIST fits each digit in a box of this side, and puts its centre of mass in the middle of the image. */
const BOX = 20;
const ARROWS: Record<string, number[]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

const contextOf = (canvas: HTMLCanvasElement) =>
  canvas.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D;
const inkOf = (context: CanvasRenderingContext2D): Uint8Array => {
  const { data } = context.getImageData(0, 0, context.canvas.width, context.canvas.height);
  return new Uint8Array(data.length / 4).map((_, at) => data[4 * at + 3]);
};

/** White ink on nothing. */
export function digitCanvas(pixels: Uint8Array): HTMLCanvasElement {
  const [canvas, image] = [html("canvas", { width: SIDE, height: SIDE }), new ImageData(SIDE, SIDE)];
  image.data.fill(255);
  for (let at = 0; at < PIXELS; at++) image.data[4 * at + 3] = pixels[at];
  contextOf(canvas).putImageData(image, 0, 0);
  return canvas;
}

export class Pad {
  private readonly context: CanvasRenderingContext2D;
  private readonly size: number;
  private at: number[];

  constructor(
    private readonly canvas: HTMLCanvasElement,
    private readonly cursor: HTMLElement,
    private readonly onChange: () => void,
  ) {
    this.size = canvas.width;
    this.at = [this.size / 2, this.size / 2];
    this.context = Object.assign(contextOf(canvas), { lineWidth: PEN, lineCap: "round", strokeStyle: "#fff" });
    const place = ({ offsetX, offsetY }: PointerEvent) =>
      [offsetX, offsetY].map((offset) => (offset * this.size) / canvas.clientWidth);
    // One pointer draws at a time, or lines would join two fingers.
    let pen: number | undefined;
    canvas.addEventListener("pointerdown", (event) => {
      if (pen !== undefined && canvas.hasPointerCapture(pen)) return;
      pen = event.pointerId;
      canvas.setPointerCapture(pen);
      this.move(place(event), false);
      this.move(place(event), true);
    });
    canvas.addEventListener("pointermove", (event) => {
      if (event.pointerId === pen && canvas.hasPointerCapture(pen)) this.move(place(event), true);
    });
    // Otherwise a browser takes a quick stroke for a fling, and the next tap only ends that.
    canvas.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
    canvas.addEventListener("keydown", (event) => {
      const way = ARROWS[event.key];
      if (way === undefined) return;
      event.preventDefault();
      const to = this.at.map((from, axis) => Math.min(Math.max(from + KEY_STEP * way[axis], PEN), this.size - PEN));
      this.move(to, event.shiftKey);
    });
  }

  private move(to: number[], draws: boolean): void {
    const from = this.at;
    const { context, cursor, size } = this;
    this.at = to;
    [cursor.style.left, cursor.style.top] = to.map((value) => `${(100 * value) / size}%`);
    if (!draws) return;
    context.beginPath();
    context.moveTo(from[0], from[1]);
    // A line of no length would leave no dot.
    context.lineTo(to[0] + 0.01, to[1]);
    context.stroke();
    this.onChange();
  }

  /** Shows an MNIST image, or nothing. */
  replace(pixels?: Uint8Array): void {
    this.context.clearRect(0, 0, this.size, this.size);
    if (pixels !== undefined) this.context.drawImage(digitCanvas(pixels), 0, 0, this.size, this.size);
    this.onChange();
  }

  /** The drawing as an MNIST image, if there is one. */
  pixels(): Uint8Array | undefined {
    const { size } = this;
    let [left, right, top, bottom, mass, sumX, sumY] = [size, 0, size, 0, 0, 0, 0];
    inkOf(this.context).forEach((ink, at) => {
      if (ink < 32) return;
      const [x, y] = [at % size, Math.floor(at / size)];
      [left, right, top, bottom] = [Math.min(left, x), Math.max(right, x), Math.min(top, y), Math.max(bottom, y)];
      [mass, sumX, sumY] = [mass + ink, sumX + ink * x, sumY + ink * y];
    });
    if (mass === 0) return undefined;
    const scale = BOX / (Math.max(right - left, bottom - top) + 1);
    const small = contextOf(html("canvas", { width: SIDE, height: SIDE }));
    small.imageSmoothingQuality = "high";
    const [x, y] = [sumX, sumY].map((sum) => SIDE / 2 - (scale * sum) / mass);
    small.drawImage(this.canvas, x, y, scale * size, scale * size);
    return inkOf(small);
  }
}
