import { notDifferentiable, sample } from "../../../support/records.mjs";

/** These round their result, so finite differences cannot check them. They are `cast`, which has a record. */
const CASTS = ["float", "half", "bfloat16", "long", "int", "short", "char", "byte", "bool"];

export default {
  ...Object.fromEntries(CASTS.map((name) => [name, notDifferentiable])),
  map: notDifferentiable,
  toHandle: notDifferentiable,
  replace: notDifferentiable,
  double: [sample([[3]], (x) => x.double().sin())],
  typeAs: [sample([[3]], (x) => x.double().typeAs(x).sin())],
  cpu: [sample([[3]], (x) => x.cpu().sin())],
  // It gives a promise. `tests/full/webgpu/saving.mjs` checks its gradient.
  cpuAsync: notDifferentiable,
  sequential: [sample([[3]], (x) => x.sequential([(y) => y.sin(), { forward: (y) => y.mul(x) }]))],
  at: [
    sample([[2, 4, 3]], (x) => x.at(1, "::-2", null, "...")),
    sample([[2, 4, 3]], (x) => x.at([1, 1], "1:", [true, false, true])),
  ],
  set: [
    sample([[3, 4], [2]], (x, y) => x.sin().set(["1:", "::2"], y)),
    sample([[3, 4], [2]], (x, y) => x.sin().set([[2, 0], "::2"], y.exp())),
  ],
  index: [
    sample([[3, 2]], (x) =>
      x.index([
        [2, -1],
        [0, 2],
      ]),
    ),
  ],
  sliceWithBounds: [sample([[3, 4]], (x) => x.sliceWithBounds([1, 1], [2, 2]))],
};
