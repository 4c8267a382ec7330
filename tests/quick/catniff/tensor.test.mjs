// The class: its fields, its storage, its statics and its printing.
import assert from "node:assert/strict";
import { test } from "node:test";
import { inspect } from "node:util";
import * as m from "margay";
import { dtypeHiearchy, Tensor, TypedArray } from "margay/catniff";
import { assertClose, assertRefuses } from "../../support/assert.mjs";
import { assertIs, assertNear, leaf, make } from "./support.mjs";

const grid = (...shape) => Tensor.arange(Tensor.shapeToSize(shape)).reshape(shape);

test("the constructor takes numbers, nested arrays and typed arrays, and makes float32", () => {
  const x = new Tensor([new Int8Array([1, 2, 3]), new Int8Array([4, 5, 6])], { dtype: undefined, shape: undefined });
  const { shape, strides, offset, numel, dtype, device, requiresGrad, grad, children } = x;
  assert.deepEqual(
    [shape, strides, offset, numel, dtype, device, requiresGrad, grad, children],
    [[2, 3], [3, 1], 0, 6, "float32", "cpu", false, undefined, []],
  );
  assert.equal(x.gradFn(), undefined);
  assertIs(new Tensor(3), 3);
  assertIs(new Tensor(new Float64Array([1, 2])), [1, 2]);
  assertIs(new Tensor({ length: 2, 0: 5, 1: 6 }), [5, 6]);
  assertIs(new Tensor([true, false]), [1, 0]);
  assertIs(new Tensor([]), []);
  assertIs(make([300.9, -1.5], "uint8"), [44, 255], "uint8");
  assertIs(make(new Float32Array([300.9, -1.5]), "uint8"), [44, 255], "uint8");
  assertRefuses(() => new Tensor([[1, 2], [3]]), m.ShapeError, /ragged/);
  assertRefuses(() => new Tensor([1], { dtype: "float" }), m.DTypeError, /no dtype/);
  assert.deepEqual(
    [Tensor.training, Tensor.noGrad, Tensor.createGraph, Tensor.backends],
    [false, false, false, new Map()],
  );
});

test("options describe a view, and fields can be assigned", () => {
  const data = [0, 1, 2, 3, 4, 5];
  assertIs(new Tensor(data, { shape: [2, 3] }).sum(0), [3, 5, 7]);
  assertIs(new Tensor(data, { shape: [2, 2], strides: [1, 2], offset: 1, numel: 4 }), [
    [1, 3],
    [2, 4],
  ]);
  assertRefuses(() => new Tensor(data, { shape: [4, 2] }), m.ShapeError, /\[4, 2\]/);
  assertRefuses(() => new Tensor(data, { shape: [2], strides: [6] }), m.ShapeError, /does not fit 6/);
  const grad = make([1, 1]);
  assert.equal(new Tensor([1, 2], { grad }).grad, grad);
  const x = make(data);
  Object.assign(x, { shape: [2, 2], strides: [1, 2], offset: 1, numel: 4, dtype: "int32" });
  assertIs(
    x,
    [
      [1, 3],
      [2, 4],
    ],
    "int32",
  );
  assertRefuses(() => Object.assign(x, { offset: 3 }), m.ShapeError, /offset 3/);
});

test("a typed array of the dtype is shared, and any other is copied", () => {
  const [same, other] = [new Float32Array([9, 1, 2]).subarray(1), new Int32Array([1, 2])];
  const [shared, copied, own] = [make(same), make(other), m.tensor(same)];
  const before = shared.add(0);
  same[0] = other[0] = 7;
  assert.equal(shared.value, same);
  assertIs(shared.add(1), [8, 3]);
  assertIs(copied, [1, 2]);
  assertIs(before, [1, 2]);
  assertClose(own, [1, 2]);
});

for (const size of [6, 6000]) {
  test(`value is the whole storage, at ${size} elements`, () => {
    const x = grid(2, size / 2).clone();
    const [view, earlier, { value }] = [x.t().slice([[1]]), x.mul(1), x];
    assert.equal(view.value, value);
    assert.equal(value.buffer.byteLength, 4 * size);
    assert.equal(value[view.offset + view.strides[1]], view.val()[0][1]);
    value[1] = -5;
    assert.deepEqual([view.val()[0][0], x.min().value[0], earlier.value[1]], [-5, -5, 1]);
    x.value = new Float32Array(size).fill(2);
    assert.deepEqual([x.sum().val(), view.val()[0][0]], [2 * size, -5]);
    assertRefuses(() => Object.assign(x, { value: new Float32Array(2) }), m.ShapeError, /does not fit 2/);
  });
}

test("a computed result is dense, and has its own storage", () => {
  const x = grid(3, 4);
  for (const y of [x.t().neg(), x.topk(2), x.pad([0, 0]), x.pad([-1, 0]), x.sum([]), x.t().index([1]), x.triu(-9)]) {
    assert.deepEqual([y.offset, y.strides, [...y.value]], [0, Tensor.getStrides(y.shape), y.val().flat()]);
    assert.notEqual(y.value, x.value);
  }
});

test("batches of a large shared array are read where they lie", () => {
  const data = Float32Array.from({ length: 40_000 }, (_, at) => at);
  const all = new Tensor(data, { shape: [10_000, 4], requiresGrad: true });
  const batch = all.slice([[9002, 9000, -1]]);
  assertIs(batch.sum(1), [144_038, 144_022]);
  batch.square().sum().backward();
  assertIs(all.grad.index([9001, 9003]).max(1), [72_014, 0]);
  const rest = all.detach().slice([[1]]);
  assertIs(rest.index([[0, -1]]), [
    [
      [4, 5, 6, 7],
      [39_996, 39_997, 39_998, 39_999],
    ],
  ]);
  assertRefuses(() => rest.index([9999]), m.IndexError, /9999/);
});

test("float16 holds real halves, and its value holds numbers", () => {
  const half = make([0.1, 2049, -0, 1e-7], "float16");
  assert.ok(half.value instanceof TypedArray.float16);
  assert.deepEqual([...half.value], [0.0999755859375, 2048, -0, 2 ** -23]);
  half.value.set([2051, 65520, Number.NaN, -3e-5]);
  assertIs(half.mul(1), [2052, Infinity, Number.NaN, -503 * 2 ** -24], "float16");
  half.fill_(1.5);
  assert.equal(half.value[3], 1.5);
  const finite = m.empty([0x7c00], "float16");
  finite.value.set([...finite.value.keys()]);
  const mirrored = make(finite.val(), "float16");
  assert.deepEqual([...mirrored.value], finite.val());
  assert.deepEqual(mirrored.neg().neg().val(), finite.val());
});

test("dtypes promote by rank", () => {
  const names = ["uint8", "uint16", "uint32", "int8", "int16", "int32", "float16", "float32", "float64"];
  for (const [rank, name] of names.entries()) {
    assert.equal(dtypeHiearchy[name], rank);
    assert.ok(make([1], name).value instanceof TypedArray[name]);
    assertIs(make([2], name).add([1]).mul(2), [6], name);
    for (const lower of names.slice(0, rank)) {
      assertIs(make([2], lower).add(make(1, name)), [3], name);
      assertIs(make([2], name).dot(make([3], lower)), 6, name);
      assert.equal(Tensor.getResultDtype(lower, name), name);
    }
  }
  assertIs(make([200], "uint8").add(100), [44], "uint8");
  assertIs(make([1], "uint8").add(make([1], "int64")), [2], "int64");
  assertIs(make([1], "bfloat16").add(make(1, "float64")), [2], "bfloat16");
  assertIs(make([1], "bfloat16").add(make([1], "float16")), [2]);
});

test("constants and ranges", () => {
  assertIs(Tensor.zeros(), 0);
  assertIs(Tensor.ones([2], { dtype: "int8" }), [1, 1], "int8");
  assertIs(Tensor.full([1, 2], 7), [[7, 7]]);
  assertIs(Tensor.arange(3), [0, 1, 2]);
  assertIs(Tensor.arange(5, 1, -2, { dtype: "int32" }), [5, 3], "int32");
  assertIs(Tensor.linspace(0, 1, 5), [0, 0.25, 0.5, 0.75, 1]);
  assertIs(Tensor.linspace(3, 9, 1), [3]);
  assertRefuses(() => Tensor.linspace(0, 1, 0), m.ValueError, /linspace: steps/);
  assertIs(Tensor.eye(2), [
    [1, 0],
    [0, 1],
  ]);
  assertIs(Tensor.eye(1, 2), [[1, 0]]);
  assertRefuses(() => Tensor.zerosLike([1]), m.ValueError, /expected a tensor/);
  const model = leaf([[1], [2]], "float64").t();
  assertIs(Tensor.zerosLike(model), [[0, 0]], "float64");
  assertIs(Tensor.onesLike(model), [[1, 1]], "float64");
  assertIs(Tensor.fullLike(model, 0.1), [[0.1, 0.1]], "float64");
  assert.deepEqual(
    [Tensor.onesLike(model).requiresGrad, Tensor.ones([1], { requiresGrad: true }).requiresGrad],
    [false, true],
  );
});

test("random tensors", () => {
  m.manualSeed(1);
  const [shape, model] = [[20_000], Tensor.zeros([20_000], { dtype: "float64" })];
  for (const [x, mean, std, dtype] of [
    [Tensor.rand(shape), 0.5, 12 ** -0.5, "float32"],
    [Tensor.randn(shape), 0, 1, "float32"],
    [Tensor.uniform(shape, 2, 4), 3, 3 ** -0.5, "float32"],
    [Tensor.normal(shape, 5, 0.5), 5, 0.5, "float32"],
    [Tensor.randint(shape, 2, 4), 2.5, 0.5, "int32"],
    [Tensor.randLike(model), 0.5, 12 ** -0.5, "float64"],
    [Tensor.randnLike(model), 0, 1, "float64"],
    [Tensor.randintLike(model, -1, 1), -0.5, 0.5, "float64"],
  ]) {
    assert.equal(x.dtype, dtype);
    assertNear(x.mean().stack([x.std()]), [mean, std], { atol: 0.03 });
  }
  assert.deepEqual([Tensor.rand().shape, Tensor.randn().shape], [[], []]);
  assertIs(Tensor.randint([], 4, 5), 4, "int32");
  const order = Tensor.randperm(30);
  assertIs(order.sort(), [...new Array(30).keys()], "int32");
  assert.notDeepEqual(order.val(), order.sort().val());
});

test("statics on plain arrays", () => {
  assert.deepEqual([[...Tensor.flattenValue([[1], new Int8Array([2])])], [...Tensor.flattenValue(3)]], [[1, 2], [3]]);
  assert.deepEqual(
    [Tensor.getShape([[1, 2, 3]]), Tensor.getShape(1), Tensor.getStrides([2, 3, 4])],
    [[1, 3], [], [12, 4, 1]],
  );
  assert.deepEqual([Tensor.shapeToSize([2, 3]), Tensor.shapeToSize([])], [6, 1]);
  assert.deepEqual(Tensor.broadcastShapes([2, 1], [1, 3]), [2, 3]);
  assertRefuses(() => Tensor.broadcastShapes([2], [3]), m.ShapeError, /\[2\] and \[3\]/);
  assert.deepEqual(Tensor.normalizeDims([-1, 0], 3), [2, 0]);
  assertRefuses(() => Tensor.normalizeDims([3], 3), m.IndexError, /dim 3/);
  assert.deepEqual(Tensor.indexToCoords(23, [12, 4, 1]), [1, 2, 3]);
  assert.equal(Tensor.coordsToIndex([1, 2, 3], [12, 4, 1]), 23);
  assert.equal(Tensor.coordsToUnbroadcastedIndex([1, 2, 3], [2, 1, 4], [4, 4, 1]), 7);
  assert.deepEqual(Tensor.padShape([1], [3, 1], [3], [2, 3]), [
    [3, 1],
    [3, 1],
    [1, 3],
    [2, 3],
  ]);
});

test("detach, clone, cast and replace", () => {
  const x = leaf([1, 2]);
  const [snapshot, copy] = [x.detach(), x.clone()];
  assert.deepEqual(
    [snapshot.requiresGrad, copy.requiresGrad, snapshot.value === x.value, copy.value === x.value],
    [false, true, true, false],
  );
  assert.equal(x.cast("float32"), x);
  assertIs(make([-1.9, 257, Infinity]).cast("uint8"), [255, 1, 0], "uint8");
  x.mul(2).backward();
  const [{ grad }, source] = [
    x,
    leaf(
      [
        [0, 3],
        [0, 4],
      ],
      "float64",
    )
      .mul(2)
      .t()
      .slice([[1]])
      .squeeze(),
  ];
  assert.equal(x.replace(source), x);
  assertIs(x, [6, 8], "float64");
  assert.deepEqual(
    [x.strides, x.offset, x.requiresGrad, x.grad, x.children, x.value === source.value],
    [[2], 1, true, grad, [], true],
  );
  assertIs(snapshot, [1, 2]);
  assertIs(x.replace([0.1, 0.2]), [0.1, 0.2], "float64");
  assertRefuses(() => x.replace([1]), m.ShapeError, /replace.*\[2\] by \[1\]/);
  const scalar = make(1);
  scalar.clone().value[0] = 5;
  assertIs(scalar, 1);
});

test("toString shows every digit", () => {
  assert.equal(
    `${make([
      [1.5, -2],
      [0.25, 100],
    ])}`,
    "tensor([[ 1.5,  -2.],\n        [0.25, 100.]])",
  );
  assert.equal(`${grid(2, 1, 2).cast("int8")}`, "tensor([[[0, 1]],\n\n        [[2, 3]]])");
  assert.equal(leaf(0.1).toString(), "tensor(0.10000000149011612)");
  assert.equal(`${make([-0, Number.NaN, -Infinity, 1e8])}`, "tensor([       0.,       NaN, -Infinity, 100000000])");
  assert.equal(`${make([])}`, "tensor([])");
  assert.equal(Tensor.ones([200_000]).toString().length, 800_008);
  assert.ok(inspect(Tensor.ones([200_000])).length < 100);
});

test("a back end is called for its device", (t) => {
  t.after(() => Tensor.backends.clear());
  const calls = [];
  Tensor.backends.set("toy", {
    create(tensor) {
      calls.push(tensor.device);
      tensor.matmul = (other) => Tensor.prototype.matmul.call(tensor, other).mul(10);
    },
    transfer: (tensor) => new Tensor(tensor.val(), { device: "toy" }),
  });
  const x = make([[1, 2]]);
  assert.ok(x.to("cpu") === x && x.to_("cpu") === x);
  const moved = x.to("toy");
  assert.deepEqual([x.device, moved.device, calls], ["cpu", "toy", ["toy"]]);
  assertIs(moved.neg().matmul([1, 1]), [-30]);
  assertIs(moved.linear([[1, 1]], [5]), [[35]]);
  assertIs(moved.index(make([0])), [[1, 2]]);
  assert.deepEqual(
    [Tensor.zerosLike(moved).device, moved.handleOther(1).device, moved.to("cpu").device],
    ["toy", "toy", "cpu"],
  );
  assertRefuses(() => x.add(moved), m.ValueError, /two devices/);
  assertRefuses(() => x.handleOther(moved), m.ValueError, /two devices/);
  assert.equal(x.handleOther(moved, false), moved);
  assertIs(make([1], "int8").handleOther([2]), [2], "int8");
  assert.equal(x.to_("toy"), x);
  assertIs(x.matmul([1, 1]), [30]);
  assert.equal(make([[0, 0]]).replace(x).device, "toy");
  for (const move of [() => x.to("gpu"), () => x.to_("gpu"), () => new Tensor(1, { device: "gpu" })])
    assertRefuses(move, m.ValueError, /no device "gpu"/);
});
