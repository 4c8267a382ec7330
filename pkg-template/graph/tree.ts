// What one jitted function has learnt: its tree of steps, and the compiled traces that end on them.
import { timed } from "../profile/record.js";
import { isIntercepted } from "../runtime/dispatch.js";
import { rootStep } from "./steps.js";
import type { Stretch } from "./stretch.js";
import { Trace } from "./trace.js";

/** After this many calls in a row that met a new trace, a trace is compiled only when it comes a second time. */
const PATIENCE = 3;

/** A function that has never had two ops to fuse runs eagerly after this many calls, but for one call in `RECHECK`. */
const TRIAL = 8;
const RECHECK = 256;

export class TraceTree {
  root = rootStep();
  /** Counts the times that a step has learnt of something that changes. */
  revision = 0;
  /** How many traces have been made. */
  made = 0;
  /** An empty stretch for the next call. A user's kernel may call the function again while one is in use. */
  idle: Stretch | undefined = undefined;
  private readonly traces = new Set<Trace>();
  private readonly size: number;
  /** Counts calls. */
  private time = 0;
  /** How many traces the call in progress has used, and the most that any call has. Each read ends one. */
  private used = 0;
  private mostUsed = 1;
  private madeBefore = 0;
  private misses = 0;
  private longest = 0;

  /** It keeps the traces of `size` kinds of call. */
  constructor(size: number) {
    this.size = size;
  }

  private traceOf(stretch: Stretch): Trace {
    const { traces } = stretch.step;
    for (let at = 0; at < traces.length; at++) {
      const trace = traces[at];
      if (!trace.serves(stretch)) continue;
      if (trace.isCurrent(this.revision)) return trace;
      this.remove(trace);
      break;
    }
    const trace = new Trace(stretch, this.revision);
    traces.push(trace);
    this.traces.add(trace);
    this.made++;
    return trace;
  }

  /** Whether to run the next call eagerly, since one op has nothing to gain from a program. */
  passesOver(): boolean {
    return this.longest <= 1 && this.time >= TRIAL && ++this.time % RECHECK !== 0;
  }

  /** Runs the ops of a stretch. */
  run(stretch: Stretch): void {
    const trace = this.traceOf(stretch);
    const compiles = trace.lastUsed >= 0 || this.misses < PATIENCE;
    this.longest = Math.max(this.longest, stretch.count);
    if (trace.lastUsed !== this.time) this.used++;
    trace.lastUsed = this.time;
    if (isIntercepted("profile"))
      timed(
        "jit",
        () => trace.operandsIn(stretch),
        () => trace.run(stretch, compiles),
      );
    else trace.run(stretch, compiles);
  }

  /** Comes at the end of each call. The traces that were used longest ago make room. */
  endCall(): void {
    this.misses = this.made > this.madeBefore ? this.misses + 1 : 0;
    this.madeBefore = this.made;
    this.mostUsed = Math.max(this.mostUsed, this.used);
    this.used = 0;
    this.time++;
    const excess = this.traces.size - this.size * this.mostUsed;
    if (excess <= 0) return;
    for (const trace of [...this.traces].sort((a, b) => a.lastUsed - b.lastUsed).slice(0, excess)) {
      this.remove(trace);
      trace.end.prune();
    }
  }

  private remove(trace: Trace): void {
    const { traces } = trace.end;
    traces.splice(traces.indexOf(trace), 1);
    this.traces.delete(trace);
    trace.dispose();
  }

  clear(): void {
    for (const trace of this.traces) this.remove(trace);
    this.root = rootStep();
    this.misses = 0;
  }
}
