// Colours, blurs and warps against torchvision, and the transforms that draw their settings.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as m from "margay";
import * as media from "margay/media";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { assertSame } from "./support.mjs";

const pixels = m.arange(120).square().mul(7).remainder(251).to("uint8").view([2, 3, 4, 5]);
const [bytes, floats] = [pixels.select(0, 0), pixels.div(255)];
const seeded = () => new m.Generator().manualSeed(3);
const draws = (step, image = bytes) => Array.from({ length: 60 }, () => step.forward(image).toFlatArray().join());
const setOf = (...images) => new Set(images.map((image) => image.toFlatArray().join()));

test("the functions give torchvision's floats, and its bytes to within a level", () => {
  for (const line of readFileSync(new URL("augmentations.jsonl", import.meta.url), "utf8")
    .trim()
    .split("\n")) {
    const { name, args, options, shape, ...expected } = JSON.parse(line);
    const apply = media[name.replace(/_(.)/, (_, letter) => letter.toUpperCase())];
    const [ofBytes, ofFloats] = [bytes, floats].map((image) => apply(image, ...args, options));
    const label = JSON.stringify([name, args, options]);
    assert.deepEqual([ofBytes.dtype, ofFloats.dtype, ofFloats.shape], ["uint8", "float32", shape], label);
    assertClose(ofFloats.select(0, 1).flatten(), expected.floats, { label, atol: 2e-5 });
    assertClose(ofBytes.flatten().float(), expected.bytes, { label, rtol: 0, atol: 1 });
  }
});

test("a range of one value gives what the function does", () => {
  for (const [step, expected] of [
    [new media.ColorJitter({ contrast: [0.5, 0.5] }), media.adjustContrast(bytes, 0.5)],
    [new media.ColorJitter({ hue: [0.25, 0.25] }), media.adjustHue(bytes, 0.25)],
    [new media.ColorJitter(), bytes],
    [new media.GaussianBlur(3, [2, 2]), media.gaussianBlur(bytes, 3, 2)],
    [new media.RandomGrayscale(1), media.rgbToGrayscale(bytes, 3)],
    [new media.RandomRotation([30, 30], { expand: true }), media.rotate(bytes, 30, { expand: true })],
    [new media.RandomAffine([9, 9], { scale: [2, 2], shear: [5, 5, 7, 7] }), media.affine(bytes, 9, [0, 0], 2, [5, 7])],
  ])
    assertSame(step.forward(bytes), expected, String(step));
});

test("the draws reach every choice, and no other", () => {
  m.manualSeed(1);
  const { hflip, vflip } = media;
  assert.deepEqual(new Set(draws(new media.RandomApply([hflip, vflip]))), setOf(bytes, vflip(hflip(bytes))));
  const choice = new media.RandomChoice([hflip, new media.Grayscale(3), vflip], [1, 0, 2]);
  assert.deepEqual(new Set(draws(choice)), setOf(hflip(bytes), vflip(bytes)));
  const moved = [-1, 0, 1].map((across) => media.affine(bytes, 0, [across, 0]));
  assert.deepEqual(new Set(draws(new media.RandomAffine(0, [0.25, 0]))), setOf(...moved));
  const [image, erasing] = [m.ones([3, 20, 20]), new media.RandomErasing(1, [0.08, 0.08], [2, 2], [2, 3, 4])];
  const erased = erasing.forward(image).ne(1);
  const spans = [2, 1].map((dim) => Number(erased.any(dim).sum().item()) / 3);
  assert.deepEqual([spans, image.sum().item()], [[8, 4], 1200]);
});

test("each random transform takes a generator, and then leaves the default stream alone", () => {
  for (const [name, ...args] of [
    ["RandomHorizontalFlip"],
    ["RandomCrop", 2],
    ["RandomResizedCrop", 3],
    ["RandomRotation", 90],
    ["RandomAffine", 30, [0.2, 0.2], [0.5, 2], 10],
    ["RandomErasing", 0.9, [0.1, 0.3], [1, 2], "random"],
    ["RandomGrayscale", 0.5],
    ["ColorJitter", 0.4, 0.4, 0.4, 0.1],
    ["GaussianBlur", 3],
    ["RandomApply", [media.hflip]],
    ["RandomChoice", [media.hflip, media.vflip]],
  ]) {
    const before = m.getRngState();
    const [first, again] = [0, 1].map(() => draws(new media[name](...args, { generator: seeded() }), floats));
    assert.deepEqual(first, again, name);
    assert.ok(new Set(first).size > 1, name);
    assertSame(m.getRngState(), before, name);
  }
});

test("a bad setting is named", () => {
  for (const [apply, pattern] of [
    [() => media.adjustHue(bytes, 0.6), /factor must be from -0.5 to 0.5/],
    [() => media.adjustContrast(bytes, -1), /factor must be from 0 up/],
    [() => media.gaussianBlur(bytes, 2), /kernelSize must be odd/],
    [() => media.affine(bytes, 0, [1]), /translate must be two/],
    [() => new media.ColorJitter({ hue: 0.7 }).forward(bytes), /hue must be \[least, most\] from -0.5 to 0.5/],
    [() => new media.RandomRotation(-5).forward(bytes), /degrees must not be negative/],
    [() => new media.RandomChoice([media.hflip], [1, 2]).forward(bytes), /in p a number/],
  ])
    assertRefuses(apply, m.ValueError, pattern);
});
