// L-BFGS decides what to do next from the values of tensors. So a step is a generator that yields each tensor whose
// elements it needs, and `step` and `stepAsync` differ only in how they read those.

import { requireFunction } from "../api/arguments.js";
import { withRecording } from "../autograd/mode.js";
import { blame, named, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { untracked } from "../nn/gradients.js";
import { type SavedValue, savedTensor } from "../nn/state.js";
import { to } from "../ops/convert.js";
import { workingDType } from "../ops/dims.js";
import { stack } from "../ops/join.js";
import { dot } from "../ops/products.js";
import { data, val } from "../ops/read.js";
import { amax, sum } from "../ops/reduce.js";
import { eagerly } from "../runtime/deferral.js";
import { keep, scoped, tensorsIn } from "../runtime/scope.js";
import { synchronous } from "../runtime/synchronous.js";
import { Tensor } from "../tensor/tensor.js";
import { addFlat, copiesOf, flatGrad, flatLength, restore } from "./flat-parameters.js";
import { type Probe, strongWolfe } from "./line-search.js";
import { BaseOptimizer, type BaseParamGroup, type ParamGroup, type Params } from "./optimizer.js";
import { requireChoice, requireCount, requireRange, withDefaults } from "./settings.js";
import { type Reader, readNumber } from "./state.js";
import { addScaled_, nextStep, parts, scale_ } from "./updates.js";

export interface LBFGSSettings {
  lr: number;
  /** The most iterations in one `step`. */
  maxIter: number;
  /** The most calls of the closure in one `step`. `null` is a quarter more than `maxIter`. */
  maxEval: number | null;
  /** A step ends once no element of the gradient is larger. */
  toleranceGrad: number;
  /** A step ends once the loss, or every parameter, changes by less. */
  toleranceChange: number;
  /** How many earlier iterations shape the direction. Each holds two copies of the parameters. */
  historySize: number;
  /** Without a line search, each iteration goes `lr` times the direction. */
  lineSearchFn: "strong_wolfe" | null;
  maximize: boolean;
}

/** Work that pauses to have a vector read. */
type Reading<T> = Generator<Tensor, T, ArrayLike<number>>;

interface Point extends Probe {
  readonly grad: Tensor;
  /** The gradient's largest magnitude. */
  readonly largest: number;
}

/** The least product of a move and the change in the gradient for which the pair joins the history. */
const LEAST_CURVATURE = 1e-10;

const readList =
  <Item>(read: Reader<Item>): Reader<Item[]> =>
  (saved, key, parameter) => {
    if (!Array.isArray(saved)) throw new ValueError(`${key} must be an array, not ${showValue(saved)}`);
    return Array.from(saved, (item: SavedValue, at) => read(item, `${key}.${at}`, parameter));
  };

export type LBFGSOptions = Partial<LBFGSSettings>;
export interface LBFGS extends LBFGSSettings {}

/**
 * A quasi-Newton method for a loss that is the same on every call. `step` needs a closure that clears the gradients,
 * computes the loss, calls `backward` and returns the loss. `lr` is 1, `maxIter` 20 and `historySize` 100.
 */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: the base class assigns the settings.
export class LBFGS extends BaseOptimizer<LBFGSSettings> {
  static override readonly kind: string = "LBFGS";

  readonly #readVector: Reader<Tensor> = (saved, key, first) => {
    const vector = savedTensor(key, saved, parts(first), [flatLength(this.paramGroups[0].params)]);
    return P.cast(vector, vector.dtype === "float64" ? "float64" : workingDType(parts(first)));
  };

  // As in PyTorch, the whole state is filed under the first parameter.
  readonly #evaluations = this._stateMap("funcEvals", readNumber);
  readonly #iterations = this._stateMap("nIter", readNumber);
  readonly #direction = this._stateMap("d", this.#readVector);
  readonly #length = this._stateMap("t", readNumber);
  /** The history: the changes in the gradient, the moves that made them, and one over their products. */
  readonly #changes = this._stateMap("oldDirs", readList(this.#readVector));
  readonly #moves = this._stateMap("oldStps", readList(this.#readVector));
  readonly #inverses = this._stateMap("ro", readList(readNumber));
  /** The multiple of the identity that the estimate of the inverse Hessian starts from. */
  readonly #scale = this._stateMap("HDiag", readNumber);
  readonly #lastGrad = this._stateMap("prevFlatGrad", this.#readVector);
  readonly #lastLoss = this._stateMap("prevLoss", readNumber);
  /** The tensors that the step in progress has made, or has found in the state. */
  readonly #held = new Set<Tensor>();
  #isRunning = false;

  constructor(params: Params<LBFGSSettings>, options?: LBFGSOptions | number) {
    const defaults: LBFGSSettings = {
      lr: 1,
      maxIter: 20,
      maxEval: null,
      toleranceGrad: 1e-7,
      toleranceChange: 1e-9,
      historySize: 100,
      lineSearchFn: null,
      maximize: false,
    };
    super(params, withDefaults(new.target.name, defaults, options));
  }

  override addParamGroup(group: BaseParamGroup & LBFGSOptions): void {
    if (this.paramGroups.length > 0) throw new ValueError("it takes only one parameter group", this.constructor.name);
    super.addParamGroup(group);
  }

  protected override checkSettings(settings: LBFGSSettings): void {
    requireRange("lr", settings.lr);
    requireCount("maxIter", settings.maxIter);
    requireCount("maxEval", settings.maxEval ?? 1);
    requireRange("toleranceGrad", settings.toleranceGrad);
    requireRange("toleranceChange", settings.toleranceChange);
    requireCount("historySize", settings.historySize);
    requireChoice("lineSearchFn", settings.lineSearchFn, [null, "strong_wolfe"]);
  }

  /** Runs up to `maxIter` iterations, and gives the closure's first result. */
  override step(): never;
  override step<Loss>(closure: () => Loss): Loss;
  override step(closure?: () => unknown): unknown {
    const run = this.#run(closure);
    return named(this.constructor.name, () => {
      try {
        let pause = run.next();
        while (!pause.done) pause = run.next(val(pause.value) as number[]);
        return pause.value;
      } finally {
        run.return(undefined);
      }
    });
  }

  /** `step`, for a GPU that can be read only by `await`, as in Node. The closure is synchronous here too. */
  async stepAsync<Loss>(closure: () => Loss): Promise<Loss> {
    const run = this.#run(closure);
    try {
      let pause = run.next();
      while (!pause.done) pause = run.next((await data(pause.value)) as ArrayLike<number>);
      return pause.value as Loss;
    } catch (error) {
      throw blame(error, this.constructor.name);
    } finally {
      run.return(undefined);
    }
  }

  /** The history's length changes from call to call, so inside `jit` this arithmetic is not worth compiling. */
  #compute<T>(body: () => T): T {
    const result = eagerly(() => untracked(body));
    for (const tensor of tensorsIn(result)) this.#held.add(keep(tensor));
    return result;
  }

  #stored(first: Tensor): Set<Tensor> {
    return tensorsIn([this.#direction, this.#changes, this.#moves, this.#lastGrad].map((map) => map.get(first)));
  }

  /** Frees what is held, but for the state and `current`. */
  #sweep(first: Tensor, current?: Tensor): void {
    const stored = this.#stored(first);
    for (const tensor of this.#held) {
      if (stored.has(tensor) || tensor === current) continue;
      tensor.dispose();
      this.#held.delete(tensor);
    }
  }

  /** Calls the closure, and gives its result with the loss and the gradient there. The slope is along `direction`. */
  *#evaluate(closure: () => unknown, step = 0, direction?: Tensor): Reading<Point & { result: unknown }> {
    const [{ params, maximize }] = this.paramGroups;
    const result = synchronous(withRecording(true, closure));
    if (typeof result !== "number" && !(result instanceof Tensor && result.numel === 1))
      throw new ValueError(`the closure must return the loss, not ${showValue(result)}`);
    const [grad, figures] = this.#compute(() => {
      const grad = maximize ? P.neg(flatGrad(params)) : flatGrad(params);
      const largest = amax(P.abs(grad));
      const loss = result instanceof Tensor ? to(P.reshape(result, []), grad) : largest;
      return [grad, stack([loss, largest, direction === undefined ? largest : dot(grad, direction)])];
    });
    const read = yield figures;
    this.#evaluations.set(params[0], (this.#evaluations.get(params[0]) ?? 0) + 1);
    const loss = (maximize ? -1 : 1) * (typeof result === "number" ? result : read[0]);
    return { result, step, loss, grad, largest: read[1], slope: read[2] };
  }

  /** Adds the last move to the history, if the loss curved upward along it. */
  *#remember(first: Tensor, grad: Tensor, historySize: number): Reading<void> {
    const [direction, lastGrad] = [this.#direction.get(first), this.#lastGrad.get(first)];
    if (direction === undefined || lastGrad === undefined) return;
    const [change, move, products] = this.#compute(() => {
      const [change, move] = [
        P.sub(grad, to(lastGrad, grad)),
        P.mul(to(direction, grad), this.#length.get(first) ?? 0),
      ];
      return [change, move, stack([dot(change, move), dot(change, change)])];
    });
    const [curvature, square] = Array.from(yield products);
    if (!(curvature > LEAST_CURVATURE)) return;
    const append = <Item>(map: Map<Tensor, Item[]>, item: Item): unknown =>
      map.set(first, [...(map.get(first) ?? []), item].slice(-historySize));
    append(this.#changes, change);
    append(this.#moves, move);
    append(this.#inverses, 1 / curvature);
    this.#scale.set(first, curvature / square);
  }

  /** Minus the gradient, times the inverse Hessian that the history implies. This is the two-loop recursion. */
  #descent(first: Tensor, grad: Tensor): Tensor {
    const [changes, moves] = [this.#changes, this.#moves].map((map) => map.get(first) ?? []);
    const inverses = this.#inverses.get(first) ?? [];
    if (changes.length !== inverses.length || moves.length !== inverses.length)
      throw new ValueError("the lists of the loaded history differ in length");
    const direction = P.neg(grad);
    const along = (vector: Tensor, at: number): Tensor => P.mul(dot(to(vector, grad), direction), inverses[at]);
    const weights: Tensor[] = [];
    for (let at = inverses.length - 1; at >= 0; at--) {
      weights[at] = scoped(() => along(moves[at], at));
      scoped(() => addScaled_(direction, to(changes[at], grad), P.neg(weights[at])));
    }
    scale_(direction, this.#scale.get(first) ?? 1);
    for (const [at, weight] of weights.entries())
      scoped(() => addScaled_(direction, to(moves[at], grad), P.sub(weight, along(changes[at], at))));
    return direction;
  }

  /** The point that a line search picks. The parameters are back where they were afterwards, also if it fails. */
  *#search(
    closure: () => unknown,
    start: Point,
    direction: Tensor,
    step: number,
    reach: number,
    extraProbes: number,
  ): Reading<Point> {
    const [{ params }] = this.paramGroups;
    const origin = this.#compute(() => copiesOf(params));
    const probeAt = function* (this: LBFGS, step: number): Reading<Point> {
      this.#compute(() => addFlat(params, direction, step));
      try {
        return yield* this.#evaluate(closure, step, direction);
      } finally {
        this.#compute(() => restore(params, origin));
      }
    };
    return yield* strongWolfe(probeAt.bind(this), start, step, reach, extraProbes);
  }

  *#iterate(closure: () => unknown, group: ParamGroup<LBFGSSettings>): Reading<unknown> {
    const { params, lr, maxIter, toleranceGrad, toleranceChange } = group;
    const [first] = params;
    const mostEvaluations = (this.#evaluations.get(first) ?? 0) + (group.maxEval ?? Math.floor((maxIter * 5) / 4));
    const evaluationsLeft = (): number => mostEvaluations - (this.#evaluations.get(first) ?? 0);
    const { result, ...initial } = yield* this.#evaluate(closure);
    let point: Point = initial;
    for (let iteration = 1; !(point.largest <= toleranceGrad); iteration++) {
      const { grad, loss } = point;
      yield* this.#remember(first, grad, group.historySize);
      const [direction, figures] = this.#compute(() => {
        const direction = this.#descent(first, grad);
        return [direction, stack([dot(grad, direction), amax(P.abs(direction)), sum(P.abs(grad))])];
      });
      const [slope, reach, total] = Array.from(yield figures);
      // The very first direction knows nothing of the curvature, so its step is cautious.
      let step = nextStep(this.#iterations, first) === 1 ? Math.min(1, 1 / total) * lr : lr;
      this.#direction.set(first, direction);
      this.#length.set(first, step);
      this.#lastGrad.set(first, grad);
      this.#lastLoss.set(first, loss);
      if (slope > -toleranceChange) break;

      if (group.lineSearchFn !== null) {
        point = yield* this.#search(closure, { ...point, step: 0, slope }, direction, step, reach, evaluationsLeft());
        step = point.step;
        this.#length.set(first, step);
      }
      this.#compute(() => addFlat(params, direction, step));
      if (iteration === maxIter) break;
      if (group.lineSearchFn === null) point = yield* this.#evaluate(closure);
      // A direction that is NaN has spoilt the parameters, and no further iteration can mend them.
      const hasStalled = !(reach * step > toleranceChange) || Math.abs(point.loss - loss) < toleranceChange;
      if (hasStalled || evaluationsLeft() <= 0) break;
      this.#sweep(first, point.grad);
    }
    return result;
  }

  *#run(closure: (() => unknown) | undefined): Reading<unknown> {
    if (closure === undefined) throw new ValueError("step needs a closure that computes the loss and its gradients");
    requireFunction("step", closure);
    const [group] = this.paramGroups;
    this._check(group);
    if (flatLength(group.params) === 0) return synchronous(withRecording(true, closure));
    if (this.#isRunning) throw new ValueError("a step is still in progress; await it first");
    this.#isRunning = true;
    for (const tensor of this.#stored(group.params[0])) this.#held.add(tensor);
    try {
      return yield* this.#iterate(closure, group);
    } finally {
      this.#sweep(group.params[0]);
      this.#held.clear();
      this.#isRunning = false;
    }
  }
}
