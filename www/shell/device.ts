// The device switch in the header.
import type { Device, Info } from "margay";
import { Client } from "../work/client.js";
import { Problem } from "../work/protocol.js";
import { attempt, byId, say } from "./dom.js";

export const DEVICE_NAMES: Record<Device, string> = { cpu: "CPU", webgpu: "WebGPU" };

const NO_WEBGPU = "WebGPU is not available in this browser, so the page stays on the CPU.";

const [group, detail, problem] = [byId("device"), byId("device-detail"), byId("device-problem")];
let current: Info | undefined;

/** Sets a device up in a worker, which is the only way to know that it works. */
export function probe(device: Device | undefined): Promise<Info> {
  const client = new Client("device");
  return client.call("describe", device, undefined).finally(() => client.close());
}

export function describe({ device, gpu, threads, simd }: Info): string {
  if (device === "webgpu" && gpu !== null) return `${gpu.adapter}${gpu.software ? " (software)" : ""}`;
  return `${threads} thread${threads === 1 ? "" : "s"}, ${simd === "relaxed" ? "relaxed " : ""}SIMD`;
}

async function choose(device: Device | undefined): Promise<void> {
  say(problem, "");
  say(detail, "starting…");
  await attempt(problem, async () => {
    current = await probe(device).catch((error: Error) => {
      throw device === "webgpu" && error.name === "DeviceError" ? new Problem(NO_WEBGPU) : error;
    });
  });
  for (const input of group.querySelectorAll("input")) input.checked = input.value === current?.device;
  say(detail, current === undefined ? "unavailable" : describe(current));
  detail.title = current?.reasons[current.device === "cpu" ? "threads" : "device"] ?? "";
}

let chosen = choose(undefined);
group.addEventListener("change", ({ target }) => {
  const device = (target as HTMLInputElement).value as Device;
  chosen = chosen.then(() => choose(device));
});

/** The device for the next job, once any switch has finished. */
export async function deviceInUse(): Promise<Device> {
  await chosen;
  return current?.device ?? "cpu";
}
