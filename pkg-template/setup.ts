// Loads the engine, then hangs the derivatives and the methods on it. Every entry point with autograd imports this first.
import "./tensor/tensor.js";
import "./autograd/derivatives/index.js";
import "./generated/ops.js";
import "./threads/pool.js";
import "./api/equality.js";
import { keepOutOfProxies } from "./api/unproxied.js";
import { OURS } from "./errors.js";
import { refuseMisspellings } from "./tensor/misspellings.js";
import { Tensor } from "./tensor/tensor.js";

Object.defineProperty(Tensor.prototype, OURS, { value: true });
keepOutOfProxies(Tensor);
refuseMisspellings();
