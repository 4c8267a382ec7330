// One load's files from a server: which cache has them, which are missing, and when a download may enter the cache.
import { FileError } from "../../index.js";
import { Absent, download, showUrl, Unreachable } from "./download.js";
import { cacheEntryFor, showStatus } from "./host.js";
import { HubCache, isOffline, usualToken } from "./hub.js";
import { Snapshot } from "./snapshot.js";
import type { DownloadProgress, SourceOptions } from "./source.js";
import type { CacheEntry, Found, Stored } from "./types.js";

/** Files that have no checksum, and that only the whole load can show to be sound. */
const TEXT_FILE = /\.(json|txt|jinja)$/i;
/** The path of a repository's folder on the hub. */
const REPOSITORY = /^.*?\/([\w.-]+\/[\w.-]+)\/resolve\/([^/]+)\//;

function showProgress({ file, loaded, total }: DownloadProgress): void {
  const megabytes = (bytes: number) => (bytes / 1e6).toFixed(1);
  showStatus(`Downloading ${file}: ${megabytes(loaded)}${total === undefined ? "" : ` of ${megabytes(total)}`} MB`);
}

/** A part of a URL as a relative path, if it is one that stays under its folder. */
function asRelativePath(part: string): string | undefined {
  try {
    const path = decodeURIComponent(part);
    return path.split(/[\\/]/).includes("..") ? undefined : path;
  } catch {
    return undefined;
  }
}

/**
 * Text files, the news that a file is missing, and all the files of a refresh enter the cache only at `keep`. So a bad
 * reply is never cached, and a refresh that fails leaves the working copy.
 */
export class Remote {
  /** What `keep` is to store. `null` stands for a file that the server does not have. */
  readonly #held: [CacheEntry, Stored | null][] = [];
  /** Why each optional file counts as missing, by its name, unless a cache said so. */
  readonly #absences = new Map<string, FileError>();
  readonly #cachedAbsences: CacheEntry[] = [];
  #lacksFiles = false;
  #hasOwnFiles = false;
  #hasHubFiles = false;
  /** A failure after which the server is not asked for optional files again. */
  #obstacle: FileError | undefined;
  readonly #repository: { root: string; revision: string; cache: HubCache } | undefined;
  readonly #snapshot: Snapshot | undefined;

  /** `weights` is the one file in `folder` that the source names, if it names one. */
  constructor(
    folder: URL,
    weights: string | undefined,
    private readonly hub: string,
    private readonly options: SourceOptions,
  ) {
    const [root, name, revision] = (folder.origin === hub && REPOSITORY.exec(folder.href)) || [];
    if (root === undefined) return;
    this.#repository = { root, revision, cache: new HubCache(name) };
    // A GGUF file that is not split needs no other.
    if (!/(?<!-of-\d{5})\.gguf$/i.test(weights ?? "")) {
      this.#snapshot = new Snapshot(
        root,
        new URL(`./${weights ?? ""}.commit`, folder),
        options.cacheDir,
        options.refresh,
      );
    }
  }

  /** A file that is not there is an error, or `undefined` if it is optional. */
  async open(file: string, url: URL, isOptional: boolean): Promise<Found | undefined> {
    const [entry, label] = [await cacheEntryFor(url, this.options.cacheDir), showUrl(url)];
    const own = this.options.refresh ? undefined : await entry.find();
    this.#hasOwnFiles ||= Boolean(own);
    if (own) return { stored: own, label, evict: entry.clear };
    const shared = this.options.refresh ? undefined : await this.#inHubCache(url);
    this.#hasHubFiles ||= Boolean(shared);
    if (shared) return { stored: shared, label: shared, evict: async () => {} };
    if (own === null) this.#cachedAbsences.push(entry);
    if (isOptional && (own === null || shared === null)) return undefined;
    try {
      if (isOptional && this.#obstacle !== undefined) throw this.#obstacle;
      if (isOffline()) throw new Unreachable(`${label} is not in the cache, and HF_HUB_OFFLINE forbids a download`);
      return await this.#download(file, url, entry);
    } catch (error) {
      if (!isOptional || !(error instanceof FileError)) throw error;
      this.#noteAbsence(file, error);
      if (error instanceof Absent && error.sign !== "page") this.#held.push([entry, null]);
      return undefined;
    }
  }

  async #inHubCache(url: URL): Promise<string | null | undefined> {
    if (this.#repository === undefined) return undefined;
    const { root, revision, cache } = this.#repository;
    const [branch, path] = [revision, (url.origin + url.pathname).slice(root.length)].map(asRelativePath);
    if (branch === undefined || path === undefined) return undefined;
    const latest = await cache.commitOf(branch);
    const commit = (await this.#snapshot?.commit(latest)) ?? latest;
    return commit === undefined ? undefined : cache.find(commit, path);
  }

  async #download(file: string, url: URL, entry: CacheEntry): Promise<Found> {
    const { refresh, signal, token = await usualToken(), onProgress = showProgress } = this.options;
    const isHeld = refresh === true || TEXT_FILE.test(file);
    try {
      const stored = await download(url, entry, {
        hub: this.hub,
        token: token?.trim(),
        signal,
        isHeld,
        report: (loaded, total) => onProgress({ file, loaded, total }),
        pin: (commit) => this.#snapshot?.pin(url, commit),
      });
      if (isHeld) this.#held.push([entry, stored]);
      return { stored, label: showUrl(url), evict: isHeld ? async () => {} : entry.clear };
    } finally {
      if (onProgress === showProgress) showStatus("");
    }
  }

  /** Takes an optional file to be missing, or throws if that is in doubt. Wrongly passing over one changes results. */
  #noteAbsence(file: string, error: FileError): void {
    if (!(error instanceof Absent)) {
      // A cached model goes on working without its server, even if it was cached by a loader that asked for less.
      if (!this.#hasOwnFiles && !(this.#hasHubFiles && error instanceof Unreachable)) throw error;
      this.#obstacle = error;
    }
    this.#absences.set(file, error);
    // A server tells of each missing file in the same way, so a vaguer reply than its others is a fault of the moment.
    const replies = [...this.#absences.values()].filter((reply) => reply instanceof Absent);
    const [page, status, code] = ["page", "status", "code"].map((sign) => replies.find((reply) => reply.sign === sign));
    if (page !== undefined && (status ?? code ?? this.#repository) !== undefined) throw page;
    if (status !== undefined && code !== undefined) {
      throw new FileError(
        `the server answered 404 for ${status.file}, but without its usual sign of a missing file; try again`,
      );
    }
  }

  /** For a load that fails for want of these files: the cause, if it is not just that the server lacks them. */
  causeOfLack(files: readonly string[]): FileError | undefined {
    this.#lacksFiles = true;
    return files
      .map((file) => this.#absences.get(file))
      .find((error) => error && (!(error instanceof Absent) || error.sign === "page"));
  }

  /** Stores what was held back. Its files cannot be read after this. */
  async keep(): Promise<void> {
    await this.#snapshot?.moveOn();
    for (const [entry, stored] of this.#held.splice(0)) {
      if (stored !== null) await entry.replace(stored);
      else await entry.markAbsent();
    }
  }

  /** Drops what was not kept. */
  async close(): Promise<void> {
    for (const [entry, stored] of this.#held.splice(0)) if (stored !== null) await entry.discard(stored);
    // The next load asks the server again.
    if (this.#lacksFiles) for (const entry of this.#cachedAbsences) await entry.clear();
  }
}
