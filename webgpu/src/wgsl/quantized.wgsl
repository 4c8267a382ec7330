// The blocks of quantised dtypes, which `src/cpu/quantized/formats.rs` describes. The variant is the dtype.

// 32 elements, each `scale * (level - zero) + offset`, with a scale for each half. `low` is the byte at which the low
// bits of the levels start, and `high` is their other bits, or the byte at which those start.
struct Group { index: u32, low: u32, high: u32, scales: vec2f, zero: f32, offset: f32 }

// These start at an even byte.
fn stored_half(byte: u32) -> f32 { return finite_float16(stored(byte / 4) >> (byte % 4 * 8)); }
fn stored_word(byte: u32) -> u32 {
  let first = stored(byte / 4);
  return select(first, (first >> 16) | (stored(byte / 4 + 1) << 16), byte % 4 != 0);
}

fn nibbles(bits: u32, side: u32) -> u32 { return (bits >> (4 * side)) & 0x0f0f0f0f; }

// A block that is one group, and starts with its scale.
fn lone_group(at: u32, header: u32, high: u32, zero: f32, offset: f32) -> Group {
  return Group(0, at + header, high, vec2f(stored_half(at)), zero, offset);
}

fn group_q4_0(g: u32) -> Group { return lone_group(18 * g, 2, 0, 8, -0.0); }
fn group_q4_1(g: u32) -> Group { return lone_group(20 * g, 4, 0, 0, stored_half(20 * g + 2)); }
fn group_q5_0(g: u32) -> Group { return lone_group(22 * g, 6, stored_word(22 * g + 2), 16, -0.0); }
fn group_q5_1(g: u32) -> Group { return lone_group(24 * g, 8, stored(6 * g + 1), 0, stored_half(24 * g + 2)); }
fn group_q8_0(g: u32) -> Group { return lone_group(34 * g, 2, 0, 128, -0.0); }

fn k_group(g: u32, bytes: u32, header: u32) -> Group {
  let at = g / 8 * bytes;
  let index = g % 8;
  let packed = vec3u(stored(at / 4 + 1), stored(at / 4 + 2), stored(at / 4 + 3)) >> vec3u(index % 4 * 8);
  let split = (vec2u(packed.z, packed.z >> 4) & vec2u(15)) | ((packed.xy >> vec2u(2)) & vec2u(48));
  let both = vec2f(stored_half(at), stored_half(at + 2)) * vec2f(select(split, packed.xy & vec2u(63), index < 4));
  return Group(index, at + header + index / 2 * 32, at + 16, both.xx, 0, -both.y);
}

fn group_q4_k(g: u32) -> Group { return k_group(g, 144, 16); }
fn group_q5_k(g: u32) -> Group { return k_group(g, 176, 48); }

fn group_q6_k(g: u32) -> Group {
  let at = g / 8 * 210;
  let index = g % 8;
  let pair = at + 192 + 2 * index;
  let multiples = (vec2i(i32(stored(pair / 4) >> (pair % 4 * 8))) << vec2u(24, 16)) >> vec2u(24);
  let low = at + index / 4 * 64 + index % 2 * 32;
  return Group(index % 4, low, at + 128 + index / 4 * 32, stored_half(at + 208) * vec2f(multiples), 32, -0.0);
}

// The levels of elements `j` to `j + 3` of one half of a group, a byte each.
fn levels_q4_0(group: Group, half: u32, j: u32) -> u32 { return nibbles(stored_word(group.low + j), half); }
fn levels_q4_1(group: Group, half: u32, j: u32) -> u32 { return nibbles(stored((group.low + j) / 4), half); }
fn levels_q5_0(group: Group, half: u32, j: u32) -> u32 { return levels_q4_0(group, half, j) | fifth_bits(group, half, j); }
fn levels_q5_1(group: Group, half: u32, j: u32) -> u32 { return levels_q4_1(group, half, j) | fifth_bits(group, half, j); }
fn levels_q8_0(group: Group, half: u32, j: u32) -> u32 { return stored_word(group.low + 16 * half + j) ^ 0x80808080; }
fn levels_q4_k(group: Group, half: u32, j: u32) -> u32 { return nibbles(stored((group.low + 16 * half + j) / 4), group.index % 2); }

fn fifth_bits(group: Group, half: u32, j: u32) -> u32 { return (((group.high >> (16 * half + j)) & 15) * 0x2040810) & 0x10101010; }

fn levels_q5_k(group: Group, half: u32, j: u32) -> u32 {
  return levels_q4_k(group, half, j) | (((stored((group.high + 16 * half + j) / 4) >> group.index) & 0x01010101) << 4);
}

fn levels_q6_k(group: Group, half: u32, j: u32) -> u32 {
  let top = (stored_word(group.high + 16 * half + j) >> (2 * group.index)) & 0x03030303;
  return nibbles(stored_word(group.low + 16 * half + j), group.index / 2) | (top << 4);
}

fn expand(group: Group, half: u32, j: u32) -> vec4f {
  let levels = (vec4u(levels_#(group, half, j)) >> vec4u(0, 8, 16, 24)) & vec4u(255);
  return select(group.scales.x, group.scales.y, half == 1) * (vec4f(vec4i(levels)) - group.zero) + group.offset;
}

// The four elements among which element `i` of the storage is.
fn expand_four(i: u32) -> vec4f { return expand(group_#(i / 32), i / 16 % 2, i & 12); }

fn expand_block(groups: array<Group, 4>, half: u32, j: u32) -> mat4x4f {
  return transpose(mat4x4f(expand(groups[0], half, j), expand(groups[1], half, j), expand(groups[2], half, j), expand(groups[3], half, j)));
}

// A product's step through one group of each of four lines, whose scales are read once.
fn accumulate_groups(task: Task, k: u32) {
  let g = (p.right_at + task.at[1] + k + four_from(task.j) * p.right_line) / 32;
  let groups = array(group_#(g.x), group_#(g.y), group_#(g.z), group_#(g.w));
  for (var j = 0u; j < 16; j += 4) {
    accumulate(task, k + j, expand_block(groups, 0, j));
    accumulate(task, k + 16 + j, expand_block(groups, 1, j));
  }
}
