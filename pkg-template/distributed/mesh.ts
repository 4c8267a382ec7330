// A grid of ranks with named axes, and the ways to lay a tensor over one.

import { ShapeError, showShape, showValue, ValueError } from "../errors.js";
import { isListOf } from "../ops/checks.js";
import { product } from "../ops/dims.js";
import { Group, published, world } from "./group.js";
import { interceptSharded } from "./stage.js";
import type { Team } from "./transport.js";

/** Ranks in arrays that nest as deep as the mesh has axes. */
export type RankGrid = readonly number[] | readonly RankGrid[];

/** For each dim of a tensor, the mesh axis that splits it, or `null`. Dims past its end are not split. */
export type PartitionSpec = readonly (string | null)[];

const MAX_AXES = 16;

function checkNames(names: readonly string[]): void {
  const isList = Array.isArray(names) && names.length >= 1 && names.length <= MAX_AXES;
  if (!isList || [...names].some((name) => typeof name !== "string" || name === ""))
    throw new ValueError(`axisNames must be an array of 1 to ${MAX_AXES} names, not ${showValue(names)}`);
  const twice = names.find((name, at) => names.indexOf(name) !== at);
  if (twice !== undefined) throw new ValueError(`two axes are named ${showValue(twice)}`);
}

/** A grid's sizes, and its ranks in row-major order. */
function readGrid(devices: RankGrid, names: readonly string[], size: number): [sizes: number[], ranks: number[]] {
  const sizes: number[] = [];
  let items: unknown[] = [devices];
  for (const name of names) {
    const length = Array.isArray(items[0]) ? items[0].length : 0;
    if (length === 0 || items.some((item) => !Array.isArray(item) || item.length !== length))
      throw new ShapeError(`devices must have arrays of one length, above 0, along axis ${showValue(name)}`);
    if (product([...sizes, length]) > size) break;
    sizes.push(length);
    items = items.flat();
  }
  const isRank = (item: unknown): boolean => Number.isInteger(item) && Number(item) >= 0 && Number(item) < size;
  if (sizes.length < names.length || items.length !== size || !items.every(isRank) || new Set(items).size !== size) {
    throw new ValueError(
      `devices must hold each of the job's ranks, 0 to ${size - 1}, once, in arrays nested ${names.length} deep`,
    );
  }
  return [sizes, items as number[]];
}

/** The job's ranks as a grid with a name for each axis. Every rank makes the same one. */
export class Mesh {
  readonly axisNames: readonly string[];
  /** The size of each axis, by name. */
  readonly shape: Readonly<Record<string, number>>;
  /** The ranks, in row-major order. */
  readonly devices: readonly number[];
  /** @internal For each axis, this rank and those that differ from it along that one alone. */
  readonly _teams: readonly Team[];
  /** @internal Equal for meshes that are alike. */
  readonly _key: string;

  /** `new Mesh([[0, 1], [2, 3]], ["data", "model"])` has two axes of size 2. */
  constructor(devices: RankGrid, axisNames: readonly string[]) {
    const [sizes, ranks] = published("Mesh", () => {
      checkNames(axisNames);
      return readGrid(devices, axisNames, world().size);
    });
    this.axisNames = Object.freeze([...axisNames]);
    this.shape = Object.freeze(Object.fromEntries(axisNames.map((name, axis) => [name, sizes[axis]])));
    this.devices = Object.freeze(ranks);
    this._key = JSON.stringify([axisNames, sizes, ranks]);
    const place = ranks.indexOf(world().rank);
    this._teams = sizes.map((size, axis) => {
      const step = product(sizes.slice(axis + 1));
      const index = Math.floor(place / step) % size;
      const members = Array.from({ length: size }, (_, at) => ranks[place + (at - index) * step]);
      return { division: `${axis} ${this._key}`, members, index };
    });
    if (ranks.length > 1) interceptSharded();
  }

  /** @internal */
  _axis(name: unknown): number {
    const axis = this.axisNames.indexOf(name as string);
    if (axis < 0) throw new ValueError(`the mesh has no axis ${showValue(name)}; it has ${this.axisNames.join(", ")}`);
    return axis;
  }

  /** This rank and those in line with it along an axis. Its `rank` is this one's coordinate. */
  group(axisName: string): Group {
    return published("group", () => new Group(this._teams[this._axis(axisName)]));
  }

  toString(): string {
    return `Mesh(${this.axisNames.map((name) => `${name}=${this.shape[name]}`).join(", ")})`;
  }
}

/** A partition spec on a mesh. */
export class NamedSharding {
  readonly mesh: Mesh;
  readonly spec: PartitionSpec;

  constructor(mesh: Mesh, spec: PartitionSpec) {
    published("NamedSharding", () => axesOf(mesh, spec, spec?.length));
    this.mesh = mesh;
    this.spec = Object.freeze(Array.from(spec, (name) => name ?? null));
  }

  /** The shape of each rank's part of a tensor. */
  localShape(shape: readonly number[]): number[] {
    return published("localShape", () => {
      if (!isListOf(shape, (size) => Number.isInteger(size) && size >= 0))
        throw new ValueError(`a shape is an array of sizes, not ${showValue(shape)}`);
      return dividedShape(this.mesh, axesOf(this.mesh, this.spec, shape.length), shape);
    });
  }

  toString(): string {
    return `NamedSharding(${this.mesh}, ${JSON.stringify(this.spec)})`;
  }
}

/** @internal For each dim, the number of the axis that splits it, or -1. */
export type Axes = readonly number[];

/** @internal A user's spec, checked, for a tensor with `rank` dims. */
export function axesOf(mesh: Mesh, spec: PartitionSpec, rank: number): Axes {
  if (!(mesh instanceof Mesh)) throw new ValueError(`expected a Mesh, not ${showValue(mesh)}`);
  if (!Array.isArray(spec) || spec.length > 64)
    throw new ValueError(`a spec is an array with an axis name or null for each dim, not ${showValue(spec)}`);
  if (spec.length > rank) throw new ShapeError(`the spec has ${spec.length} entries, but the tensor has ${rank} dims`);
  const axes = Array.from({ length: rank }, (_, dim) => (spec[dim] == null ? -1 : mesh._axis(spec[dim])));
  const twice = axes.findIndex((axis, dim) => axis >= 0 && axes.indexOf(axis) !== dim);
  if (twice >= 0) throw new ValueError(`axis ${showValue(spec[twice])} cannot split two dims`);
  return axes;
}

/** @internal */
export function dividedShape(mesh: Mesh, axes: Axes, shape: readonly number[]): number[] {
  return shape.map((size, dim) => {
    const count = mesh._teams[axes[dim]]?.members.length ?? 1;
    if (size % count === 0) return size / count;
    const name = showValue(mesh.axisNames[axes[dim]]);
    throw new ShapeError(`dim ${dim} of ${showShape(shape)} does not divide among the ${count} ranks of axis ${name}`);
  });
}
