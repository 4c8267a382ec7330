import { nn, Optim, randn } from "margay";

const x = randn([64, 1]);
const y = x.mul(3).add(2);
const f = new nn.Linear(1, 1);
const all = f.parameters();
const opt = new Optim.SGD(all, { lr: 0.1 });
for (let step = 0; step < 200; step++) {
  opt.zeroGrad();
  const error = f.forward(x).sub(y);
  error.square().mean().backward();
  opt.step();
}
console.log(f.weight, f.bias); // 3 and 2
