// Pages and workers, which have no files.
import { FileError, ValueError } from "../errors.js";

export const hasFiles: boolean = false;

function refuse(): never {
  throw new FileError("a page has no paths; load bytes, use loadFrom with a URL or a Blob, or save without a path");
}

export { refuse as pathOf, refuse as openFile, refuse as writeShards, refuse as writeAtomically };

export function deflate(): never {
  throw new ValueError("compress needs the zlib of Node, Bun or Deno");
}
