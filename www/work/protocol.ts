// What the page and its workers say to each other.
import type { Device } from "margay";

/** What a job gets besides its input. */
export interface Context<Event = never> {
  /** Sends news to the page, which sees it before the job's result. */
  emit(event: Event): void;
  signal: AbortSignal;
}

/** Without a device, margay chooses. */
export type Request =
  { id: number; module: string; job: string; input: unknown; device: Device | undefined } | { id: number; abort: true };

export type Reply = { id: number } & (
  | { event: unknown }
  | { result: unknown }
  | { error: { name: string; message: string } }
);

/** An error whose message is a plain sentence for the visitor. Only its name and its message leave a worker. */
export class Problem extends Error {
  override name = "Problem";
}
