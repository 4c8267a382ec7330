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
  total = across_part(total);
  if DIVIDES { total = div_$(total, i_to_$(i32(p.divisor))); }
  if lane == 0 { put_y(row, total); }
}

// Of two keys with their indices, the larger, or of equal ones the earlier.
fn first_extreme(a: vec3u, b: vec3u) -> vec3u {
  return select(a, b, is_below(a.xy, b.xy) | (all(a.xy == b.xy) & (b.z < a.z)));
}

fn find_extreme(row: u32, lane: u32) {
  let at = line(row)[0];
  var best = vec3u(0, 0, 0xffffffff);
  for (var j = lane; j < p.length; j += LANES) { best = first_extreme(best, vec3u(extreme_key(x(at + j * p.step0)), j)); }
  best = across_extreme(best);
  if lane == 0 { put_y(row, i32(best.z)); }
}
