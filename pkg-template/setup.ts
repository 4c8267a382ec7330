// Loads the engine, then hangs the derivatives and the methods on it. Every entry point with autograd imports this first.
import "./derivatives/index.js";
import "./complex/lower.js";
import "./api/members.js";
import "./generated/ops.js";
import "./threads/pool.js";
import "./runtime/wide/index.js";
import "./api/equality.js";
import { refuseMisspellings } from "./api/misspellings.js";
import { OURS } from "./errors.js";
import { keepOutOfProxies } from "./runtime/unproxied.js";
import { Tensor } from "./tensor/tensor.js";

Object.defineProperty(Tensor.prototype, OURS, { value: true });
keepOutOfProxies(Tensor);
refuseMisspellings();
