// Optimisers, layers, normalised weights, packed sequences and loaders against the CPU.
import * as m from "margay";
import "margay/linalg";
import { recorded } from "../../quick/training/reference.mjs";
import * as scenarios from "../../quick/training/scenarios.mjs";
import { agree, each, ok, same } from "./support.mjs";

const LAYERS = /^(Bilinear|EmbeddingBag|GaussianNLLLoss|LocalResponseNorm|MaxUnpool)/;

function agreeOn(examples) {
  return each(examples, async (example) => {
    const { section, results: _, ...settings } = example;
    const run = () => scenarios[section](example, "float32").map((tensor) => tensor.detach());
    // Muon rounds to bfloat16, which can turn a difference in the last bit into a larger one.
    const tolerances = { rtol: 1e-4, atol: example.name === "Muon" ? 5e-3 : 2e-5 };
    await agree(JSON.stringify(settings), [], run, tolerances);
    await agree(`jit ${JSON.stringify(settings)}`, [], () => m.jit(run)(), tolerances);
  });
}

export default {
  optimisers: () => agreeOn(recorded("optimizers")),
  layers: () => agreeOn(recorded("layers").filter(({ layer }) => LAYERS.test(layer))),
  "averaged and normalised weights": () => agreeOn(["averaged", "normed"].flatMap(recorded)),
  "packed sequences and backward hooks": () => agreeOn(["packed", "hooked"].flatMap(recorded)),

  async "L-BFGS finds a minimum"() {
    const before = m.info().gpu.cpuFallbacks;
    const run = scenarios.valley({ scale: 10, options: { lineSearchFn: "strong_wolfe", historySize: 8 } }, "float32");
    for (let at = 0; at < 4; at++) await run.optimizer.stepAsync(run.closure);
    ok(run.a.device === "webgpu" && (await run.a.sub(1).abs().max().data())[0] < 1e-2, "it is not at the minimum");
    same(m.info().gpu.cpuFallbacks, before);
  },

  "loaders, initialisers and models without weights": () =>
    agree(
      "the rest",
      [],
      () => {
        const [part] = m.randomSplit(new m.TensorDataset(m.arange(12).float().view(6, 2)), [4, 2]);
        const sampler = new m.WeightedRandomSampler([1, 2, 3, 4], 4);
        const batches = [{ shuffle: true }, { sampler }].flatMap((options) =>
          [...new m.DataLoader(part, { batchSize: 2, ...options })].flat(),
        );
        const layer = m.nn.utils.withoutWeights(() => new m.nn.Linear(2, 3));
        m.nn.init.orthogonal_(layer.weight);
        layer.loadStateDict({ bias: m.ones([3]) }, false, true);
        return batches.map((batch) => layer.forward(batch).detach());
      },
      { atol: 1e-5 },
    ),
};
