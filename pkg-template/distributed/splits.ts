// Divides batches among the members of a team, and remembers from which batch a part came.
import * as P from "../generated/primitives.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Team } from "./transport.js";

/** A batch is known by its number of rows, or by `EVEN` if it gives every member as many. */
export type Batch = number;
export const EVEN: Batch = 0;

/** Until some batch is uneven, every rank counts the same, and nothing needs looking up. */
export const job = { hasUneven: false };

const byTeam = new WeakMap<Team, Splits>();

export class Splits {
  readonly #team: Team;
  readonly #byPart = new WeakMap<Tensor, Batch>();
  /** The latest batch for each length of this rank's part: of all, and of those since gradients were last averaged. */
  readonly #byLength: Record<number, Batch | undefined> = {};
  readonly #newByLength: Record<number, Batch | undefined> = {};
  readonly #latest = { batch: EVEN, length: -1 };

  private constructor(team: Team) {
    this.#team = team;
  }

  /** Models share them, as one's part of a batch may go through another: a generator and its critic, for example. */
  static of(team: Team): Splits {
    if (!byTeam.has(team)) byTeam.set(team, new Splits(team));
    return byTeam.get(team) as Splits;
  }

  #range(rows: number): [start: number, end: number] {
    const { index, members } = this.#team;
    return [Math.ceil((index * rows) / members.length), Math.ceil(((index + 1) * rows) / members.length)];
  }

  #length(rows: number): number {
    const [start, end] = this.#range(rows);
    return end - start;
  }

  /** This rank's fraction of a batch. */
  fraction(batch: Batch): number {
    return batch === EVEN ? 1 / this.#team.members.length : this.#length(batch) / batch;
  }

  /** This rank's rows, as a view. */
  take(whole: Tensor): Tensor {
    const [rows] = whole.shape;
    const part = P.slice(whole, 0, ...this.#range(rows), 1);
    const batch = rows % this.#team.members.length === 0 ? EVEN : rows;
    if (batch !== EVEN) job.hasUneven = true;
    Object.assign(this.#latest, { batch, length: part.shape[0] });
    for (const table of [this.#byLength, this.#newByLength]) table[part.shape[0]] = batch;
    this.#byPart.set(part, batch);
    return part;
  }

  get latest(): Batch {
    return this.#latest.batch;
  }

  afterAverage(): void {
    for (const length in this.#newByLength) delete this.#newByLength[length];
  }

  /** The batch that a model's inputs come from. Inputs that no split explains are this rank's own, and count evenly. */
  behind(inputs: readonly Tensor[]): Batch {
    const [latest, length] = [this.latest, this.#latest.length];
    const isNew = this.#newByLength[length] !== undefined;
    // What is computed from a part mostly has its length, but the rows may have moved to another dim, or merged with one.
    const fits = inputs.some(({ shape }) => shape.includes(length));
    const guesses = [
      ...inputs.map((input) => this.#byPart.get(input)),
      ...inputs.map(({ shape }) => this.#newByLength[shape[0]]),
      isNew && fits ? latest : undefined,
      ...inputs.map(({ shape }) => this.#byLength[shape[0]]),
      isNew || fits ? latest : undefined,
    ];
    return guesses.find((batch) => batch !== undefined) ?? EVEN;
  }
}
