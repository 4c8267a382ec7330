import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import * as m from "margay";
import { pathOf } from "../../quick/media/support.mjs";
import { assertClose } from "../../support/assert.mjs";
import { node, onnxModel } from "../../support/onnx-writer.mjs";
import { hubFile } from "../models/files.mjs";
import {
  assertRefused,
  assertShownAsText,
  drop,
  MARKUP,
  NAMES,
  openTab,
  press,
  useModel,
  waitForText,
} from "./support.mjs";

const weight = m.tensor([
  [1, -2],
  [3, 4],
  [0.5, 6],
]);
const linear = (w) =>
  onnxModel({
    nodes: [`${MARKUP} = MatMul(x, w)`, "twice = Add(ids, ids)"],
    inputs: [
      ["x", "float32", [MARKUP, 3]],
      ["ids", "int64", ["batch"]],
    ],
    outputs: [MARKUP, "twice"],
    initializers: { w },
  });

export default async function (t, page, device) {
  await openTab(page, "ONNX");
  const done = () => waitForText(page, "#onnx-status", new RegExp(`^Ran in .* on ${NAMES[device]}`));
  const size = page.locator("#onnx-sizes input").first();

  async function assertOutputs(rows) {
    await done();
    const [floats, integers] = await page.locator("#onnx-outputs .elements").allTextContents();
    m.manualSeed(0);
    assertClose(floats.split(", ").map(Number), m.rand([rows, 3]).matmul(weight).toFlatArray(), { atol: 1e-3 });
    assert.equal(integers, "2");
  }

  await t.test("a dropped model runs at the sizes that are typed, and markup in its names stays text", async () => {
    await drop(page, "h1", [`${MARKUP}.onnx`, linear(weight)]);
    await assertOutputs(1);
    await size.fill("3");
    await size.press("Enter");
    await assertOutputs(3);
    for (const part of ["name", "inputs", "sizes", "outputs"]) await assertShownAsText(page, `#onnx-${part}`);
  });

  if (device !== "cpu") return;
  const split = ["split.onnx", linear({ dtype: "float32", shape: [3, 2], external: { location: "split.data" } })];

  await t.test("what is no model, too large or not supported is refused, and the last one still runs", async () => {
    const png = readFileSync(pathOf("rgb.png"));
    const unknown = onnxModel({ nodes: [node("y = Frobnicate(x)")], inputs: [["x", "float32", [1]]], outputs: ["y"] });
    await assertRefused(page, "onnx", [
      [[`${MARKUP}.png`, png], /^<b id.*png is not an ONNX model/],
      [["picture.onnx", png], /^picture.onnx cannot be loaded: it is truncated, corrupt or not ONNX\.$/],
      [["empty.onnx", ""], /^empty.onnx cannot be loaded/],
      [["unknown.onnx", unknown], /^unknown.onnx cannot be loaded: .*Frobnicate/],
      [split, /^split.onnx cannot be loaded: .*split.data/],
      [["huge.onnx", 2100], /^huge.onnx is too large: it has 2.1 GB, and the limit is 2 GB\.$/],
    ]);
    await size.fill("1000000000");
    await press(page, "Run");
    await waitForText(page, "#onnx-status", /^The inputs are too large/);
    await size.fill("2");
    await press(page, "Run");
    await assertOutputs(2);
  });

  await t.test("external data is taken from the files beside a model", async () => {
    await drop(page, "h1", ["split.data", weight.toBytes()], split);
    await waitForText(page, "#onnx-name", /^split.onnx$/);
    await assertOutputs(1);
  });

  await t.test("Stop ends a model that loops without end, and the sample runs after it", async () => {
    const body = {
      nodes: ["on = Identity(go)", "next = Neg(now)"],
      inputs: [
        ["at", "int64", []],
        ["go", "bool", []],
        ["now", "float32", [1]],
      ],
      outputs: ["on", "next"],
    };
    const inputs = [
      ["x", "float32", [1]],
      ["start", "bool", []],
    ];
    const endless = onnxModel({ nodes: [node("y = Loop(, start, x)", { body })], inputs, outputs: ["y"] });
    await drop(page, "h1", ["endless.onnx", endless]);
    await waitForText(page, "#onnx-status", /^Running/);
    await press(page, "Stop");
    await waitForText(page, "#onnx-status", /^Stopped/);

    const file = "model_quantized.onnx";
    await useModel(t, page, "onnx", dirname(await hubFile("Xenova/all-MiniLM-L6-v2", `onnx/${file}`)), file);
    await press(page, "Try a sample");
    await done();
    assert.match(await page.textContent("#onnx-outputs"), /^last_hidden_state float32\[1, 16, 384\]/);
  });

  await t.test("a file that is dropped on the editor leaves the script alone", async () => {
    await openTab(page, "Playground");
    const script = await page.textContent(".cm-content");
    await drop(page, ".cm-content", ["notes.txt", "words"]);
    await waitForText(page, "#device-problem", /^This panel takes no files/);
    await press(page, "Dismiss");
    assert.equal(await page.textContent(".cm-content"), script);
  });
}
