// Installs catniff's methods on its `Tensor`, and then those that only margay has.
import "./custom.js";
import "./data.js";
import "./layers.js";
import "./pointwise.js";
import "./reduce.js";
import "./shape.js";
import type { Tensor as MargayTensor } from "../../tensor/tensor.js";
import { addGrad, defaultGradFn } from "../backward.js";
import { readGrad } from "../grad.js";
import { gradientHooks } from "../tensor.js";
import type { Assignable } from "./assignable.js";
import type { CustomMethods } from "./custom.js";
import type { DataMethods } from "./data.js";
import { type Inherited, inheritMethods } from "./inherited.js";
import type { LayerMethods } from "./layers.js";
import type { PointwiseMethods } from "./pointwise.js";
import type { ReduceMethods } from "./reduce.js";
import type { ShapeMethods } from "./shape.js";

interface Own extends CustomMethods, DataMethods, LayerMethods, PointwiseMethods, ReduceMethods, ShapeMethods {}

/** The fields that the class declares for itself. */
type Field =
  "value" | "shape" | "strides" | "offset" | "numel" | "dtype" | "device" | "requiresGrad" | "grad" | "gradFn";

/** catniff's methods, and all else that margay's tensors have. */
export type Members = Own & Assignable & Inherited<keyof Own> & Omit<MargayTensor, keyof Own | Field>;

Object.assign(gradientHooks, { addGrad, defaultGradFn, readGrad });
inheritMethods();
