// Reductions.

var<private> row_local: u32;
// Set in invocations past the last row. They must reach every barrier, but must not store.
var<private> is_padding: bool;
// How many neighbours in a workgroup can exchange values without its memory.
var<private> subgroup_width: u32;
var<workgroup> is_scattered: atomic<u32>;

// WGSL promises neither that a subgroup is a run of neighbouring invocations, nor that it is full.
fn measure_subgroups(local: u32, lane: u32, width: u32) {
  let is_placed = (subgroupBroadcastFirst(local) + lane == local) & (local % width == lane);
  if subgroupAdd(u32(is_placed)) != min(width, GROUP) { atomicStore(&is_scattered, 1); }
  workgroupBarrier();
  subgroup_width = select(1, width, atomicLoad(&is_scattered) == 0);
}

// One part of one output. Neighbouring rows are neighbouring outputs, so that a reduction over rows reads in order.
fn reduce_part(row: u32, lane: u32) {
  let at = kept(row % p.outputs)[0];
  let first = row / p.outputs * p.chunk;
  var total = i_to_$(i32(IDENTITY));
  if PICKS { total = x(at + reduced(first)[0]); }
  for (var j = first + lane; j < min(first + p.chunk, p.length); j += LANES) { total = combine(total, x(at + reduced(j)[0])); }
  put_part(row, lane, total);
}

fn put_part(row: u32, lane: u32, own: T) {
  var total = across_part(own);
  if DIVIDES { total = div_$(total, i_to_$(i32(p.divisor))); }
  if lane == 0 { put_y(row, total); }
}

fn combine_fours(a: vec4f, b: vec4f) -> vec4f { return vec4f(combine(a.x, b.x), combine(a.y, b.y), combine(a.z, b.z), combine(a.w, b.w)); }

// The same for floats in vectors of four terms. Past the last term stands a value that changes nothing.
fn reduce_along(row: u32, lane: u32) {
  let at = kept(row % p.outputs)[0];
  let first = row / p.outputs * p.chunk;
  let neutral = vec4f(select(f32(IDENTITY), x(at), PICKS));
  var totals = neutral;
  for (var j = first + lane; j < min(first + p.chunk, p.length); j += LANES) {
    totals = combine_fours(totals, select(neutral, x_four(at + reduced(j)[0], 1), four_from(4 * j) < vec4u(p.terms)));
  }
  put_part(row, lane, combine(combine(totals.x, totals.y), combine(totals.z, totals.w)));
}

// The same for floats in vectors of four outputs.
fn reduce_across(row: u32, lane: u32) {
  let at = kept(row % p.outputs)[0];
  let first = row / p.outputs * p.chunk;
  var totals = vec4f(f32(IDENTITY));
  if PICKS { totals = x_four(at, 1); }
  for (var j = first + lane; j < min(first + p.chunk, p.length); j += LANES) { totals = combine_fours(totals, x_four(at + reduced(j)[0], 1)); }
  totals = across_part(totals);
  let by = f32(p.divisor);
  if DIVIDES { totals = vec4f(div_f(totals.x, by), div_f(totals.y, by), div_f(totals.z, by), div_f(totals.w, by)); }
  if lane == 0 { put_four(4 * row, totals, 4); }
}

// Of two keys with their indices, the larger, or of equal ones the earlier.
fn first_extreme(a: vec3u, b: vec3u) -> vec3u {
  return select(a, b, is_below(a.xy, b.xy) | (all(a.xy == b.xy) & (b.z < a.z)));
}

// One part of one line. The parts take turns at LANES elements each.
fn find_extreme(row: u32, lane: u32) {
  let at = line(row % p.outputs)[0];
  var best = vec3u(0, 0, 0xffffffff);
  for (var j = row / p.outputs * LANES + lane; j < p.length; j += LANES * p.parts) {
    best = first_extreme(best, vec3u(extreme_key(x(at + j * p.step0)), j));
  }
  best = across_extreme(best);
  if lane == 0 { put_found(row, best.xyzz); }
}

fn join_extremes(row: u32, lane: u32) {
  var best = vec3u(0, 0, 0xffffffff);
  for (var n = lane; n < p.parts; n += LANES) { best = first_extreme(best, found(n * p.outputs + row).xyz); }
  best = across_extreme(best);
  if lane == 0 { put_y(row, i32(best.z)); }
}
