// Teaches a 4-bit language model a short text: `npm run example -- lora [--model SOURCE] [--save FILE]`.
// The quantised weights stay frozen. Gradients flow through them to small float matrices beside some of the layers.
import { parseArgs } from "node:util";
import { manualSeed, nn, Optim, save, type Tensor, tensor, tidy } from "margay";
import { languageModel } from "margay/models";
import { asTyped, reportErrors, sourceOf } from "./lib/models.js";

const PROMPT = "The lighthouse keeper's cat";
const TEXT = `${PROMPT} is called Marzipan. She has one green eye, sleeps in a brass bucket, and counts the ships at dawn.`;
const RANK = 4;
const MOST_STEPS = 40;

reportErrors();
const { values } = parseArgs({ options: { model: { type: "string" }, save: { type: "string" } } });
const language = await languageModel(sourceOf(values.model ?? "HuggingFaceTB/SmolLM2-135M-Instruct"), {
  quantize: "q4_0",
});

/** A change of low rank to a linear layer. It starts at zero, so training starts from the model as it is. */
class Adapter extends nn.Module {
  down: nn.Linear;
  up: nn.Linear;

  constructor([outputs, inputs]: readonly number[]) {
    super();
    this.down = new nn.Linear(inputs, RANK, false);
    this.up = new nn.Linear(RANK, outputs, false);
    nn.init.zeros_(this.up.weight);
  }

  forward(x: Tensor): Tensor {
    return this.up.forward(this.down.forward(x));
  }
}

manualSeed(1);
const adapters: Record<string, Adapter> = {};
for (const [name, layer] of language.model.namedModules()) {
  if (!/\.(v|down)Proj$/.test(name)) continue;
  const adapter = new Adapter(layer.parameters()[0].shape);
  layer.registerForwardHook((_, [input], output) => output.add(adapter.forward(input)));
  adapters[name] = adapter;
}
const trained = nn.state.getParameters(adapters);
const count = (tensors: Tensor[]) => tensors.reduce((sum, { numel }) => sum + numel, 0).toLocaleString("en");
console.log(`training ${count(trained)} parameters beside ${count(language.model.parameters())} frozen ones`);

const ids = language.tokenizer.encode(TEXT);
const targets = tensor(Int32Array.from(ids.slice(1)));

async function complete(): Promise<string> {
  const maxNewTokens = ids.length - language.tokenizer.encode(PROMPT).length;
  let text = PROMPT;
  for await (const piece of language.generate(PROMPT, { maxNewTokens })) text += piece;
  return text.replaceAll("\n", " ");
}

console.log(`before: ${await complete()}`);
const optimizer = new Optim.Adam(trained, { lr: 3e-3 });
for (let step = 1, last = Infinity; step <= MOST_STEPS && last > 0.05; step++) {
  using loss = tidy(() => nn.functional.crossEntropy(language.forward(ids.slice(0, -1)), targets));
  optimizer.zeroGrad();
  loss.backward();
  optimizer.step();
  last = Number((await loss.data())[0]);
  console.log(`step ${step}: loss ${last.toFixed(4)}`);
}
console.log(`after: ${await complete()}`);
if (values.save !== undefined) save(adapters, asTyped(values.save));
