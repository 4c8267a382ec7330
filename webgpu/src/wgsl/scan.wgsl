// Running results. A variant carries its state in a vec4u: `_fetch` makes an element's, `_join` joins two in order, and
// `_result` gives what is stored.

fn wrap_f(x: f32) -> vec4u { return vec4u(bitcast<u32>(x)); }
fn wrap_i(x: i32) -> vec4u { return vec4u(u32(x)); }
fn wrap_l(x: vec2u) -> vec4u { return x.xyxy; }
fn wrap_u(x: vec2u) -> vec4u { return x.xyxy; }
fn unwrap_f(x: vec4u) -> f32 { return from_bits(x.x); }
fn unwrap_i(x: vec4u) -> i32 { return i32(x.x); }
fn unwrap_l(x: vec4u) -> vec2u { return x.xy; }
fn unwrap_u(x: vec4u) -> vec2u { return x.xy; }

fn running_fetch(at: array<u32, 2>, j: u32) -> vec4u { return wrap_$(x(at[1] + j * p.step1)); }
fn running_join(a: vec4u, b: vec4u) -> vec4u { return wrap_$(combine(unwrap_$(a), unwrap_$(b))); }
fn running_result(state: vec4u) -> T { return unwrap_$(state); }

fn extreme_fetch(at: array<u32, 2>, j: u32) -> vec4u { return vec4u(extreme_key(x(at[1] + j * p.step1)), j, 0); }
fn extreme_join(a: vec4u, b: vec4u) -> vec4u { return select(b, a, is_below(b.xy, a.xy)); }
fn extreme_result(state: vec4u) -> i32 { return i32(state.z); }

// The state is the map y ↦ factor·y + term.
fn recurrence_fetch(at: array<u32, 3>, j: u32) -> vec4u {
  return bitcast<vec4u>(vec4f(terms(at[2] + j * p.step2), factors(at[1] + j * p.step1), 0, 0));
}

fn recurrence_join(a: vec4u, b: vec4u) -> vec4u {
  let later = bitcast<vec4f>(b);
  return bitcast<vec4u>(bitcast<vec4f>(a) * later.y + vec4f(later.x, 0, 0, 0));
}

fn recurrence_result(state: vec4u) -> f32 { return from_bits(state.x); }

fn scan_total(i: u32) {
  let at = line(i % p.lines);
  let first = i / p.lines * p.chunk;
  var state = #_fetch(at, first);
  for (var j = first + 1; j < min(first + p.chunk, p.length); j++) { state = #_join(state, #_fetch(at, j)); }
  put_totals(i, state);
}

fn scan_chunk(i: u32) {
  let at = line(i % p.lines);
  let first = i / p.lines * p.chunk;
  var before = vec4u();
  for (var j = i % p.lines; j < i; j += p.lines) { before = select(#_join(before, totals(j)), totals(j), j < p.lines); }
  var state = vec4u();
  for (var j = first; j < min(first + p.chunk, p.length); j++) {
    let own = #_fetch(at, j);
    state = select(#_join(state, own), own, j == first);
    put_y(at[0] + j * p.step0, #_result(select(#_join(before, state), state, first == 0)));
  }
}
