// Loads the engine, then hangs the derivatives and the methods on it. Every entry point with autograd imports this first.
import "./tensor/tensor.js";
import "./autograd/derivatives/index.js";
import "./generated/ops.js";
import "./threads/pool.js";
