import assert from "node:assert/strict";
import { test } from "node:test";
import * as m from "margay";
import { DataParallel, DistributedError, launch, Mesh, NamedSharding, world } from "margay/distributed";
import { assertRefuses } from "../../support/assert.mjs";
import {
  checkDisagreement,
  checkFault,
  checkOnRanks,
  checkResumes,
  checkUnseeded,
  DISAGREEMENTS,
  rankScript,
  scratchFolder,
  tryJob,
} from "../../support/jobs.mjs";

const folder = scratchFolder();

test("collectives and data-parallel steps agree with plain ops, on three workers and alone", () => {
  checkOnRanks("workers", 3, "collectives");
  checkOnRanks("none", 1, "collectives");
});

test("sharded ops and a column-then-row MLP agree with whole ones", () => void checkOnRanks("workers", 2, "sharding"));

test("ranks that are given no seed agree", () => checkUnseeded("workers"));

test("batches that the ranks do not divide give the whole batch's gradient", () => {
  for (const ranks of [2, 3]) checkOnRanks("workers", ranks, "uneven");
});

for (const mistake of Object.keys(DISAGREEMENTS))
  test(`ranks that disagree in "${mistake}" fail`, () => checkDisagreement("workers", mistake));

test("one of several tasks that cannot reach the others does not run as a job of its own", () => {
  const run = (env) => tryJob("none", 1, rankScript("unseeded"), [], env);
  for (const [env, message] of [
    [{ SLURM_STEP_NUM_TASKS: "4", SLURM_PROCID: "0" }, /SLURM_STEP_NUM_TASKS is 4.*srun --mpi=pmix/],
    [{ SLURM_PROCID: "3" }, /SLURM_PROCID is 3/],
    [{ PMI_SIZE: "2" }, /another MPI started/],
  ])
    assert.match(run(env).output, message);
  // A batch script runs once, however many tasks its allocation has.
  assert.equal(run({ SLURM_NTASKS: "4", SLURM_PROCID: "0" }).status, 0);
});

test("a worker that throws ends the job, and the last checkpoint resumes", () =>
  checkResumes("workers", checkFault("workers", folder, "throw")));

for (const fault of ["leave", "shape"])
  test(`the fault "${fault}" ends a job of workers`, () => void checkFault("workers", folder, fault));

test("launch refuses bad options, names a missing script, and stops on a signal", async () => {
  const script = rankScript("faults");
  for (const options of [{ ranks: 0 }, { ranks: 65 }, { threads: 1.5 }, { args: [1] }, { timeout: -1 }, { size: 2 }])
    await assert.rejects(launch(script, options), m.ValueError);
  await assert.rejects(launch(3), /launch: the script must be/);
  await assert.rejects(launch(rankScript("absent"), { ranks: 1 }), DistributedError);
  const stopper = new AbortController();
  const job = launch(script, { ranks: 2, args: ["stall", `${folder}/stopped`], signal: stopper.signal });
  stopper.abort(new Error("enough"));
  await assert.rejects(job, /enough/);
});

test("a script that nothing launched is one rank, and its meshes and specs are checked", () => {
  assert.deepEqual([world().rank, world().size, world().transport], [0, 1, "none"]);
  const mesh = new Mesh([[0]], ["data", "model"]);
  const x = m.ones([2, 3]).shard(mesh, ["model"]);
  assert.deepEqual([mesh.shape, x.sharding.spec, x.sum().item()], [{ data: 1, model: 1 }, ["model", null], 6]);
  const total = m.jit((input) => input.shard(mesh, ["data"]).sum());
  assert.deepEqual([total(x).item(), total(x.add(1)).item()], [6, 12]);
  assertRefuses(() => new Mesh([0, 1], ["x"]), m.ValueError, /each of the job's ranks, 0 to 0, once/);
  assertRefuses(() => new Mesh([0], ["x", "y"]), m.ShapeError, /along axis "y"/);
  assertRefuses(() => new Mesh([[0]], ["x", "x"]), m.ValueError, /two axes are named "x"/);
  assertRefuses(() => new Mesh([0], "x"), m.ValueError, /axisNames must be/);
  assertRefuses(() => new NamedSharding(mesh, ["rows"]), m.ValueError, /no axis "rows"; it has data, model/);
  assertRefuses(() => x.shard(mesh, ["data", "data"]), m.ValueError, /cannot split two dims/);
  assertRefuses(() => x.shard(mesh, [null, null, null]), m.ShapeError, /3 entries, but the tensor has 2 dims/);
  assertRefuses(() => x.shard({}, []), m.ValueError, /expected a Mesh/);
  assertRefuses(() => x.cast("int4").shard(mesh, []), m.DTypeError, /int4 tensor cannot be sharded/);
  assertRefuses(() => new DataParallel(new m.nn.ReLU(), { bucketBytes: 0 }), m.ValueError, /bucketBytes/);
});
