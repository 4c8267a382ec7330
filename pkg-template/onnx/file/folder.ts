// The files of one model: the graph, and the external data that it names.
import { type Bytes, FileError, ValueError } from "../../index.js";
import { type Files, type SourceOptions, withFiles } from "../../models/files/source.js";
import type { Found } from "../../models/files/types.js";
import { show } from "../../models/options.js";
import { classOf, isBlob, isUrl } from "../../realms.js";
import { type Contents, faultIn, inMemory } from "./contents.js";
import { liesBeside, openOnDisk } from "./host.js";

export const isData = (value: unknown): value is Bytes | Blob =>
  isBlob(value) || ArrayBuffer.isView(value) || /^(Shared)?ArrayBuffer$/.test(classOf(value));

type ExternalData = Readonly<Record<string, Bytes | Blob>>;

const contentsOf = async ({ stored, label }: Found): Promise<Contents> =>
  typeof stored === "string" ? openOnDisk(stored, label) : inMemory(stored, label);

export class Folder {
  /** The external file that is open. There is one at a time, as a model may have a file for each tensor. */
  private current: { name: string; contents: Contents } | undefined;

  private constructor(
    readonly model: Contents,
    private readonly given: ExternalData,
    private readonly origin?: { files: Files; found: Found },
  ) {}

  /** Opens a source for the length of `read`. */
  static async with<T>(
    source: unknown,
    options: SourceOptions,
    given: ExternalData,
    read: (folder: Folder) => Promise<T>,
  ): Promise<T> {
    const use = (folder: Folder): Promise<T> => read(folder).finally(() => folder.close());
    if (isData(source)) {
      return use(
        new Folder(inMemory(source, isBlob(source) ? ((source as File).name ?? "the Blob") : "the bytes"), given),
      );
    }
    if (typeof source !== "string" && !isUrl(source)) {
      throw new ValueError(`the source must be a path, a URL, bytes, a Blob or a file on the hub, not ${show(source)}`);
    }
    if (/^(blob|data):/i.test(String(source))) {
      const refuse = (cause: unknown) => Promise.reject(new FileError("the URL cannot be read", undefined, { cause }));
      const blob = await fetch(source).then((response) => response.blob(), refuse);
      return use(new Folder(inMemory(blob, "the URL"), given));
    }
    async function inFolder(files: Files): Promise<T> {
      if (files.weights === undefined) {
        throw new FileError(`${files.label} is a folder or a repository; name the file in it, such as onnx/model.onnx`);
      }
      const found = await files.open(files.weights);
      return use(new Folder(await contentsOf(found), given, { files, found }));
    }
    return withFiles("loadOnnx", source, options, inFolder, { isFile: true });
  }

  /** A file of external data, by the name that the model gives it. */
  async external(location: string): Promise<Contents> {
    const name = location.replace(/^(\.[\\/])+/, "");
    if (this.current?.name !== name) {
      await this.current?.contents.close();
      this.current = undefined;
      this.current = { name, contents: await this.openExternal(name) };
    }
    return this.current.contents;
  }

  private async openExternal(name: string): Promise<Contents> {
    if (Object.hasOwn(this.given, name)) return inMemory(this.given[name], name);
    if (this.origin === undefined) {
      const remedy = "load the model by its path or URL, or pass that file in the option externalData";
      throw faultIn(this.model, `it has weights in the file ${show(name)}, but no folder: ${remedy}`);
    }
    const [found, model] = [await this.origin.files.open(name), this.origin.found.stored];
    // A download lies wherever the cache puts it, and is labelled with its URL.
    if (found.stored === found.label && !(await liesBeside(found.stored, model as string))) {
      throw faultIn(this.model, `it names the file ${show(name)}, which links to one outside its folder`);
    }
    return contentsOf(found);
  }

  /** Takes a download that proved corrupt out of the cache, so that it does not fail for ever. */
  async evict(): Promise<void> {
    await this.origin?.found.evict();
  }

  private async close(): Promise<void> {
    await this.current?.contents.close();
    await this.model.close();
  }
}
