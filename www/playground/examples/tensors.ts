import * as m from "margay";
import { heatmap } from "playground";

const a = m.arange(6).float().view(2, 3);
console.log(a);
console.log(a.matmul(a.T));

// Slices read as Python's do, and are views.
console.log(a.at(":", "1:"));
console.log(a.softmax(1));

// A column and a row broadcast to a matrix.
const x = m.linspace(-10, 10, 96);
const radius = x.unsqueeze(1).hypot(x);
heatmap(radius.sin().div(radius), "sin(r) / r");
