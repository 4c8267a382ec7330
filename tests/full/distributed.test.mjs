// Jobs over workers and over Open MPI's `mpirun`, whose ranks are processes on this machine.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import * as m from "margay";
import { compileExample } from "../../scripts/lib/compile-example.mjs";
import { assertClose } from "../support/assert.mjs";
import {
  checkFault,
  checkOnRanks,
  checkResumes,
  FAULTS,
  rankScript,
  runJob,
  scratchFolder,
  tryJob,
} from "../support/jobs.mjs";

const example = await compileExample("distributed");

for (const transport of ["workers", "mpi"]) {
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
      transport === "mpi"
        ? runJob("mpi", 2, example, options(spread))
        : runJob("none", 1, example, ["--workers", "2", ...options(spread)]);
    assert.match(output, new RegExp(`2 ranks \\(${transport}\\)`));
    assert.ok(Number(output.match(/test accuracy ([\d.]+)%/)[1]) > 85, output);
    const [expected, actual] = [alone, spread].map((path) => m.load(path).model);
    for (const key in expected) assertClose(actual[key], expected[key], { rtol: 1e-4, atol: 1e-4, label: key });
  });

  for (const fault of Object.keys(FAULTS))
    test(`${transport}: the fault "${fault}" ends the job`, () => void checkFault(transport, folder, fault));
}

test("mpi: a rank that is killed ends the job, and the last checkpoint resumes", () =>
  checkResumes("mpi", checkFault("mpi", scratchFolder(), "kill", /signal 9/)));

test("mpi: another library in the process may use MPI too", () => checkOnRanks("mpi", 2, "foreign-mpi"));

test("mpi: a library that does not load is named", () => {
  const { status, output } = tryJob("mpi", 1, rankScript("collectives"), [], { MARGAY_MPI_LIBRARY: "libabsent.so" });
  assert.notEqual(status, 0);
  assert.match(output, /cannot load Open MPI from libabsent\.so/);
});

test("every op gives the same values and gradients on sharded inputs", () => {
  checkOnRanks("workers", 2, "records");
  checkOnRanks("workers", 3, "records");
});
