// Jobs over workers and over Open MPI's `mpirun`, whose ranks are processes on this machine.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { compileExample } from "../../scripts/lib/compile-example.mjs";
import { assertClose } from "../support/assert.mjs";
import {
  checkDisagreement,
  checkFault,
  checkOnRanks,
  checkResumes,
  checkUnseeded,
  FAULTS,
  rankScript,
  runJob,
  scratchFolder,
  tryJob,
} from "../support/jobs.mjs";

const example = await compileExample("distributed");

for (const transport of ["workers", "mpi", "mpi5"]) {
  const folder = scratchFolder();

  test(`${transport}: collectives and sharded ops on a mesh of 2 by 2`, () => {
    checkOnRanks(transport, 4, "collectives");
    checkOnRanks(transport, 4, "sharding");
  });

  test(`${transport}: MNIST on two ranks matches one process with the same global batch`, () => {
    const [alone, spread] = ["alone", "spread"].map((name) => join(folder, `${name}.safetensors`));
    const options = (path) => ["--steps", "40", "--checkpoint", path];
    runJob("none", 1, example, options(alone));
    const output =
      transport !== "workers"
        ? runJob(transport, 2, example, options(spread))
        : runJob("none", 1, example, ["--workers", "2", ...options(spread)]);
    assert.match(output, new RegExp(`2 ranks \\(${transport.replace("5", "")}\\)`));
    assert.ok(Number(output.match(/test accuracy ([\d.]+)%/)[1]) > 85, output);
    const [expected, actual] = [alone, spread].map((path) => m.load(path).model);
    for (const key in expected) assertClose(actual[key], expected[key], { rtol: 1e-4, atol: 1e-4, label: key });
  });

  test(`${transport}: ranks without a seed agree, uneven batches give whole gradients, and replicas are checked`, () => {
    checkUnseeded(transport);
    checkOnRanks(transport, 3, "uneven");
    for (const mistake of ["batches", "operand"]) checkDisagreement(transport, mistake);
  });

  for (const fault of Object.keys(FAULTS))
    test(`${transport}: the fault "${fault}" ends the job`, () => void checkFault(transport, folder, fault));
}

for (const transport of ["mpi", "mpi5"]) {
  test(`${transport}: a rank that is killed ends the job, and the last checkpoint resumes`, () =>
    checkResumes(transport, checkFault(transport, scratchFolder(), "kill", /signal 9/)));

  test(`${transport}: the C library's memory functions are left as they are`, () =>
    void checkOnRanks(transport, 2, "unpatched"));

  test(`${transport}: another library in the process may use MPI too`, () =>
    void checkOnRanks(transport, 2, "foreign-mpi"));

  test(`${transport}: a rank takes the cores that it is bound to, and shares those that others have too`, () => {
    // Each rank is shown a mask of cores, so that the test needs no large machine.
    for (const [masks, threads] of [
      [["000f", "00f0"], 4],
      [["003f", "003f"], 3],
    ]) {
      const output = runJob(transport, 2, rankScript("binding"), masks, { MARGAY_THREADS: "" });
      assert.deepEqual(output.match(/\d+(?= threads)/g).map(Number), [threads, threads]);
    }
  });
}

test("the system's Open MPI is version 4, and version 5's mpirun over its library is refused", (context) => {
  const version = execFileSync("mpirun", ["--version"], { encoding: "utf8" });
  if (!/Open MPI\) 4\./.test(version) && !process.env.CI) return context.skip("the system has another version");
  const { status, output } = tryJob("mpi5", 2, rankScript("collectives"), [], { MARGAY_MPI_LIBRARY: "" });
  assert.notEqual(status, 0);
  assert.match(
    output,
    /mpirun of Open MPI 5.* as rank \d of 2, but .*Open MPI v4.* rank 0 of 1; set MARGAY_MPI_LIBRARY/,
  );
});

test("mpi: a library that does not load is named", () => {
  const { status, output } = tryJob("mpi", 1, rankScript("collectives"), [], { MARGAY_MPI_LIBRARY: "libabsent.so" });
  assert.notEqual(status, 0);
  assert.match(output, /cannot load Open MPI from libabsent\.so/);
});

test("every op gives the same values and gradients on sharded inputs", () => {
  checkOnRanks("workers", 2, "records");
  checkOnRanks("workers", 3, "records");
});
