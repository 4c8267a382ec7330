// Matrix products.

fn product_element(i: u32) {
  let at = place(i);
  var total = T();
  for (var k = 0u; k < p.depth; k++) {
    total = add_$(total, mul_$(left(at[0] + k * p.step_a), right(at[1] + k * p.step_b)));
  }
  put_y(i, add_$(total, bias(at[2])));
}
