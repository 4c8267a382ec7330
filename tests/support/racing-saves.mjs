// Loads a checkpoint again and again while another process keeps saving it.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import * as m from "margay";
import { inRoot } from "../../scripts/lib/steps.mjs";

/** How the other process writes `state` to `path`. */
export const WRITERS = {
  "shards.index.json": "m.save(state, path, { maxShardBytes: 1 })",
  "replaced.safetensors": "m.save(state, path)",
  // As `cp` does, with rests in which a load can succeed.
  "overwritten.safetensors": "writeFileSync(path, m.save(state)), await setTimeout(step % 8 ? 0 : 40)",
};

/** Goes on until `count` loads have succeeded, and checks that each is of one save. Any other must be a `FileError`. */
export async function loadBesideSaves(path, writer, count) {
  const script = `import { writeFileSync } from "node:fs";
    import { setImmediate, setTimeout } from "node:timers/promises";
    import * as m from "margay";
    const path = process.argv[1];
    process.stdin.on("end", () => process.exit()).resume();
    for (let step = 0; ; step++) {
      const state = { step, tensors: [0, 1, 2].map(() => m.full([5000], step)) };
      ${writer};
      if (step === 0) console.log("saved");
      await setImmediate();
    }`;
  const saver = spawn(process.execPath, ["--input-type=module", "--eval", script, path], {
    cwd: inRoot(),
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(saver, "exit");
  const [saves, tally] = [new Set(), { loaded: 0, refused: 0 }];
  try {
    await Promise.race([once(saver.stdout, "data"), ended]);
    while (tally.loaded < count || saves.size < 2) {
      assert.equal(saver.exitCode, null, "the saving process has failed");
      try {
        const { step, tensors } = await m.loadFrom(path);
        m.tidy(() => assert.ok(m.cat(tensors).eq(step).all().item(), `a load mixed save ${step} with another`));
        saves.add(step);
        tally.loaded++;
      } catch (error) {
        if (!(error instanceof m.FileError)) throw error;
        tally.refused++;
      }
      await new Promise(setImmediate);
    }
  } finally {
    saver.stdin.end();
    await ended;
  }
  return { ...tally, saves: saves.size };
}
