// Copies between the GPU and tensors whose wasm address is past 2 GiB. Its page has not imported margay yet.
import { importAbove } from "../../support/wasm-memory.mjs";

const ADDRESS = 3 * 2 ** 30;

export async function copyAbove() {
  const m = await importAbove(ADDRESS);
  const { ok, onCpu, same, setUp } = await import("./support.mjs");
  const { checkSeeds } = await import("./programs.mjs");
  await setUp(false);
  for (const length of [6, 6000]) {
    const x = m.arange(length, { dtype: "int32", ...onCpu }).view(2, -1);
    for (const source of [x, x.t(), x.select(0, 1)]) {
      const there = source.to("webgpu").add(1);
      const expected = await source.add(1).data();
      for (const back of [there, there.cpu(), m.emptyLike(source).copy_(there)]) same(await back.data(), expected);
    }
  }
  ok(m.zeros([6000], onCpu).value.byteOffset >= ADDRESS, "the tensors lie lower");
  // These also compile graphs and shaders there.
  await checkSeeds(300, 2, { dtypes: ["float32", "float64"] });
}
