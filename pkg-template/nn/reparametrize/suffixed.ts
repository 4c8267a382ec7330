// PyTorch's first forms of weight normalisation and spectral normalisation, which put their tensors beside the weight
// under its name and a suffix. Many published checkpoints have those keys.

import { type Arguments, bind } from "../../api/arguments.js";
import { named, showValue, ValueError } from "../../errors.js";
import type { Tensor } from "../../tensor/tensor.js";
import { untracked } from "../gradients.js";
import type { Module } from "../module.js";
import { Parameter } from "../parameter.js";
import { defineComputed, defineStored, getterOf, spellForPyTorch, storedAt, tensorAt } from "./fields.js";
import {
  iterate,
  normExcept,
  overSingularValue,
  randomVectors,
  SPECTRAL_NORM,
  spectralSettings,
  WEIGHT_NORM,
  withNorm,
} from "./norms.js";

const WEIGHT_SUFFIXES = ["G", "V"];
const SPECTRAL_SUFFIXES = ["Orig", "U", "V"];
const NAME = 'name:string="weight"';

const partsOf = (module: Module, name: string, suffixes: readonly string[]): Tensor[] =>
  suffixes.map((suffix) => tensorAt(module, name + suffix));

/** Trains a weight's norms along `dim`, `weightG`, apart from its direction, `weightV`. With `null` there is one norm. */
export function weightNorm<T extends Module>(
  module: T,
  ...args: Arguments<typeof WEIGHT_NORM>
): T & Record<`${string}${"G" | "V"}`, Tensor> {
  const { name, dim } = bind("weightNorm", WEIGHT_NORM, args);
  named("weightNorm", () => {
    const weight = storedAt(module, name);
    const [g, v] = untracked(() =>
      [normExcept(weight, dim), weight].map((part) => new Parameter(part, weight.requiresGrad)),
    );
    Object.assign(module, { [`${name}G`]: g, [`${name}V`]: v });
  });
  spellForPyTorch(module, (field) => WEIGHT_SUFFIXES.some((suffix) => field === name + suffix));
  defineComputed(module, name, function () {
    const [g, v] = partsOf(this, name, WEIGHT_SUFFIXES);
    return withNorm(g, v, dim);
  });
  return module as T & Record<`${string}${"G" | "V"}`, Tensor>;
}

/**
 * Divides a weight, now `weightOrig`, by an estimate of its largest singular value. In training, each `forward` improves
 * the vectors `weightU` and `weightV` that give the estimate.
 */
export function spectralNorm<T extends Module>(
  module: T,
  ...args: Arguments<typeof SPECTRAL_NORM>
): T & Record<`${string}${"Orig" | "U" | "V"}`, Tensor> {
  const { name, ...given } = bind("spectralNorm", SPECTRAL_NORM, args);
  named("spectralNorm", () => {
    const weight = storedAt(module, name);
    const settings = spectralSettings(module, weight, given);
    const [u, v] = randomVectors(weight, settings);
    const get = function (this: Module): Tensor {
      const [original, u, v] = partsOf(this, name, SPECTRAL_SUFFIXES);
      return overSingularValue(original, u, v, settings.dim);
    };
    // A copy of the module shares this hook, so it is not removed with the norm, and instead does nothing from then on.
    module.registerForwardPreHook((own) => {
      if (!own.training || getterOf(own, name) !== get) return;
      const [original, u, v] = partsOf(own, name, SPECTRAL_SUFFIXES);
      iterate(original, u, v, settings, "v");
    });
    Object.assign(module, { [`${name}Orig`]: weight });
    module.registerBuffer(`${name}U`, u);
    module.registerBuffer(`${name}V`, v);
    spellForPyTorch(module, (field) => SPECTRAL_SUFFIXES.some((suffix) => field === name + suffix));
    defineComputed(module, name, get);
  });
  return module as T & Record<`${string}${"Orig" | "U" | "V"}`, Tensor>;
}

function remove<T extends Module>(op: string, module: T, args: readonly unknown[], suffixes: readonly string[]): T {
  const { name } = bind(op, NAME, args);
  return named(op, () => {
    const value = untracked(() => tensorAt(module, name));
    if (getterOf(module, name) === undefined || !Object.hasOwn(module, name + suffixes[0]))
      throw new ValueError(`${showValue(name)} has no such norm`);
    defineStored(module, name, new Parameter(value, tensorAt(module, name + suffixes[0]).requiresGrad));
    value.dispose();
    for (const suffix of suffixes) Reflect.deleteProperty(module, name + suffix);
    return module;
  });
}

/** Undoes `weightNorm`, and leaves the weight that it gives now as a parameter. */
export const removeWeightNorm = <T extends Module>(module: T, ...args: Arguments<typeof NAME>): T =>
  remove("removeWeightNorm", module, args, WEIGHT_SUFFIXES);

/** Undoes `spectralNorm`, and leaves the weight that it gives now as a parameter. */
export const removeSpectralNorm = <T extends Module>(module: T, ...args: Arguments<typeof NAME>): T =>
  remove("removeSpectralNorm", module, args, SPECTRAL_SUFFIXES);
