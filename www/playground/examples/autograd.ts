import { tensor } from "margay";
import { graph } from "playground";

const x = tensor([1, 2, 3], { requiresGrad: true, name: "x" });
const w = tensor([0.5, -1, 2], { requiresGrad: true, name: "w" });

// Each op is recorded as it runs.
const y = x.mul(w).relu().add(x.square()).sum();
console.log(y);
graph(y, "What backward() will run");

y.backward();
console.log("dy/dx =", x.grad);
console.log("dy/dw =", w.grad);
