// A character-level transformer learns a short text by heart, then recites it from its first words.
import { DataLoader, jit, LRScheduler, manualSeed, nn, noGrad, Optim, Tensor } from "margay";

const TEXT =
  "the margay sleeps in the canopy by day. at night it runs along the branches, and it climbs down a trunk head first. " +
  "its long tail keeps its balance, and its wide eyes find birds in the dark.";
const CONTEXT = 16;
const WIDTH = 32;
const EPOCHS = 40;

const alphabet = [...new Set(TEXT)].sort();
const encode = (text: string): Tensor => new Tensor(Int32Array.from(text, (letter) => alphabet.indexOf(letter)));

class LanguageModel extends nn.Module {
  letters = new nn.Embedding(alphabet.length, WIDTH);
  positions = new nn.Parameter(Tensor.randn([CONTEXT, WIDTH]));
  blocks = new nn.TransformerEncoder(
    new nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, { dropout: 0, batchFirst: true, normFirst: true }),
    2,
    new nn.LayerNorm(WIDTH),
  );
  head = new nn.Linear(WIDTH, alphabet.length);

  /** For `[batch, length]` letters, the logits of the letter after each. */
  forward(ids: Tensor): Tensor {
    const embedded = this.letters.forward(ids).add(this.positions.narrow(0, 0, ids.size(1)));
    return this.head.forward(this.blocks.forward(embedded, { isCausal: true }));
  }
}

manualSeed(1);
const model = new LanguageModel();
const optimizer = new Optim.AdamW(model.parameters(), { lr: 0.01 });
const schedule = new LRScheduler.CosineAnnealingLR(optimizer, EPOCHS);

// Every window of the text is a sample, and its target is the window one letter on.
const windows = encode(TEXT).unfold(0, CONTEXT + 1, 1);
const loader = new DataLoader([windows.narrow(1, 0, CONTEXT), windows.narrow(1, 1, CONTEXT)], {
  batchSize: 16,
  shuffle: true,
});

const step = jit((inputs: Tensor, targets: Tensor) => {
  const loss = nn.functional.crossEntropy(model.forward(inputs).flatten(0, 1), targets.flatten());
  optimizer.zeroGrad();
  loss.backward();
  optimizer.step();
  return loss;
});

for (let epoch = 1; epoch <= EPOCHS; epoch++) {
  let total = 0;
  for (const [inputs, targets] of loader) total += step(inputs, targets).item();
  schedule.step();
  if (epoch === 1 || epoch % 10 === 0) console.log(`epoch ${epoch}: loss ${(total / loader.length).toFixed(4)}`);
}

model.eval();
let recited = TEXT.slice(0, 10);
while (recited.length < TEXT.length) {
  const logits = noGrad(() => model.forward(encode(recited.slice(-CONTEXT)).unsqueeze(0)));
  recited += alphabet[logits.at(0, -1).argmax().item()];
}
console.log(recited);
