import * as m from "margay";
import { sample } from "../../../support/records.mjs";

const places = () =>
  m.tensor(
    [
      [1, 0, 1],
      [2, 0, 2],
    ],
    { dtype: "int64" },
  );
const sparse = (values) => m.sparseCooTensor(places(), values, [2, 3]);

export default {
  sparseCooTensor: [sample([[3], [3, 2]], (values, dense) => sparse(values).mm(dense))],
  toSparse: [sample([[2, 3]], (x) => x.toSparse(1).toDense())],
  toDense: [sample([[3]], (values) => sparse(values).toDense())],
  coalesce: [sample([[3]], (values) => sparse(values).coalesce().toDense())],
  values: [sample([[3]], (values) => sparse(values).values())],
  indices: [],
};
