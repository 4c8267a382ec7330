// Scaled training runs that read nothing until they end, so that they also run on a GPU in Node.
import * as m from "margay";

/** `scaled_run` in pytorch.py does the same. `wrap` may be `jit`, and `between` may replace the parts after a step. */
export async function scaledRun(kind, settings, { wrap = (step) => step, between = () => {} } = {}) {
  const start = () => {
    const weights = m.tensor([1, -2, 0.5], { requiresGrad: true });
    const optimizer = new m.Optim[kind]([weights], { lr: 0.1, ...settings });
    return { weights, optimizer, scaler: new m.amp.GradScaler({ initScale: 1024, growthInterval: 3 }) };
  };
  let parts = start();
  const advance = wrap((target, factors) => {
    const { weights, optimizer, scaler } = parts;
    optimizer.zeroGrad();
    scaler.scale(weights.sub(target).square().mul(factors).sum()).backward();
    scaler.step(optimizer);
    scaler.update();
    return scaler.scale(m.ones([]));
  });
  const scales = [];
  for (let step = 0; step < 12; step++) {
    const spoiler = { 0: Infinity, 1: Number.NaN, 6: -Infinity }[step] ?? 1;
    scales.push(advance(m.tensor(step / 4), m.tensor([1, spoiler, 3])));
    parts = (await between(parts, start)) ?? parts;
  }
  return { weights: [...(await parts.weights.data())], scales: [...(await m.stack(scales).data())] };
}

/** For `between`: goes on with new parts, from a checkpoint of the old ones. */
export const resumingThrough = (save) => async (parts, start) => {
  const [saved, fresh] = [m.load(await save(parts)), start()];
  m.noGrad(() => fresh.weights.copy_(saved.weights));
  fresh.optimizer.loadStateDict(saved.optimizer);
  fresh.scaler.loadStateDict(saved.scaler);
  return fresh;
};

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
  const [optimizer, scaler] = [new m.Optim.SGD(layers.parameters(), 0.05), new m.amp.GradScaler({ initScale: 256 })];
  const run = (name, input) => {
    const forward = (value) => layers.get(name).forward(value);
    return checkpoints ? m.autograd.checkpoint(forward, input) : forward(input);
  };
  const step = wrap(() => {
    optimizer.zeroGrad();
    const forward = () => run("head", run("encoder", run("norm", run("conv", x)).relu()).mean(1));
    const loss = m.autocast(() => m.nn.functional.crossEntropy(forward(), labels), { dtype, enabled });
    scaler.scale(loss).backward();
    scaler.step(optimizer);
    scaler.update();
    return loss.detach();
  });
  return [m.stack([step(), step(), step(), step()]), ...[...layers.parameters()].map(({ grad }) => grad)];
}
