// Typical code, which must compile without a cast, and mistakes, which must not. It is never run.
import * as m from "margay";
import { nn, Tensor } from "margay";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** `is<T>()(value)` compiles only if the value's type is exactly `T`, so `any` fails too. */
declare function is<T>(): <U>(value: U, ...mismatch: Same<T, U> extends true ? [] : [never]) => void;
const tensor = is<Tensor>();

const x = m.randn(2, 3, { requiresGrad: true, dtype: "float64" });
const w = Tensor.randn([3, 4], { requiresGrad: true });

// Making tensors.
tensor(
  new Tensor(
    [
      [1, 2],
      [3, 4],
    ],
    { dtype: "int32" },
  ),
);
tensor(m.tensor([new Float32Array(2), new Float32Array(2)]));
tensor(m.zeros(x.shape, { dtype: x.dtype, device: x.device }));
tensor(m.arange(5, { dtype: "float32" }));
tensor(m.full([2], 1, "bool"));
tensor(Tensor.randperm(4));
tensor(Tensor.randint([2], 0, 5));
tensor(m.randint(0, 5, [2]));
tensor(x.newZeros(2, 2));
tensor(m.frombuffer(new ArrayBuffer(8), { dtype: "int32", count: 1 }));
tensor(m.deserialize(x.serialize(), { name: "copy" }));

// Positions, keywords and lists.
tensor(x.add(1).mul([1, 2, 3]).add(x, { alpha: 2 }).matmul(w));
tensor(m.sum(x, [0, 1], true));
tensor(x.sum({ dim: -1, keepdim: true }));
tensor(x.mean(1, { keepdim: true }));
tensor(x.var(0));
tensor(x.std({ correction: 0 }));
tensor(
  x
    .view(3, -1)
    .reshape([6])
    .expand(2, ...x.shape),
);
tensor(x.permute(1, 0).clamp({ min: 0 }).clamp(null, 1));
tensor(m.cat([x, x], 1).cat([x, x]).stack([x]));
tensor(m.einsum("ij,jk", x, w));
tensor(m.where(x.gt(0), x, 0));
tensor(x.to("cpu").to("float16").to(w).float());
tensor(x.at(0, "1:", "...", null, [0, 1], x.gt(0)).set([0, "1:"], 2).set(x.gt(0), [1]));
tensor(nn.functional.crossEntropy(x, [0, 2], { labelSmoothing: 0.1 }));
tensor(nn.functional.conv2d(x, w, null, { padding: "same", dilation: [1, 2] }));
tensor(m.tidy(() => m.noGrad(() => x.relu())));

// Results that depend on the arguments.
tensor(x.max());
tensor(x.max(w));
is<m.ValuesAndIndices>()(x.max(1));
is<m.ValuesAndIndices>()(m.min(x, { dim: 1, keepdim: true }));
tensor(x.median(0).indices);
tensor(x.topk(2, { largest: false })[0]);
tensor(x.nonzero());
is<Tensor[]>()(x.nonzero({ asTuple: true }));
is<Tensor[]>()(x.chunk(2));
is<Tensor[]>()([...x]);
is<Tensor[]>()(m.autograd.grad(x.sum(), x, { createGraph: true }));
is<number>()(x.size(0));
is<number[]>()(x.size());
is<boolean>()(x.allclose(x, { atol: 1e-3 }));
is<m.NamedTensor[]>()(m.memory({ tensors: true }).tensors);

// Reading and writing values.
is<number>()(x.item() + x.get(0, 1) + x.value[0] + x.val<number[][]>()[0][1] + x.reduce((sum, value) => sum + value));
export const rows: number[][] = x.val();
if (w.grad) for (let at = 0; at < w.numel; at++) w.value[at] -= 0.1 * w.grad.value[at];
w.value.set([1, 2]);
w.value.fill(0);
is<number>()(w.value.map((value) => value * 2)[0] + w.value.reduce((sum, value) => sum + value, 0));
is<number[]>()([...w.value, ...Array.from(await x.data())]);
is<number>()(Math.max(...(await x.data())));
export const floats: Float32Array = await w.data<Float32Array>();
// @ts-expect-error: the dtype is not known, so the array's class has to be tested or stated.
export const unchecked: Float32Array = await m.arange(2).data();
// @ts-expect-error: the GPU is "webgpu".
w.to("cuda");
tensor(w.to(w.device).to("float64").to(x).to({ device: "cpu" }).to("webgpu", "float32"));
tensor(m.quantile(w, [0.25, 0.75]));
tensor(m.rand(2, 3, { generator: new m.Generator().manualSeed(1) }));
tensor(m.atleast2d(w).histogram(4).binEdges);
is<bigint>()((await x.argmax().data<BigInt64Array>())[0]);
tensor(m.tensor(await x.data(), { shape: x.shape }));
is<string>()(x.reduce((text, value) => `${text} ${value}`, ""));
{
  using scratch = x.map((value, at) => value * at);
  scratch.grad = undefined;
}

// Training.
class Net extends nn.Module {
  readonly layers = new nn.Sequential(new nn.Conv2d(1, 4, 3, { padding: 1 }), new nn.ReLU(), new nn.Dropout(0.1));
  readonly head = new nn.Linear(4, 2, { bias: false });

  forward(input: Tensor): Tensor {
    return this.layers.forward(input).sequential([(hidden) => hidden.mean([2, 3]), this.head]);
  }
}
const net = new Net();
const optimizer = new m.Optim.AdamW(net.parameters(), { lr: 1e-3 });
new m.LRScheduler.StepLR(optimizer, 10, { gamma: 0.5 }).step();
net.loadStateDict(net.eval().stateDict());
tensor(new nn.CrossEntropyLoss().forward(net.forward(x), x.argmax(1)));

// @ts-expect-error: no such option.
x.sum({ dims: 1 });
// @ts-expect-error: no such dtype.
m.zeros([2], { dtype: "float" });
// @ts-expect-error: an operand is missing.
x.add();
// @ts-expect-error: a shape cannot be changed.
x.shape[0] = 1;
// @ts-expect-error: the elements are not strings.
x.val<string[]>();
// @ts-expect-error: both results of max are not one operand.
x.sub(x.max(1, true));
// @ts-expect-error: nor is a list of tensors.
m.mul(x, [x, x]);
// @ts-expect-error: nor are they one index.
x.gather(1, x.topk(1));
x.borrow((elements) => elements[0]).toFixed();
