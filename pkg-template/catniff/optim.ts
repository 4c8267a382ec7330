// Optimisers with PyTorch's rules. A step rebinds each parameter, so views that were taken before it keep their numbers.

import { dropGrad, peekGrad } from "../autograd/grad-field.js";
import { withRecording } from "../autograd/mode.js";
import { blame, showValue, ValueError } from "../errors.js";
import * as P from "../generated/primitives.js";
import { isListOf, isNumber } from "../ops/checks.js";
import { cast, clone } from "../ops/convert.js";
import { zerosLike } from "../ops/create.js";
import { rebind } from "../ops/rebind.js";
import { misspelt, otherSpellings } from "../optim/spellings.js";
import { executeInPlace } from "../runtime/dispatch.js";
import { keep, scoped } from "../runtime/scope.js";
import { keepOutOfProxies } from "../runtime/unproxied.js";
import { Tensor as MargayTensor } from "../tensor/tensor.js";
import { twin } from "./apply.js";
import { separate } from "./grad.js";
import { Tensor } from "./tensor.js";

export interface BaseParamGroup {
  params: Tensor[];
  lr?: number | undefined;
  [setting: string]: unknown;
}

export interface SGDOptions {
  lr?: number | undefined;
  momentum?: number | undefined;
  dampening?: number | undefined;
  weightDecay?: number | undefined;
  nesterov?: boolean | undefined;
}

export interface AdamOptions {
  lr?: number | undefined;
  betas?: [number, number] | undefined;
  eps?: number | undefined;
  weightDecay?: number | undefined;
}

export interface AdamWOptions extends AdamOptions {}
export interface SGDParamGroup extends BaseParamGroup, SGDOptions {}
export interface AdamParamGroup extends BaseParamGroup, AdamOptions {}
export interface AdamWParamGroup extends BaseParamGroup, AdamWOptions {}

/** What a scheduler needs. */
export interface OptimizerWithLR extends BaseOptimizer {
  lr: number;
}

/** The base of every optimiser. On each step, a group's setting goes before the optimiser's field of that name. */
export class BaseOptimizer {
  paramGroups: BaseParamGroup[];

  constructor(params: Tensor[] | BaseParamGroup[]) {
    const isTensors = (list: unknown): boolean => isListOf(list, (item: unknown) => item instanceof MargayTensor);
    const isGroup = (item: unknown): boolean => isTensors((item as BaseParamGroup | undefined)?.params);
    if (!isListOf(params, isGroup) && !isTensors(params))
      throw new ValueError(`expected an array of tensors or of { params }, not ${showValue(params)}`, new.target.name);
    this.paramGroups = isGroup(params[0]) ? (params as BaseParamGroup[]) : [{ params: params as Tensor[] }];
    for (const group of this.paramGroups) requireSettings(new.target.name, group);
  }

  /** Makes each `grad` undefined, or zeros if `del` is false. */
  zeroGrad(del = true): void {
    for (const { params } of this.paramGroups) {
      for (const param of params) {
        if (del) dropGrad(param);
        else param.grad = Tensor.zerosLike(param);
      }
    }
  }
}

keepOutOfProxies(BaseOptimizer);

const MISSPELLINGS = ["lr", "weightDecay"].flatMap((name) => otherSpellings(name).map((wrong) => [wrong, name]));

/** Groups are the script's own objects, so a misspelt setting is found when it would have been used. */
function requireSpellings(settings: object, optimizer?: string): void {
  for (const [wrong, name] of MISSPELLINGS) if (wrong in settings) throw misspelt(wrong, name, optimizer);
}

/** catniff would pass over `new SGD(params, 0.1)`, and train at the default rate. */
function requireSettings(optimizer: string, options: unknown): void {
  if (typeof options !== "object" || options === null)
    throw new ValueError(`the options must be an object, such as { lr }, not ${showValue(options)}`, optimizer);
  requireSpellings(options, optimizer);
  for (const name of ["lr", "momentum", "dampening", "weightDecay", "eps", "betas"]) {
    const value: unknown = Reflect.get(options, name);
    if (value != null && !(name === "betas" ? isListOf(value, isNumber) : isNumber(value)))
      throw new ValueError(
        `${name} must be ${name === "betas" ? "two numbers" : "a number"}, not ${showValue(value)}`,
        optimizer,
      );
  }
}

/** Rebinds each parameter that has a gradient to what `update` gives, with nothing recorded. */
function stepAll<Group extends BaseParamGroup>(
  optimizer: { readonly paramGroups: readonly Group[] },
  update: (param: Tensor, grad: MargayTensor, group: Group) => MargayTensor,
): void {
  try {
    for (const settings of [optimizer, ...optimizer.paramGroups]) requireSpellings(settings);
    withRecording(false, () => {
      for (const group of optimizer.paramGroups) {
        for (const param of group.params) {
          const grad = param.requiresGrad ? peekGrad(param) : undefined;
          if (grad === undefined) continue;
          scoped(() => void rebind(param, cast(update(param, cast(grad, param.dtype), group), param.dtype)));
        }
      }
    });
  } catch (error) {
    throw blame(error, "step");
  }
}

/** Stores a new tensor as a parameter's state. */
function remember(buffers: Map<Tensor, Tensor>, param: Tensor, value: MargayTensor): Tensor {
  const buffer = keep(twin(value));
  buffer.device = param.device;
  buffers.set(param, buffer);
  value.dispose();
  return buffer;
}

export class SGD extends BaseOptimizer {
  declare paramGroups: SGDParamGroup[];
  lr: number;
  momentum: number;
  dampening: number;
  weightDecay: number;
  nesterov: boolean;
  momentumBuffers = new Map<Tensor, Tensor>();

  constructor(params: Tensor[] | SGDParamGroup[], options: SGDOptions = {}) {
    super(params);
    requireSettings(new.target.name, options);
    this.lr = options.lr ?? 0.001;
    this.momentum = options.momentum ?? 0;
    this.dampening = options.dampening ?? 0;
    this.weightDecay = options.weightDecay ?? 0;
    this.nesterov = options.nesterov ?? false;
  }

  step(): void {
    stepAll(this, (param, grad, group) => {
      const { lr = this.lr, momentum = this.momentum, dampening = this.dampening } = group;
      const { weightDecay = this.weightDecay, nesterov = this.nesterov } = group;
      const slope = weightDecay === 0 ? grad : P.addScaled(grad, param, weightDecay);
      if (momentum === 0) return P.addScaled(param, slope, -lr);
      const old = this.momentumBuffers.get(param);
      const velocity =
        old === undefined
          ? remember(this.momentumBuffers, param, clone(slope))
          : rebind(old, P.addScaled(dampening === 0 ? slope : P.mul(slope, 1 - dampening), old, momentum));
      return P.addScaled(param, nesterov ? P.addScaled(slope, velocity, momentum) : velocity, -lr);
    });
  }
}

/** What `Adam` and `AdamW` share. Neither is an instance of the other. */
export abstract class AdamFamily extends BaseOptimizer {
  declare paramGroups: AdamParamGroup[];
  lr: number;
  betas: [number, number];
  eps: number;
  weightDecay: number;
  /** The moments, before bias correction. */
  momentumBuffers = new Map<Tensor, Tensor>();
  velocityBuffers = new Map<Tensor, Tensor>();
  stepCounts = new Map<Tensor, number>();

  protected constructor(params: Tensor[] | AdamParamGroup[], options: AdamOptions, weightDecay: number) {
    super(params);
    requireSettings(new.target.name, options);
    this.lr = options.lr ?? 0.001;
    this.betas = options.betas ?? [0.9, 0.999];
    this.eps = options.eps ?? 1e-8;
    this.weightDecay = options.weightDecay ?? weightDecay;
  }

  step(): void {
    stepAll(this, (param, grad, group) => {
      const { lr = this.lr, eps = this.eps, weightDecay = this.weightDecay } = group;
      const betas = group.betas ?? this.betas;
      // The kernel writes in place, so a moment that a script can see through another tensor is copied first.
      const moments = [this.momentumBuffers, this.velocityBuffers].map((buffers) =>
        separate(buffers.get(param) ?? remember(buffers, param, zerosLike(param))),
      );
      const [next, count] = [clone(param), (this.stepCounts.get(param) ?? 0) + 1];
      const settings = [betas[0], betas[1], eps, weightDecay, this instanceof AdamW];
      executeInPlace(P.table.adamStep, [next, ...moments, grad, lr, count], settings);
      this.stepCounts.set(param, count);
      return next;
    });
  }
}

export class Adam extends AdamFamily {
  constructor(params: Tensor[] | AdamParamGroup[], options: AdamOptions = {}) {
    super(params, options, 0);
  }
}

/** Adam whose weight decay shrinks the parameter, and stays out of the moments. */
export class AdamW extends AdamFamily {
  constructor(params: Tensor[] | AdamWParamGroup[], options: AdamWOptions = {}) {
    super(params, options, 0.01);
  }
}
