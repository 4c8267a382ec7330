// A model's files, wherever they are: on the hub, under a URL, in a folder, or in a Blob.
import { FileError, MargayError, ValueError } from "../../index.js";
import { isBlob, isError, isUrl } from "../../realms.js";
import { CALLBACK, isRecord, messageOf, SIGNAL, SWITCH, show, TEXT } from "../options.js";
import { Absent, download, showUrl } from "./download.js";
import { baseUrl, cacheEntryFor, findLocal, readText, showStatus, sizeOf, variable } from "./host.js";
import { Settings } from "./settings.js";
import { Snapshot } from "./snapshot.js";
import type { Stored } from "./types.js";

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
  /** For private and gated models; `HF_TOKEN`. Only the hub's origin ever sees it. */
  token?: string | undefined;
  /** The cache's folder, or in a page its name; `MARGAY_CACHE`, or else `~/.cache/margay`. */
  cacheDir?: string | undefined;
  /** Whether to download cached files again; false. */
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
const WEIGHTS_FILE = /\.(gguf|safetensors|safetensors\.index\.json)$/i;
/** The largest `tokenizer.json` files have a third of these bytes, and a quarter of these values. */
const [MAX_TEXT_BYTES, MAX_JSON_VALUES] = [100_000_000, 8_000_000];

/** A file that is ready to read. */
export interface Found {
  readonly stored: Stored;
  /** Where it came from, for messages. */
  readonly label: string;
  /** Takes a download that proved bad out of the cache, so that it does not fail for ever. */
  evict(): Promise<void>;
}

const inPlace = (stored: Stored, label: string): Found => ({ stored, label, evict: async () => {} });
const asPath = (name: string): string => name.split("/").map(encodeURIComponent).join("/");

/** Whether a relative path stays under its folder, on any system and in a URL. */
const staysInside = (path: string): boolean =>
  path.split(/[\\/]/).every((part) => /^(?![. ]*$)\P{Surrogate}+$/u.test(part));

async function textOf({ stored, label }: Found): Promise<string> {
  if (sizeOf(stored) > MAX_TEXT_BYTES) throw new FileError(`${label} is past the limit of ${MAX_TEXT_BYTES} bytes`);
  return readText(stored);
}

function parseJson(text: string): unknown {
  const opener = /[[{,]/g;
  for (let values = 0; opener.test(text); ) {
    if (++values > MAX_JSON_VALUES) throw new Error(`it has more values than the limit of ${MAX_JSON_VALUES}`);
  }
  return JSON.parse(text);
}

function webAddress(text: string, what: string): URL {
  const url = URL.canParse(text, baseUrl()) ? new URL(text, baseUrl()) : undefined;
  if (url?.protocol === "http:" || url?.protocol === "https:") return url;
  throw new ValueError(`${what} ${show(text)} is not an http or https address`);
}

function showProgress({ file, loaded, total }: DownloadProgress): void {
  const megabytes = (bytes: number) => (bytes / 1e6).toFixed(1);
  showStatus(`Downloading ${file}: ${megabytes(loaded)}${total === undefined ? "" : ` of ${megabytes(total)}`} MB`);
}

export class Files {
  /** The name of the weights' file, as its path or URL spells it, if the source is one file and not a folder. */
  readonly weights: string | undefined;
  /** A path or a URL that ends in a slash, or the only file. */
  private readonly folder: string | URL | Blob;
  private readonly hub: URL;
  private readonly snapshot: Snapshot | undefined;

  constructor(
    source: ModelSource,
    readonly options: SourceOptions,
  ) {
    this.hub = webAddress(options.endpoint ?? variable("HF_ENDPOINT") ?? HUGGING_FACE, "the endpoint");
    [this.folder, this.weights] = this.locate(isUrl(source) ? source.href : source);
    const { folder, weights = "" } = this;
    const root =
      folder instanceof URL && folder.origin === this.hub.origin && /^.*?\/resolve\/[^/]+\//.exec(folder.href)?.[0];
    // A GGUF file needs no other.
    if (root && !/\.gguf$/i.test(weights)) {
      this.snapshot = new Snapshot(root, new URL(`./${weights}.commit`, folder), options.cacheDir, options.refresh);
    }
  }

  private locate(source: unknown): [folder: Files["folder"], weights?: string | undefined] {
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
      return splitUrl(new URL(asPath(file ?? ""), root));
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
    return splitUrl(isPage ? new URL(`${url.pathname.replace(/\/?$/, "/")}resolve/main/`, url) : url);
  }

  /** The source, for messages. */
  get label(): string {
    const { folder } = this;
    return isBlob(folder) ? `${this.weights}` : folder instanceof URL ? showUrl(folder) : folder || "./";
  }

  /** A file by its name in the folder. One that is not there is an error, or `undefined` if it is optional. */
  async open(name: string): Promise<Found>;
  async open(name: string, isOptional: boolean): Promise<Found | undefined>;
  async open(name: string, isOptional = false): Promise<Found | undefined> {
    const { folder } = this;
    this.options.signal?.throwIfAborted();
    // Names also come from the model's own files.
    if (!staysInside(name)) {
      throw new FileError(`${this.label} names the file ${show(name)}, which is outside its folder`);
    }
    if (folder instanceof URL) {
      // A signed URL is valid only as it was spelt.
      const path = name === this.weights ? name : asPath(name);
      return this.fetch(name, new URL(`./${path}${folder.search}`, folder), isOptional);
    }
    if (isBlob(folder) && name === this.weights) return inPlace(folder, name);
    if (typeof folder === "string" && findLocal(folder + name)?.isFolder === false)
      return inPlace(folder + name, folder + name);
    if (isOptional) return undefined;
    throw new FileError(`${this.label} ${isBlob(folder) ? "is not GGUF, and comes with" : "has"} no ${name}`);
  }

  private async fetch(file: string, url: URL, isOptional: boolean): Promise<Found | undefined> {
    const { cacheDir, refresh, signal, token = variable("HF_TOKEN"), onProgress = showProgress } = this.options;
    const entry = await cacheEntryFor(url, cacheDir);
    const cached = refresh ? undefined : await entry.find();
    if (cached === null && isOptional) return undefined;
    const report = (loaded: number, total: number | undefined) => onProgress({ file, loaded, total });
    const pin = (commit: string) => this.snapshot?.pin(url, commit);
    try {
      const transfer = { hub: this.hub.origin, token: token?.trim(), signal, refresh, report, pin };
      const stored = cached ?? (await download(url, entry, transfer));
      return { stored, label: showUrl(url), evict: entry.clear };
    } catch (error) {
      if (!(error instanceof Absent && isOptional && (error.isSure || !WEIGHTS_FILE.test(file)))) throw error;
      if (refresh) await entry.clear();
      if (error.isSure) await entry.markAbsent();
      return undefined;
    } finally {
      if (!cached && onProgress === showProgress) showStatus("");
    }
  }

  async text(name: string): Promise<string | undefined> {
    const found = await this.open(name, true);
    return found && textOf(found);
  }

  /** A JSON file's fields, or none if it is optional and absent. A list's items are its fields. */
  async settings(name: string, isOptional = false): Promise<Settings> {
    const found = await this.open(name, isOptional);
    if (found === undefined) return new Settings(name);
    const text = await textOf(found);
    try {
      const values: unknown = parseJson(text);
      if (isRecord(values) || Array.isArray(values)) return new Settings(found.label, { ...values });
      throw new Error(`it holds ${show(values)}`);
    } catch (cause) {
      await found.evict();
      const fault = text.startsWith("version https://git-lfs")
        ? "is a Git LFS pointer in place of the file; run `git lfs pull`"
        : /^\s*</.test(text)
          ? "is an HTML page in place of the file"
          : `is not a JSON object: ${messageOf(cause)}`;
      throw new FileError(`${found.label} ${fault}`, undefined, { cause });
    }
  }
}

/** A URL as its folder, which keeps the query, and the weights' file if it names one. */
function splitUrl(url: URL): [URL, string?] {
  const last = url.pathname.slice(url.pathname.lastIndexOf("/") + 1);
  if (WEIGHTS_FILE.test(last)) return [new URL(`./${url.search}`, url), last];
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
