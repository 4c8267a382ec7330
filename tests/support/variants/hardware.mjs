// A device of the software adapter that passes for a real GPU with every feature, in Node.
//
// That adapter has neither `f16` nor subgroup matrices. Shaders that use them are checked as they are by Tint, through
// Dawn's null backend, and then run with stand-ins, which show whether their indices and barriers are right.
import assert from "node:assert/strict";
import { create } from "webgpu";

const LANES = 32;

const HALVES = `
alias f16 = f32;
alias vec4h = vec4f;
fn unpack_halves(bits: vec2u) -> vec4f { return vec4f(unpack2x16float(bits.x), unpack2x16float(bits.y)); }`;

/** A factor is where its elements lie. A matrix of sums is dealt out to the lanes. */
const MATRICES = `
struct Factor { at: u32, down: u32, across: u32 }
alias Sums = array<f32, SIDE * SIDE / ${LANES}>;
fn load_row(at: u32, pitch: u32) -> Factor { return Factor(at, pitch, 1); }
fn load_col(at: u32, pitch: u32) -> Factor { return Factor(at, 1, pitch); }
fn multiply_add(a: Factor, b: Factor, before: Sums) -> Sums {
  var sums = before;
  for (var n = row_local % ${LANES}; n < SIDE * SIDE * (1 + p.zero); n += ${LANES}) {
    for (var k = p.zero; k < SIDE; k++) {
      sums[n / ${LANES}] += lefts_at(a.at + n / SIDE * a.down + k * a.across) * rights_at(b.at + k * b.down + n % SIDE * b.across);
    }
  }
  return sums;
}
fn store_row(at: u32, given: Sums, pitch: u32) {
  var sums = given;
  for (var n = row_local % ${LANES}; n < SIDE * SIDE; n += ${LANES}) { unloaded[at + n / SIDE * pitch + n % SIDE] = sums[n / ${LANES}]; }
}`;

/** A tile of scalars, with the function that stores four. Halves are packed, so that it takes no more memory. */
const plainTile = (whole, name, bits, length, head) =>
  bits === "32"
    ? `${whole}\nfn ${name}_at(i: u32) -> f32 { return ${name}_tile[i]; }`
    : `var<workgroup> ${name}_tile: array<vec2u, ${length / 4}>;
${head} ${name}_tile[at / 4] = vec2u(pack2x16float(v.xy), pack2x16float(v.zw)); }
fn ${name}_at(i: u32) -> f32 { return unpack_halves(${name}_tile[i / 4])[i % 4]; }`;

function withStandIns(code) {
  let text = code;
  if (text.includes("subgroup_matrix")) {
    // The probe of the syntax computes nothing.
    if (!text.includes("unloaded")) return "@compute @workgroup_size(1) fn main() {}";
    text =
      text
        .replace(/^.*(enable|diagnostic).*subgroup.*$/gm, "")
        .replace(", @builtin(subgroup_id) subgroup: u32", "")
        .replace("own_subgroup = subgroup", `own_subgroup = local / ${LANES}`)
        .replace(/subgroupMatrixLoad<.*?>, (row|col)_major>\(&\w+, /g, "load_$1(")
        .replace(/^var<workgroup> (\w+)_tile: array<f(16|32), (\d+)>;\n(.*?let at = .*?;).*$/gm, plainTile)
        .replace(/subgroup_matrix_result<.*?>/g, "Sums")
        .replaceAll("subgroupMatrixMultiplyAccumulate", "multiply_add")
        .replaceAll("subgroupMatrixStore<row_major>(&unloaded, ", "store_row(") + MATRICES;
  }
  if (!code.includes("enable f16;")) return text;
  return text.replace("enable f16;", "").replaceAll("bitcast<vec4h>", "unpack_halves") + HALVES;
}

/** Dawn crashes if an instance is collected while its device is in use. */
const instances = [];

async function requestDevice(flags, features) {
  instances.push(create(flags));
  const adapter = await instances.at(-1).requestAdapter();
  const { maxComputeWorkgroupStorageSize } = adapter.limits;
  return adapter.requestDevice({ requiredFeatures: features, requiredLimits: { maxComputeWorkgroupStorageSize } });
}

/**
 * `matrices` is the type and the size of the factors of subgroup matrices. `shaders` gathers the texts that the device
 * is given.
 */
export async function pretendHardware({ matrices = ["f16", 16], features = ["subgroups"], shaders = [] } = {}) {
  const device = await requestDevice([], features);
  const [[componentType, size], createShaderModule] = [matrices, device.createShaderModule.bind(device)];
  const subgroupMatrixConfigs = [{ componentType, resultComponentType: "f32", M: size, N: size, K: size }];
  const pretended = {
    adapterInfo: { description: "pretended", subgroupMinSize: LANES, subgroupMaxSize: LANES, subgroupMatrixConfigs },
    features: new Set([...features, "shader-f16", "chromium-experimental-subgroup-matrix"]),
    createShaderModule({ code }) {
      shaders.push(code);
      return createShaderModule({ code: withStandIns(code) });
    },
  };
  for (const [name, value] of Object.entries(pretended)) Object.defineProperty(device, name, { value, writable: true });
  return device;
}

/** Has Tint check the shaders that ran with stand-ins, as they were written. Gives their number. */
export async function checkWithTint(shaders) {
  const flags = ["backend=null", "enable-dawn-features=allow_unsafe_apis"];
  const device = await requestDevice(flags, ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"]);
  const changed = shaders.filter((code) => withStandIns(code) !== code);
  for (const code of changed) {
    device.pushErrorScope("validation");
    device.createShaderModule({ code });
    assert.equal((await device.popErrorScope())?.message, undefined);
  }
  return changed.length;
}
