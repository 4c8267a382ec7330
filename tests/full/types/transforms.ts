// Code with transforms and custom ops, which must compile without a cast, and mistakes, which must not. It is never run.
import * as m from "margay";
import { nn, type Tensor } from "margay";

const x = m.zeros([2, 3]);
const tensors = (...values: Tensor[]): Tensor[] => values;

const loss = ({ w }: { w: Tensor }, input: Tensor) => w.mul(input).sum();
const withAux = (input: Tensor): [Tensor, string] => [input.sum(), "note"];

tensors(m.grad(loss)({ w: x }, x).w, m.grad(loss, 1)({ w: x }, x), m.grad(loss, { argnums: [1, 0] })({ w: x }, x)[1].w);
const [slope, note] = m.grad(withAux, { hasAux: true })(x);
const [value, { w }] = m.valueAndGrad(loss)({ w: x }, x);
tensors(slope, value, w, m.vmap(m.grad(loss), [null, 0], { chunkSize: note.length })({ w: x }, x).w);
tensors(m.grad((input: Tensor) => [input.sum(), { input }], { hasAux: true })(x)[1].input);
// @ts-expect-error the function must give a tensor
m.grad((input: Tensor) => input.item());
// @ts-expect-error an argument is missing
m.grad(loss)({ w: x });
// @ts-expect-error there is no such choice
m.vmap(loss, 0, 0, { randomness: "any" });

const [output, pullback] = m.vjp(loss, { w: x }, x);
tensors(pullback(output)[0].w, ...m.jvp(loss, [{ w: x }, x], [{ w: x }, x]));
m.vjp(withAux, x, { hasAux: true })[2].toUpperCase();
m.jvp(withAux, [x], [x], { hasAux: true })[2].toUpperCase();
// @ts-expect-error a tangent is missing
m.jvp(loss, [{ w: x }, x], [{ w: x }]);
tensors(m.jacobian((input: Tensor) => ({ y: input }))(x).y, m.hessian(loss)({ w: x }, x).w.w);

const layer = new nn.Linear(3, 2);
tensors(m.functionalCall(layer, layer.stateDict(), x), m.functionalCall(layer, [{}], [x]));

m.defineOp<{ factor: number }>("scale", {
  forward: ([input], result, { options }) => result.set(input.map((item) => item * options.factor)),
  backward: (grad, _inputs, _output, { factor }) => grad.mul(factor),
  shape: ([shape]) => shape,
});
const product = m.customVjp(
  (a: Tensor, b: Tensor) => a.mul(b),
  (grad, [, b]) => [grad.mul(b), null],
);
tensors(m.customOp("scale", x, { factor: 2 }), m.customOp("scale", x), product(x, x));
m.useKernels(m.useKernels("mine", { exp: ([input], result) => result.set(input) }));

tensors(m.profile(() => x).result, (await m.profile(async () => x)).result);
