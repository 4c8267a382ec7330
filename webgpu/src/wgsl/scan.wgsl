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

// Lanes that share a chunk. In each turn every lane has EACH neighbours. States from past the line's end are arbitrary,
// but they come after all that are used.

// What lanes pass to one another of a state. A kernel whose states are one word, repeated, declares its own.
alias Passed = vec4u;
fn to_pass(state: vec4u) -> Passed { return state; }
var<workgroup> lane_states: array<Passed, GROUP>;

// Joins the lanes' states. Gives that of the lanes before lane `asked`, which is arbitrary for lane 0, and that of all.
fn join_lanes(own: vec4u, lane: u32, asked: u32) -> array<vec4u, 2> {
  let first = row_local - lane;
  lane_states[row_local] = to_pass(own);
  workgroupBarrier();
  if lane < LANES / SPAN {
    let start = first + lane * SPAN;
    var state = vec4u(lane_states[start]);
    for (var n = 1u; n < SPAN; n++) {
      state = #_join(state, vec4u(lane_states[start + n]));
      lane_states[start + n] = to_pass(state);
    }
  }
  workgroupBarrier();
  var total = vec4u(lane_states[first + SPAN - 1]);
  var before = total;
  for (var n = 1u; n < LANES / SPAN; n++) {
    if n == asked / SPAN { before = total; }
    total = #_join(total, vec4u(lane_states[first + n * SPAN + SPAN - 1]));
  }
  if asked % SPAN > 0 { before = continued(before, vec4u(lane_states[first + asked - 1]), asked > SPAN); }
  workgroupBarrier();
  return array(before, total);
}

fn continued(before: vec4u, own: vec4u, has_before: bool) -> vec4u { return select(own, #_join(before, own), has_before); }

// The running states of the neighbours from element `j` on.
fn scan_run(at: array<u32, VIEWS>, j: u32) -> array<vec4u, EACH> {
  var states: array<vec4u, EACH>;
  states[0] = #_fetch(at, j);
  for (var n = 1u; n < EACH; n++) { states[n] = #_join(states[n - 1], #_fetch(at, j + n)); }
  return states;
}

fn scan_shared_total(i: u32, lane: u32) {
  let at = line(i % p.lines);
  var total = vec4u();
  for (var turn = 0u; turn < p.chunk; turn += EACH * LANES) {
    let states = scan_run(at, i / p.lines * p.chunk + turn + EACH * lane);
    total = continued(total, join_lanes(states[EACH - 1], lane, 0)[1], turn > 0);
  }
  if lane == 0 { put_totals(i, total); }
}

fn put_results(at: u32, given: array<Stored, 4>, room: u32) {
  var results = given;
  for (var c = 0u; c < min(room, 4); c++) { put_y(at + c * p.step0, results[c]); }
}

fn scan_shared_chunk(i: u32, lane: u32) {
  let at = line(i % p.lines);
  let first = i / p.lines * p.chunk;
  var carried = vec4u();
  if CONTINUES { carried = join_lanes(totals(lane * p.lines + i % p.lines), lane, i / p.lines)[0]; }
  for (var turn = 0u; turn < p.chunk; turn += EACH * LANES) {
    let j = first + turn + EACH * lane;
    var states = scan_run(at, j);
    let joined = join_lanes(states[EACH - 1], lane, lane);
    let before = select(carried, continued(carried, joined[0], first + turn > 0), lane > 0);
    carried = continued(carried, joined[1], first + turn > 0);
    for (var n = 0u; n < EACH; n += 4) {
      var results: array<Stored, 4>;
      for (var c = 0u; c < 4; c++) { results[c] = #_result(continued(before, states[n + c], j > 0)); }
      if j + n < p.length { put_results(at[0] + (j + n) * p.step0, results, p.length - j - n); }
    }
  }
}
