import assert from "node:assert/strict";
import { assertShownAsText, MARKUP, NAMES, openTab, press, waitForText } from "./support.mjs";

const ENDED = /^(Finished|Failed)/;

/** Types a script in and starts it by keyboard. */
async function start(page, source) {
  await page.getByRole("textbox", { name: "Script" }).fill(source);
  await page.keyboard.press("ControlOrMeta+Enter");
}

async function outcome(page) {
  await waitForText(page, "#playground-status", ENDED);
  return (await page.locator("#output pre").allTextContents()).join("\n");
}

const run = (page, source) => start(page, source).then(() => outcome(page));

/** What each example prints, and how many pictures it draws. */
const EXAMPLES = {
  Tensors: [/tensor\(\[\[ 5\., 14\.\],\s+\[14\., 50\.\]\]/, 1],
  Autograd: [/dy\/dx = tensor\(\[2\.5000, 4\.0000, 8\.0000\].*\ndy\/dw = tensor\(\[1\., 0\., 3\.\]/, 1],
  "Fit a line": [/^tensor\(\[\[3\.0*\]\].* tensor\(\[2\.0*\]/, 0],
  "Train a classifier": [/accuracy (1|0\.9)/, 2],
  Attention: [/rows sum to tensor\(\[1\.0*, 1\.0*, 1\.0*, 1\.0*\]/, 2],
  // The set's area is 1.5, of a window of 6.8, and 48 rounds overestimate it.
  "Mandelbrot, compiled": [/inside: 3[4-6]\d\d\d points/, 1],
  "A catniff script": [/f\(10\) = tensor\(\[21\.\]/, 0],
  "A mistake": [/^ShapeError: matmul.*\[32, 784\].*\[128, 784\].*\nLine 7: const hidden/s, 0],
};

export default async function (t, page, device) {
  await openTab(page, "Playground");
  await outcome(page);

  await t.test("every example prints its answers and draws its pictures", async () => {
    assert.equal(await page.locator("#example > option").count(), Object.keys(EXAMPLES).length + 1);
    for (const [label, [pattern, pictures]] of Object.entries(EXAMPLES)) {
      await page.getByLabel("Example").selectOption({ label });
      assert.match(await outcome(page), pattern);
      assert.equal(await page.locator("#output figure").count(), pictures, label);
      assert.match(await page.textContent("#playground-status"), new RegExp(`on ${NAMES[device]}`));
    }
    assert.match(await page.textContent(".cm-lintRange-error"), /const/);
  });

  await t.test(
    "a heat map shows its elements, and markup stays text in output, titles, graphs and errors",
    async () => {
      const text = await run(
        page,
        `import { tensor } from "margay";
        import { graph, heatmap } from "playground";
        const name: string = ${JSON.stringify(MARKUP)};
        const x = tensor([[0, 1, NaN]], { requiresGrad: true, name });
        console.log(name, x.device);
        heatmap(x, name);
        graph(x.exp().sum());
        throw new Error(name);`,
      );
      assert.ok(text.startsWith(`${MARKUP} ${device}\n`), text);
      for (const selector of ["#output > :first-child", "#output figcaption", "#output .error"])
        await assertShownAsText(page, selector);
      const read = (canvas) => [...canvas.getContext("2d").getImageData(0, 0, 3, 1).data];
      assert.deepEqual(
        await page.locator(".heatmap").evaluate(read),
        [22, 14, 48, 255, 252, 240, 170, 255, 0, 0, 0, 0],
      );
      assert.match((await page.locator(".graph text").allTextContents()).join(), /<b id="parsed">.*exp.*sum/is);
      assert.match(await page.getAttribute(".graph", "aria-label"), /parsed.*exp.*sum/is);
    },
  );

  await t.test("Stop ends an endless loop, however much it prints, and the next script runs", async () => {
    await page.getByLabel("Example").selectOption({ label: "An endless loop" });
    await waitForText(page, "#output", /round 0/);
    await press(page, "Stop");
    await waitForText(page, "#playground-status", /^Stopped/);

    await start(page, "for (let at = 0; ; at++) console.log(at);");
    await waitForText(page, "#output", /too much output/);
    assert.equal(await page.locator("#output > *").count(), 1001);
    await press(page, "Stop");
    await waitForText(page, "#playground-status", /^Stopped/);
    assert.equal(await run(page, 'setTimeout(() => console.log({ late: [1n, "a"] }), 50);'), '{ late: [1n, "a"] }');
  });

  if (device !== "cpu") return;

  await t.test("mistakes are named, with their lines", async () => {
    const mistakes = [
      ["const a = 1;\nconst b = ;", /^SyntaxError.*\nLine 2: const b = ;$/],
      ["const a = 1;\n\nconst a = 2;", /^SyntaxError.*already been declared.*\nLine 3/],
      ["function f() {\n  await 1;\n}", /^SyntaxError.*\nLine 2/],
      ["let a: number;\n# a comment", /^SyntaxError.*\nLine 2/],
      ["\nconsole.log(“a”);", /^SyntaxError.*\nLine 2/],
      ["\n\n/(/.test('');", /^SyntaxError.*\nLine 3/],
      ['import { tensr } from "margay";\n\ntensr(1);', /"margay" has no export "tensr"\nLine 3/],
      ['import fs from "node:fs";\nfs.x;', /no module "node:fs".*margay\/catniff/],
      ['import { heatmap } from "playground";\nheatmap([1]);', /^ValueError: heatmap: expected a tensor\nLine 2/],
      ["\nsetTimeout(() => null.x);", /^TypeError.*\nLine 2/],
      ['Promise.reject("no");', /^no$/],
    ];
    for (const [source, pattern] of mistakes) assert.match(await run(page, source), pattern);
  });

  await t.test("a plot's ticks differ, one value shows as a dot, and a deep graph is drawn at full size", async () => {
    await run(
      page,
      `import * as m from "margay";
      import { graph, plot } from "playground";
      for (const values of [[1000, 1001, 1002], [5], [1e-9, 3e-9], [NaN]]) plot(values);
      const layers = [0, 1, 2, 3].flatMap(() => [new m.nn.Linear(8, 8), new m.nn.ReLU()]);
      graph(new m.nn.Sequential(...layers).forward(m.ones([2, 8])).sum());`,
    );
    const ticks = await page
      .locator("#output .y")
      .evaluateAll((axes) => axes.map((axis) => [...axis.children].map((tick) => tick.textContent)));
    assert.deepEqual(ticks[0], ["1,002", "1,001.5", "1,001", "1,000.5", "1,000"]);
    for (const labels of ticks) assert.ok(labels.length > 1 && new Set(labels).size === labels.length, String(labels));
    assert.equal(await page.locator("#output .dots").nth(1).getAttribute("d"), "M0.5000,0.5000h0");
    const boxes = await page
      .locator(".graph text")
      .evaluateAll((texts) => texts.map((text) => text.getBoundingClientRect().height));
    assert.ok(boxes.length > 40 && Math.min(...boxes) >= 12);
  });

  await t.test("Stop ends an endless loop of large heat maps", async () => {
    await start(
      page,
      'import { rand } from "margay";\nimport { heatmap } from "playground";\nfor (;;) heatmap(rand([1024, 1024]));',
    );
    await page.locator(".heatmap").nth(1).waitFor();
    await press(page, "Stop");
    await waitForText(page, "#playground-status", /^Stopped/);
    // A page that was busy drawing would have got through all 40 before it saw the click.
    assert.ok((await page.locator(".heatmap").count()) < 40);
  });

  await t.test("an edited script outlasts a change of example and a reload, until it is restored", async () => {
    const [editor, menu] = [page.getByRole("textbox", { name: "Script" }), page.getByLabel("Example", { exact: true })];
    await menu.selectOption({ label: "Tensors" });
    await editor.fill("console.log(42);");
    await menu.selectOption({ label: "Autograd" });
    assert.match(await outcome(page), /dy\/dx/);
    await menu.selectOption({ label: "Tensors" });
    await page.reload();
    await waitForText(page, "#playground-status", /^This is your edited script/);
    assert.deepEqual([await menu.inputValue(), await editor.textContent()], ["tensors", "console.log(42);"]);
    await press(page, "Restore");
    assert.match(await editor.textContent(), /^import/);
    await editor.press("ControlOrMeta+z");
    assert.equal(await editor.textContent(), "console.log(42);");
  });

  await t.test("a script can import margay/linalg, and the editor completes margay's names", async () => {
    const source = 'import * as m from "margay";\nimport "margay/linalg";\nconsole.log(m.linalg.det(m.eye(2).mul(3)));';
    assert.equal(await run(page, source), "tensor(9.)");
    await page.keyboard.type("nn.Sequ");
    await page.getByRole("option", { name: "Sequential" }).waitFor();
    await page.keyboard.press("Escape");
  });
}
