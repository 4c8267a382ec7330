// The table of derivatives, one file a family. Each formula is made of differentiable ops, so every order works.
import "./layers.js";
import "./linear.js";
import "./movement.js";
import "./pointwise.js";
import "./reduce.js";
import "./scan.js";
import "./storage.js";
import { complexFormulas } from "../autograd/derivative.js";
import { conj } from "../complex/ops.js";

complexFormulas.conj = conj;
