// Training runs that read nothing until they end, so that they also run on a GPU in Node.
import * as m from "margay";

/** The losses and the last gradients of a few steps of a model with each kind of layer. */
export function trainMixed({ dtype, enabled = true, wrap = (step) => step, checkpoints = false } = {}) {
  m.manualSeed(3);
  const layers = new m.nn.ModuleDict({
    conv: new m.nn.Conv1d(6, 6, 3, { padding: 1 }),
    norm: new m.nn.BatchNorm1d(6),
    encoder: new m.nn.TransformerEncoderLayer(8, 2, 16, { dropout: 0, batchFirst: true }),
    head: new m.nn.Linear(8, 3),
  });
  const [x, labels] = [m.randn([4, 6, 8]), m.tensor([0, 1, 2, 1], { dtype: "int64" })];
  const optimizer = new m.Optim.SGD(layers.parameters(), 0.05);
  const run = (name, input) => {
    const forward = (value) => layers.get(name).forward(value);
    return checkpoints ? m.autograd.checkpoint(forward, input) : forward(input);
  };
  const step = wrap(() => {
    optimizer.zeroGrad();
    const forward = () => run("head", run("encoder", run("norm", run("conv", x)).relu()).mean(1));
    const loss = m.autocast(() => m.nn.functional.crossEntropy(forward(), labels), { dtype, enabled });
    loss.backward();
    optimizer.step();
    return loss.detach();
  });
  return [m.stack([step(), step(), step(), step()]), ...[...layers.parameters()].map(({ grad }) => grad)];
}
