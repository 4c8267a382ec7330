// The tests that jest and vitest both run, as a user would write them. The caller hands in the runner and the entry points.
const { mkdtempSync, openAsBlob, writeFileSync } = require("node:fs");
const { join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { transferableAbortController } = require("node:util");

const { modelFolder, modelUrl, scratch } = JSON.parse(process.env.SUITE);

module.exports = ({ test, expect }, entries, exercise) => {
  const { m, models, catniff } = entries;
  const folder = mkdtempSync(join(scratch, "files-"));

  test("every entry point runs", async () => {
    const outcome = await exercise(entries, modelFolder);
    writeFileSync(join(scratch, "outcome.json"), JSON.stringify(outcome));
  }, 120_000);

  test("equal tensors are equal, however they were made", () => {
    const leaf = m.tensor([1, 2], { requiresGrad: true });
    const blocks = m.quantize(m.arange(32, { dtype: "float32" }), "q8_0");
    for (const [a, b] of [
      [m.tensor(3), leaf.sum()],
      [
        m.tensor([
          [0, 2],
          [1, 3],
        ]),
        m.arange(4, { dtype: "float32" }).view(2, 2).t(),
      ],
      [m.tensor([Number.NaN, 0]), m.tensor([Number.NaN, -0])],
      [m.zeros([0, 2]), m.ones([0, 2])],
      [m.complex(leaf, leaf), m.complex(leaf, leaf)],
      [blocks, blocks.clone()],
      [new catniff.Tensor([1, 2]), new catniff.Tensor([1, 2])],
    ]) {
      expect(a).toEqual(b);
      expect({ list: [a] }).toStrictEqual({ list: [b] });
      expect([1, a]).toContainEqual(b);
    }
    expect(leaf).toMatchObject({ dtype: "float32", shape: [2] });
    expect({ leaf }).toEqual({ leaf: expect.any(m.Tensor) });
  });

  test("tensors differ by value, shape and dtype, and from what is no tensor", () => {
    for (const [a, b] of [
      [m.tensor(1), m.tensor(2)],
      [m.tensor([1, 2]), m.tensor([1, 3])],
      [m.tensor(1), m.tensor([1])],
      [m.zeros([0, 2]), m.zeros([0, 3])],
      [m.ones([2]), m.ones([2], { dtype: "float64" })],
      [m.tensor([2n ** 60n]), m.tensor([2n ** 60n + 1n])],
      [m.complex(m.ones([1]), m.ones([1])), m.complex(m.ones([1]), m.zeros([1]))],
      [m.tensor([1, 2]), [1, 2]],
      [m.tensor(1), 1],
      [m.tensor(1), {}],
    ]) {
      expect(a).not.toEqual(b);
      expect(b).not.toEqual(a);
    }
  });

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
