// Joins a dataset's samples into a batch.

import { flatten, isPlainObject } from "../../api/tree.js";
import { named, showValue, ValueError } from "../../errors.js";
import { upload } from "../../ops/from-data.js";
import { stack } from "../../ops/join.js";
import { scoped } from "../../runtime/scope.js";
import { isThenable, synchronous } from "../../runtime/synchronous.js";
import { dtypeOfArray } from "../../tensor/dtypes.js";
import { requireDigitsKept } from "../../tensor/plain-numbers.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Scalar, TensorData, TypedArray } from "../../types.js";

/** Samples after the default collation. */
export type Collated<Sample> = Sample extends Tensor | Scalar | TypedArray
  ? Tensor
  : Sample extends string
    ? string[]
    : { -readonly [Key in keyof Sample]: Collated<Sample[Key]> };

/** @internal The same array or object, with each field mapped. */
export function mapFields(record: object, map: (key: string) => unknown): unknown {
  const keys = Object.keys(record);
  return Array.isArray(record) ? keys.map(map) : Object.fromEntries(keys.map((key) => [key, map(key)]));
}

/** The library's own refusal advises an option that a dataset does not have. */
function stackNumbers(samples: readonly unknown[], where: string): Tensor {
  for (const sample of typeof samples[0] === "bigint" ? [] : samples) {
    try {
      if (typeof sample === "number" || typeof sample === "bigint") requireDigitsKept(sample);
    } catch {
      const remedy = "have get give it as a BigInt in every sample, which makes int64, or as a tensor with a dtype";
      throw new ValueError(`${where} is ${sample}, which would lose digits in float32; ${remedy}`);
    }
  }
  return upload(samples as TensorData);
}

function stackFields(samples: readonly unknown[], path: string): unknown {
  const [first] = samples;
  const where = path === "" ? "a sample" : `a sample's ${path}`;
  const promise = samples.find(isThenable);
  if (promise !== undefined)
    synchronous(promise, undefined, `await ${where} inside an async get, and loop with for await`);
  if (typeof first === "string") return samples;
  if (first instanceof Tensor || dtypeOfArray(first) !== undefined) {
    return stack(samples.map((sample) => (sample instanceof Tensor ? sample : upload(sample as TensorData))));
  }
  if (typeof first !== "object" || first === null) return stackNumbers(samples, where);
  const size = Object.keys(first).length;
  if (size === 0 && !isPlainObject(first) && !Array.isArray(first))
    throw new ValueError(`${where} is ${showValue(first)}, which has no fields to stack; pass a collateFn`);
  if (samples.some((sample) => typeof sample !== "object" || sample === null || Object.keys(sample).length !== size)) {
    throw new ValueError("the samples of a batch must have the same fields; pass a collateFn to join them otherwise");
  }
  return mapFields(first, (key) => {
    const fields = samples.map((sample) => Reflect.get(sample as object, key));
    return stackFields(fields, path === "" ? `field ${key}` : `${path}.${key}`);
  });
}

/** What a `DataLoader` makes of a batch's samples without a `collateFn`, for one that changes them or the batch. */
export function defaultCollate<Sample>(samples: readonly Sample[]): Collated<Sample> {
  return named("defaultCollate", () => {
    if (!Array.isArray(samples) || samples.length === 0)
      throw new ValueError(`expected an array of one or more samples, not ${showValue(samples)}`);
    return collate(samples) as Collated<Sample>;
  });
}

/** @internal Stacks samples field by field. As everywhere, numbers make `float32`, and BigInts `int64`. */
export function collate(samples: readonly unknown[]): unknown {
  // This refuses a sample that holds itself.
  flatten(samples[0]);
  return scoped(() => stackFields(samples, ""));
}
