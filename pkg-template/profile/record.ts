// The "profile" stage of the dispatcher, and the place where other timings come in.
import { backend } from "../runtime/backend.js";
import { type Executor, intercept } from "../runtime/dispatch.js";
import { Tensor } from "../tensor/tensor.js";
import type { Device } from "../types.js";

/** One run of one op. Times are milliseconds on the clock of `performance.now`. */
export interface Span {
  readonly name: string;
  readonly device: Device;
  readonly start: number;
  readonly duration: number;
  /** The duration, less that of the spans inside it. */
  readonly own: number;
  /** Whether it is by the GPU's clock, and follows the span in which the op was queued. */
  readonly onGpu?: boolean;
  /** What it read and wrote. */
  readonly bytes: number;
  readonly shapes: readonly (readonly number[])[];
}

type Listener = (span: Span) => void;

const listeners = new Set<Listener>();
/** The time of all the spans that have ended inside the one that is running. */
let inside = 0;

/** Adds a span to every profile that is running. */
function report(span: Span): void {
  for (const listener of listeners) listener(span);
}

/** How far the GPU's clock is behind the host's, at least. */
let lag = -Infinity;

function reportGpu(span: Span, from: number, to: number): void {
  const duration = Math.max(to - from, 0);
  lag = Math.max(lag, span.start - from);
  report({ ...span, start: from + lag, duration, own: duration, onGpu: true });
}

/** Runs `body`, and reports it with the tensors among `operands` as they are afterwards. */
export function timed<T>(name: string, operands: (result: T) => readonly unknown[], body: () => T): T {
  const stopTimer = backend.current?.startTimer();
  const [outer, start] = [inside, performance.now()];
  inside = 0;
  let duration = 0;
  try {
    const result = body();
    duration = performance.now() - start;
    const tensors = operands(result).filter((operand) => operand instanceof Tensor);
    const span: Span = {
      name,
      device: tensors.find(({ device }) => device !== "cpu")?.device ?? "cpu",
      start,
      duration,
      own: duration - inside,
      // An expanded tensor has more elements than there are to read.
      bytes: tensors.reduce((sum, { _layout, _storage }) => sum + Math.min(_layout.bytes, _storage?.bytes ?? 0), 0),
      shapes: tensors.map(({ shape }) => shape),
    };
    report(span);
    // A span with others inside it leaves the GPU's time to those.
    if (span.device !== "cpu" && span.own === duration) stopTimer?.((from, to) => reportGpu(span, from, to));
    return result;
  } finally {
    inside = outer + (duration || inside);
  }
}

const timing = (next: Executor): Executor => ({
  execute: (op, inputs, attributes, rest) =>
    timed(
      op.name,
      (result) => [...inputs, result, ...(rest ?? [])],
      () => next.execute(op, inputs, attributes, rest),
    ),
  executeInPlace: (op, inputs, attributes) =>
    timed(
      op.written === 0 ? `${op.name}_` : op.name,
      () => inputs,
      () => next.executeInPlace(op, inputs, attributes),
    ),
  create: (layout, bytes) =>
    bytes === undefined ? next.create(layout) : timed("upload", Array.of, () => next.create(layout, bytes)),
});

/** Shows `listener` every span until the function that it returns is called. */
export function listen(listener: Listener): () => void {
  if (listeners.add(listener).size === 1) intercept("profile", timing);
  return () => {
    listeners.delete(listener);
    if (listeners.size > 0) return;
    intercept("profile", undefined);
    lag = -Infinity;
    void backend.current?.readTimers();
  };
}
