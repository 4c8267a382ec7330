import { randn } from "margay";

// This never ends, and never frees a tensor. The page stays
// responsive, as the script has a worker of its own. Press Stop.
let x = randn([128, 128]);
for (let round = 0; ; round++) {
  x = x.matmul(x).tanh();
  const mean = x.abs().mean().item();
  if (round % 1000 === 0) console.log(`round ${round}:`, mean);
}
