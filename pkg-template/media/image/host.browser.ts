// Pages and workers decode images with the browser's own decoders.
import { pixelsOf } from "../../device/surface.js";
import { type Contents, textAt } from "../reading.js";
import { requireWithinLimit } from "./decoded.js";
import type * as Node from "./host.js";

interface Header {
  width: number;
  height: number;
  isGray: boolean;
  hasAlpha: boolean;
}

function pngHeader({ bytes, fault }: Contents, view: DataView): Header {
  const chunks = new Set<string>();
  for (let at = 8; at + 12 <= bytes.length && !chunks.has("IEND"); at += 12 + view.getUint32(at))
    chunks.add(textAt(bytes, at + 4, 4));
  if (!chunks.has("IEND") || bytes.length < 26) throw fault("the image is truncated");
  const [isGray, hasAlpha] = [(bytes[25] & 2) === 0, (bytes[25] & 4) !== 0 || chunks.has("tRNS")];
  return { width: view.getUint32(16), height: view.getUint32(20), isGray, hasAlpha };
}

function jpegHeader({ bytes, fault }: Contents, view: DataView): Header {
  for (let at = bytes.indexOf(0xff, 2); at >= 0 && at + 10 <= bytes.length; ) {
    const marker = bytes[at + 1];
    if (marker >= 0xc0 && marker <= 0xc3) {
      // Inside the compressed data, 0xff is never followed by the 0xd9 that ends the image.
      let end = bytes.indexOf(0xff, at);
      while (end >= 0 && bytes[end + 1] !== 0xd9) end = bytes.indexOf(0xff, end + 1);
      if (end < 0) break;
      const [height, width] = [view.getUint16(at + 5), view.getUint16(at + 7)];
      return { width, height, isGray: bytes[at + 9] === 1, hasAlpha: false };
    }
    at = bytes.indexOf(0xff, marker === 0xff ? at + 1 : at + 2 + view.getUint16(at + 2));
  }
  throw fault("the image is truncated or corrupt");
}

export const decodeImage: typeof Node.decodeImage = async (file) => {
  const { bytes } = file;
  // A browser tells neither the channels nor the size before it decodes, and may fill in what a truncated file lacks.
  const readHeader = bytes[0] === 0x89 ? pngHeader : bytes[0] === 0xff ? jpegHeader : undefined;
  const header = readHeader?.(file, new DataView(bytes.buffer, bytes.byteOffset, bytes.length));
  if (header !== undefined) requireWithinLimit(file, header.width, header.height);
  const settings = { colorSpaceConversion: "none", premultiplyAlpha: "none" } as const;
  const bitmap = await createImageBitmap(new Blob([bytes]), settings).catch((cause: Error) => {
    throw file.fault(`the image is truncated or corrupt: ${cause.message}`, cause);
  });
  try {
    const { width, height } = bitmap;
    requireWithinLimit(file, width, height);
    const data = pixelsOf(bitmap, width, height);
    return { data, width, height, layout: "rgba", isGray: header?.isGray ?? false, hasAlpha: header?.hasAlpha ?? true };
  } finally {
    bitmap.close();
  }
};
