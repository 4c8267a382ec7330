// Prints a rank's threads as if it were bound to the cores of the mask that the arguments give it.
import fs from "node:fs";
import os from "node:os";

const mask = process.argv[2 + Number(process.env.OMPI_COMM_WORLD_RANK)];
const cores = Number.parseInt(mask, 16).toString(2).replaceAll("0", "").length;
const read = fs.readFileSync;
fs.readFileSync = (path, ...rest) => (path === "/proc/self/status" ? `Cpus_allowed:\t${mask}\n` : read(path, ...rest));
os.availableParallelism = () => cores;
if (globalThis.navigator) Object.defineProperty(navigator, "hardwareConcurrency", { value: cores });

const [m, { world }] = [await import("margay"), await import("margay/distributed")];
world();
console.log(`${m.info().threads} threads`);
