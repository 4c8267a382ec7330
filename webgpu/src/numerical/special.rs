//! The special functions, with one invocation for each element.

use super::Call;
use crate::DispatchList;
use crate::kernel::{axes, wgsl};
use crate::value::Type;

/// In the order of `linalg/src/special.rs`.
const FORMULAS: [&str; 25] = [
    "erfcx(x)",
    "log_ndtr(x)",
    "ndtri(x)",
    "bessel_i(0, x, false)",
    "bessel_i(0, x, true)",
    "bessel_i(1, x, false)",
    "bessel_i(1, x, true)",
    "bessel_j(0, x)",
    "bessel_j(1, x)",
    "bessel_y(0, x)",
    "bessel_y(1, x)",
    "scaled_bessel_k(0, x)",
    "scaled_bessel_k(1, x)",
    "airy_ai(x)",
    "hurwitz_zeta(x, y)",
    "incomplete_gamma(x, y).x",
    "incomplete_gamma(x, y).y",
    "orthogonal_polynomial(CHEBYSHEV, x, y, x)",
    "orthogonal_polynomial(CHEBYSHEV, x, y, 2 * x)",
    "orthogonal_polynomial(CHEBYSHEV, x, y, 2 * x - 1)",
    "orthogonal_polynomial(CHEBYSHEV, x, y, 2 * x + 1)",
    "orthogonal_polynomial(HERMITE_H, x, y, 2 * x)",
    "orthogonal_polynomial(HERMITE_HE, x, y, x)",
    "orthogonal_polynomial(LAGUERRE, x, y, 1 - x)",
    "orthogonal_polynomial(LEGENDRE, x, y, x)",
];
const FIRST_POLYNOMIAL: usize = 17;

pub fn special(list: &mut DispatchList, call: &Call) {
    let (function, result) = (call.size(0), &call.results[0]);
    let (first, second) = (&call.inputs[0], &call.inputs[call.inputs.len() - 1]);
    let mut kernel = list.kernel();
    if function >= FIRST_POLYNOMIAL {
        kernel.may_fault();
    }
    kernel.walk("places", &axes(result.shape(), &[first, second]).merged(), 2);
    kernel.read("first", first, Type::F32).read("second", second, Type::F32).write("value", result, Type::F32);
    wgsl!(
        kernel,
        "fn apply(i: u32) {{ let at = places(i); let x = first(at[0]); let y = second(at[1]); put_value(i, {}); }}",
        FORMULAS[function]
    );
    kernel.each(result.numel(), "apply");
}
