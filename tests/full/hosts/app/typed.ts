// Compiled under each module resolution, and never run.
import { init, linalg, nn, SGD, type Tensor, tensor } from "margay";
import { Tensor as Catniff } from "margay/catniff";
import { Tensor as Core } from "margay/core";
import { world } from "margay/distributed";
import "margay/linalg";
import { languageModel } from "margay/models";

const model = new nn.Linear(2, 1);
const x: Tensor = world().allReduce(model.forward(linalg.inv(tensor([[1, 2]]).add(new Catniff([1, 2])))));
x.sum().backward();
new SGD(model.parameters(), { lr: 0.1 }).step();

export const sizes: number[] = [x.max(0).indices.item(), ...new Core(new Float32Array(4), [2, 2]).exp().shape];
export const length: Promise<number> = init().then(async () => (await languageModel("folder")).contextLength);

// @ts-expect-error: there is no such dtype.
x.cast("float31");
// @ts-expect-error: there is no such reduction.
world().allReduce(x, "median");
// @ts-expect-error: there is no such option.
languageModel("folder", { quantise: "q4_0" });
// @ts-expect-error: there is no such method.
new Core(new Float32Array(4)).backward();
