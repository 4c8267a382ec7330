// Files on disk, in Node, Bun and Deno. The browser build takes `host.browser.ts`.
import { open, realpath, stat } from "node:fs/promises";
import { dirname, isAbsolute, relative, sep } from "node:path";
import { type Contents, faultIn } from "./contents.js";

export async function openOnDisk(path: string, label: string): Promise<Contents> {
  // Opening a pipe would wait for its writer.
  if (!(await stat(path)).isFile()) throw faultIn({ label }, "it is not a regular file");
  const file = await open(path);
  const { size, mtimeMs } = await file.stat();
  let buffer = new Uint8Array();
  async function read(offset: number, length: number): Promise<Uint8Array> {
    if (buffer.length < length) buffer = new Uint8Array(length);
    const { bytesRead } = await file.read(buffer, 0, length, offset);
    if (bytesRead < length || (await file.stat()).mtimeMs !== mtimeMs)
      throw faultIn({ label }, "the file changed while it was being read; load it again");
    return buffer.subarray(0, length);
  }
  return { label, size, read, close: () => file.close() };
}

/**
 * Whether a file lies in the model's folder once links are followed. The folder that a linked model leads to counts
 * too, since Hugging Face's cache keeps all of a model's files in one folder and links to them from another.
 */
export async function liesBeside(path: string, model: string): Promise<boolean> {
  const target = await realpath(path);
  const folders = [await realpath(dirname(model)), dirname(await realpath(model))];
  return folders
    .map((folder) => relative(folder, target))
    .some((way) => way.split(sep)[0] !== ".." && !isAbsolute(way));
}
