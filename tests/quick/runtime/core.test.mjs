import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { Tensor } from "margay/core";
import { assertRefuses } from "../../support/assert.mjs";

const matrix = () => new Tensor(Float32Array.of(1, 2, 3, 4, 5, 6), [2, 3]);

test("the Rust class runs the op table's ops", () => {
  const x = matrix();
  const product = x.matmul(x.transpose(0, 1));
  assert.ok(product instanceof Tensor);
  assert.deepEqual([product.shape, product.dtype, [...product.value]], [[2, 2], "float32", [14, 32, 32, 77]]);
  assert.deepEqual([...x.mul(2).sum([1], false).data()], [12, 30]);
  assert.deepEqual([...x.transpose(0, 1).reshape([6]).data()], [1, 4, 2, 5, 3, 6]);
  assert.deepEqual(x.gt(3).cast("int64").data(), BigInt64Array.of(0n, 0n, 0n, 1n, 1n, 1n));
  assert.deepEqual(
    x
      .view([1, 1, 6])
      .maxPool([2], [2], [0], [1], false)
      .map((result) => [...result.data()]),
    [
      [2, 4, 6],
      [1n, 3n, 5n],
    ],
  );
});

test("views copy nothing, and outlive their base", () => {
  const x = matrix();
  const row = x.select(0, 1);
  x.value[3] = 40;
  row.slice(0, 1, undefined, 1).assign(0);
  x.free();
  x.free();
  assert.deepEqual([row.offset, row.strides, [...row.value]], [3, [1], [40, 0, 0]]);
  assertRefuses(() => x.exp(), m.DisposedError, /^exp: .*freed/);
  assertRefuses(() => x.value, m.DisposedError, /freed/);
});

test("free returns the memory", () => {
  const [x, heap] = [new Tensor(new Float32Array(2 ** 20)), () => m.memory().cached];
  const before = heap();
  for (let at = 0; at < 100; at++) x.add(1).free();
  assert.ok(heap() < before + 2 ** 24);
});

test("bad input gets the main entry's errors", () => {
  assertRefuses(() => new Tensor(new Float32Array(5), [2, 3]), m.ShapeError, /\[2, 3\]/);
  assertRefuses(() => new Tensor([1, 2]), m.DTypeError, /TypedArray/);
  assertRefuses(() => new Tensor(new Float32Array(1), [1], "int32"), m.DTypeError, /Int32Array/);
  assertRefuses(() => matrix().matmul(matrix()), m.ShapeError, /^matmul: cannot multiply/);
  assertRefuses(() => matrix().add(), m.ValueError, /missing/);
  assertRefuses(() => matrix().transpose(0, 1).value, m.ValueError, /data\(\)/);
});
