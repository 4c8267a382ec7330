// What a device can do, where its features do not tell.
import { BUFFER, SUBGROUP_MATRICES } from "./flags.js";

/** The bits of the least subnormal half. */
const LEAST = 1;

/**
 * Whether a device keeps a subnormal half as it unpacks it, and as it passes through the type `f16` if it has that. WGSL
 * lets a GPU flush those to zero. Few do, so the slower kernels that keep them are only for those.
 */
export async function keepsSubnormalHalves(device: GPUDevice): Promise<boolean> {
  const hasF16 = device.features.has("shader-f16");
  const code = `${hasF16 ? "enable f16;" : ""}
@group(0) @binding(0) var<storage, read_write> word: u32;
var<workgroup> staged: ${hasF16 ? "f16" : "f32"};
@compute @workgroup_size(1) fn main() {
  staged = ${hasF16 ? "f16" : "f32"}(unpack2x16float(word).x);
  workgroupBarrier();
  word = bitcast<u32>(f32(staged));
}`;
  const buffer = device.createBuffer({ size: 4, usage: BUFFER.STORAGE | BUFFER.COPY_SRC | BUFFER.COPY_DST });
  const answer = device.createBuffer({ size: 4, usage: BUFFER.MAP_READ | BUFFER.COPY_DST });
  device.pushErrorScope("validation");
  try {
    const module = device.createShaderModule({ code });
    const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
    const entries = [{ binding: 0, resource: { buffer } }];
    const encoder = device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(1);
    pass.end();
    encoder.copyBufferToBuffer(buffer, 0, answer, 0, 4);
    device.queue.writeBuffer(buffer, 0, Uint32Array.of(LEAST));
    device.queue.submit([encoder.finish()]);
  } finally {
    // A probe that WebGPU refuses answers no, and is not the application's error.
    device.popErrorScope().catch(() => {});
  }
  try {
    await answer.mapAsync(BUFFER.MAP_READ);
    return new Float32Array(answer.getMappedRange())[0] === 2 ** -24;
  } finally {
    buffer.destroy();
    answer.destroy();
  }
}

/** The subgroup matrices that products use: see `webgpu/src/dispatch.rs`. The size is 0 if there are none. */
export interface Matrices {
  readonly size: number;
  readonly ofHalves: boolean;
  readonly lanes: number;
}

type MatrixConfig = Record<"M" | "N" | "K", number> & Record<"componentType" | "resultComponentType", string>;

/** Subgroup matrices are a draft whose syntax has changed before, so a shader in the one that products use is tried. */
export async function findMatrices(device: GPUDevice, flushesHalves: boolean): Promise<Matrices> {
  const info: Partial<GPUAdapterInfo> & { subgroupMatrixConfigs?: Iterable<MatrixConfig> } = device.adapterInfo ?? {};
  const lanes = info.subgroupMaxSize ?? 0;
  const isOffered = device.features.has(SUBGROUP_MATRICES) && device.features.has("subgroups");
  // A workgroup has four subgroups, so their size must be known.
  const configs =
    isOffered && lanes === info.subgroupMinSize && lanes <= 64 ? [...(info.subgroupMatrixConfigs ?? [])] : [];
  for (const type of device.features.has("shader-f16") && !flushesHalves ? ["f16", "f32"] : ["f32"]) {
    const size = [16, 8].find((size) =>
      configs.some(
        ({ M, N, K, componentType, resultComponentType }) =>
          M === size && N === size && K === size && componentType === type && resultComponentType === "f32",
      ),
    );
    if (size === undefined) continue;
    const load = (side: string, order: string): string =>
      `subgroupMatrixLoad<subgroup_matrix_${side}<${type}, ${size}, ${size}>, ${order}_major>(&factors, 0, ${size})`;
    const code = `${type === "f16" ? "enable f16;" : ""} enable subgroups; enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
var<workgroup> factors: array<${type}, 256>;
var<workgroup> sums: array<f32, 1024>;
@compute @workgroup_size(${4 * lanes}) fn main(@builtin(subgroup_id) subgroup: u32) {
  let sum = subgroupMatrixMultiplyAccumulate(${load("left", "row")}, ${load("right", "col")},
    subgroup_matrix_result<f32, ${size}, ${size}>());
  subgroupMatrixStore<row_major>(&sums, 256 * subgroup, sum, ${size});
}`;
    device.pushErrorScope("validation");
    const module = device.createShaderModule({ code });
    device.popErrorScope().catch(() => {});
    const pipeline = await device.createComputePipelineAsync({ layout: "auto", compute: { module } }).catch(() => null);
    if (pipeline !== null) return { size, ofHalves: type === "f16", lanes };
  }
  return { size: 0, ofHalves: false, lanes: 0 };
}
