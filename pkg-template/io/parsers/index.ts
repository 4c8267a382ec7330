// The wasm module of the `formats` crate, which starts when a file is first read, or an npz archive written.
import { OutOfMemoryError } from "../../errors.js";
import * as bindings from "../../generated/formats.js";
import { whyNoMemory } from "../../runtime/address-space.js";
import { compile } from "../../runtime/compile.js";
import { compilesOnlyAtStart } from "../../runtime/host.js";
import { readFormats } from "./host.js";

let compiled = compilesOnlyAtStart ? compile(readFormats()) : undefined;

export function parsers(): typeof bindings {
  compiled ??= compile(readFormats());
  try {
    // It does nothing once the module has started.
    bindings.initSync({ module: compiled });
  } catch (cause) {
    if (!(cause instanceof RangeError)) throw cause;
    throw new OutOfMemoryError(`there is no room for the file parsers: ${whyNoMemory()}`, undefined, { cause });
  }
  return bindings;
}
