// What Linux tells of this process: its command line, its threads, and the limits that it runs under.
import { readdirSync, readFileSync } from "node:fs";

/** The text of a file under `/proc` or `/sys`. It is empty where there is no such file, or no right to read it. */
function read(path: string): string {
  // Deno would stop to ask for the permission.
  if (process.platform !== "linux" || "Deno" in globalThis) return "";
  try {
    return readFileSync(path, "latin1");
  } catch {
    return "";
  }
}

/** The process's own arguments. A worker's `execArgv` holds only what its parent chose to pass on. */
export const commandLine = (): string[] => read("/proc/self/cmdline").split("\0");

/** None where the system does not tell. */
export function processThreads(): { name: string; isAsleep: boolean }[] {
  try {
    return readdirSync("/proc/self/task").map((id) => {
      const [, name = "", state] = /\((.*)\) (.)/s.exec(read(`/proc/self/task/${id}/stat`)) ?? [];
      return { name, isAsleep: state === "S" };
    });
  } catch {
    return [];
  }
}

/** The cores' worth of time that one control group allows, in either version's files, or NaN if it sets no limit. */
function quotaOf(group: string): number {
  const [newer, older] = [`/sys/fs/cgroup${group}/cpu.max`, `/sys/fs/cgroup/cpu${group}/cpu.cfs`];
  const text = read(newer) || `${read(`${older}_quota_us`)} ${read(`${older}_period_us`)}`;
  const [quota, period] = text.trim().split(/\s+/).map(Number);
  return quota > 0 ? quota / period : Number.NaN;
}

/**
 * The cores' worth of time that the process may use, as `docker run --cpus` or a Kubernetes limit sets it. Node 20's
 * `availableParallelism` ignores that. The tightest group above the process decides, and a container may be shown its
 * own group as the root.
 */
export function cpuQuota(): number {
  const groups = new Set([""]);
  for (const [, path] of read("/proc/self/cgroup").matchAll(/^\d+:(?:|(?:[^:]*,)?cpu(?:,[^:]*)?):(\/.+)$/gm)) {
    for (let group = path; group !== ""; group = group.slice(0, group.lastIndexOf("/"))) groups.add(group);
  }
  return Math.min(...[...groups].map(quotaOf).filter((quota) => quota > 0));
}

let addressLimit: number | undefined;

/** The bytes of address space that `ulimit -v` has left. Reserving counts against it, even with no page touched. */
export function spareAddressSpace(): number {
  addressLimit ??= Number(/^Max address space +(\d+)/m.exec(read("/proc/self/limits"))?.[1] ?? Infinity);
  if (addressLimit === Infinity) return Infinity;
  return addressLimit - 1024 * Number(/^VmSize:\s*(\d+)/m.exec(read("/proc/self/status"))?.[1] ?? 0);
}
