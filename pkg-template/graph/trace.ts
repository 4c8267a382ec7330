// A path through the tree of steps, as plans that can be run on the storages of any call that takes that path.
import type { Storage } from "../runtime/storage.js";
import { dtypeInfo } from "../tensor/dtypes.js";
import { contiguousLayout } from "../tensor/layout.js";
import { handle, type Tensor } from "../tensor/tensor.js";
import { Excerpt, type Numbered, numbered } from "./excerpt.js";
import { type Node, writesOf } from "./nodes.js";
import { type Bindings, Plan } from "./plan.js";
import type { Step } from "./steps.js";
import type { Stretch } from "./stretch.js";

const MB = 2 ** 20;
/**
 * A program holds all its inputs, results and temporaries at once, where eager code frees each in turn. So a long trace
 * is several programs, which each end once their ops have made, or have met, this many bytes.
 */
const MAX_MADE = 32 * MB;
const MAX_MET = 256 * MB;
/** No op fuses with the ops before one of these, so a program loses nothing by ending there. */
const STARTS_AFRESH = /^(matmul|conv|attention)/;
const CHECKS_ELEMENTS = /^(gather|scatter|index[A-Z].*|wrapIndex|crossEntropy|maxPool|check)$/;
const DIVIDES = /^(truncDivide|floorDivide|remainder|fmod)$/;

/** Whether a step can fail because of its elements. On the GPU no op does: the reads that depend on it fail. */
function mayFail({ op, device, takesAnyNumber }: Step): boolean {
  if (op === null || device !== "cpu") return false;
  return CHECKS_ELEMENTS.test(op.name) || (DIVIDES.test(op.name) && !takesAnyNumber);
}

/** The bytes that meeting a storage counts for. One on the GPU that a tensor holds too stays where it is in any case. */
const burden = ({ device, holders, bytes }: Storage): number => (device !== "cpu" && holders > 1 ? 0 : bytes);

/** Where each program starts. Before an op that may fail, all that eager code would have done by then is finished. */
function startsOf(steps: readonly Numbered[], { storages, isMade }: Stretch, isLive: readonly boolean[]): number[] {
  const starts = [0];
  let [made, met, hasEffects] = [0, 0, false];
  const seen = new Set<number>();
  for (const [at, { step, reads, writes }] of steps.entries()) {
    const isFull = (made > MAX_MADE || met > MAX_MET) && STARTS_AFRESH.test(step.op?.name ?? "");
    if (isFull || (hasEffects && mayFail(step))) {
      starts.push(at);
      [made, met, hasEffects] = [0, 0, false];
      seen.clear();
    }
    for (const number of reads) if (seen.size < seen.add(number).size) met += burden(storages[number]);
    for (const number of writes) if (seen.size < seen.add(number).size) made += storages[number].bytes;
    hasEffects ||= writes.some((number) => isLive[number] || !isMade[number]);
  }
  return starts;
}

/** One program of a trace. */
class Part {
  readonly plan: Plan;
  /** Its first step, and the one after its last. */
  readonly start: number;
  readonly end: number;
  private readonly excerpt: Excerpt;
  /** For each slot of the plan that the caller binds or reads, the number of its storage. The inputs come first. */
  private readonly numbers: readonly number[];
  private readonly inputs: number;
  private readonly origins: readonly number[];
  private readonly shifts: number[];
  /** The storages that no later part uses. */
  private readonly last: readonly number[];

  /** `lastUse` has the last step of each storage, which for one that outlives the trace is past the end. */
  constructor(steps: readonly Numbered[], start: number, end: number, stretch: Stretch, lastUse: readonly number[]) {
    const excerpt = new Excerpt(steps, start, end, stretch);
    const slots = [...excerpt.slots];
    const inputs = slots.filter(([, { kind }]) => kind !== "value");
    const needed = new Set(
      slots.filter(([number, { kind }]) => kind !== "value" || lastUse[number] >= end).map(([, slot]) => slot),
    );
    // The passes would drop an op whose result nothing needs, and its error with it.
    const [outputs, isRead] = [new Set(needed), new Set(needed)];
    for (const node of excerpt.nodes.toReversed()) {
      const written = writesOf(node).map(({ slot }) => slot);
      if (!written.some((slot) => isRead.has(slot))) {
        if (!mayFail(steps[node.order].step)) continue;
        outputs.add(written[0]);
      }
      for (const use of node.inputs) if (typeof use === "object") isRead.add(use.slot);
    }
    const seen = [...inputs, ...slots.filter(([, slot]) => slot.kind === "value" && outputs.has(slot))];
    this.start = start;
    this.end = end;
    this.excerpt = excerpt;
    this.plan = new Plan(excerpt.nodes, new Set(seen.map(([, slot]) => slot)));
    this.numbers = seen.map(([number]) => number);
    this.inputs = inputs.length;
    this.origins = inputs.map(([number]) => stretch.origins[number]);
    this.shifts = inputs.map(() => 0);
    this.last = this.numbers.filter((number) => lastUse[number] < end);
  }

  run({ storages, origins, isHeld }: Stretch, compiles: boolean): void {
    const { plan, numbers, inputs, shifts, last } = this;
    const bindings: Bindings = { storages: new Array(numbers.length), shifts };
    for (let id = 0; id < inputs; id++) {
      bindings.storages[id] = storages[numbers[id]];
      shifts[id] = origins[numbers[id]] - this.origins[id];
    }
    this.excerpt.refresh();
    plan.run(bindings, compiles);
    for (let id = inputs; id < numbers.length; id++) {
      const storage = storages[numbers[id]];
      bindings.storages[id].moveInto(storage);
      bindings.storages[id] = undefined as unknown as Storage;
      storage.holders++;
      isHeld[numbers[id]] = true;
    }
    plan.release(bindings);
    for (let at = 0; at < last.length; at++) {
      isHeld[last[at]] = false;
      storages[last[at]].release();
    }
  }

  storagesIn({ storages }: Stretch): Storage[] {
    return this.numbers.map((number) => storages[number]);
  }
}

export class Trace {
  readonly end: Step;
  /** The call in which it last ran; −1 before its first run. */
  lastUsed = -1;
  private readonly steps: readonly Step[];
  /** For each storage, whether the ops make it and some tensor still holds it at the end. */
  private readonly isLive: readonly boolean[];
  private readonly parts: readonly Part[];
  private readonly generality: number;
  private revision: number;

  constructor(stretch: Stretch, revision: number) {
    this.end = stretch.step;
    this.steps = stretch.step.path();
    this.isLive = stretch.storages.map(({ holders }, number) => stretch.isMade[number] && holders > 0);
    this.generality = this.generalityNow();
    this.revision = revision;
    const steps = numbered(this.steps, stretch);
    const lastUse: number[] = [];
    for (const [at, { reads, writes }] of steps.entries())
      for (const number of [...reads, ...writes]) lastUse[number] = this.isLive[number] ? Infinity : at;
    const starts = startsOf(steps, stretch, this.isLive);
    this.parts = starts.map((start, at) => new Part(steps, start, starts[at + 1] ?? steps.length, stretch, lastUse));
  }

  private generalityNow(): number {
    return this.steps.reduce((sum, step) => sum + step.generality, 0);
  }

  /** Whether a stretch that ends on its last step needs the same results. */
  serves({ storages, isMade }: Stretch): boolean {
    const { isLive } = this;
    for (let at = 0; at < isLive.length; at++)
      if (isLive[at] !== (isMade[at] && storages[at].holders > 0)) return false;
    return true;
  }

  /** Whether all that it takes for constant still is. */
  isCurrent(revision: number): boolean {
    if (revision !== this.revision && this.generalityNow() !== this.generality) return false;
    this.revision = revision;
    return true;
  }

  /** If it fails, the stretch is left with the changes of state that eager code would not have reached. */
  run(stretch: Stretch, compiles: boolean): void {
    const { parts } = this;
    for (let at = 0; at < parts.length; at++) {
      const part = parts[at];
      try {
        part.run(stretch, compiles);
      } catch (error) {
        const failed: Node | undefined = part.plan.failed;
        stretch.commit(failed !== undefined && mayFail(this.steps[failed.order]) ? failed.order : part.start);
        throw error;
      }
      stretch.commit(part.end);
    }
  }

  /** For a profile: the bytes that its programs read and write, as tensors that hold nothing. */
  operandsIn(stretch: Stretch): Tensor[] {
    return [...new Set(this.parts.flatMap((part) => part.storagesIn(stretch)))].map((storage) => {
      const tensor = handle(storage, contiguousLayout(dtypeInfo("uint8"), [storage.bytes]), 0);
      storage.holders--;
      return tensor;
    });
  }

  dispose(): void {
    for (const { plan } of this.parts) plan.dispose();
  }
}
