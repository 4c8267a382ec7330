// WGSL lets a GPU flush subnormal halves to zero. Few do, so the slower kernels that keep them are only for those.
import { BUFFER } from "./flags.js";

/** The bits of the least subnormal half. */
const LEAST = 1;

/** Whether a device keeps a subnormal half as it unpacks it, and as it passes through the type `f16` if it has that. */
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
