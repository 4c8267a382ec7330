// The tests that jest and vitest both run, as a user would write them. The caller hands in the runner and the entry points.
const { mkdtempSync, openAsBlob, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { transferableAbortController } = require("node:util");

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

  test("URLs, Blobs and signals serve, whether they are Node's or the environment's", async () => {
    const [weights, path] = [{ w: m.tensor([1, 2]) }, join(folder, "b.safetensors")];
    for (const url of [pathToFileURL(path), new URL(pathToFileURL(path).href)]) {
      m.save(weights, url);
      expect(m.load(url).w.val()).toEqual([1, 2]);
    }
    for (const blob of [await openAsBlob(path), new Blob([m.save(weights)])])
      expect((await m.loadFrom(blob)).w.val()).toEqual([1, 2]);
    for (const { signal } of [transferableAbortController(), new AbortController()]) {
      // The jsdom of jest 29 has only a part of a signal.
      if (signal.throwIfAborted === undefined) continue;
      expect(await m.loadFrom(new URL(`${modelUrl}/model.safetensors`), { signal })).not.toEqual({});
      expect(await models.languageModel(pathToFileURL(modelFolder), { signal })).toHaveProperty("tokenizer");
    }
  });

  test("the system's errors become margay's", async () => {
    const missing = join(folder, "no", "such.safetensors");
    expect(() => m.load(missing)).toThrow(m.FileError);
    expect(() => m.save({ w: m.ones([1]) }, missing)).toThrow(m.FileError);
    const cacheDir = join(modelFolder, "config.json");
    await expect(models.languageModel(modelUrl, { cacheDir })).rejects.toThrow(m.FileError);
  });
};
