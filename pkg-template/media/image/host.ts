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
  const image = sharp(file.bytes, { autoOrient: true, ignoreIcc: true, failOn: "error", limitInputPixels: false });
  const { width, height, space, hasAlpha } = await image.metadata().catch(refuse);
  requireWithinLimit(file, width, height);
  if (space === "cmyk") image.pipelineColourspace("cmyk").toColourspace("cmyk");
  const { data, info } = await image.raw().toBuffer({ resolveWithObject: true }).catch(refuse);
  if (info.channels !== (space === "cmyk" || hasAlpha ? 4 : 3))
    throw file.fault(`an image of ${info.channels} channels in the colour space ${space} cannot be read`);
  const layout = space === "cmyk" ? "cmyk" : hasAlpha ? "rgba" : "rgb";
  return { data, width: info.width, height: info.height, layout, isGray: /^(b-w|grey16)$/.test(space), hasAlpha };
}
