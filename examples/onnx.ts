// Fine-tunes an imported model: the ONNX export of a sentence encoder learns to tell praise from complaint.
// `npm run example -- onnx [SOURCE [TOKENIZER]]`
import * as m from "margay";
import { tokenizer as loadTokenizer } from "margay/models";
import { loadOnnx } from "margay/onnx";

const [source = "Xenova/all-MiniLM-L6-v2/onnx/model.onnx", folder = "Xenova/all-MiniLM-L6-v2"] = process.argv.slice(2);
const [encoder, tokenizer] = [await loadOnnx(source), await loadTokenizer(folder)];

// Written for this example, and model-labelled.
const PRAISE = ["The soup was wonderful.", "A superb film.", "It works perfectly.", "The staff were so kind."];
const COMPLAINT = ["The soup was dreadful.", "A tedious film.", "It broke at once.", "The staff were so rude."];

m.manualSeed(1);
const head = new m.nn.Linear(384, 2);

function logitsOf(texts: string[]): m.Tensor {
  const rows = texts.map((text) => tokenizer.encode(text));
  const length = Math.max(...rows.map((row) => row.length));
  const ids = m.tensor(
    rows.map((row) => Array.from({ length }, (_, at) => row[at] ?? 0)),
    { dtype: "int64" },
  );
  const mask = ids.ne(0).long();
  const outputs = encoder.forward({ input_ids: ids, attention_mask: mask, token_type_ids: m.zerosLike(ids) });
  return head.forward(m.meanPooling(outputs.last_hidden_state, mask));
}

// The parameters have the file's names, and come frozen. All but the tables of embeddings are trained here.
const tuned = encoder
  .namedParameters()
  .flatMap(([name, parameter]) => (name.startsWith("embeddings.") ? [] : parameter));
for (const parameter of tuned) parameter.requiresGrad = true;
const optimizer = new m.Optim.AdamW([
  { params: tuned, lr: 5e-5 },
  { params: head.parameters(), lr: 5e-3 },
]);

const labels = m.tensor([...PRAISE.map(() => 0), ...COMPLAINT.map(() => 1)], { dtype: "int64" });
for (let step = 0; step <= 10; step++) {
  const loss = m.nn.functional.crossEntropy(logitsOf([...PRAISE, ...COMPLAINT]), labels);
  optimizer.zeroGrad();
  loss.backward();
  optimizer.step();
  if (step % 2 === 0) console.log(`step ${step}: loss ${loss.item().toFixed(4)}`);
}

for (const text of ["What a lovely hotel.", "What an awful hotel."]) {
  const label = m.noGrad(() => logitsOf([text]).argmax().item());
  console.log(`${text} ${["praise", "complaint"][label]}`);
}
