// The elementary functions on float64 lanes, against the libraries of JavaScript and of the scalar kernels.
import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { assertClose } from "../../support/assert.mjs";

const EXACT = { rtol: 0, atol: 0 };
const range = (length, each) => Array.from({ length }, (_, at) => each(at));

test("float32 functions that are computed on float64 lanes round as the library's do", () => {
  const sizes = [
    0,
    1e-40,
    1e-8,
    9e-6,
    2e-5,
    0.3,
    0.5,
    1 - 2 ** -24,
    1,
    1 + 2 ** -23,
    2,
    3,
    27,
    89,
    2 ** 24 - 1,
    3e38,
    Infinity,
  ];
  const x = m.tensor([...sizes, ...sizes.map((size) => -size), Number.NaN]);
  const check = (name, ...inputs) => {
    const [got, wanted] = [m[name](...inputs), m[name](...inputs.map((input) => input.double())).float()];
    assertClose(got, wanted, { rtol: 1.2e-7, atol: 0, label: name });
    assertClose(got.reciprocal().sign(), wanted.reciprocal().sign(), { ...EXACT, label: `the sign of ${name}` });
  };
  m.manualSeed(1);
  const spread = m.randn([300]).mul(m.linspace(-12, 25, 300).exp());
  const nearPoles = m
    .arange(1, 200)
    .pow(3)
    .double()
    .mul(Math.PI / 2)
    .float();
  for (const values of [x, m.cat([spread, nearPoles, m.linspace(-1, 1, 101)])]) {
    for (const name of ["cbrt", "sinh", "cosh", "asinh", "acosh", "atanh", "tan", "asin", "acos", "atan", "erfinv"])
      check(name, values);
    for (const name of ["pow", "hypot", "atan2"]) check(name, values, values.unsqueeze(1));
    for (const name of ["remainder", "fmod", "floorDivide"]) {
      check(name, values, values.unsqueeze(1));
      const [got, wanted] = [values, values.double()].map((a) => a[name](a.unsqueeze(1)).float());
      assertClose(got, wanted, { ...EXACT, label: name });
    }
  }
  assertClose(m.tensor([2, 3, -7, 10]).pow(m.tensor([100, 15, 5, 10])), [2 ** 100, 3 ** 15, -16_807, 1e10], EXACT);
});

test("a remainder's operands are rounded to their common dtype first", () => {
  const tenth = Math.fround(0.1);
  for (const name of ["remainder", "fmod"]) {
    assertClose(m.tensor([1, 0.5])[name](0.1), [1 % tenth, 0.5 % tenth], EXACT);
    assertClose(m.tensor([2 ** 24 + 1], { dtype: "int32" })[name](m.tensor([2])), [0], EXACT);
    assertClose(m.tensor([1], { dtype: "float16" })[name](0.1), [2 ** -12], EXACT);
    assertClose(m.tensor([1], { dtype: "float64" })[name](0.1), [1 % 0.1], EXACT);
  }
  assertClose(m.tensor([0.3, 0.6]).floorDivide(0.3), [1, 2], EXACT);
  assertClose(m.tensor([0.7]).floorDivide(0.7), [1], EXACT);
});

test("float64 exp, log and tanh are within a few ulp", () => {
  const values = [...range(3001, (at) => (at - 1500) / 2.01), ...range(601, (at) => 1.1 * 10 ** (at - 300)), 0, -0, 1];
  const x = m.tensor([...values, 5e-324, Infinity, -Infinity, Number.NaN], { dtype: "float64" });
  for (const [name, rtol] of Object.entries({ exp: 2.3e-16, log: 2.3e-16, tanh: 7e-16 })) {
    assertClose(x[name](), x.val().map(Math[name]), { rtol, atol: 5e-324, label: name });
  }
  assert.equal(m.tensor(1, { dtype: "float64" }).exp().item(), Math.E);
});
