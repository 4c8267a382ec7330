// The public ways into and out of sharded tensors.
import { flatten, unflatten } from "../api/tree.js";
import { joint, record } from "../autograd/derivative.js";
import { detachedAlias } from "../autograd/graph.js";
import { DeviceError, DTypeError, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { deferral } from "../runtime/deferral.js";
import { track } from "../runtime/scope.js";
import type { Storage } from "../runtime/storage.js";
import type { Layout } from "../tensor/layout.js";
import { requireTensor, storageOf, Tensor } from "../tensor/tensor.js";
import { levelsOf } from "../transforms/batched.js";
import { described, SAME_DRAWS } from "./collectives.js";
import { published, world } from "./group.js";
import { type Axes, axesOf, dividedShape, type Mesh, NamedSharding, type PartitionSpec } from "./mesh.js";
import { fingerprintOf, requireReplicas, requireSame } from "./replicas.js";
import { arranged, assemble, axesIn, isDivisible, isSharded, locally, placed, shardsOf, unsplit } from "./storage.js";

declare module "../tensor/tensor.js" {
  interface Tensor {
    /** From `margay/distributed`: `shard(this, mesh, spec)`. */
    shard(mesh: Mesh, spec: PartitionSpec): Tensor;
    shard(sharding: NamedSharding): Tensor;
    /** From `margay/distributed`: how it is split. `undefined` for an ordinary tensor, which each rank holds whole. */
    readonly sharding: NamedSharding | undefined;
  }
}

/** What `shard` was asked for. Storage does not know of a spec that splits nothing, or of an axis of size 1. */
const declared = new WeakMap<Storage, { layout: Layout; sharding: NamedSharding }>();

const shardingFor = (mesh: Mesh, axes: Axes): NamedSharding =>
  new NamedSharding(
    mesh,
    axes.map((axis) => mesh.axisNames[axis] ?? null),
  );

function declare(tensor: Tensor, mesh: Mesh, axes: Axes): Tensor {
  declared.set(storageOf(tensor), { layout: tensor._layout, sharding: shardingFor(mesh, axes) });
  return tensor;
}

function shardingOf(tensor: Tensor): NamedSharding | undefined {
  const [asked, shards] = [declared.get(storageOf(tensor)), shardsOf(tensor)];
  if (asked?.layout.dims.join() === tensor._layout.dims.join()) return asked.sharding;
  return shards && shardingFor(shards.mesh, axesIn(tensor));
}

/** The mesh and the axes that some arguments name, for a tensor that can be sharded. */
function target(input: Tensor, where: Mesh | NamedSharding, spec: PartitionSpec | undefined): [Mesh, Axes] {
  requireTensor(input);
  if (storageOf(input).device !== "cpu") throw new DeviceError("only tensors on the CPU can be sharded");
  if (!isDivisible(input._layout.info)) throw new DTypeError(`a ${input.dtype} tensor cannot be sharded`);
  if ((deferral.current !== null && world().size > 1) || levelsOf(input).length > 0)
    throw new ValueError("a tensor cannot be sharded inside a trace or vmap; shard it before the call");
  if (!(where instanceof NamedSharding)) return [where, axesOf(where, spec as PartitionSpec, input.ndim)];
  if (spec !== undefined) throw new ValueError("a NamedSharding has a spec already");
  return [where.mesh, axesOf(where.mesh, where.spec, input.ndim)];
}

/** A gradient goes back to where the input lay. */
const RESHARD = joint<[Mesh, Axes]>("", (g, { attributes }) => [resharded(g, ...attributes)]);

function resharded(input: Tensor, mesh: Mesh, axes: Axes): Tensor {
  // A batch of gradients under `vmap` stays where it is, which changes no value.
  if (levelsOf(input).length > 0) return input;
  const back: [Mesh, Axes] = [shardsOf(input)?.mesh ?? mesh, axesIn(input)];
  return record("shard", RESHARD, [input], back, arranged(input, mesh, axes));
}

/**
 * A copy of a tensor of which each rank holds only its part. It stays in the graph. An ordinary tensor must have the same
 * elements on every rank; a sharded one is moved.
 *
 * @throws {ShapeError} If an axis does not divide its dim.
 * @throws {DistributedError} If the ranks' elements differ.
 */
export function shard(input: Tensor, mesh: Mesh, spec: PartitionSpec): Tensor;
export function shard(input: Tensor, sharding: NamedSharding): Tensor;
export function shard(input: Tensor, where: Mesh | NamedSharding, spec?: PartitionSpec): Tensor {
  return published("shard", () => {
    const [mesh, axes] = target(input, where, spec);
    dividedShape(mesh, axes, input.shape);
    const complaint = `passed different elements; use fromLocalPart for each rank's own, and note that ${SAME_DRAWS}`;
    if (!isSharded(input)) requireReplicas([input], described("shard", input), world()._team, complaint);
    return declare(resharded(input, mesh, axes), mesh, axes);
  });
}

/**
 * The sharded tensor of which each rank passes its own part, so that none ever holds the whole. It is a copy, outside the
 * graph. Ranks that differ only along axes that the spec leaves out must pass the same elements.
 */
export function fromLocalPart(part: Tensor, mesh: Mesh, spec: PartitionSpec): Tensor;
export function fromLocalPart(part: Tensor, sharding: NamedSharding): Tensor;
export function fromLocalPart(part: Tensor, where: Mesh | NamedSharding, spec?: PartitionSpec): Tensor {
  return published("fromLocalPart", () => {
    const [mesh, axes] = target(part, where, spec);
    if (isSharded(part)) throw new ValueError("the part is sharded itself");
    const copies = mesh._teams.filter(({ members }, axis) => members.length > 1 && !axes.includes(axis));
    const complaint = "passed different elements, but the spec makes their parts copies of each other";
    const hash = copies.length > 0 ? fingerprintOf([part]) : 0;
    requireSame(described("fromLocalPart", part), `${mesh._key} ${axes}`, copies, [[hash, complaint]]);
    return declare(
      locally(() => assemble(mesh, { part: P.cast(part, part.dtype), axes })),
      mesh,
      axes,
    );
  });
}

/** This rank's part of a tensor, in the shape that its `sharding` gives: a view, outside the graph. */
export function localPart(input: Tensor): Tensor {
  return published("localPart", () => {
    requireTensor(input);
    if (isSharded(input) && axesIn(input).every((axis) => axis < 0))
      throw new ValueError("this view cuts across the ranks' parts; shard it first");
    return track(detachedAlias(placed(input).part));
  });
}

/**
 * A tensor, or arrays and plain objects of them, with each sharded one replaced by an ordinary copy of the whole, which
 * stays in the graph. Every rank calls it.
 */
export function unshard<T>(value: T): T {
  return published("unshard", () => {
    const [leaves, structure] = flatten(value);
    const wholes = leaves.map((leaf) => {
      const shards = shardsOf(leaf);
      return shards === undefined ? leaf : resharded(leaf as Tensor, shards.mesh, unsplit((leaf as Tensor).shape));
    });
    return unflatten(structure, wholes) as T;
  });
}

Object.defineProperties(Tensor.prototype, {
  shard: {
    value(this: Tensor, mesh: Mesh, spec: PartitionSpec): Tensor {
      return shard(this, mesh, spec);
    },
    writable: true,
    configurable: true,
  },
  sharding: {
    get(this: Tensor): NamedSharding | undefined {
      return published("sharding", () => shardingOf(this));
    },
    set() {
      throw new ValueError("it cannot be assigned; use shard", "sharding");
    },
    configurable: true,
  },
});
