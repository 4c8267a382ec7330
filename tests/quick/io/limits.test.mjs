import assert from "node:assert/strict";
import { test } from "node:test";
import { runScript } from "../../support/process.mjs";

test("input past each parser's limits is refused in 128 MB of heap and 512 MB of wasm memory", () => {
  const flags = ["--max-old-space-size=128", "--wasm-max-mem-pages=8192"];
  const megabytes = Number(runScript('await import("./tests/quick/io/past-limits.mjs");', flags));
  assert.ok(megabytes < 700, `the peak was ${megabytes} MB`);
});

test("in a wasm memory of 64 MB a large header is an OutOfMemoryError, and archives go on loading once it is full", () => {
  const script = `import assert from "node:assert/strict";
    import * as m from "margay";
    import { ggufFile, joined, npyFile, safetensorsFile, u64 } from "./tests/quick/io/support.mjs";
    const entry = '"":{"dtype":"U8","shape":[0,1,1,1,1],"data_offsets":[0,0]},';
    const files = [
      safetensorsFile("{" + entry.repeat(400_000)),
      safetensorsFile('{"__metadata__":{"":"'.padEnd(30_000_000)),
      joined(ggufFile({ counts: [500_000, 0], alignment: 1 }), Buffer.alloc(12_000_000)),
    ];
    for (const file of files) assert.throws(() => m.inspectFile(file), m.OutOfMemoryError);
    assert.throws(() => m.inspectFile(ggufFile({ keys: [["k", 8, [u64(1e7), Buffer.alloc(1e7, 255)]]] })), /not UTF-8/);
    assert.equal(m.tidy(() => m.ones([8_000_000]).sum().item()), 8_000_000);

    const swapped = npyFile("{'descr': '>i4', 'fortran_order': False, 'shape': (600000,)}", Buffer.alloc(2_400_000, "\\0\\0\\0\\x01"));
    const archive = m.save(m.ones([600_000]), { format: "npz", compress: true });
    const held = Array.from({ length: 40 }, (_, at) => m.load(at % 2 ? archive : swapped).arr_0);
    console.log(held.every((tensor) => tensor.sum().item() === 600_000));`;
  assert.equal(runScript(script, ["--wasm-max-mem-pages=1024"]), "true\n");
});
