// Names temporary files, and deletes those that killed saves left. Only Node, Bun and Deno load this.
import * as fs from "node:fs";
import { dirname } from "node:path";
import { removeShards, shardsNamedBy } from "./old-shards.js";
import { beside, codeOf, ifPossible } from "./paths.js";

const ABANDONED_MS = 24 * 60 * 60 * 1000;

const crypto = (): typeof import("node:crypto") => require("node:crypto");

/** A part of a name that no other save has used or will use. */
export const uniqueToken = (): string => crypto().randomBytes(6).toString("hex");

/** What tells this machine, and on Linux this container, from the others that may share a folder. */
function describeSystem(): string {
  if (process.platform !== "linux") return (require("node:os") as typeof import("node:os")).hostname();
  return fs.readFileSync("/proc/sys/kernel/random/boot_id", "latin1") + fs.readlinkSync("/proc/self/ns/pid");
}

let system: string | undefined;

/** Equal only for processes that can see each other by their ids. */
function systemId(): string {
  // Deno would stop to ask for the permissions.
  const describe = (): string | undefined => ("Deno" in globalThis ? undefined : ifPossible(describeSystem));
  system ??= crypto()
    .createHash("sha256")
    .update(describe() ?? uniqueToken())
    .digest("hex")
    .slice(0, 12);
  return system;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) !== "ESRCH";
  }
}

/** Only another process of this system can be asked about. Any other writer is gone once its file has rested for a day. */
function isAbandoned(path: string, [writerSystem, pid]: string[]): boolean {
  if (writerSystem === systemId() && Number(pid) !== process.pid) return !isRunning(Number(pid));
  return Date.now() - fs.lstatSync(path).mtimeMs > ABANDONED_MS;
}

const swept = new Set<string>();

/** Once is enough, and a folder may hold a million files. */
function sweepBeside(target: string): void {
  const folder = dirname(target);
  if (swept.has(folder)) return;
  swept.add(folder);
  for (const name of ifPossible(() => fs.readdirSync(folder)) ?? []) {
    const writer = /^\.margay-([a-z\d-]+)\.tmp$/.exec(name)?.[1].split("-");
    const path = beside(target, name);
    if (writer === undefined || !ifPossible(() => isAbandoned(path, writer))) continue;
    // A temporary index names shards that its save was about to publish or to delete.
    const shards = ifPossible(() => shardsNamedBy(path)) ?? [];
    removeShards(path, shards, (other) => !/\.(tmp|safetensors)$/.test(other));
    ifPossible(() => fs.unlinkSync(path));
  }
}

/** A new path in the folder of `target`, which names its writer. The first call for a folder sweeps it. */
export function temporaryBeside(target: string): string {
  sweepBeside(target);
  return beside(target, `.margay-${systemId()}-${process.pid}-${uniqueToken()}.tmp`);
}
