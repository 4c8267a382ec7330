// ONNX models on the GPU. `onnx.test.mjs` has gathered the cases by now.
import * as m from "margay";
import { loadOnnx } from "margay/onnx";
import { isFloat32, runCases } from "../onnx/cases.mjs";

const bytesAt = async (path) => new Uint8Array(await (await fetch(path)).arrayBuffer());

async function passes(set, wanted) {
  const folder = `/target/onnx-${set}-cases`;
  const cases = JSON.parse(new TextDecoder().decode(await bytesAt(`${folder}/index.json`))).filter(wanted);
  const { passed, refused, faults } = await runCases(cases, await bytesAt(`${folder}/data.bin`), "webgpu");
  if (faults.length > 0 || passed === 0) throw new Error(`${passed} pass, but not:\n${faults.join("\n")}`);
  return `${passed} pass, and ${refused.length} are refused`;
}

/** Counts the reads from the GPU that `body` makes, each of which shows its bytes on a canvas. */
function readsIn(body) {
  const { prototype } = GPUCanvasContext;
  const { getCurrentTexture } = prototype;
  let reads = 0;
  prototype.getCurrentTexture = function () {
    reads++;
    return getCurrentTexture.call(this);
  };
  try {
    return [body(), reads];
  } finally {
    prototype.getCurrentTexture = getCurrentTexture;
  }
}

export default {
  "the node tests in float32": () => passes("node", isFloat32),
  "ONNX Runtime's cases": () => passes("runtime", isFloat32),

  async "exported models read nothing back, and train, after a move from the CPU"() {
    if (readsIn(() => m.ones([1]).add(1).item())[1] === 0) throw new Error("reads are not being counted");
    for (const name of ["bert", "llama", "resnet", "unet", "lstm"]) {
      const answers = m.load(await bytesAt(`/tests/quick/onnx/exports/${name}.safetensors`), { device: "cpu" });
      for (const exporter of ["script", "dynamo"]) {
        let bytes = await bytesAt(`/tests/quick/onnx/exports/${name}.${exporter}.onnx.gz`);
        // A server may have sent the file as a compressed body, which the browser has then opened.
        if (bytes[0] === 0x1f)
          bytes = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).blob();
        const model = await loadOnnx(bytes, { device: "cpu" });
        const run = (device) =>
          model.forward(Object.fromEntries(model.inputs.map(({ name }) => [name, answers[`1.${name}`].to(device)]))).y;
        run("cpu");
        model.to("webgpu").requiresGrad_();
        const [result, reads] = readsIn(() => m.jit(run)("webgpu"));
        result.sum().backward();
        const isRight = (await result.detach().cpuAsync()).allclose(answers["1.y"], 1e-3, 1e-4);
        const isTrained = model.parameters().some(({ grad }) => grad?.device === "webgpu");
        if (reads > 0 || !isRight || !isTrained)
          throw new Error(`${name}.${exporter}: ${JSON.stringify({ reads, isRight, isTrained })}`);
      }
    }
  },
};
