// An address from 2 GiB up is negative as a 32-bit integer. Here all tensors lie there, and give the bytes that they give
// at low addresses. The memory below is never touched.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { Worker } from "node:worker_threads";

const MB = 2 ** 20;

async function runAbove(address, parts) {
  const [answer] = await once(
    new Worker(new URL("high-addresses/above.mjs", import.meta.url), { workerData: { address, parts } }),
    "message",
  );
  assert.ok(
    answer.addresses.every((at) => at >= address),
    `the tensors are at ${answer.addresses}`,
  );
  return answer.checksums;
}

const low = runAbove(0, ["records", "threads", "files"]);

for (const [title, address, parts] of [
  ["across the 2 GiB address", 2048 * MB - 4 * MB, ["threads"]],
  ["near the 4 GiB address", 4096 * MB - 160 * MB, ["records", "threads", "files"]],
]) {
  test(`${parts.join(", ")} ${title}`, async () => {
    const high = await runAbove(address, parts);
    for (const part of parts) assert.deepEqual(high[part], (await low)[part]);
  });
}
