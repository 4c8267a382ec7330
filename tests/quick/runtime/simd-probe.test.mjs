// Engines that accept a relaxed SIMD instruction, and get it wrong.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { inRoot } from "../../../scripts/lib/steps.mjs";
import { runScript } from "../../support/process.mjs";

/** The middle bytes of the relaxed opcodes that the build lists at the module's end. */
function listedOpcodes() {
  const wasm = readFileSync(inRoot("dist/node/margay.wasm"));
  const count = wasm.readUInt32LE(wasm.length - 4);
  return [...new Set(Array.from({ length: count }, (_, at) => wasm[wasm.length - 5 - 6 * at]))];
}

/** For each, one of the same type: the negated multiply-adds, and the rounding product of 16-bit lanes. */
const WRONG = new Map([
  [0x85, 0x86],
  [0x87, 0x88],
  [0x92, 0x91],
  [0x93, 0x85],
]);

/** Has the engine compile another instruction of the same type in place of one, in the modules below a size. */
const miscompiling = (opcode, size = 10_000) => `WebAssembly.Module = new Proxy(WebAssembly.Module, {
  construct(Module, [bytes]) {
    const isThere = (at) => bytes.length < ${size} && bytes[at - 1] === 0xfd && bytes[at] === ${opcode} && bytes[at + 1] === 2;
    return new Module(bytes.map((byte, at) => (isThere(at) ? ${WRONG.get(opcode)} : byte)));
  },
});`;

/** The dot product that sums fours. The core tries it itself, and does without it if it is wrong. */
const FOURS = 0x93;
const probedOpcodes = listedOpcodes().filter((opcode) => opcode !== FOURS);

for (const opcode of probedOpcodes) {
  test(`wrong answers from the relaxed instruction 0x${opcode.toString(16)} leave plain SIMD in use`, () => {
    const output = runScript(`delete process.env.MARGAY_SIMD; ${miscompiling(opcode)}
      const { simd, reasons } = (await import("margay")).info();
      console.log(simd, reasons.simd);`);
    assert.match(output, /^simd128 .*wrong answers/);
  });
}

test("asking for relaxed SIMD that is wrong is refused", () => {
  const output = runScript(`process.env.MARGAY_SIMD = "relaxed"; ${miscompiling(probedOpcodes[0])}
    await import("margay").catch((error) => console.log(String(error)));`);
  assert.match(output, /^ValueError: MARGAY_SIMD asks for relaxed SIMD, but .*wrong answers/);
});

for (const [what, flags, prelude = ""] of [
  ["under --no-enable-avx", ["--no-enable-avx"]],
  ["under --no-enable-avx --no-liftoff", ["--no-enable-avx", "--no-liftoff"]],
  ["under --no-enable-fma3", ["--no-enable-fma3"]],
  ["where the dot product of fours is wrong", [], miscompiling(FOURS, Infinity)],
]) {
  test(`quantised products are right ${what}`, { skip: process.arch !== "x64" }, () => {
    const script = `delete process.env.MARGAY_SIMD; ${prelude}
      const m = await import("margay");
      m.manualSeed(0);
      const errors = ["q8_0", "q4_0"].flatMap((dtype) => [1, 3, 40].map((rows) => {
        const [input, weight] = [m.randn([rows, 128]), m.quantize(m.randn([24, 128]), dtype)];
        const exact = input.to("float64").unsqueeze(1).mul(weight.to("float64")).sum(2);
        return m.nn.functional.linear(input, weight).sub(exact).norm().div(exact.norm()).item();
      }));
      console.log(Math.max(...errors));`;
    assert.ok(Number(runScript(script, flags)) < 0.02);
  });
}
