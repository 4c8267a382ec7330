// Sorting and searching. An entry is a key and an index, so no two are equal and the sort is stable.

fn comes_before(a: vec4u, b: vec4u) -> bool { return is_below(a.xy, b.xy) | (all(a.xy == b.xy) & (a.z < b.z)); }

fn sort_entry(at: u32, j: u32) -> vec4u {
  let key = key_$(x(at + j * p.step0));
  return vec4u(select(key, ~key, DESCENDING), j, 0);
}

fn sort_runs(i: u32) {
  let at = line(i / p.length)[0];
  let own = sort_entry(at, i % p.length);
  let first = own.z / RUN * RUN;
  var rank = first;
  for (var j = first; j < min(first + RUN, p.length); j++) { rank += u32(comes_before(sort_entry(at, j), own)); }
  put_merged(i - own.z + rank, own);
}

// An entry in workgroup memory. A kernel whose keys have 32 bits declares a smaller one.
alias Entry = vec4u;
fn to_entry(whole: vec4u) -> Entry { return whole; }
fn from_entry(entry: Entry) -> vec4u { return entry; }
var<workgroup> sorted_block: array<Entry, RUN>;

// The line and the position of a place in the blocks, which hold runs of `p.run` entries one after another.
fn sorting_place(n: u32) -> vec2u {
  let run = n >> firstTrailingBit(p.run);
  return vec2u(run / p.runs, run % p.runs * p.run + (n & (p.run - 1)));
}

fn put_sorted_run(own: vec2u, entry: vec4u) { if own.y < p.length { put_merged(own.x * p.length + own.y, entry); } }
fn put_sorted_result(own: vec2u, entry: vec4u) { if own.y < p.kept { put_y(line(own.x)[1] + own.y * p.step1, i32(entry.z)); } }

// A bitonic network, in the form in which every comparison puts the lesser entry first. The places past a line's end get
// the largest key, and so stay there.
fn sort_block(group: u32, local: u32) {
  for (var n = local; n < RUN; n += GROUP) {
    let own = sorting_place(group * RUN + n);
    sorted_block[n] = to_entry(select(vec4u(~0u, ~0u, own.y, 0), sort_entry(line(own.x)[0], own.y), own.y < p.length));
  }
  workgroupBarrier();
  for (var size = 2u; size <= p.run; size *= 2) {
    for (var gap = size / 2; gap > 0; gap /= 2) {
      for (var turn = 0u; turn < RUN / 2 / GROUP; turn++) {
        let n = turn * GROUP + local;
        let low = 2 * n - (n & (gap - 1));
        let high = low ^ select(gap, size - 1, gap == size / 2);
        let pair = array(sorted_block[low], sorted_block[high]);
        if comes_before(from_entry(pair[1]), from_entry(pair[0])) { sorted_block[low] = pair[1]; sorted_block[high] = pair[0]; }
      }
      workgroupBarrier();
    }
  }
  for (var n = local; n < RUN; n += GROUP) {
    let own = sorting_place(group * RUN + n);
    if own.x < p.lines { put_sorted_#(own, from_entry(sorted_block[n])); }
  }
}

fn merge_runs(i: u32) {
  let j = i % p.length;
  let own = entries(i);
  let other = min(((j / p.run) ^ 1) * p.run, p.length);
  var low = other;
  var high = min(other + p.run, p.length);
  while low < high {
    let middle = (low + high) / 2;
    if comes_before(entries(i - j + middle), own) { low = middle + 1; } else { high = middle; }
  }
  put_merged(i - select(0, p.run, other < j) + low - other, own);
}

fn take_sorted(i: u32) {
  let j = i % p.length;
  put_y(line(i / p.length)[0] + j * p.step0, i32(entries(i / p.length * p.sorted + j).z));
}

fn search_sorted(i: u32) {
  let key = key_$(x(i));
  var low = 0u;
  var high = p.length;
  while low < high {
    let middle = (low + high) / 2;
    let other = key_$(sorted(i / p.each * p.length + middle));
    if is_below(other, key) | (RIGHT & all(other == key)) { low = middle + 1; } else { high = middle; }
  }
  put_y(i, i32(low));
}

// One column of the result. `ranks` counts the set elements up to each.
fn list_nonzero(i: u32) {
  let row = u32(ranks(i)) - 1;
  if (x(i) != 0) & (row < p.rows) { put_y(row * p.rank + p.dim, i32(i / p.stride % p.size)); }
}
