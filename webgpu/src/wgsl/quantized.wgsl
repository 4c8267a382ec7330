// The blocks of quantised dtypes, which `src/cpu/quantized/formats.rs` describes. The variant is the dtype.

// 32 elements, each `scale * (level - zero) + offset`, with a scale and an offset for each half. `low` is the byte at which
// the low bits of the levels start, and `high` is their other bits, or the byte at which those start.
struct Group { index: u32, low: u32, high: u32, scales: vec2f, zero: f32, offsets: vec2f }

// These start at an even byte.
fn stored_half(byte: u32) -> f32 { return finite_float16(stored(byte / 4) >> (byte % 4 * 8)); }
fn stored_word(byte: u32) -> u32 {
  let first = stored(byte / 4);
  return select(first, (first >> 16) | (stored(byte / 4 + 1) << 16), byte % 4 != 0);
}

fn nibbles(bits: u32, side: u32) -> u32 { return (bits >> (4 * side)) & 0x0f0f0f0f; }

// A block that is one group, and starts with its scale.
fn lone_group(at: u32, header: u32, high: u32, zero: f32, offset: f32) -> Group {
  return Group(0, at + header, high, vec2f(stored_half(at)), zero, vec2f(offset));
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
  return Group(index, at + header + index / 2 * 32, at + 16, both.xx, 0, -both.yy);
}

fn group_q4_k(g: u32) -> Group { return k_group(g, 144, 16); }
fn group_q5_k(g: u32) -> Group { return k_group(g, 176, 48); }

fn group_q6_k(g: u32) -> Group {
  let at = g / 8 * 210;
  let index = g % 8;
  let pair = at + 192 + 2 * index;
  let multiples = (vec2i(i32(stored(pair / 4) >> (pair % 4 * 8))) << vec2u(24, 16)) >> vec2u(24);
  let low = at + index / 4 * 64 + index % 2 * 32;
  return Group(index % 4, low, at + 128 + index / 4 * 32, stored_half(at + 208) * vec2f(multiples), 32, vec2f(-0.0));
}

fn stored_byte(byte: u32) -> u32 { return (stored(byte / 4) >> (byte % 4 * 8)) & 255; }
fn stored_pair(byte: u32) -> vec2u { return (vec2u(stored(byte / 4) >> (byte % 4 * 8)) >> vec2u(0, 8)) & vec2u(255); }

fn group_q2_k(g: u32) -> Group {
  let at = g / 8 * 84;
  let index = g % 8;
  let pair = stored_pair(at + 2 * index);
  let scales = stored_half(at + 80) * vec2f(pair & vec2u(15));
  return Group(index, at + 16 + index / 4 * 32, 0, scales, 0, -stored_half(at + 82) * vec2f(pair >> vec2u(4)));
}

fn group_q3_k(g: u32) -> Group {
  let at = g / 8 * 110;
  let index = g % 8;
  let low = (stored_pair(at + 96 + index % 4 * 2) >> vec2u(index / 4 * 4)) & vec2u(15);
  let high = (stored_pair(at + 104 + index % 2 * 2) >> vec2u(index / 2 * 2)) & vec2u(3);
  let scales = stored_half(at + 108) * (vec2f(low | (high << vec2u(4))) - 32);
  return Group(index, at + 32 + index / 4 * 32, at, scales, 4, vec2f(-0.0));
}

fn group_iq4_nl(g: u32) -> Group { return lone_group(18 * g, 2, 0, 128, -0.0); }

fn group_iq4_xs(g: u32) -> Group {
  let at = g / 8 * 136;
  let index = g % 8;
  let multiple = ((stored(at / 4 + 1) >> (4 * index)) & 15) | (((stored(at / 4) >> (16 + 2 * index)) & 3) << 4);
  return Group(0, at + 8 + 16 * index, 0, vec2f(stored_half(at) * (f32(multiple) - 32)), 128, vec2f(-0.0));
}

// The scale is `2 ** (byte - 128)`, which is subnormal for the first two bytes.
fn group_mxfp4(g: u32) -> Group {
  let exponent = stored_byte(17 * g);
  let scale = bitcast<f32>(select((exponent - 1) << 23, 0x200000u << (exponent & 1), exponent < 2));
  return Group(0, 17 * g + 1, 0, vec2f(scale), 12, vec2f(-0.0));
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

fn levels_q2_k(group: Group, half: u32, j: u32) -> u32 {
  return (stored_word(group.low + 16 * half + j) >> (group.index % 4 * 2)) & 0x03030303;
}

fn levels_q3_k(group: Group, half: u32, j: u32) -> u32 {
  return levels_q2_k(group, half, j) | (((stored_word(group.high + 16 * half + j) >> group.index) & 0x01010101) << 2);
}

// Replaces each of four nibbles, which have a byte each, by that byte of a table.
fn looked_up(table: vec4u, places: u32) -> u32 {
  let at = (vec4u(places) >> vec4u(0, 8, 16, 24)) & vec4u(15);
  let odd = (at & vec4u(4)) != vec4u(0);
  let words = select(select(table.xxxx, table.yyyy, odd), select(table.zzzz, table.wwww, odd), at >= vec4u(8));
  let bytes = ((words >> (at % 4 * 8)) & vec4u(255)) << vec4u(0, 8, 16, 24);
  return bytes.x | bytes.y | bytes.z | bytes.w;
}

fn levels_iq4_nl(group: Group, half: u32, j: u32) -> u32 {
  return looked_up(vec4u(0x3f2d1801, 0x766a5d4f, 0xa6998d81, 0xf1d9c5b5), levels_q4_0(group, half, j));
}

fn levels_iq4_xs(group: Group, half: u32, j: u32) -> u32 { return levels_iq4_nl(group, half, j); }

// Its blocks start at any byte.
fn levels_mxfp4(group: Group, half: u32, j: u32) -> u32 {
  let byte = group.low + j;
  let shift = byte % 4 * 8;
  let word = (stored(byte / 4) >> shift) | ((stored((byte + 3) / 4) << 1) << (31 - shift));
  return looked_up(vec4u(0x0f0e0d0c, 0x18141210, 0x090a0b0c, 0x00040608), nibbles(word, half));
}

fn expand(group: Group, half: u32, j: u32) -> vec4f {
  let levels = (vec4u(levels_#(group, half, j)) >> vec4u(0, 8, 16, 24)) & vec4u(255);
  let scale = select(group.scales.x, group.scales.y, half == 1);
  return scale * (vec4f(vec4i(levels)) - group.zero) + select(group.offsets.x, group.offsets.y, half == 1);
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
