// Runs a script as a job of several ranks on this machine, in a process of its own.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { inRoot } from "../../scripts/lib/steps.mjs";

const LAUNCHER = `import { launch } from "margay/distributed";
  const [ranks, script, ...args] = process.argv.slice(1);
  await launch(script, { ranks: Number(ranks), args });`;

/** Shared memory only, more ranks than cores if need be, and in a container too. */
const MPIRUN = "--allow-run-as-root --oversubscribe --mca btl self,vader --mca mpi_yield_when_idle 1".split(" ");

/** `mpi` is the system's Open MPI, which is version 4 in CI. `.ci/run` installs version 5 here. */
const OPENMPI_5 = process.env.OPENMPI_5 ?? inRoot("target/openmpi5");
const SETTINGS = { mpi5: { MARGAY_MPI_LIBRARY: join(OPENMPI_5, "lib/libmpi.so.40") } };

const COMMANDS = {
  none: () => [process.execPath],
  workers: (ranks) => [process.execPath, "--input-type=module", "--eval", LAUNCHER, String(ranks)],
  mpi: (ranks) => ["mpirun", ...MPIRUN, "-n", String(ranks), process.execPath],
  mpi5: (ranks) => [join(OPENMPI_5, "bin/mpirun"), ...MPIRUN, "-n", String(ranks), process.execPath],
};

export const rankScript = (name) => inRoot(`tests/support/ranks/${name}.mjs`);

/** Gives the exit status and all that was printed. A job that hangs fails the test. */
export function tryJob(transport, ranks, script, args = [], env = {}) {
  const [command, ...flags] = COMMANDS[transport](ranks);
  const { status, stdout, stderr, error } = spawnSync(command, [...flags, script, ...args], {
    cwd: inRoot(),
    env: { ...process.env, ...SETTINGS[transport], ...env },
    encoding: "utf8",
    timeout: 300_000,
  });
  assert.ifError(error);
  return { status, output: stdout + stderr };
}

export function runJob(...settings) {
  const { status, output } = tryJob(...settings);
  assert.equal(status, 0, output);
  return output;
}

/** Runs one of `ranks/`, which asserts for itself, and checks that every rank got to its end. */
export function checkOnRanks(transport, ranks, name, args = []) {
  const output = runJob(transport, ranks, rankScript(name), args);
  for (let rank = 0; rank < ranks; rank++)
    assert.ok(output.includes(`${transport.replace("5", "")} ${rank}/${ranks} passed`), output);
  return output;
}

/** What each of `ranks/faults.mjs`'s faults must print, on any transport. */
export const FAULTS = {
  throw: /the disk is on fire/,
  exit: /rank 1 exited with code 3|Exit code: +3/,
  leave: /rank 1 has ended/,
  shape:
    /called allReduce \(sum\) of float32 \[(2, 3|1)\], but rank \d called allReduce \(sum\) of float32 \[(1|2, 3)\]/,
  swallow: /called barrier|exited with non-zero|non-zero exit code/,
  stall: /did not join in within 3 s/,
};

/** Checks that a fault ends a job of two ranks with an error, and gives the path of the checkpoint that it left. */
export function checkFault(transport, folder, fault, message = FAULTS[fault]) {
  const path = join(folder, `${fault}.safetensors`);
  const env = fault === "stall" ? { MARGAY_RANK_TIMEOUT: "3" } : {};
  const { status, output } = tryJob(transport, 2, rankScript("faults"), [fault, path], env);
  assert.notEqual(status, 0, output);
  assert.match(output, message);
  return path;
}

/** Checks that a run from the checkpoint of step 3 ends with the very file that an unbroken run writes. */
export function checkResumes(transport, path) {
  assert.match(runJob(transport, 2, rankScript("faults"), ["none", path]), /rank 1 starts at step 3/);
  assert.match(runJob(transport, 2, rankScript("faults"), ["none", `${path}.unbroken`]), /rank 1 starts at step 0/);
  assert.deepEqual(readFileSync(path), readFileSync(`${path}.unbroken`));
}

/** What each of `ranks/disagreements.mjs`'s mistakes must print. */
export const DISAGREEMENTS = {
  batches: /at split of float32 \[4, 2\], ranks 0 and 1 passed different batches/,
  compiledBatches: /ranks 0 and 1 passed different batches/,
  parameters: /averageGradients, ranks 0 and 1 have different parameters/,
  lookalikeParts: /cannot tell which split batches these gradients come from/,
  shard: /at shard of .*, ranks 0 and 1 passed different elements/,
  copiesOfPart: /at fromLocalPart of .*, ranks 0 and 1 passed different elements/,
  operand: /ranks 0 and 1 used different ordinary tensors or numbers/,
  number: /ranks 0 and 1 used different ordinary tensors or numbers/,
};

export function checkDisagreement(transport, mistake) {
  const { status, output } = tryJob(transport, 2, rankScript("disagreements"), [mistake]);
  assert.notEqual(status, 0, output);
  assert.match(output, DISAGREEMENTS[mistake]);
}

/** Checks that the ranks of a job that gives no seed agree, and that the next job draws other numbers. */
export function checkUnseeded(transport) {
  const [first, second] = [0, 1].map(() => checkOnRanks(transport, 2, "unseeded").match(/first draw \d+/)[0]);
  assert.notEqual(first, second);
}

/** A folder that is removed after the file's tests. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "margay-ranks-"));
  after(() => rmSync(folder, { recursive: true }));
  return folder;
}
