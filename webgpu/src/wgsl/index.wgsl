// Gathers and scatters. An index out of range is a fault, which makes every read of the result an error.

fn gather_element(i: u32) {
  let at = place(i);
  let index = checked(indices(at[0]), p.size);
  var value = T();
  if index < p.size { value = x(at[1] + index * p.stride); }
  put_y(i, value);
}

fn put_in_slice(i: u32, value: f32) {
  let index = checked(indices(0), p.size);
  if index < p.size { put_slice(i + index * p.stride, value); }
}

fn scatter_line(i: u32) {
  let at = line(i);
  for (var j = 0u; j < p.length; j++) {
    let index = checked(indices(at[0] + j * p.step0), p.size);
    let to = at[1] + index * p.stride;
    if index < p.size { put_y(to, combine(y(to), x(at[2] + j * p.step2))); }
  }
}

fn scatter_element(i: u32) {
  let at = line(i % p.lines);
  let j = i / p.lines;
  let index = checked(indices(at[0] + j * p.step0), p.size);
  if index < p.size { scatter_#(at[1] + index * p.stride, x(at[2] + j * p.step2), i % p.lines * p.size + index, j); }
}

fn scatter_compete(to: u32, value: T, contest: u32, j: u32) { shared_max(contest, j); }

fn scatter_win(to: u32, value: T, contest: u32, j: u32) {
  if shared_word(contest) == j { put_y(to, value); }
}

fn combine_shared(to: u32, value: T) {
  loop {
    let old = shared_word(p.y_to + to);
    if shared_swap(p.y_to + to, old, bitcast<u32>(combine(bitcast<T>(old), value))) { break; }
  }
}

// A part of a line. Neighbours with one index are combined first, since rivals for a word have to take turns.
fn scatter_part(i: u32) {
  let at = line(i % p.lines);
  let first = i / p.lines * p.chunk;
  var held = p.size;
  var total = T();
  for (var j = first; j < min(first + p.chunk, p.length); j++) {
    let index = checked(indices(at[0] + j * p.step0), p.size);
    let value = x(at[2] + j * p.step2);
    if (index != held) & (held < p.size) { combine_shared(at[1] + held * p.stride, total); }
    total = select(value, combine(total, value), index == held);
    held = index;
  }
  if held < p.size { combine_shared(at[1] + held * p.stride, total); }
}

fn scatter_carry(to: u32, value: T, contest: u32, j: u32) {
  let old = shared_add(2 * (p.y_to + to), value.x);
  let high = value.y + u32(old > ~value.x);
  if high != 0 { shared_add(2 * (p.y_to + to) + 1, high); }
}

fn wrap_index(i: u32) {
  let index = indices(place(i)[0]);
  let wrapped = select(index, add_l(index, vec2u(p.size, 0)), SIGNED & (i32(index.y) < 0));
  let is_inside = is_below(wrapped, vec2u(p.size, 0));
  if !is_inside { fault(index, p.size); }
  // A bad index stays bad for the op that uses it.
  put_y(i, select(-1, i32(wrapped.x), is_inside));
}

fn list_place(i: u32) { put_y(i, i32(p.first + place(i)[0])); }
