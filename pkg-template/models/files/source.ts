// A model's files, wherever they are: on the hub, under a URL, in a folder, or in a Blob.
import { FileError, MargayError, ValueError } from "../../index.js";
import { isBlob, isError, isUrl } from "../../realms.js";
import { CALLBACK, checkOptions, SIGNAL, SWITCH, show, TEXT } from "../options.js";
import { showUrl } from "./download.js";
import { baseUrl, findLocal, variable } from "./host.js";
import { Remote } from "./remote.js";
import { Settings } from "./settings.js";
import { fieldsOf, textOf } from "./text.js";
import type { Found, Stored } from "./types.js";

export type { Found };

/** A Hugging Face name, which may go on to a file in the repository; a folder or a file; a URL of either; a GGUF `Blob`. */
export type ModelSource = string | URL | Blob;

export interface DownloadProgress {
  /** The file's name in the model's folder. */
  file: string;
  /** In bytes. */
  loaded: number;
  /** `undefined` if the server does not tell. */
  total: number | undefined;
}

export interface SourceOptions {
  /** Called as files download, and not for cached ones. Without it, a terminal shows one line. */
  onProgress?: ((progress: DownloadProgress) => void) | undefined;
  /** Stops the loading, which rejects with the signal's reason. The next try resumes the download. */
  signal?: AbortSignal | undefined;
  /** A branch, tag or commit on the hub; `"main"`. */
  revision?: string | undefined;
  /** The hub's address; `HF_ENDPOINT`, or else Hugging Face's. */
  endpoint?: string | undefined;
  /** For private and gated models; `HF_TOKEN`, or else the hub's token file. Only the hub's origin ever sees it. */
  token?: string | undefined;
  /** The cache's folder, or in a page its name; `MARGAY_CACHE`, or else `~/.cache/margay`. */
  cacheDir?: string | undefined;
  /** Whether to download cached files again; false. They are replaced only if the whole load succeeds. */
  refresh?: boolean | undefined;
}

export const SOURCE_OPTIONS = {
  onProgress: CALLBACK,
  signal: SIGNAL,
  revision: TEXT,
  endpoint: TEXT,
  token: TEXT,
  cacheDir: TEXT,
  refresh: SWITCH,
};

const HUGGING_FACE = "https://huggingface.co";
const HUB_NAME = /^(\w[\w.-]*\/\w[\w.-]*)(?:\/(.+))?$/;
const WEIGHTS_FILE = /\.(gguf|onnx|(safetensors|bin)(\.index\.json)?)$/i;

const inPlace = (stored: Stored, label: string): Found => ({ stored, label, evict: async () => {} });
const asPath = (name: string): string => name.split("/").map(encodeURIComponent).join("/");

/** Whether a relative path stays under its folder, on any system and in a URL. */
const staysInside = (path: string): boolean =>
  path.split(/[\\/]/).every((part) => /^(?![. ]*$)\P{Surrogate}+$/u.test(part));

function webAddress(text: string, what: string): URL {
  const url = URL.canParse(text, baseUrl()) ? new URL(text, baseUrl()) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new ValueError(`${what} ${show(text)} is not an http or https address`);
}

/** The files of one model, by their names in its folder. */
export class Files {
  /** The name of the weights' file, as its path or URL spells it, if the source is one file and not a folder. */
  readonly weights: string | undefined;
  /** A path or a URL that ends in a slash, or the only file. */
  private readonly folder: string | URL | Blob;
  private readonly hub: URL;
  private readonly remote: Remote | undefined;
  private readonly opened = new Map<string, Found | undefined>();

  /** @internal With `isFile`, a path in a repository or a URL names a file whatever its ending. */
  constructor(
    source: ModelSource,
    readonly options: SourceOptions,
    { isFile = false } = {},
  ) {
    this.hub = webAddress(options.endpoint ?? variable("HF_ENDPOINT") ?? HUGGING_FACE, "the endpoint");
    [this.folder, this.weights] = this.locate(isUrl(source) ? source.href : source, isFile ? /./ : WEIGHTS_FILE);
    if (this.folder instanceof URL) this.remote = new Remote(this.folder, this.weights, this.hub.origin, options);
  }

  private locate(source: unknown, fileName: RegExp): [folder: Files["folder"], weights?: string | undefined] {
    if (typeof source !== "string" && !isBlob(source)) {
      throw new ValueError(`the source must be a Hugging Face name, a folder, a file or a URL, not ${show(source)}`);
    }
    const { revision } = this.options;
    const local = typeof source === "string" ? findLocal(source) : undefined;
    const [, name, file] = (typeof source === "string" && !local && HUB_NAME.exec(source)) || [];
    if (name !== undefined && !WEIGHTS_FILE.test(name)) {
      const odd = [revision, file?.replace(/\/$/, "")].find((path) => path !== undefined && !staysInside(path));
      if (odd !== undefined) throw new ValueError(`${show(odd)} cannot be a revision, or a file of a model`);
      const root = `${this.hub.href.replace(/\/+$/, "")}/${name}/resolve/${encodeURIComponent(revision ?? "main")}/`;
      return splitUrl(new URL(asPath(file ?? ""), root), fileName);
    }
    if (revision !== undefined) throw new ValueError("a revision needs a Hugging Face name as the source");
    if (isBlob(source)) return [source, (source as Partial<File>).name ?? "the Blob"];
    if (local?.isFolder) return [`${local.path}/`];
    if (local !== undefined) return /^(.*[\\/]|)(.*)$/s.exec(local.path)?.slice(1) as [string, string];
    if (!/^https?:/i.test(source) && baseUrl() === undefined) {
      throw new FileError(`there is no file or folder ${show(source)}, and it is not a name such as "owner/model"`);
    }
    const url = webAddress(source, "the source");
    if (url.origin === HUGGING_FACE || url.origin === this.hub.origin) {
      // The page that shows a file or a folder stands for it.
      url.pathname = url.pathname.replace(/^(\/[\w.-]+\/[\w.-]+)\/(blob|tree)\//, "$1/resolve/");
    }
    // The address of a model's page on the hub stands for its name.
    const isPage = url.origin === HUGGING_FACE && /^\/[\w.-]+\/[\w.-]+\/?$/.test(url.pathname);
    return splitUrl(isPage ? new URL(`${url.pathname.replace(/\/?$/, "/")}resolve/main/`, url) : url, fileName);
  }

  /** The source, for messages. */
  get label(): string {
    const { folder } = this;
    return isBlob(folder) ? `${this.weights}` : folder instanceof URL ? showUrl(folder) : folder || "./";
  }

  /** @internal The same files, with names that start from a folder among them. `folder` is empty or ends in a slash. */
  within(folder: string): Files {
    if (folder === "") return this;
    const open = (name: string, isOptional: boolean) => this.open(folder + name, isOptional);
    return Object.create(this, { open: { value: open }, label: { value: this.label + folder } });
  }

  /** A file by its name in the folder. One that is not there is an error, or `undefined` if it is optional. */
  async open(name: string): Promise<Found>;
  async open(name: string, isOptional: boolean): Promise<Found | undefined>;
  async open(name: string, isOptional = false): Promise<Found | undefined> {
    this.options.signal?.throwIfAborted();
    if (!this.opened.has(name) || (this.opened.get(name) === undefined && !isOptional)) {
      this.opened.set(name, await this.find(name, isOptional));
    }
    return this.opened.get(name);
  }

  private async find(name: string, isOptional: boolean): Promise<Found | undefined> {
    const { folder } = this;
    // Names also come from the model's own files.
    if (!staysInside(name)) {
      throw new FileError(`${this.label} names the file ${show(name)}, which is outside its folder`);
    }
    if (folder instanceof URL) {
      // A signed URL is valid only as it was spelt, and the parts of a split model are spelt like the one it names.
      const isSpelt = this.weights !== undefined && partsOf(this.weights).includes(name);
      return this.remote?.open(name, new URL(`./${isSpelt ? name : asPath(name)}${folder.search}`, folder), isOptional);
    }
    if (isBlob(folder) && name === this.weights) return inPlace(folder, name);
    if (typeof folder === "string" && findLocal(folder + name)?.isFolder === false)
      return inPlace(folder + name, folder + name);
    if (isOptional) return undefined;
    throw new FileError(`${this.label} ${isBlob(folder) ? "is not GGUF, and comes with" : "has"} no ${name}`);
  }

  /** @internal The error for a model that has none of these optional files. */
  missing(...names: string[]): FileError {
    const list = names.length === 1 ? `no ${names[0]}` : `neither ${names.join(" nor ")}`;
    return this.remote?.causeOfLack(names) ?? new FileError(`${this.label} has ${list}`);
  }

  /** A UTF-8 file's text, or `undefined` if there is no such file. */
  async text(name: string): Promise<string | undefined> {
    const found = await this.open(name, true);
    return found && textOf(found);
  }

  /** A JSON file's fields, or none if it is optional and absent. A list's items are its fields. */
  async settings(name: string, isOptional = false): Promise<Settings> {
    const found = await this.open(name, isOptional);
    return found === undefined ? new Settings(name) : new Settings(found.label, await fieldsOf(found));
  }

  /** @internal Ends a load that succeeded, and caches what it downloaded. */
  async keep(): Promise<void> {
    await this.remote?.keep();
  }

  /** @internal Ends any load. */
  async close(): Promise<void> {
    await this.remote?.close();
  }
}

/** How llama.cpp names each part of a split model. */
const PART = /^(.*)-\d{5}(-of-(\d{5})\.gguf)$/is;

/** The names of all the parts of a split GGUF model, given that of any one. Any other file is its own only part. */
export function partsOf(name: string): string[] {
  const [, stem, ending, count] = PART.exec(name) ?? [];
  if (!(Number(count) > 0)) return [name];
  return Array.from({ length: Number(count) }, (_, at) => `${stem}-${String(at + 1).padStart(5, "0")}${ending}`);
}

/** A URL as its folder, which keeps the query, and the weights' file if it names one. */
function splitUrl(url: URL, fileName: RegExp): [URL, string?] {
  const last = url.pathname.slice(url.pathname.lastIndexOf("/") + 1);
  if (fileName.test(last)) return [new URL(`./${url.search}`, url), last];
  return [new URL(`${url.pathname.replace(/\/*$/, "/")}${url.search}`, url)];
}

/** Runs a loader. Its failures, a full disk among them, are `MargayError`s that start with the name of `op`. */
export async function loading<T>(op: string, load: () => Promise<T>): Promise<T> {
  try {
    return await load();
  } catch (error) {
    if (isError(error) && "syscall" in error) throw new FileError(error.message, op, { cause: error });
    if (error instanceof MargayError && error.op === undefined)
      Object.assign(error, { op, message: `${op}: ${error.message}` });
    throw error;
  }
}

/** Runs the loader `op` on a source's files. Its downloads of text files, and a refresh, are cached if it succeeds. */
export function withFiles<T>(
  op: string,
  source: ModelSource,
  options: SourceOptions,
  load: (files: Files) => Promise<T>,
  { isFile = false } = {},
): Promise<T> {
  return loading(op, async () => {
    const files = new Files(source, options, { isFile });
    try {
      const result = await load(files);
      await files.keep();
      return result;
    } finally {
      await files.close();
    }
  });
}

/**
 * Gives `read` the files of a model on the hub, under a URL or in a folder, and returns its result. They can be read
 * until it ends.
 */
export async function readModelFiles<T>(
  source: ModelSource,
  read: (files: Files) => Promise<T>,
  options: SourceOptions = {},
): Promise<T> {
  checkOptions("readModelFiles", options, SOURCE_OPTIONS);
  if (typeof read !== "function") throw new ValueError(`expected a function, not ${show(read)}`, "readModelFiles");
  return withFiles("readModelFiles", source, options, read);
}
