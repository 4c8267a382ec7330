// Every op's record, and the inputs of one sample.
import { readdirSync } from "node:fs";
import * as m from "margay";
import { valuesOf } from "./records.mjs";

const folder = new URL("../quick/ops/records/", import.meta.url);
const families = await Promise.all(readdirSync(folder).map((file) => import(new URL(file, folder))));

export const records = families.flatMap((family) => Object.entries(family.default));

/** Each seed gives other values. */
export const inputsOf = ({ inputs }, seed = 0, dtype = "float64") =>
  inputs.map((spec, at) => m.tensor(valuesOf(spec, at + seed), { shape: spec.shape, dtype }));

export const weightsLike = ({ shape, dtype }, seed) =>
  m.tensor(valuesOf({ shape, low: -1, high: 2 }, seed), { shape, dtype });
