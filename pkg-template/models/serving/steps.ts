// Computing in steps, so that a large model never holds the event loop for long. A network writes its forward pass once,
// as a generator. `forward` runs that to its end, and a server runs it a few milliseconds at a time.
import * as m from "../../index.js";
import { nextTask } from "../files/host.js";

/** The tensors that a step has just made, for `scope` to free, or a promise to wait for. */
type Pause = readonly m.Tensor[] | Promise<unknown>;

/** Work that pauses. */
export type Steps<T> = Generator<Pause, T, unknown>;

function tensorsIn(value: unknown, found: m.Tensor[] = []): m.Tensor[] {
  if (value instanceof m.Tensor) found.push(value);
  else if (Array.isArray(value)) for (const item of value) tensorsIn(item, found);
  return found;
}

/** One step, in a `tidy`. The tensors that it gives, alone or in an array, last until the enclosing `scope` ends. */
export function* step<T>(compute: () => T): Steps<T> {
  const result = m.tidy(compute);
  yield tensorsIn(result);
  return result;
}

/** Waits for a promise, which only work that `paced` runs may do. */
export function* awaited<T>(promise: Promise<T>): Steps<T> {
  const result = (yield promise) as T;
  yield tensorsIn(result);
  return result;
}

/** A `tidy` that spans pauses: it frees what the steps gave but for their result, and all of it if they are stopped. */
export function* scope<T>(steps: Steps<T>): Steps<T> {
  const made = new Set<m.Tensor>();
  let result: T;
  try {
    let next = steps.next();
    while (!next.done) {
      const { value } = next;
      if (Array.isArray(value)) for (const tensor of value) made.add(tensor);
      next = steps.next(yield Array.isArray(value) ? [] : value);
    }
    result = next.value;
    for (const tensor of tensorsIn(result)) made.delete(tensor);
  } finally {
    steps.return(undefined as T);
    for (const tensor of made) tensor.dispose();
  }
  yield tensorsIn(result);
  return result;
}

/** The multiplications that one thread does in about 10 ms. A count, unlike a clock, cuts a job alike on each run. */
const STEP_WORK = 3.2e8;

/** Whether the running steps belong to `paced`. A plain `forward` has no reason to cut its work up. */
let isPaced = false;

function withPacing<T>(paces: boolean, body: () => T): T {
  const outer = isPaced;
  isPaced = paces;
  try {
    return body();
  } finally {
    isPaced = outer;
  }
}

export interface Pieces {
  /** The size of the job, such as a count of tokens. */
  readonly length: number;
  /** The multiplications for each unit of it. */
  readonly work: number;
  /** The dim along which the results are joined. */
  readonly dim: number;
  readonly device: m.Device;
  /** The longest piece, also on a GPU and in `forward`. */
  readonly most?: number | undefined;
}

/**
 * Computes tensors a range at a time, in steps of a few milliseconds, and joins the results. Each of `later` goes on
 * from what the stage before gave for a range, and may be as much work again. A product reads its weights for each
 * range, so a pause between two stages costs less than a shorter range does.
 */
export function inPieces(
  { length, work, dim, device, most = length }: Pieces,
  compute: (start: number, count: number) => m.Tensor[],
  ...later: ((given: m.Tensor[]) => m.Tensor[])[]
): Steps<m.Tensor[]> {
  // A GPU works beside the event loop. Threads may have to share their cores, so only a few of them are counted on.
  const budget = isPaced && device === "cpu" ? STEP_WORK * Math.min(m.info().threads, 4) : Infinity;
  if (length <= most && length * work * (1 + later.length) <= budget)
    return step(() => later.reduce((given, stage) => stage(given), compute(0, length)));
  const size = Math.ceil(length / Math.ceil(length / Math.max(Math.min(Math.floor(budget / work), most), 1)));
  function* piece(start: number): Steps<m.Tensor[]> {
    let given = yield* step(() => compute(start, Math.min(size, length - start)));
    for (const stage of later) given = yield* step(() => stage(given));
    return given;
  }
  function* pieces(): Steps<m.Tensor[]> {
    const parts: m.Tensor[][] = [];
    for (let start = 0; start < length; start += size) parts.push(yield* scope(piece(start)));
    const column = (at: number) => parts.map((part) => part[at]);
    return parts.length === 1 ? parts[0] : yield* step(() => parts[0].map((_, at) => m.cat(column(at), dim)));
  }
  return scope(pieces());
}

/** A module that gives its forward pass as steps. */
export abstract class Stepped<Inputs extends unknown[]> extends m.nn.Module {
  /** @internal */
  abstract steps(...inputs: Inputs): Steps<m.Tensor>;

  forward(...inputs: Inputs): m.Tensor {
    return withPacing(false, () => {
      const steps = scope(this.steps(...inputs));
      for (;;) {
        const next = steps.next();
        if (next.done) return next.value;
      }
    });
  }
}

/** A module's forward pass. One with hooks, or one that a user has put in a layer's place, takes a single step. */
export function call<Inputs extends unknown[]>(
  module: { forward(...inputs: Inputs): m.Tensor },
  ...inputs: Inputs
): Steps<m.Tensor> {
  const isPlain = module instanceof Stepped && module.forward === Stepped.prototype.forward;
  return isPlain ? scope(module.steps(...inputs)) : step(() => module.forward(...inputs));
}

/** Runs steps with a model in evaluation mode, and gives each module its own mode back at every pause. */
export function* evaluating<T>(model: m.nn.Module, steps: Steps<T>): Steps<T> {
  const inTraining = model.modules().filter(({ training }) => training);
  const advance = (): IteratorResult<Pause, T> => {
    const modes = inTraining.map(({ training }) => training);
    for (const module of inTraining) module.training = false;
    try {
      return steps.next();
    } finally {
      for (const [at, module] of inTraining.entries()) module.training = modes[at];
    }
  };
  try {
    for (;;) {
      const next = advance();
      if (next.done) return next.value;
      yield next.value;
    }
  } finally {
    steps.return(undefined as T);
  }
}

/** Passes `input` through each stage in turn, and frees each result once the next exists. */
export function* chain<Stage>(
  input: m.Tensor,
  stages: Iterable<Stage>,
  run: (stage: Stage, input: m.Tensor) => Steps<m.Tensor>,
): Steps<m.Tensor> {
  let latest = input;
  for (const stage of stages) {
    const before = latest;
    latest = yield* run(stage, before);
    if (before !== input && before !== latest) before.dispose();
  }
  return latest;
}

/** The event loop gets a turn after the first step that ends this long after its last one. */
const BUSY_MS = 8;

/** For each job that can go on, what runs its next step. All models share the queue, and so the time between two turns. */
const ready: (() => void)[] = [];
let isServing = false;

async function serve(): Promise<void> {
  isServing = true;
  while (ready.length > 0) {
    await nextTask();
    for (const due = performance.now() + BUSY_MS; ready.length > 0 && performance.now() < due; ) ready.shift()?.();
  }
  isServing = false;
}

/**
 * Runs steps without recording gradients, from the event loop's next turn on, and by turns with other jobs. `check`
 * runs before each step, and stops the job by throwing.
 */
export function paced<T>(job: Steps<T>, check?: () => void): Promise<T> {
  const steps = scope(job);
  return new Promise((resolve, reject) => {
    /** What the latest step gave, which no scope holds if it is the result. */
    let loose: readonly m.Tensor[] = [];
    const fail = (error: unknown): void => {
      steps.return(undefined as T);
      for (const tensor of loose) tensor.dispose();
      reject(error);
    };
    const advance = (given: unknown): void => {
      try {
        // What a promise gave goes to a scope first, so that it is freed if the job stops.
        if (given === undefined) check?.();
        const next = withPacing(true, () => m.noGrad(() => steps.next(given)));
        if (next.done) resolve(next.value);
        else if ("then" in next.value) next.value.then(schedule, fail);
        else {
          loose = next.value;
          schedule(undefined);
        }
      } catch (error) {
        fail(error);
      }
    };
    const schedule = (given: unknown): void => {
      ready.push(() => advance(given));
      if (!isServing) void serve();
    };
    schedule(undefined);
  });
}
