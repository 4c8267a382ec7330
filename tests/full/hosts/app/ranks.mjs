import * as m from "margay";
import { launch, world } from "margay/distributed";

if (world().transport === "none") await launch(import.meta.url, { ranks: 2 });
else {
  const sum = world().allReduce(m.tensor([1, 10]).mul(world().rank + 1));
  if (world().rank === 0) console.log(JSON.stringify(sum.val()));
}
