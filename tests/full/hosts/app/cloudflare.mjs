import * as m from "margay";
import { work } from "./work.mjs";

// A Worker sets its model up as it starts, when it may set no timer.
await m.init();
const weight = m.ones([100, 100], { name: "weight" });

export default {
  async test() {
    if (weight.sum().item() !== 10_000) throw new Error("the weight changed");
    console.log(`outcome ${JSON.stringify(await work(undefined))}`);
  },
};
