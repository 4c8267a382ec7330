// Every op's record with its inputs split along each dim that divides, against ordinary inputs.
import * as m from "margay";
import { Mesh, world } from "margay/distributed";
import { assertClose } from "../assert.mjs";
import { inputsOf, records, weightsLike } from "../op-records.mjs";
import { passed, ranks } from "./shared.mjs";

const mesh = new Mesh(ranks, ["x"]);

function resultsAndGrads({ call }, inputs) {
  m.manualSeed(0);
  const leaves = inputs.map((input) => input.requiresGrad_());
  const results = [call(...leaves)].flat().filter((result) => result.requiresGrad);
  const grads = m.autograd.grad(results, leaves, { gradOutputs: results.map(weightsLike), allowUnused: true });
  return [...results, ...grads.map((grad, at) => grad ?? m.zerosLike(leaves[at]))];
}

const divisibleDims = ({ shape }) => [...shape.keys()].filter((dim) => shape[dim] % world().size === 0);

for (const [name, samples] of records) {
  for (const sample of samples) {
    m.tidy(() => {
      const expected = resultsAndGrads(sample, inputsOf(sample));
      const turns = Math.max(0, ...sample.inputs.map((input) => divisibleDims(input).length));
      for (let turn = 0; turn < turns; turn++) {
        const inputs = inputsOf(sample).map((input) => {
          const dims = divisibleDims(input);
          const spec = input.shape.map((_, dim) => (dim === dims[turn % dims.length] ? "x" : null));
          return input.shard(mesh, spec);
        });
        for (const [at, value] of resultsAndGrads(sample, inputs).entries())
          assertClose(value, expected[at], { rtol: 1e-8, atol: 1e-8, label: `${name}, turn ${turn}, result ${at}` });
      }
    });
  }
}
passed();
