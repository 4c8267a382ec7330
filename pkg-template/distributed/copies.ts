// Makes a model's `forward` that of one copy among several, each with its own rows of the batch.
import type { Module } from "../nn/module.js";
import { withSideStream } from "../ops/stream.js";
import type { Team } from "./transport.js";
import type { Weighting } from "./weighting.js";

/** The latest `DataParallel` of a model decides. */
const settings = new WeakMap<Module, { team: Team; weighting: Weighting }>();

/** `weighting` sees each call. In training each copy has its own random numbers, so that no two rows share a dropout mask. */
export function runAsCopy(module: Module, team: Team, weighting: Weighting): void {
  const isWrapped = settings.has(module);
  if (typeof Reflect.get(module, "forward") !== "function" || (team.members.length === 1 && !isWrapped)) return;
  settings.set(module, { team, weighting });
  if (isWrapped) return;
  // A module whose last hook is removed gets its class's `forward` back. This hook stays, and so the wrapper does.
  module.registerForwardHook((_, inputs, output) => settings.get(module)?.weighting.afterForward(inputs, output));
  const forward: (...inputs: unknown[]) => unknown = Reflect.get(module, "forward");
  Reflect.set(module, "forward", function (this: Module, ...inputs: unknown[]): unknown {
    const run = (): unknown => forward.apply(this, inputs);
    return this.training ? withSideStream(settings.get(module)?.team.index ?? 0, run) : run();
  });
}
