// How a worker keeps a model between jobs, and tells the page of its download.
import * as m from "margay";
import type { DownloadProgress, SourceOptions } from "margay/models";
import type { Context } from "../work/protocol.js";

const REPORT_EVERY_MS = 50;

export type News = { download: DownloadProgress } | { working: string; share?: number } | { text: string };

/** Holds one model, and loads it again when the source or the device changes. Downloads are cached. */
export function holder<Source, Held extends { dispose(): void }>(
  load: (source: Source, options: SourceOptions) => Promise<Held>,
) {
  let held: { key: string; value: Held } | undefined;
  return async (source: Source, { emit, signal }: Context<News>): Promise<Held> => {
    const key = `${m.info().device} ${JSON.stringify(source)}`;
    if (held?.key === key) return held.value;
    held?.value.dispose();
    held = undefined;
    emit({ working: "Loading the model…" });
    let reported = 0;
    const onProgress = (download: DownloadProgress): void => {
      if (download.loaded !== download.total && performance.now() - reported < REPORT_EVERY_MS) return;
      reported = performance.now();
      emit({ download });
    };
    held = { key, value: await load(source, { onProgress, signal }) };
    return held.value;
  };
}
