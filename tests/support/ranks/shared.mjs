import * as m from "margay";
import { Mesh, world } from "margay/distributed";

export const ranks = [...Array(world().size).keys()];

/** The same on every rank. */
export function seeded(seed, shape, dtype = "float32") {
  m.manualSeed(seed);
  return m.randn(shape, dtype);
}

/** With four ranks, two axes of 2 with the ranks out of order. Otherwise `data` has size 1. */
export const grid = () =>
  new Mesh(
    ranks.length === 4
      ? [
          [2, 0],
          [1, 3],
        ]
      : [ranks],
    ["data", "model"],
  );

export const passed = () => console.log(`${world().transport} ${world().rank}/${world().size} passed`);
