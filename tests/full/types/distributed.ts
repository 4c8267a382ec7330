import { nn, ones, type Tensor } from "margay";
import { DataParallel, type Group, launch, localPart, Mesh, NamedSharding, unshard, world } from "margay/distributed";

const mesh = new Mesh([[0], [1]], ["data", "model"]);
const rows: Tensor = ones([4, 4])
  .shard(mesh, ["data", null])
  .exp()
  .shard(new NamedSharding(mesh, ["model"]));
export const axis: string | null | undefined = rows.sharding?.spec[0];
const group: Group = mesh.group("data");
export const total: Tensor = group.allReduce(localPart(rows), "mean");
export const whole: { rows: Tensor; step: number } = unshard({ rows, step: 1 });
export const weight: Tensor = new DataParallel(new nn.Linear(2, 2), { group }).module.weight;
export const job: Promise<void> = launch(new URL("file:///train.js"), { ranks: 2, args: ["a"] });

// @ts-expect-error: there is no such op.
world().allReduce(rows, "median");
// @ts-expect-error: axes have names.
rows.shard(mesh, [0]);
