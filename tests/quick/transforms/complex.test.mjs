import { test } from "node:test";
import * as m from "margay";
import { assertClose, assertRefuses } from "../../support/assert.mjs";

const assertSame = (actual, expected) => assertClose(m.viewAsReal(actual), m.viewAsReal(expected), { atol: 1e-5 });

test("complex tensors pass in and out of the transforms", () => {
  m.manualSeed(0);
  const z = m.viewAsComplex(m.randn([3, 4, 2]));
  assertSame(m.vmap((column) => column.exp().mul(column), 1, 1)(z), z.exp().mul(z));
  assertSame(m.vmap((row) => m.fft.fft(row))(z), m.fft.fft(z));
  assertSame(m.vmap(m.grad((row) => row.abs().square().sum()))(z), z.mul(2));
  assertSame(m.jvp(m.exp, [z], [z])[1], z.exp().mul(z));

  // The samples lie an odd number of reals apart.
  const odd = m.randn([2, 3]);
  assertSame(m.vmap((row) => m.viewAsComplex(row.narrow(0, 0, 2)))(odd), m.viewAsComplex(odd.narrow(1, 0, 2).clone()));

  assertRefuses(() => m.grad(m.sum)(z), m.DTypeError, /^grad: the output must be real/);
  assertRefuses(() => m.jacobian(m.exp)(z), m.DTypeError, /^jacobian: the output must be real/);
});
