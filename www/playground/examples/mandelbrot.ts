import * as m from "margay";
import { heatmap } from "playground";

const re = m.linspace(-2.2, 0.9, 480).expand(320, 480);
const im = m.linspace(-1.1, 1.1, 320).unsqueeze(1).expand(320, 480);

// jit fuses these ops, so a step has few passes over memory.
const step = m.jit((x: m.Tensor, y: m.Tensor, count: m.Tensor) => {
  const [xx, yy] = [x.square(), y.square()];
  return [
    xx.sub(yy).add(re).clamp(-4, 4),
    x.mul(y).mul(2).add(im).clamp(-4, 4),
    count.add(xx.add(yy).lt(4)), // Points that have not escaped.
  ];
});

let [x, y, count] = [0, 0, 0].map(() => m.zeros([320, 480]));
for (let round = 0; round < 48; round++) {
  [x, y, count] = step(x, y, count);
}
heatmap(count.sqrt(), "Rounds before escape (square root)");
console.log("inside:", count.eq(48).sum().item(), "points");
