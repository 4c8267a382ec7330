// Models that PyTorch exported, at other batch sizes and lengths than they were exported with. `exports.py` makes them.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import * as m from "margay";
import { loadOnnx } from "margay/onnx";
import { assertClose } from "../../support/assert.mjs";

const FOLDER = process.env.MARGAY_ONNX_EXPORTS ?? fileURLToPath(new URL("exports", import.meta.url));
const TOLERANCE = { rtol: 1e-4, atol: 2e-5 };

/** The fused ops that must have taken the place of what both exporters spell out. */
const FUSED = {
  mlp: ["layerNorm", "gelu"],
  convnext: ["layerNorm", "geluTanh"],
  bert: ["layerNorm", "gelu", "attention"],
  gpt2: ["layerNorm", "geluTanh", "attention"],
  llama: ["layerNorm", "silu", "attention"],
  t5: ["layerNorm", "attention"],
};

for (const file of readdirSync(FOLDER).filter((name) => name.endsWith(".onnx.gz"))) {
  const [name, exporter] = file.split(".");
  test(`${name} from the ${exporter} exporter matches PyTorch, also under jit, and trains`, async () => {
    const model = await loadOnnx(gunzipSync(readFileSync(`${FOLDER}/${file}`)));
    const answers = m.load(`${FOLDER}/${name}.safetensors`);
    const inputsOf = (at) => Object.fromEntries(model.inputs.map(({ name }) => [name, answers[`${at}.${name}`]]));
    const run = (at) => model.forward(inputsOf(at)).y;
    const jitted = m.jit(run);
    for (const [at, result] of [run(0), run(1), jitted(0), jitted(1), jitted(0)].entries()) {
      const expected = answers[`${at % 2}.y`];
      assert.deepEqual(result.shape, expected.shape);
      assertClose(result.toFlatArray(), expected.toFlatArray(), TOLERANCE);
    }
    const ran = m.profile(() => run(0)).ops.map(({ name }) => name);
    for (const op of FUSED[name] ?? []) assert.ok(ran.includes(op), `${op} is not among ${ran}`);
    assert.ok(!(name in FUSED && ran.some((op) => ["erf", "sqrt"].includes(op))), `${ran}`);

    // The gradient is the slope of the loss along it.
    const loss = () => run(1).sin().mean();
    model.requiresGrad_();
    loss().backward();
    const trained = model.parameters().filter(({ grad }) => grad !== undefined);
    const length = Math.hypot(...trained.map(({ grad }) => grad.norm().item()));
    const lossAfter = (step) =>
      m.noGrad(() => {
        for (const parameter of trained) parameter.add_(parameter.grad, step / length);
        return loss().item();
      });
    assertClose([(lossAfter(1e-3) - lossAfter(-2e-3)) / 2e-3], [length], { rtol: 0.05 });
  });
}
