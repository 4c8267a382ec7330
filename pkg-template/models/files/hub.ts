// What a user has set up for Hugging Face's own tools: the token, offline mode, and their cache.
import { findLocal, homeFolder, variable } from "./host.js";
import { readText } from "./text.js";

const isOn = (name: string): boolean => /^(1|on|yes|true)$/i.test(variable(name) ?? "");

/** A path from the environment, in which `~` and `$NAME` are filled in. */
const pathIn = (name: string): string | undefined =>
  variable(name)
    ?.replace(/^~(?=[\\/]|$)/, () => homeFolder())
    .replace(/\$(\w+)|\$\{(\w+)\}/g, (whole, bare, braced) => variable(bare ?? braced) ?? whole);

const hubHome = (): string =>
  pathIn("HF_HOME") ?? `${pathIn("XDG_CACHE_HOME") ?? `${homeFolder()}/.cache`}/huggingface`;

/** A small file's text, without the white space round it, if it can be read. */
const lineIn = async (path: string): Promise<string | undefined> =>
  findLocal(path) && (await readText(path).catch(() => "")).trim();

export const isOffline = (): boolean => isOn("HF_HUB_OFFLINE") || isOn("TRANSFORMERS_OFFLINE");

/** The token of the environment, or else the one that `hf auth login` stored. */
export async function usualToken(): Promise<string | undefined> {
  if (isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return undefined;
  const given = variable("HF_TOKEN") ?? variable("HUGGING_FACE_HUB_TOKEN");
  return given ?? ((await lineIn(pathIn("HF_TOKEN_PATH") ?? `${hubHome()}/token`)) || undefined);
}

/** One repository in the cache of `huggingface_hub`. It is only ever read. */
export class HubCache {
  readonly #folder: string;

  /** `name` is `owner/model`. */
  constructor(name: string) {
    const root = pathIn("HF_HUB_CACHE") ?? pathIn("HUGGINGFACE_HUB_CACHE") ?? `${hubHome()}/hub`;
    this.#folder = `${root}/models--${name.replace("/", "--")}`;
  }

  /** The commit that a branch or a tag last stood for. */
  async commitOf(revision: string): Promise<string | undefined> {
    const isCommit = (text = "") => /^[\da-f]{40}$/.test(text);
    const commit = isCommit(revision) ? revision : await lineIn(`${this.#folder}/refs/${revision}`);
    return isCommit(commit) ? commit : undefined;
  }

  /** A file's path; `null` if the commit is known not to have it; `undefined` if the cache does not know. */
  find(commit: string, file: string): string | null | undefined {
    const found = findLocal(`${this.#folder}/snapshots/${commit}/${file}`);
    return found?.isFolder === false ? found.path : findLocal(`${this.#folder}/.no_exist/${commit}/${file}`) && null;
  }
}
