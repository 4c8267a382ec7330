// Arrays over a tensor's memory: `value`, `allocate` and `borrow`.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";
import { NO_COLLECTOR, runScript } from "../../support/process.mjs";

for (const [host, prelude] of [
  ["that collects", ""],
  ["that cannot collect", NO_COLLECTOR],
]) {
  test(`on a host ${host}, views of dropped arrays keep their numbers, and retired memory is bounded`, () => {
    const output = runScript(`${prelude}
      const m = await import("margay");
      const { Tensor: Core } = await import("margay/core");
      const views = [
        (array) => array.subarray(5, 9),
        (array) => new Float32Array(Buffer.from(array.buffer, array.byteOffset, 16).buffer, array.byteOffset, 4),
        (array) => structuredClone(array),
      ];
      const sources = [
        (fill) => m.full([2 ** 18], fill).value,
        (fill) => m.tidy(() => m.full([2 ** 18], fill).value),
        (fill) => m.allocate("float32", 2 ** 18).fill(fill),
        (fill) => new Core(new Float32Array(1000).fill(fill)).value,
      ];
      const kept = [];
      for (let at = 0; at < 360; at++) {
        kept.push(views[at % 3](sources[at % 4](at)));
        m.full([2 ** 18], -1);
        new Core(new Float32Array(1000).fill(-1));
        if (at % 40 === 0) await new Promise((done) => setTimeout(done));
      }
      const inWasm = kept.filter((view, at) => at % 4 < 3 && view.buffer instanceof SharedArrayBuffer);
      console.log(JSON.stringify([kept.filter((view, at) => view[3] !== at).length, inWasm.length]));`);
    const [changed, megabytes] = JSON.parse(output);
    assert.equal(changed, 0);
    assert.ok(megabytes > 100 && megabytes < 140, `${megabytes} of 270 MB are never reused`);
  });
}

test("tensors that stay alive are viewed in place far past the bound on retired memory", () => {
  const output = runScript(`import * as m from "margay";
    const weights = Array.from({ length: 20 }, () => m.empty([2 ** 22]));
    console.log(new Set(weights.map((weight) => weight.value.buffer instanceof SharedArrayBuffer)), m.memory().retired);`);
  assert.equal(output.trim(), "Set(1) { true } 0");
});

for (const length of [3, 100_000]) {
  test(`borrow lends ${length} elements in place through any ops, and retires nothing`, () => {
    const before = m.memory().retired;
    const x = m.zeros([length + 1]).narrow(0, 1, length);
    const seen = x.borrow((elements) => {
      elements[1] = 5;
      x.mul_(2);
      for (let at = 0; at < 20_000; at++) m.full([at % 400 === 0 ? 2 ** 20 : 3], -1);
      x.dispose();
      m.full([length + 1], -1);
      return [elements.length, ...elements.slice(0, 3)];
    });
    assert.deepEqual(seen, [length, 0, 10, 0]);
    assert.equal(m.memory().retired, before);
  });
}

test("a value that is read during a loan is the same memory, and a lazy graph sees a borrower's writes", () => {
  const x = m.zeros([2]);
  x.borrow((elements) => {
    const { value } = x;
    elements[0] = 4;
    assert.equal(value[0], 4);
  });
  const [w, input] = [m.ones([2]), m.placeholder([2])];
  const y = input.mul(w).sum();
  input.bind([1, 2]);
  assert.equal(y.item(), 3);
  w.borrow((elements) => void elements.fill(2));
  assert.equal(y.item(), 6);
});

test("borrow refuses what would let the array outlive the call", () => {
  const x = m.ones([2, 2]);
  assertRefuses(() => x.borrow((elements) => elements.subarray(1)), m.ValueError, /^borrow: .*slice/);
  assertRefuses(() => x.borrow(async () => {}), m.ValueError, /synchronous/);
  assertRefuses(() => x.t().borrow(() => {}), m.ValueError, /contiguous/);
});

test("a tensor whose buffer was transferred is an error, not other bytes", () => {
  const x = m.ones([4]);
  structuredClone(x.value, { transfer: [x.value.buffer] });
  for (const use of [() => x.sum(), () => x.val()]) assertRefuses(use, m.DisposedError, /transferred/);
});

test("ops on any view of storage outside wasm memory agree with those inside it", () => {
  for (const dtype of ["float32", "float64", "int4", "uint8", "complex64"]) {
    const make = () => m.arange(3000).remainder(7).cast(dtype).view(100, 30).clone();
    const [inside, outside] = [make(), make().shareMemory_()];
    for (const x of [inside, outside]) {
      x.at("90:93, 3:").add_(x.at("20:23, :27"));
      x.at("99:60:-1, 7").copy_(x.at("50:89, 7"));
      x.at("100:").zero_();
    }
    assert.deepEqual(outside.at("::-1").val(), inside.at("::-1").val(), dtype);
  }
  const blocks = m.quantize(m.randn([40, 96]), "q4_0");
  assert.deepEqual(blocks.clone().shareMemory_().at("33:35").dequantize().val(), blocks.at("33:35").dequantize().val());
});
