// `margay/distributed`. Importing it also gives tensors `shard` and `sharding`.
import "../setup.js";
import { placement } from "../runtime/placement.js";
import { world } from "./group.js";

placement.world = world;

export { DataParallel, type DataParallelOptions } from "./data-parallel.js";
export { type Group, type ReduceOp, world } from "./group.js";
export { type LaunchOptions, launch } from "./launch.js";
export { Mesh, NamedSharding, type PartitionSpec, type RankGrid } from "./mesh.js";
export { fromLocalPart, localPart, shard, unshard } from "./shard.js";
export { DistributedError } from "./transport.js";
