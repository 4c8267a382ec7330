// One run of a case: makes its calls, and throws a `Finding` where one breaks a promise of the library's.
import * as m from "margay";
import * as catniff from "margay/catniff";
import * as core from "margay/core";
import { BLOCKS, countOf, opaque, Planted, realize, show } from "./values.mjs";

export class Finding extends Error {
  constructor(fault, label, detail, cause) {
    const place = cause?.stack?.match(/at (\S+) \(.*dist/)?.[1];
    super(`${fault}${place ? `, in ${place}` : ""}: ${detail}`, { cause });
    /** Findings of one kind are reported once. */
    this.kind = `${fault.slice(0, 40).replace(/-?\d[\d.e+]*/g, "N")} ${fault.startsWith("a raw") ? place : label.replace(/.*[#.]/, "")}`;
  }
}

/** What a failed call gives. */
export const REFUSED = Symbol("refused");
/** Larger results are left unread, to keep a case short. */
const MOST_READ = 20_000;

const spanOf = ({ shape }) => countOf(shape.map((size) => size || 1));
const isReadable = (tensor) => tensor.hasData && spanOf(tensor) <= MOST_READ;
const { toBytes, cast, viewAsReal, toFlatArray, detach, toDense } = m.Tensor.prototype;

function stateOf(tensor) {
  const bytes = isReadable(tensor)
    ? toBytes.call(tensor.isQuantized() ? m.dequantize(tensor) : toDense.call(tensor))
    : [];
  return `${tensor.dtype} [${tensor.shape}] ${tensor.hasData} ${Buffer.from(bytes).latin1Slice()}`;
}

function numbersOf(tensor) {
  const plain = toDense.call(detach.call(tensor));
  return toFlatArray.call(cast.call(plain.isComplex() ? viewAsReal.call(plain) : plain, "float64"));
}

/** The tensors and the plain values in a result. */
function partsOf(value, depth = 0) {
  if (opaque.has(value)) return [];
  if (value instanceof m.Tensor || value instanceof core.Tensor) return [value];
  if (typeof value !== "object" || value === null) return typeof value === "function" ? [] : [value];
  return Array.isArray(value) && depth < 3 && value.length < 100
    ? value.flatMap((item) => partsOf(item, depth + 1))
    : [];
}

/** Fills the memory that the next tensors will get, in each of the allocator's size classes. */
function dirty(value) {
  const blocks = [16, 16, 16, 16, 512, 512, 8192].map((size) => m.full([size], value));
  for (const block of blocks.reverse()) block.dispose();
}

const modesNow = () =>
  [
    m.isGradEnabled(),
    m.autograd.isAnomalyEnabled(),
    catniff.Tensor.noGrad,
    catniff.Tensor.createGraph,
    {}.polluted,
  ].join();

const isOwnSlip = (error) => /^\s+at .*\/tests\/fuzz\//.test(error?.stack?.match(/^\s+at (?!.*<anonymous>\)).*/m)?.[0]);

export class World {
  /** "main", "catniff" or "core": which class the descriptions of tensors become. */
  flavour = "main";
  tensors = [];
  leaves = [];
  /** Tensors that a callback kept past its call. */
  escaped = [];
  /** Whether a callback or a getter may have changed the tensors. */
  meddled = false;
  /** Whether there is a placeholder, whose graph keeps tensors. */
  isLazy = false;
  /** Whether a second run may have other strides. */
  isRelayable = false;
  /** What each call gave, to compare with another run. */
  transcript = [];
  #canaries = [];
  #coreTensors = [];
  #pending = [];
  #history = [];
  #again;

  /** A second run has other `garbage` in free memory; a `relaid` one also has other strides. */
  constructor(random, { garbage = NaN, relaid = false, log } = {}) {
    Object.assign(this, { random, garbage, relaid, log });
  }

  own(tensor) {
    this.tensors.push(tensor);
    return tensor;
  }

  ownCore(tensor) {
    this.#coreTensors.push(tensor);
    return tensor;
  }

  /** Notes a tensor that no call may change. */
  guard(tensor) {
    this.#canaries.push([tensor, stateOf(tensor)]);
  }

  disposeAll() {
    this.meddled = true;
    for (const tensor of this.tensors) tensor.dispose();
    for (const tensor of this.#coreTensors) tensor.free();
  }

  /** Makes the call in progress once more, from inside it. */
  reenter() {
    const again = this.#again;
    this.#again = undefined;
    again?.();
  }

  fail(fault, cause) {
    const lines = this.#history.map(([label, values]) => `${label}(${values.map(show).join(", ")})`);
    throw new Finding(fault, this.#history.at(-1)?.[0], lines.slice(-4).reverse().join(" after "), cause);
  }

  #judge(error) {
    if (error instanceof Finding) throw error;
    if (error instanceof Planted || isOwnSlip(error)) return;
    if (!(error instanceof m.MargayError)) this.fail(`a raw ${String(error).slice(0, 100)}`, error);
    if (/internal error|panic|bug in margay/.test(error.message)) this.fail(error.message.replace(/^\w+: /, ""));
    // A disposed tensor is named itself, wherever it is met.
    if (error.op === undefined && !(error instanceof m.DisposedError)) this.fail("an error names no op", error);
    if (error.message.length > 2000) this.fail("an error is too long to read");
  }

  #read(part) {
    if (part instanceof core.Tensor)
      return this.ownCore(part).numel <= MOST_READ && !(part.dtype in BLOCKS) ? [...part.data()].map(Number) : [];
    if (!(part instanceof m.Tensor)) return [typeof part === "symbol" ? "a symbol" : part];
    const { shape, numel, dtype } = part;
    const most = part.isSparse ? 2 ** 53 : 2 ** 31 - 1;
    if (!shape.every((size) => Number.isInteger(size) && size >= 0) || numel !== countOf(shape) || numel > most)
      this.fail("a result has a senseless shape");
    const numbers = isReadable(part) ? m.tidy(() => numbersOf(part)) : [];
    return [`${dtype}[${shape}]`, ...numbers];
  }

  /**
   * Calls `callee` on what `specs` describe, and gives its result or `REFUSED`. Only a call that `writes` may change a
   * tensor, and one that is `atomic` changes none when it fails. A `frugal` one keeps no memory but its result's, which
   * is then disposed. The values of a `loose` one may differ between runs; `mustFail` says why it has to be refused.
   */
  call(label, callee, specs, { writes = false, atomic = !writes, frugal = false, loose = false, mustFail } = {}) {
    this.#history.push([label, specs]);
    this.log?.(`${label}(${specs.map(show).join(", ")})`);
    const values = realize(specs, this);
    const watched = this.tensors.length <= 12 && (atomic || !writes) ? [...this.tensors] : [];
    const before = m.tidy(() => watched.map(stateOf));
    dirty(this.garbage);
    const { live } = m.memory({ collect: false });
    const modes = modesNow();
    let result;
    try {
      this.#again = () => callee(...values);
      result = callee(...values);
    } catch (error) {
      this.log?.(`  ${String(error).slice(0, 200)}`);
      this.#judge(error);
      result = REFUSED;
    }
    // The checks need the library's own kernels.
    if (label.endsWith(".useKernels")) m.useKernels("default");
    if (result instanceof Promise)
      this.#pending.push(
        result.then(
          () => undefined,
          (error) => [error],
        ),
      );
    if (mustFail && result !== REFUSED) this.fail(`accepted ${mustFail}`);
    try {
      // `detectAnomaly` lasts until an async body has ended.
      if (modesNow() !== modes && !(result instanceof Promise)) this.fail("a mode was left on");
      const isGiven = values.includes(result) && !(result instanceof m.Tensor);
      const parts = result === REFUSED || isGiven ? [] : partsOf(result);
      const read = parts.flatMap((part) => this.#read(part));
      this.transcript.push({ label, refused: result === REFUSED, read: loose ? [] : read });
      if (frugal) this.#checkFreed(parts, live);
      if (this.meddled || (writes && (result !== REFUSED || this.isLazy))) return result;
      if (m.tidy(() => watched.some((tensor, at) => stateOf(tensor) !== before[at])))
        this.fail(`a ${result === REFUSED ? "failed " : ""}call changed an argument`);
      return result;
    } catch (error) {
      if (error instanceof Finding) throw error;
      // A lazy tensor is checked when it is read.
      if ((this.meddled || this.isLazy) && error instanceof m.MargayError) return REFUSED;
      return this.fail(`reading afterwards gave ${error}`, error);
    }
  }

  #checkFreed(parts, live) {
    const isTracked = ({ requiresGrad, hasData }) => requiresGrad || !hasData;
    const tensors = parts.filter((part) => part instanceof m.Tensor);
    if (this.meddled || this.isLazy || this.tensors.some(isTracked) || tensors.some(isTracked)) return;
    for (const tensor of tensors) if (!this.tensors.includes(tensor)) tensor.dispose();
    if (parts.length > 0 && m.memory({ collect: false }).live > live) this.fail("memory leaked");
    if (this.transcript.at(-1).refused && m.memory({ collect: false }).live > live) this.fail("a failed call leaked");
  }

  /** The checks at the end of a run. */
  async close() {
    for (const pending of this.#pending) for (const error of (await pending) ?? []) this.#judge(error);
    for (const tensor of this.escaped.splice(0, 2)) this.call("an escaped tensor's sum", () => m.sum(tensor), []);
    // Writing a lazy value makes the whole storage lazy.
    if (!this.isLazy && m.tidy(() => this.#canaries.some(([tensor, state]) => stateOf(tensor) !== state)))
      this.fail("a call wrote outside its tensors");
    if (m.tidy(() => m.ones([2]).add(2).sum().item()) !== 6) this.fail("the library stopped working");
    const { meddled } = this;
    this.disposeAll();
    this.meddled = meddled;
    for (const [tensor] of this.#canaries) tensor.dispose();
  }

  /** Requires the values that `first` saw: the same ones, or close ones where strides may change the order of sums. */
  compare(first) {
    for (const [at, { label, refused, read }] of this.transcript.entries()) {
      const other = first.transcript[at];
      if (this.relaid && (refused !== other?.refused || this.meddled)) return;
      const scale = Math.max(1, ...read.slice(0, 999).filter(Number.isFinite).map(Math.abs));
      const isClose = (a, b) => this.relaid && Math.abs(Number(a) - Number(b)) <= 0.02 * scale;
      const wrong = read.findIndex(
        (value, place) => !Object.is(value, other.read[place]) && !isClose(value, other.read[place]),
      );
      if (refused === other?.refused && wrong < 0 && read.length === other.read.length) continue;
      this.#history.length = at + 1;
      this.log?.(`${label}: item ${wrong} was ${String(other?.read[wrong])}, and is ${String(read[wrong])}`);
      this.fail(`a result depends on ${this.relaid ? "strides" : "free memory"}`);
    }
  }
}
