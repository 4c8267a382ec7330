// What the panels that run a model share: a form with a model, a stop button, a progress bar and a status line.
import { attempt, byId, say, whileBusy, whole } from "../shell/dom.js";
import type { News } from "./holder.js";

interface Task {
  source: string;
  signal: AbortSignal;
  /** Shows any news but text. */
  onEvent(news: News): void;
}

const megabytes = (bytes: number): string => (bytes / 1e6).toFixed(1);

/**
 * Runs `work` when the form called `name` is submitted, and shows the line that it gives. Gives a function that stops
 * any work under way, and starts it afresh.
 */
export function onSubmit(name: string, work: (task: Task) => Promise<string>): () => Promise<void> {
  const [start, stop] = [`${name}-start`, `${name}-stop`].map(byId<HTMLButtonElement>);
  const [status, progress] = [byId(`${name}-status`), byId<HTMLProgressElement>(`${name}-progress`)];
  let controller = new AbortController();
  let working = Promise.resolve();

  function show(text: string, share: number | undefined): void {
    say(status, text);
    progress.hidden = false;
    if (share === undefined) progress.removeAttribute("value");
    else progress.value = share;
  }

  function onEvent(news: News): void {
    if ("working" in news) show(news.working, news.share);
    if (!("download" in news)) return;
    const { file, loaded, total } = news.download;
    const text = `Downloading ${file}: ${megabytes(loaded)}${total ? ` of ${megabytes(total)}` : ""} MB`;
    show(text, total ? loaded / total : undefined);
  }

  stop.addEventListener("click", () => controller.abort());
  // A browser cannot point at a field inside closed Settings, and would say nothing.
  const onInvalid = ({ target }: Event): void => {
    const field = target as HTMLInputElement;
    const settings = field.closest("details");
    if (settings === null) return;
    settings.open = true;
    const [kind, label] = [field.step === "any" ? "number" : "whole number", field.labels?.[0].textContent?.trim()];
    say(status, `${label} must be a ${kind} from ${field.min} to ${whole(Number(field.max))}.`, true);
  };
  byId(`${name}-form`).addEventListener("invalid", onInvalid, { capture: true });

  function begin(): void {
    if (start.disabled) return;
    working = whileBusy(start, stop, async () => {
      controller = new AbortController();
      const source = byId<HTMLInputElement>(`${name}-model`).value.trim();
      show("Starting…", undefined);
      await attempt(status, async () => say(status, await work({ source, signal: controller.signal, onEvent })));
      progress.hidden = true;
    });
  }

  byId(`${name}-form`).addEventListener("submit", (event) => {
    event.preventDefault();
    begin();
  });
  return async () => {
    controller.abort();
    await working;
    begin();
  };
}
