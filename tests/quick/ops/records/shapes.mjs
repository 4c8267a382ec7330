import * as m from "margay";
import { indices, sample } from "../../../support/records.mjs";

const MATRIX = [2, 3];
const on = (shape, ...calls) => calls.map((call) => sample([shape], call));

export default {
  ravel: on(MATRIX, (x) => x.t().ravel()),
  unflatten: on([2, 4], (x) => x.unflatten(1, [-1, 2])),
  movedim: on([2, 3, 2], (x) => x.movedim([0, 1], [-1, 0])),
  viewAs: on([4], (x) => x.viewAs(m.zeros(2, 2))),
  reshapeAs: on(MATRIX, (x) => x.reshapeAs(m.zeros(3, 2))),
  expandAs: on([3], (x) => x.expandAs(m.zeros(MATRIX))),
  broadcastTo: on([2, 1], (x) => x.broadcastTo(MATRIX)),
  broadcastTensors: [sample([[2, 1], [3]], m.broadcastTensors)],
  meshgrid: [sample([[2], [3], []], (...vectors) => m.meshgrid(vectors, "xy"))],

  split: on(
    [2, 5],
    (x) => x.split(2, 1),
    (x) => x.split([1, 0, 4], -1)[2],
  ),
  chunk: on([5, 2], (x) => x.chunk(3)),
  tensorSplit: on(
    [5],
    (x) => x.tensorSplit(3),
    (x) => x.tensorSplit([3, 1]),
  ),
  unbind: on(MATRIX, (x) => x.unbind(1).slice(1)),

  flip: on(MATRIX, (x) => x.flip(0, -1)),
  roll: on(
    MATRIX,
    (x) => x.roll([1, -1], [0, 1]),
    (x) => x.roll(4),
  ),
  rot90: on(MATRIX, (x) => x.rot90()),
  repeat: on(MATRIX, (x) => x.repeat(2, 1, 2)),
  tile: on(MATRIX, (x) => x.tile([2])),
  repeatInterleave: on(
    MATRIX,
    (x) => x.repeatInterleave(2),
    (x) => x.repeatInterleave(indices([2, 0, 1]), 1),
  ),

  tril: on([2, 2, 3], (x) => x.tril()),
  triu: on(MATRIX, (x) => x.triu(1)),
  diag: [...on([2], (x) => x.diag(-1)), ...on(MATRIX, (x) => x.diag(1))],
  diagEmbed: on([2, 2], (x) => x.diagEmbed(1, 2, 0)),
  trace: on(MATRIX, (x) => x.trace()),
};
