// The Playground's worker, which runs one script and is then closed.
import * as m from "margay";
import { transform } from "sucrase";
import type { Context } from "../work/protocol.js";
import { inspect, MAX_CHARACTERS, type Output, scriptConsole, sendOutputTo } from "./console.js";
import * as pictures from "./pictures.js";

export interface Outcome {
  device: m.Device;
  ms: number;
  error?: { text: string; line: number | undefined };
}

const IMPORTS: Record<string, () => Promise<object> | object> = {
  margay: () => m,
  "margay/catniff": () => import("margay/catniff"),
  "margay/core": () => import("margay/core"),
  "margay/distributed": () => import("margay/distributed"),
  "margay/distributions": () => import("margay/distributions"),
  "margay/linalg": () => import("margay/linalg"),
  "margay/media": () => import("margay/media"),
  "margay/models": () => import("margay/models"),
  "margay/onnx": () => import("margay/onnx"),
  playground: () => pictures,
};

/** Loads the modules that a script names, and gives its `require`. */
async function requireFor(source: string): Promise<(name: string) => object> {
  const modules = new Map<string, object>();
  for (const [name, load] of Object.entries(IMPORTS)) if (source.includes(name)) modules.set(name, await load());
  return (name) => {
    if (!modules.has(name))
      throw new Error(`There is no module "${name}" here. There are: ${Object.keys(IMPORTS).join(", ")}.`);
    // Without this, a misspelt import would fail later, as a property of `undefined`.
    const get = (exports: object, key: string | symbol): unknown => {
      if (key in exports || typeof key === "symbol" || key === "then") return Reflect.get(exports, key);
      throw new ReferenceError(`"${name}" has no export "${key}"`);
    };
    return new Proxy(Object.defineProperty({ ...modules.get(name) }, "__esModule", { value: true }), { get });
  };
}

/** Timers for a script. As in Node, it has not finished while one of them is set. */
function watchedTimers() {
  const live = new Set<number>();
  const clear = (id: number): void => {
    live.delete(id);
    clearTimeout(id);
  };
  const starter =
    (start: typeof setTimeout, repeats: boolean) =>
    (callback: (...args: unknown[]) => void, ms?: number, ...args: unknown[]): number => {
      const id = start(() => {
        if (!repeats) live.delete(id);
        callback(...args);
      }, ms);
      live.add(id);
      return id;
    };
  const globals = {
    setTimeout: starter(setTimeout, false),
    setInterval: starter(setInterval, true),
    clearTimeout: clear,
    clearInterval: clear,
  };
  async function finished(): Promise<void> {
    do await new Promise((resolve) => setTimeout(resolve, 4));
    while (live.size > 0);
  }
  return { globals, finished };
}

/** The first line of the script that an error passed through. Compiling keeps every line where it was. */
function lineOf(error: unknown, url: string | undefined): number | undefined {
  if (!(error instanceof Error)) return undefined;
  if (url === undefined) return (error as { loc?: { line: number } }).loc?.line;
  return Number.parseInt(error.stack?.split(`${url}:`)[1] ?? "", 10) || undefined;
}

/** The browser does not say on which line it has refused a script, so a parser is asked. */
async function explainRefusal(code: string, error: unknown): Promise<never> {
  const { parse } = await import("acorn");
  parse(code, { ecmaVersion: "latest", sourceType: "module", allowReturnOutsideFunction: true });
  throw error;
}

export async function run(source: string, { emit }: Context<Output>): Promise<Outcome> {
  sendOutputTo(emit);
  Object.assign(Error, { stackTraceLimit: 100 });
  const uncaught = new Promise<never>((_, reject) => {
    const onUncaught = (event: ErrorEvent | PromiseRejectionEvent): void => {
      event.preventDefault();
      reject("reason" in event ? event.reason : event.error);
    };
    addEventListener("error", onUncaught);
    addEventListener("unhandledrejection", onUncaught);
  });
  let [url, began]: [string | undefined, number] = [undefined, performance.now()];
  const outcome = (): Outcome => ({ device: m.info().device, ms: performance.now() - began });
  try {
    const { code } = transform(source, { transforms: ["typescript", "imports"], disableESTransforms: true });
    const timers = watchedTimers();
    const given = { require: await requireFor(source), exports: {}, console: scriptConsole, ...timers.globals };
    const module = `export default ({ ${Object.keys(given)} }) => async () => {${code}\n};`;
    const address = URL.createObjectURL(new Blob([module], { type: "text/javascript" }));
    const compiled = await import(/* @vite-ignore */ address).catch((error) => explainRefusal(code, error));
    url = address;
    const script = compiled.default(given);
    began = performance.now();
    await Promise.race([uncaught, script().then(m.synchronize).then(timers.finished)]);
    return outcome();
  } catch (error) {
    return { ...outcome(), error: { text: inspect(error).slice(0, MAX_CHARACTERS), line: lineOf(error, url) } };
  }
}

/** What the editor offers after a dot: the members of margay's namespaces, and under "" those of a tensor. */
export function members(): Record<string, string[]> {
  const { nn, Optim, LRScheduler, autograd, fft, linalg, special } = m;
  const spaces = { m, nn, Optim, LRScheduler, autograd, fft, linalg, special, functional: nn.functional };
  const lists = Object.entries({ ...spaces, F: nn.functional }).map(([name, space]) => [name, Object.keys(space)]);
  const ofTensors = Object.getOwnPropertyNames(m.Tensor.prototype).filter((name) => !/^(_|constructor)/.test(name));
  return { ...Object.fromEntries(lists), "": ofTensors };
}
