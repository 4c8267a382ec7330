// The script of every worker. It runs the page's requests one at a time, each on the device that it names.
import type { Context, Reply, Request } from "./protocol.js";

const MODULES = {
  benchmark: () => import("../benchmark/jobs.js"),
  device: () => import("./device-jobs.js"),
  media: () => import("../media/jobs.js"),
  models: () => import("../models/jobs.js"),
  onnx: () => import("../onnx/jobs.js"),
  playground: () => import("../playground/jobs.js"),
  train: () => import("../train/jobs.js"),
};

/** Each module's exports are its jobs. */
export type Modules = { [Name in keyof typeof MODULES]: Awaited<ReturnType<(typeof MODULES)[Name]>> };
type Jobs = Record<string, (input: unknown, context: Context<unknown>) => unknown>;

const reply = (message: Reply): void => postMessage(message);
const controllers = new Map<number, AbortController>();
let queue = Promise.resolve();

async function serve({ id, module, job, input, device }: Exclude<Request, { abort: true }>, signal: AbortSignal) {
  try {
    const [m, jobs] = await Promise.all([import("margay"), MODULES[module as keyof Modules]()]);
    if (m.info().device !== device) await m.init({ device });
    signal.throwIfAborted();
    const emit = (event: unknown): void => reply({ id, event });
    reply({ id, result: await (jobs as unknown as Jobs)[job](input, { emit, signal }) });
  } catch (error) {
    const { name, message } = error instanceof Error ? error : new Error(String(error));
    reply({ id, error: { name, message } });
  } finally {
    controllers.delete(id);
  }
}

addEventListener("message", ({ data }: MessageEvent<Request>) => {
  if ("abort" in data) return controllers.get(data.id)?.abort();
  const controller = new AbortController();
  controllers.set(data.id, controller);
  queue = queue.then(() => serve(data, controller.signal));
});
