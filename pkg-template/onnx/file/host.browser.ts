// Pages and workers, where every file is a Blob.
import { FileError } from "../../index.js";

function refuse(): never {
  throw new FileError("a page has no paths");
}

export { refuse as liesBeside, refuse as openOnDisk };
