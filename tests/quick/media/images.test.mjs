import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import * as m from "margay";
import * as media from "margay/media";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { answers, answersLike, assertRejects, assertSame, pathOf } from "./support.mjs";

const { readImage } = media;
const { noise } = answers;
const small = noise.narrow(1, 0, 6).narrow(2, 0, 9);

test("PNG and JPEG files give Pillow's pixels, upright", async () => {
  for (const [name, pixels] of answersLike(/\.(png|jpg)$/)) assertSame(await readImage(pathOf(name)), pixels, name);
});

test("stray bytes between a JPEG's segments, or after its end, change nothing", async () => {
  const jpeg = readFileSync(pathOf("baseline.jpg"));
  const at = jpeg.indexOf(Buffer.of(0xff, 0xda));
  const odd = Buffer.concat([jpeg.subarray(0, at), Buffer.of(1, 2, 3), jpeg.subarray(at), Buffer.from("trailer")]);
  assertSame(await readImage(odd), answers["baseline.jpg"]);
});

test("a mode converts as Pillow does", async () => {
  const [rgba, gray] = [answers["rgba.png"], answers["gray-alpha.png"]];
  assertSame(await readImage(pathOf("rgba.png"), { mode: "rgb" }), answers["rgb.png"]);
  assertSame(await readImage(pathOf("rgba.png"), { mode: "gray" }), answers.luma);
  assertSame(await readImage(rgba, { mode: "grayAlpha" }), gray);
  assertSame(await readImage(gray, { mode: "rgba" }), gray.indexSelect(2, [0, 0, 0, 1]));
  assert.equal((await readImage(pathOf("gray.png"), { mode: "rgba" })).select(2, 3).min().item(), 255);
});

test("an image is a path, a URL, bytes, a Blob, pixels or a tensor", async () => {
  const [path, pixels] = [pathOf("rgba.png"), answers["rgba.png"]];
  const bytes = readFileSync(path);
  const server = createServer((_, reply) => reply.write(bytes.subarray(0, 9), () => reply.end(bytes.subarray(9))));
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  try {
    const files = [pathToFileURL(path), `http://127.0.0.1:${server.address().port}/`, bytes, new Blob([bytes])];
    for (const image of [...files, new Uint8Array(bytes).buffer, await m.toImageData(pixels), pixels])
      assertSame(await readImage(image), pixels);
  } finally {
    server.close();
    server.closeAllConnections();
  }
});

test("a bad image gets an error that names the cause", async () => {
  const [png, jpeg] = [readFileSync(pathOf("rgb.png")), readFileSync(pathOf("baseline.jpg"))];
  const huge = Buffer.from(jpeg);
  huge.writeUInt32BE(0x7530_7530, huge.indexOf(Buffer.of(0xff, 0xc0)) + 5);
  for (const [file, pattern] of [
    [png.subarray(0, png.length - 60), /^readImage: the bytes: the image is truncated or corrupt/],
    [jpeg.subarray(0, jpeg.length - 30), /truncated or corrupt/],
    [Buffer.from(png).fill(0, 60, 90), /truncated or corrupt/],
    [Buffer.concat([jpeg.subarray(0, -60), jpeg.subarray(-2)]), /corrupt: .*premature end/],
    [huge, /30000 by 30000 is past the limit of 178956970 pixels/],
    [new Uint8Array(), /it is empty/],
    [Buffer.from("<!DOCTYPE html><title>404</title>"), /an HTML page, not a PNG or JPEG image/],
    [pathOf("s16.wav"), /s16\.wav: it is a WAV sound/],
    [pathOf("absent.png"), /absent\.png/],
  ])
    await assertRejects(readImage(file), m.FileError, pattern);
  await assertRejects(readImage(7), m.ValueError, /expected a path/);
  await assertRejects(readImage(noise), m.ShapeError, /not uint8 \[3, 23, 31\]/);
  await assertRejects(readImage(png, { mode: "RGB" }), m.ValueError, /mode must be one of/);
  await assert.rejects(readImage(png, { signal: AbortSignal.abort() }), { name: "AbortError" });
});

test("resize gives Pillow's bytes, and interpolate gives PyTorch's", () => {
  for (const [name, expected] of answersLike(/^(pillow|torch) /)) {
    const [library, height, width, mode, how] = name.split(" ");
    const [size, switches] = [[+height, +width], how === "plain" ? {} : { [how]: true }];
    const resized =
      library === "pillow"
        ? media.resize(noise, size, mode)
        : m.nn.functional.interpolate(noise.unsqueeze(0), { size, mode, ...switches });
    assertSame(resized, expected, name);
  }
});

test("the transforms give torchvision's answers", () => {
  const floats = media.toTensor(small.permute(1, 2, 0));
  const padded = (paddingMode) => media.pad(small, [1, 2, 3, 0], { paddingMode });
  for (const [name, result] of Object.entries({
    "shorter side": new media.Resize(4).forward(floats),
    maxSize: media.resize(floats, 8, "bicubic", { maxSize: 10 }),
    nearest: media.resize(small, [4, 11], "nearest"),
    crop: media.crop(small, -1, 5, 4, 6),
    centerCrop: new media.CenterCrop([3, 4]).forward(small),
    "centerCrop past the edges": media.centerCrop(small, [9, 10]),
    resizedCrop: media.resizedCrop(floats, 1, 2, 4, 5, [3, 3]),
    constant: new media.Pad([1, 2], [7, 8, 9]).forward(small),
    ...Object.fromEntries(["edge", "reflect", "symmetric"].map((mode) => [mode, padded(mode)])),
    hflip: media.hflip(small),
    vflip: media.vflip(small),
    normalize: new media.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4]).forward(floats),
    toDtype: new media.ToDtype("uint8", { scale: true }).forward(floats.mul(0.9)),
    rgbToGrayscale: new media.Grayscale(3).forward(floats),
  })) {
    assert.equal(result.dtype, answers[name].dtype, name);
    assertClose(result, answers[name], { label: name });
  }
});

test("random transforms reach every choice, and repeat with the seed", () => {
  const outcomes = (step) => new Set(Array.from({ length: 80 }, () => step.forward(small).toFlatArray().join()));
  m.manualSeed(1);
  const corners = [0, 1].flatMap((top) => [0, 1, 2].map((left) => media.crop(small, top, left, 5, 7)));
  const setOf = (images) => new Set(images.map((image) => image.toFlatArray().join()));
  assert.deepEqual(outcomes(new media.RandomCrop([5, 7])), setOf(corners));
  assert.deepEqual(outcomes(new media.RandomHorizontalFlip()), setOf([small, answers.hflip]));
  assert.deepEqual(outcomes(new media.RandomVerticalFlip(1)), setOf([answers.vflip]));
  assert.deepEqual(new media.RandomCrop(12, { padding: 1, padIfNeeded: true }).forward(small).shape, [3, 12, 12]);
  const middle = media.resize(media.crop(small, 0, 1, 6, 6), [4, 4]);
  assert.deepEqual(outcomes(new media.RandomResizedCrop(4, [1, 1], [1, 1])), setOf([middle]));
  const augment = new media.Compose([new media.RandomResizedCrop(5), new media.RandomHorizontalFlip()]);
  const [first, again] = [2, 2].map((seed) => m.manualSeed(seed) ?? outcomes(augment));
  assert.deepEqual(first, again);
  assert.ok(first.size > 40);
});

test("a transform refuses what it would get wrong", () => {
  assertRefuses(() => media.resize(answers["rgb.png"], 8), m.ShapeError, /resize: .*channels last; put toImage/);
  assertRefuses(() => media.toTensor(noise), m.ShapeError, /height, width, 1 to 4 channels/);
  assertRefuses(() => media.normalize(noise, 0.5, 0.5), m.DTypeError, /uint8/);
  assertRefuses(() => media.normalize(noise.float(), [0, 0], 1), m.ShapeError, /each channel/);
  assertRefuses(() => media.resize(noise, [1e6, 1e6]), m.OutOfMemoryError, /limit/);
  assertRefuses(() => new media.RandomCrop(10).forward(small), m.ShapeError, /padIfNeeded/);
});
