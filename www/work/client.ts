// The page's end of a worker.
import type { Device } from "margay";
import type { Context, Reply, Request } from "./protocol.js";
import type { Modules } from "./worker.js";

type Signature<Job> = Job extends (input: infer Input, context: Context<infer Event>) => infer Result
  ? { input: Input; event: Event; result: Awaited<Result> }
  : never;

interface Listeners<Event> {
  onEvent?: (event: Event) => void;
  /** Rejects the call at once, and asks the job to stop. `close` ends one that does not listen. */
  signal?: AbortSignal;
}

interface Pending extends Listeners<never> {
  resolve(result: never): void;
  reject(error: Error): void;
}

/** Whether a job ended because the visitor stopped it. */
export const wasStopped = (error: unknown): boolean => error instanceof Error && error.name === "AbortError";

/** Runs one module's jobs in a worker of their own, which starts at the first call. */
export class Client<Name extends keyof Modules> {
  private worker: Worker | undefined;
  private readonly pending = new Map<number, Pending>();
  private calls = 0;

  constructor(private readonly module: Name) {}

  call<Job extends keyof Modules[Name] & string>(
    job: Job,
    device: Device | undefined,
    input: Signature<Modules[Name][Job]>["input"],
    listeners: Listeners<Signature<Modules[Name][Job]>["event"]> = {},
  ): Promise<Signature<Modules[Name][Job]>["result"]> {
    const [id, worker] = [this.calls++, this.start()];
    const send = (request: Request): void => worker.postMessage(request);
    return new Promise((resolve, reject) => {
      listeners.signal?.throwIfAborted();
      listeners.signal?.addEventListener("abort", () => {
        send({ id, abort: true });
        this.pending.delete(id);
        reject(listeners.signal?.reason);
      });
      this.pending.set(id, { ...listeners, resolve, reject });
      send({ id, module: this.module, job, input, device });
    });
  }

  /** Ends the worker, whatever it is doing, and frees all that it held. */
  close(reason: Error = new DOMException("Stopped", "AbortError")): void {
    this.worker?.terminate();
    this.worker = undefined;
    for (const { reject } of this.pending.values()) reject(reason);
    this.pending.clear();
  }

  private start(): Worker {
    if (this.worker !== undefined) return this.worker;
    const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => this.receive(data);
    worker.onerror = ({ message }) => {
      if (worker === this.worker) this.close(new Error(message ?? "The worker could not be loaded."));
    };
    this.worker = worker;
    return worker;
  }

  private receive(reply: Reply): void {
    const call = this.pending.get(reply?.id);
    if (call === undefined) return;
    if ("event" in reply) {
      call.onEvent?.(reply.event as never);
      return;
    }
    this.pending.delete(reply.id);
    if ("result" in reply) call.resolve(reply.result as never);
    else call.reject(Object.assign(new Error(), reply.error));
    // A lost GPU takes its tensors along, so the next call starts afresh.
    if ("error" in reply && reply.error.name === "DeviceError") this.close();
  }
}
