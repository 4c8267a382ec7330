// `fromImage` gives the whole picture at its stated size, however many pixels lie behind that.
import * as m from "margay";
import { ok, same } from "./support.mjs";

const QUARTERS = [
  [255, 0, 0],
  [0, 255, 0],
  [0, 0, 255],
  [255, 255, 0],
];

/** A canvas of 32 by 16, with a colour in each quarter. */
function picture() {
  const canvas = Object.assign(document.createElement("canvas"), { width: 32, height: 16 });
  const pen = canvas.getContext("2d");
  for (const [at, colour] of QUARTERS.entries()) {
    pen.fillStyle = `rgb(${colour})`;
    pen.fillRect(16 * (at % 2), 8 * (at >> 1), 16, 8);
  }
  return canvas;
}

async function loaded(attributes) {
  const image = Object.assign(new Image(), attributes);
  await image.decode();
  return image;
}

/** A video that plays `picture`, and says that it has a size. */
async function playing(displayWidth, displayHeight) {
  const track = new MediaStreamTrackGenerator({ kind: "video" });
  const writer = track.writable.getWriter();
  const video = Object.assign(document.createElement("video"), { muted: true, srcObject: new MediaStream([track]) });
  let timestamp = 0;
  const send = () => writer.write(new VideoFrame(picture(), { timestamp: timestamp++, displayWidth, displayHeight }));
  const timer = setInterval(send, 20);
  await video.play();
  await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
  clearInterval(timer);
  return video;
}

async function isWhole(source, width, height) {
  for (const device of ["cpu", "webgpu"]) {
    const tensor = m.fromImage(source, { device });
    same([tensor.device, tensor.shape], [device, [height, width, 4]]);
    const rows = tensor.val();
    const corners = [rows[0], rows.at(-1)].flatMap((row) => [row[0], row.at(-1)]);
    const isNear = (pixel, at) =>
      [...QUARTERS[at], 255].every((level, channel) => Math.abs(pixel[channel] - level) < 9);
    ok(corners.every(isNear), `the corners of ${width} by ${height} on the ${device} are ${corners.join(" | ")}`);
  }
}

export default {
  "an <img> with a density, a width descriptor or a size of its own": async () => {
    const url = picture().toDataURL();
    await isWhole(await loaded({ src: url, width: 5, height: 50 }), 32, 16);
    await isWhole(await loaded({ srcset: `${url} 2x` }), 16, 8);
    await isWhole(await loaded({ srcset: `${url} 0.5x` }), 64, 32);
    await isWhole(await loaded({ sizes: "8px", srcset: `${url} 32w` }), 8, 4);
  },

  "an SVG": async () => {
    const shapes = QUARTERS.map(
      (colour, at) => `<rect x="${2 * (at % 2)}" y="${at >> 1}" width="2" height="1" fill="rgb(${colour})"/>`,
    );
    const url = (size) =>
      `data:image/svg+xml,<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 4 2" ${size}>${shapes.join("")}</svg>`.replaceAll(
        " ",
        "%20",
      );
    await isWhole(await loaded({ src: url('width="32" height="16"') }), 32, 16);
    await isWhole(await loaded({ src: url('width="32" height="16"'), width: 64, height: 32 }), 32, 16);
    await isWhole(await loaded({ srcset: `${url('width="32" height="16"')} 2x` }), 16, 8);
    await isWhole(await loaded({ src: url("") }), 300, 150);
  },

  "a video whose pixels are not square": async () => {
    for (const [width, height] of [
      [32, 16],
      [64, 16],
      [16, 16],
    ])
      await isWhole(await playing(width, height), width, height);
  },

  "a video, where WebGPU copies none": async () => {
    const { queue } = m.gpuDevice();
    queue.copyExternalImageToTexture = (from, ...rest) => {
      if (from.source instanceof HTMLVideoElement) throw new TypeError("not an image or a canvas");
      GPUQueue.prototype.copyExternalImageToTexture.call(queue, from, ...rest);
    };
    try {
      await isWhole(await playing(32, 16), 32, 16);
    } finally {
      delete queue.copyExternalImageToTexture;
    }
  },
};
