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
