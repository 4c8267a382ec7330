// `margay.nn.utils.parametrize`: a module's tensor as a function of the tensors that are trained in its place.

import { type Arguments, bind } from "../../api/arguments.js";
import { named, ShapeError, showShape, showValue, ValueError } from "../../errors.js";
import { detach } from "../../ops/convert.js";
import { rebind } from "../../ops/rebind.js";
import { keep } from "../../runtime/scope.js";
import { sameShape } from "../../tensor/layout.js";
import { requireTensor, type Tensor } from "../../tensor/tensor.js";
import { untracked } from "../gradients.js";
import { ModuleDict, ModuleList } from "../layers/containers.js";
import { Module } from "../module.js";
import { isParameter, Parameter } from "../parameter.js";
import { defineComputed, defineStored, spellForPyTorch, storedAt, tensorAt } from "./fields.js";

/** A module that computes a tensor. `rightInverse` gives the tensor or tensors from which it would compute `value`. */
export type Parametrization = Module & { rightInverse?(value: Tensor): Tensor | readonly Tensor[] };

/** The parametrizations of one tensor, in the order in which they apply, and the tensors that the first takes. */
export class ParametrizationList extends ModuleList<Parametrization> {
  /** `original`, or for a first parametrization that takes several, `original0`, `original1` and so on. */
  [original: `original${string}`]: Tensor;

  private sources(): Tensor[] {
    return Object.keys(this).flatMap((key) => (key.startsWith("original") ? this[key as "original"] : []));
  }

  forward(): Tensor {
    let inputs = this.sources();
    for (const step of this) inputs = [step.forward(...inputs)];
    return inputs[0];
  }

  /** Sets the originals so that the computed tensor is `value`. */
  rightInverse(value: Tensor): void {
    untracked(() => {
      const sources = [...this].reduceRight(
        ([output], step) => {
          if (step.rightInverse === undefined)
            throw new ValueError(`${step.constructor.name} has no rightInverse, so the tensor cannot be assigned`);
          return [step.rightInverse(output)].flat();
        },
        [requireTensor(value)],
      );
      const originals = this.sources();
      if (originals.some(({ shape }, at) => !sameShape(shape, sources[at].shape)))
        throw new ShapeError(`a tensor of shape ${showShape(value.shape)} does not fit`);
      for (const [at, original] of originals.entries()) rebind(original, sources[at]);
    });
  }
}

/** A module that has parametrizations. */
export interface Parametrized {
  parametrizations: ModuleDict<ParametrizationList>;
}

const listsOf = (module: Module): Parametrized["parametrizations"] =>
  (module as Module & Parametrized).parametrizations;

/** Whether a module has a parametrization, of `tensorName` if that is given. */
export function isParametrized(module: Module, tensorName?: string): boolean {
  const lists = module instanceof Module ? listsOf(module) : undefined;
  return lists instanceof ModuleDict && (tensorName === undefined || lists.has(tensorName));
}

/** Where there is one original, it is `tensor` itself, so that ties and optimisers hold. */
function listFor(tensor: Tensor, parametrization: Parametrization): ParametrizationList {
  const list = new ParametrizationList([parametrization]);
  untracked(() => {
    const sources = parametrization.rightInverse?.(tensor) ?? tensor;
    const add = (name: `original${string}`, original: Tensor): void => {
      if (isParameter(tensor)) list[name] = original;
      else list.registerBuffer(name, original);
    };
    if (!Array.isArray(sources))
      return add("original", sources === tensor ? tensor : rebind(tensor, requireTensor(sources)));
    for (const [at, source] of sources.entries())
      add(`original${at}`, isParameter(tensor) ? new Parameter(source, tensor.requiresGrad) : detach(source));
  });
  return list;
}

/**
 * Makes each read of `module[tensorName]` give `parametrization.forward(original)`, where `original` is the tensor that
 * was there, now under `module.parametrizations`. Unless `unsafe`, the result must keep the shape and the dtype.
 */
export function registerParametrization<T extends Module>(
  module: T,
  tensorName: string,
  parametrization: Parametrization,
  ...args: Arguments<"unsafe:boolean=false">
): T & Parametrized {
  const { unsafe } = bind("registerParametrization", "unsafe:boolean=false", args);
  return named("registerParametrization", () => {
    if (!(parametrization instanceof Module) || typeof parametrization.forward !== "function")
      throw new ValueError(`a parametrization is a module with a forward method, not ${showValue(parametrization)}`);
    const isFurther = isParametrized(module, tensorName);
    if (!isFurther) storedAt(module, tensorName);
    parametrization.train(module.training);
    untracked(() => {
      if (unsafe) return;
      const before = tensorAt(module, tensorName);
      const sources = isFurther ? before : (parametrization.rightInverse?.(before) ?? before);
      const { shape, dtype } = requireTensor(parametrization.forward(...[sources].flat()));
      if (!sameShape(shape, before.shape) || dtype !== before.dtype)
        throw new ShapeError(
          `it turns ${before.dtype} ${showShape(before.shape)} into ${dtype} ${showShape(shape)}; pass { unsafe: true } if that is meant`,
        );
    });
    if (isFurther) listsOf(module).get(tensorName).append(parametrization);
    else install(module, tensorName, listFor(tensorAt(module, tensorName), parametrization));
    return module as T & Parametrized;
  });
}

function install(module: Module, name: string, list: ParametrizationList): void {
  if (!isParametrized(module)) {
    Object.assign(module, { parametrizations: new ModuleDict() });
    spellForPyTorch(listsOf(module), (field) => module._isPyTorchs(field));
  }
  listsOf(module).set(name, list);
  defineComputed(
    module,
    name,
    function () {
      return listsOf(this).get(name).forward();
    },
    function (value) {
      named(name, () => listsOf(this).get(name).rightInverse(value));
    },
  );
}

/** Makes `module[tensorName]` an ordinary tensor again: with its computed value, or without `leaveParametrized` its original. */
export function removeParametrizations<T extends Module>(
  module: T,
  tensorName: string,
  ...args: Arguments<"leaveParametrized:boolean=true">
): T {
  const { leaveParametrized } = bind("removeParametrizations", "leaveParametrized:boolean=true", args);
  return named("removeParametrizations", () => {
    if (typeof tensorName !== "string" || !isParametrized(module, tensorName))
      throw new ValueError(`${showValue(tensorName)} has no parametrization`);
    const lists = listsOf(module);
    const list = lists.get(tensorName);
    const { original, original0 } = list;
    if (original === undefined && !leaveParametrized)
      throw new ValueError("it has several originals, so leaveParametrized must be true");
    const kept = untracked(() => {
      if (original !== undefined) return leaveParametrized ? rebind(original, list.forward()) : original;
      return isParameter(original0) ? new Parameter(list.forward(), original0.requiresGrad) : keep(list.forward());
    });
    defineStored(module, tensorName, kept);
    lists.delete(tensorName);
    if (lists.keys().length === 0) Reflect.deleteProperty(module, "parametrizations");
    return module;
  });
}
