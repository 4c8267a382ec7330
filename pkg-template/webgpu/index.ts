// The entry of the WebGPU backend. Only `device/host.ts` names it, so that it is downloaded when `init()` needs it.
export { canKeepDevice, requestDevice, start } from "./start.js";
