// The tests that jest and vitest both run, as a user would write them. The caller hands in the runner and the entry points.
const { mkdtempSync, writeFileSync } = require("node:fs");
const { join } = require("node:path");

const { modelFolder, modelUrl, scratch } = JSON.parse(process.env.SUITE);

module.exports = ({ test, expect }, entries, exercise) => {
  const { m, models } = entries;
  const folder = mkdtempSync(join(scratch, "files-"));

  test("every entry point runs", async () => {
    const outcome = await exercise(entries, modelFolder);
    writeFileSync(join(scratch, "outcome.json"), JSON.stringify(outcome));
  }, 120_000);

  test("a model downloads", async () => {
    const model = await models.languageModel(modelUrl, { cacheDir: folder });
    expect(model.tokenizer.decode(model.tokenizer.encode("the cat"), { skipSpecialTokens: true })).toContain("the cat");
  }, 120_000);

  test("the webgpu package loads", async () => {
    await m.init({ device: "webgpu" });
    try {
      expect([...(await m.tensor([1, 2]).mul(3).data())]).toEqual([3, 6]);
    } finally {
      await m.init({ device: "cpu" });
    }
  }, 120_000);

  test("files of each format are written and read", async () => {
    const weights = { größe: m.tensor([1, 2]) };
    for (const name of ["a.safetensors", "a.npz", "a.safetensors.index.json"]) {
      m.save(weights, join(folder, name));
      expect(m.load(join(folder, name)).größe.val()).toStrictEqual([1, 2]);
    }
    expect(m.deserialize(weights.größe.serialize()).val()).toStrictEqual([1, 2]);
    expect(Object.keys(await m.loadFrom(`${modelUrl}/model.safetensors`)).length).toBeGreaterThan(5);
  });
};
