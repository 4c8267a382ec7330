// `margay/media` and the tiny encoders in Chromium, which has its own image decoders, and on WebGPU.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { resize, toImage } from "margay/media";
import * as models from "margay/models";
import { answers, answersLike, pathOf } from "../../../quick/media/support.mjs";
import { modelsWith, record, saved, soundOf } from "../../../quick/models/saved/saved.mjs";
import { serveFolder } from "../../../quick/models/support.mjs";
import { assertClose } from "../../../support/assert.mjs";
import { withDevServer, withPage } from "../../../support/browser.mjs";

const urlOf = (name) => `/tests/quick/media/files/${name}`;
const tensorOf = ({ values, shape }) => m.tensor(values, { shape });

/** Gives `use` a function that calls an export of `in-browser.mjs`. */
function inPage(use) {
  const invoke = async ([name, argument]) => (await import("/tests/full/models/media/in-browser.mjs"))[name](argument);
  const run = (page) => use((name, argument) => page.evaluate(invoke, [name, argument]));
  return withDevServer(".", (url) => withPage(`${url}tests/full/models/page.html`, run, { gpu: true }));
}

/** A canvas keeps a colour only as well as its product with alpha. */
function premultiplied(pixels) {
  const channels = pixels.shape[2];
  return channels % 2 === 1
    ? pixels.float()
    : pixels
        .float()
        .mul(pixels.narrow(2, -1, 1))
        .div(255);
}

test("a page reads images and sounds, and names a bad file", () =>
  inPage(async (call) => {
    for (const [name, pixels] of answersLike(/\.(png|jpg)$/)) {
      const read = tensorOf(await call("read", ["image", urlOf(name)]));
      assertClose(premultiplied(read), premultiplied(pixels), { label: name, rtol: 0, atol: 1.01 });
    }
    assertClose(tensorOf(await call("read", ["sound", urlOf("s24.wav")])), answers["s24.wav"]);
    const [png, jpeg] = [readFileSync(pathOf("rgb.png")), readFileSync(pathOf("baseline.jpg"))];
    for (const [bytes, pattern] of [
      [png.subarray(0, -60), /^FileError: readImage: the Blob: the image is truncated/],
      [jpeg.subarray(0, -30), /truncated/],
      [Buffer.from(png).fill(0, 60, 90), /corrupt/],
      [Buffer.from(png).fill(1, 16, 24), /past the limit/],
    ])
      assert.match(await call("read", ["image", [...bytes]]), pattern);
  }));

/** The numbers in a result, which is a tensor's elements, predictions or a transcript. */
const numbersIn = (value) =>
  typeof value === "number" ? [value] : typeof value === "object" ? Object.values(value).flatMap(numbersIn) : [];

test("each architecture gives on WebGPU what it does on the CPU", (t) =>
  inPage(async (call) => {
    await call("useGpu");
    const expected = resize(toImage(answers["rgb.png"]), [5, 25], "bicubic");
    assert.deepEqual((await call("resized", urlOf("rgb.png"))).values, expected.toFlatArray());
    const sound = { samples: [...soundOf(40_100).samples], sampleRate: 22050 };
    const jobs = [
      ...modelsWith("classes").map(([name]) => [name, "classifier", "classify", [[...record.texts, ...record.pairs]]]),
      ...modelsWith("logits").map(([name]) => [
        name,
        "imageClassifier",
        "classify",
        [urlOf("rgb.png")],
        [pathOf("rgb.png")],
      ]),
      ["a prompt that is not pooled", "embedder", "embed", [record.texts]],
      ["dense layers", "embedder", "embed", [record.texts]],
      ["reranker", "reranker", "score", ["the cat", record.texts]],
      ["whisper", "transcriber", "transcribe", [sound]],
    ];
    for (const [name, loader, method, inputs, ownInputs = inputs] of jobs) {
      const folder = saved(name);
      const server = await serveFolder(t, folder);
      // A page reports each 404 as an error.
      server.intercept = (request, response) => !existsSync(join(folder, request.name)) && response.end("{}");
      const { device, result } = await call("run", { loader, url: server.url, method, inputs });
      const own = await (await models[loader](folder))[method](...ownInputs);
      assert.equal(device, "webgpu");
      const numbers = own instanceof m.Tensor ? [...own.shape, ...own.toFlatArray()] : numbersIn(own);
      assertClose(numbersIn(result), numbers, { label: name, atol: 1e-4 });
    }
  }));
