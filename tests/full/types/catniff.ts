// What scripts for catniff do, against the published types.
import * as m from "margay";
import type * as types from "margay/catniff";
import { BaseOptimizer, dtypeHiearchy, Linear, LRScheduler, nn, Optim, Tensor, TypedArray } from "margay/catniff";

const options: types.TensorOptions = { requiresGrad: true, dtype: "float64", device: "cpu" };
const data: types.TensorValue = [new Float32Array(2), [1, 2]];
let w = new Tensor(data, options);

const largest: Tensor = w.max(0, true).sort().topk(1).equal([1]).var(0, true);
largest.backward({ zeroGrad: false });
if (w.grad) w = w.sub(w.grad.mul(0.1));
w.value[0] -= 0.1 * (w.grad?.value[0] ?? 0);
w.value = new Float32Array(4);
w.grad = undefined;
delete w.grad;
const shape: number[] = w.shape;
const buffer: types.MemoryBuffer = new TypedArray[w.dtype](w.numel * dtypeHiearchy[w.dtype]);
const nested: types.TensorValue = w.val();
const first = w.sum().val() as number;
const ranges: number[][] = [[0, 1]];
w.slice(ranges)
  .index(w.argmax(0))
  .stack([[1, 2], w])
  .chunk(2)[0]
  .where(1, w)
  .tensordot(w, [[0], 1])
  .children[0].to("gpu");
Tensor.training = Tensor.noGrad = Tensor.createGraph = w.device === "gpu";

const custom = new Tensor(0, { requiresGrad: true, children: [w] });
custom.gradFn = () => Tensor.addGrad(w, custom.grad as Tensor);
custom.gradFn();
w.elementWiseSelfDAG(Math.sin, (self, outGrad) => outGrad.mul(self.cos()));
Tensor.backends.set("gpu", {
  create(tensor) {
    tensor.device = "gpu";
    tensor.matmul = (other: Tensor | types.TensorValue) => tensor.mul(other);
  },
  transfer: (tensor) => tensor.clone(),
});

class Logged extends Tensor {
  override add(other: Tensor | types.TensorValue): Tensor {
    return super.add(other);
  }
  override sum(dims?: number[] | number, keepDims = false): Tensor {
    return super.sum(dims, keepDims);
  }
  override max(dims?: number[] | number, keepDims = false): Tensor {
    return super.max(dims, keepDims);
  }
  override backward(settings: { zeroGrad?: boolean } = {}): void {
    super.backward(settings);
  }
}

class Scaled extends Linear {
  override forward(input: Tensor): Tensor {
    return super.forward(input).mul(2);
  }
}

class Descent extends BaseOptimizer {
  lr = 0.1;
  step(): void {
    for (const param of this.paramGroups[0].params) if (param.grad) param.replace(param.sub(param.grad.mul(this.lr)));
  }
}

const layers: types.Callable[] = [new Scaled(2, 2), (x) => x.gelu("tanh")];
const model = { body: new nn.Sequential(layers), attention: new nn.MultiheadAttention(2, 1) };
const [output, weights] = model.attention.forward(w, w, new Logged(1));
const state: types.StateDict = nn.state.getStateDict(model);
const groups: types.AdamWParamGroup[] = [{ params: nn.state.getParameters(model), betas: [0.9, 0.99] }];
const optimisers: types.OptimizerWithLR[] = [
  new Optim.AdamW(groups),
  new Optim.SGD([w], { momentum: 0.9 }),
  new Descent([w]),
];
const scheduler: types.Scheduler = new LRScheduler.StepLR(optimisers[0], 10);

const ofMargay: m.Tensor = m.nn.functional.crossEntropy(w, output);
const backAgain: Tensor[] = [
  w.cumsum(0).max(0),
  w.kthvalue(1).values,
  w.T.max(0),
  w.add_(1),
  ...w.unbind(),
  ...w,
  w.add(ofMargay),
];

// @ts-expect-error `max` gives the values alone
w.max(0).indices.shape;
// @ts-expect-error margay's options are not catniff's
w.sum({ dim: 0 });
// @ts-expect-error an operand is missing
w.add();
// @ts-expect-error there is no such dtype
new Tensor(1, { dtype: "double" });
// @ts-expect-error margay's tensors have no `children`
ofMargay.children;

export { backAgain, buffer, first, nested, scheduler, shape, state, weights };
