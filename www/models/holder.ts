// How a worker keeps a model between jobs, and tells the page of its download.
import * as m from "margay";
import type { DownloadProgress, SourceOptions } from "margay/models";
import { type Context, Problem } from "../work/protocol.js";

const REPORT_EVERY_MS = 50;

export type News = { download: DownloadProgress } | { working: string; share?: number } | { text: string };

/** A library error's cause as the end of a sentence, without the names of its function and its file, or the parser's details. */
export function causeOf({ message }: Error, file = ""): string {
  const cause = message.replace(/^\w+: /, "");
  return cause.slice(cause.startsWith(`${file}: `) ? file.length + 2 : 0).replace(/(?<=not ONNX):.*|\.?$/s, ".");
}

/** Holds one model, and loads it again when the source or the device changes. Downloads are cached. */
export function holder<Source extends string | { name: string }, Held extends { dispose(): void }>(
  load: (source: Source, options: SourceOptions) => Promise<Held>,
) {
  let held: { key: string; value: Held } | undefined;
  return async (source: Source, { emit, signal }: Context<News>): Promise<Held> => {
    const key = `${m.info().device} ${JSON.stringify(source)}`;
    if (held?.key === key) return held.value;
    const name = typeof source === "string" ? source : source.name;
    if (name === "") throw new Problem("Name a model under Settings.");
    held?.value.dispose();
    held = undefined;
    emit({ working: "Loading the model…" });
    let reported = 0;
    const onProgress = (download: DownloadProgress): void => {
      if (download.loaded !== download.total && performance.now() - reported < REPORT_EVERY_MS) return;
      reported = performance.now();
      emit({ download });
    };
    const value = await load(source, { onProgress, signal }).catch((error: Error) => {
      throw error instanceof m.FileError ? new Problem(`${name} cannot be loaded: ${causeOf(error, name)}`) : error;
    });
    held = { key, value };
    return value;
  };
}
