// What the program that started this process says about its job, through the environment.
import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { coreCount, setting } from "../runtime/host.js";
import { DistributedError } from "./transport.js";

/** A scheduler that starts the ranks itself, as `srun --mpi=pmix` does, sets only the second. */
export const isMpiRank = (): boolean => (setting("OMPI_COMM_WORLD_SIZE") ?? setting("PMIX_RANK")) !== undefined;

/** Launchers that Open MPI cannot join: the variables with the job's size and this task's number, and the remedy. */
const OTHERS = [
  ["srun without PMIx", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "srun --mpi=pmix or Open MPI's mpirun"],
  ["another MPI", "PMI_SIZE", "PMI_RANK", "Open MPI's mpirun"],
  ["torchrun", "LOCAL_WORLD_SIZE", "GROUP_RANK", "Open MPI's mpirun"],
];

/** Refuses to take one of several tasks for a whole job. Each would train by itself, and write the same checkpoint. */
export function requireAlone(): void {
  for (const [launcher, size, rank, remedy] of OTHERS) {
    const sign = Number(setting(size)) > 1 ? size : Number(setting(rank)) > 0 ? rank : undefined;
    if (sign === undefined) continue;
    throw new DistributedError(
      `${launcher} started this process as one of several (${sign} is ${setting(sign)}), so it cannot reach the others; start the job with ${remedy}, or unset ${size} and ${rank} to run each task alone`,
    );
  }
}

/** The version of the Open MPI whose `mpirun` started this process. Before 5 it does not state one, but its runtime is ORTE. */
export const mpirunVersion = (): string | undefined =>
  setting("OMPI_VERSION") ?? (setting("OMPI_MCA_orte_launch") === undefined ? undefined : "4 or older");

/** How to get the library that belongs to the launcher. */
export function libraryAdvice(file: string): string {
  const folder = setting("OMPI_LIBDIR_LOC");
  return `set MARGAY_MPI_LIBRARY to ${folder === undefined ? "the library of the launcher's Open MPI" : `${folder}/${file}`}`;
}

/** A library that does not understand its launcher starts each process as a job of its own. */
export function requireAsLaunched(rank: number, size: number, library: string, advice: string): void {
  const wantedRank = Number(setting("OMPI_COMM_WORLD_RANK") ?? setting("PMIX_RANK") ?? rank);
  const wantedSize = Number(setting("OMPI_COMM_WORLD_SIZE") ?? setting("SLURM_STEP_NUM_TASKS") ?? size);
  if (rank === wantedRank && size === wantedSize) return;
  const version = mpirunVersion();
  const launcher = version === undefined ? "the launcher" : `the mpirun of Open MPI ${version}`;
  throw new DistributedError(
    `${launcher} started this process as rank ${wantedRank} of ${wantedSize}, but ${library} takes it for rank ${rank} of ${size}; ${advice}`,
  );
}

/** Where a rank runs. */
export interface Binding {
  readonly machine: string;
  /** The cores that it may use, as Linux's hexadecimal mask. It is empty on other systems. */
  readonly mask: string;
}

export function ownBinding(): Binding {
  const status = process.platform === "linux" ? readFileSync("/proc/self/status", "latin1") : "";
  return { machine: hostname(), mask: /^Cpus_allowed:\s*(\S+)/m.exec(status)?.[1] ?? "" };
}

/** A rank's threads, given how many ranks are on its machine, and how many of those are bound to the same cores. */
export function shareOfCores({ mask }: Binding, onMachine: number, onSameCores: number): number {
  const bound =
    mask === ""
      ? coreCount()
      : BigInt(`0x${mask.replaceAll(",", "")}`)
          .toString(2)
          .replaceAll("0", "").length;
  // Fewer cores than the mask has mean a quota, which all the machine's ranks share.
  const quota = coreCount() < bound ? coreCount() / onMachine : Infinity;
  return Math.max(1, Math.floor(Math.min(bound / onSameCores, quota)));
}
