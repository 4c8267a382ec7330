// Node, Bun and Deno decode images with sharp, on its own threads. The browser build takes `host.browser.ts`.
import { importPeer } from "../../peers/import.js";
import type { Contents } from "../reading.js";
import { type Decoded, requireWithinLimit } from "./decoded.js";

/** What we use of a `sharp` pipeline. */
interface Sharp {
  metadata(): Promise<{ width: number; height: number; space: string; hasAlpha: boolean }>;
  pipelineColourspace(space: string): Sharp;
  toColourspace(space: string): Sharp;
  raw(): Sharp;
  toBuffer(options: object): Promise<{ data: Uint8Array; info: { width: number; height: number; channels: number } }>;
}

/** libjpeg only warns when it makes pixels up. Its other warnings are of oddities that whole files from cameras have too. */
const LOST_PIXELS = /premature end|bad (Huffman|arithmetic) code|instead of RST/i;

export async function decodeImage(file: Contents): Promise<Decoded> {
  const { default: sharp } = await importPeer<{ default: (bytes: Uint8Array, options: object) => Sharp }>(
    "reading an image file",
    "sharp",
  );
  const refuse = (cause: Error): never => {
    const reason = cause.message.split("\n")[0].replace(/^Input buffer (has corrupt header: )?/, "");
    throw file.fault(`the image is truncated or corrupt: ${reason}`, cause);
  };
  // Pillow and torchvision leave colour profiles aside, so models have been trained on the numbers as they are stored.
  const open = (failOn: string) =>
    sharp(file.bytes, { autoOrient: true, ignoreIcc: true, failOn, limitInputPixels: false });
  const { width, height, space, hasAlpha } = await open("error").metadata().catch(refuse);
  requireWithinLimit(file, width, height);
  const decode = (failOn: string) => {
    const image = space === "cmyk" ? open(failOn).pipelineColourspace("cmyk").toColourspace("cmyk") : open(failOn);
    return image.raw().toBuffer({ resolveWithObject: true });
  };
  const { data, info } = await decode("warning")
    .catch((cause: Error) => (LOST_PIXELS.test(cause.message) ? Promise.reject(cause) : decode("error")))
    .catch(refuse);
  if (info.channels !== (space === "cmyk" || hasAlpha ? 4 : 3))
    throw file.fault(`an image of ${info.channels} channels in the colour space ${space} cannot be read`);
  const layout = space === "cmyk" ? "cmyk" : hasAlpha ? "rgba" : "rgb";
  return { data, width: info.width, height: info.height, layout, isGray: /^(b-w|grey16)$/.test(space), hasAlpha };
}
