import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { inspect } from "node:util";
import * as m from "margay";
import { assertRefuses } from "../../support/assert.mjs";

const shows = (tensor, ...lines) => assert.equal(String(tensor), lines.join("\n"));
afterEach(() => m.setPrintoptions({ profile: "default" }));

test("the values choose one notation and one width", () => {
  shows(m.tensor(3), "tensor(3.)");
  shows(
    m.tensor([
      [1, -20],
      [-0, 300],
    ]),
    "tensor([[  1., -20.],",
    "        [ -0., 300.]])",
  );
  shows(m.tensor([0.5, -1.25, NaN, -Infinity]), "tensor([ 0.5000, -1.2500,     nan,    -inf])");
  shows(m.tensor([1e-5, 0]), "tensor([1.0000e-05, 0.0000e+00])");
  shows(m.tensor([1, 2000]), "tensor([1.0000e+00, 2.0000e+03])");
  shows(m.tensor([0, NaN]), "tensor([0., nan])");
  shows(m.tensor([0.03125, 0.09375]), "tensor([0.0312, 0.0938])");
  shows(m.tensor([1e300], { dtype: "float64" }), "tensor([1.0000e+300], dtype=float64)");
  shows(m.tensor([true, false]), "tensor([ True, False])");
  shows(m.tensor([2n ** 63n - 1n]), "tensor([9223372036854775807])");
});

test("rows wrap, and blocks are parted", () => {
  shows(
    m.arange(20),
    "tensor([ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,",
    "        18, 19])",
  );
  shows(m.arange(4).view(2, 2, 1), "tensor([[[0],", "         [1]],", "", "        [[2],", "         [3]]])");
});

test("notes give the dtype, the size, the gradient and the name", () => {
  const w = m.ones([2], { requiresGrad: true, name: "w" });
  shows(w, 'tensor([1., 1.], requires_grad=True, name="w")');
  shows(w.mul(2).double(), "tensor([2., 2.], dtype=float64, grad_fn=<CastBackward>)");
  shows(m.zeros([0]), "tensor([])");
  shows(m.zeros([0, 3], "int64"), "tensor([], size=(0, 3), dtype=int64)");
  shows(m.ones([16], "float64"), `tensor([${"1., ".repeat(15)}1.],`, "       dtype=float64)");
  assert.equal(inspect({ w }), `{ w: ${w} }`);
  w.dispose();
  shows(w, 'tensor(<disposed>, size=(2,), requires_grad=True, name="w")');
});

test("a large tensor is elided, and only what is shown is read", () => {
  shows(m.arange(1001).slice([[null, null, -1]]), "tensor([1000,  999,  998,  ...,    2,    1,    0])");
  m.setPrintoptions({ edgeitems: 1 });
  shows(m.arange(2000).view(40, 50).t(), "tensor([[   0,  ..., 1950],", "        ...,", "        [  49,  ..., 1999]])");
  // 16 GB, if it were copied.
  const huge = m.tensor(7n).expand(2e9);
  shows(huge, "tensor([7,  ..., 7])");
  m.setPrintoptions({ edgeitems: 0 });
  shows(huge, "tensor([...], size=(2000000000,))");
});

test("setPrintoptions keeps what it is not given", () => {
  m.setPrintoptions({ precision: 2 });
  m.setPrintoptions({ threshold: 4, edgeitems: 2 });
  shows(m.linspace(0, 1, 5), "tensor([0.00, 0.25,  ..., 0.75, 1.00])");
  m.setPrintoptions({ profile: "full", sciMode: true, precision: 0, linewidth: 20 });
  shows(m.tensor([2.5, 35]), "tensor([2e+00,", "        4e+01])");
  shows(m.zeros([2]), "tensor([0., 0.])");
  m.setPrintoptions({ profile: "default", sciMode: false });
  shows(m.tensor([2 ** 80]), "tensor([1208925819614629174706176.])");
  assertRefuses(() => m.setPrintoptions({ precision: -1 }), m.ValueError, /precision must be 0 or more/);
  assertRefuses(() => m.setPrintoptions({ digits: 1 }), m.ValueError, /no option "digits"/);
});
