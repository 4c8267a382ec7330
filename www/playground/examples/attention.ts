import * as m from "margay";
import { heatmap } from "playground";

const [length, width] = [32, 64];

// Positions as sines and cosines of falling frequency.
const rates = m.logspace(0, -2, width / 2);
const angles = m.arange(length).float().outer(rates);
const x = m.cat([angles.sin(), angles.cos()], 1);
heatmap(x, "Position encodings");

// Each position attends to itself and to those before it.
const future = m.ones([length, length]).triu(1).bool();
const scores = x.matmul(x.T).div(Math.sqrt(width));
const weights = scores.maskedFill(future, -Infinity).softmax(1);
heatmap(weights.sqrt(), "Causal attention (square root)");
console.log("rows sum to", weights.sum(1).at(":4"));
