// What every host runs. It imports nothing, so that `require` and `import` can both hand it the entry points.

/** The one in `tests/quick/models/answers.json`. */
const PROMPT = "the cat sat in 12 hats, señor 🐈";

const messageOf = (error) => `${error.name}: ${error.message}`;

/** Asks for two threads, and waits until the second has joined or been given up. */
async function settleThreads(m) {
  m.setNumThreads(2);
  while (/workers are up/.test(m.info().reasons.threads)) await new Promise((resolve) => setTimeout(resolve, 20));
}

/** One step of SGD on a line through (1, 3) and (2, 5), from zero. */
function train(m, lossOf) {
  const model = new m.nn.Linear(1, 1);
  model.loadStateDict({ weight: m.zeros([1, 1]), bias: m.zeros([1]) });
  const optimizer = new m.SGD(model.parameters(), { lr: 0.125 });
  const loss = () => lossOf(model.forward(m.tensor([[1], [2]])), m.tensor([[3], [5]]));
  const before = loss();
  before.backward();
  optimizer.step();
  return [before, model.weight, model.bias, loss()].map((tensor) => tensor.item());
}

async function runModel({ languageModel }, place) {
  const model = await languageModel(place);
  const steps = model.generate(PROMPT, { maxNewTokens: 3, topK: 1 });
  let step = await steps.next();
  while (!step.done) step = await steps.next();
  return {
    greedy: step.value.ids,
    chat: await model.tokenizer.applyChatTemplate([{ role: "user", content: "hi" }]),
  };
}

export async function exercise({ m, core, catniff, models, distributed }, modelPlace) {
  await settleThreads(m);
  const a = m.arange(1, 5, { dtype: "float32" }).view(2, 2);
  const large = m.ones([256, 256]);
  const error = (output, target) => output.sub(target).square().mean();
  return {
    matmul: a.matmul(a).flatten().val(),
    largeMatmul: large.matmul(large).sum().item(),
    step: train(m, error),
    compiledStep: train(m, m.jit(error)),
    saved: m.load(m.save({ a })).a.flatten().val(),
    core: [...new core.Tensor(Float32Array.of(1, 2)).mul(2).data()],
    catniff: new catniff.Tensor([1, 2]).add(m.tensor([1, 2])).val(),
    linalg: Math.round(m.linalg.det(a).item()),
    distributed: distributed.world().allReduce(a).flatten().val(),
    model: await runModel(models, modelPlace).catch(messageOf),
    threads: m.info().threads,
    threadsReason: m.info().reasons.threads,
  };
}
