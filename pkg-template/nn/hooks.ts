// Hooks around a module's `forward`. While a module has any, a `forward` of its own hides its class's.

import { requireFunction } from "../api/arguments.js";
import { named, ValueError } from "../errors.js";
import { bounded } from "../ops/checks.js";
import { HOOK_REMEDY, synchronous } from "../runtime/synchronous.js";
import { Tensor } from "../tensor/tensor.js";
import type { HookHandle } from "../types.js";
import { withBackwardHooks } from "./backward-hooks.js";

type Hook = (module: object, inputs: unknown[], output?: unknown) => unknown;
type Stage = "before" | "after" | "beforeBackward" | "afterBackward";

interface Hooks {
  /** It is replaced, never changed, so a hook may remove itself. */
  entries: readonly { stage: Stage; hook: Hook }[];
  /** The module's own `forward`, if it had one. */
  readonly hidden: PropertyDescriptor | undefined;
}

const hooked = new WeakMap<object, Hooks>();

/** An arrow function returns its last expression, so what `push` or `set` gives must not count as a result. */
const isReplacement = (value: unknown): boolean => value instanceof Tensor || Array.isArray(value);

function install(module: object, forward: (...inputs: unknown[]) => unknown): Hooks {
  const hooks: Hooks = { entries: [], hidden: Object.getOwnPropertyDescriptor(module, "forward") };
  function value(this: object, ...given: unknown[]): unknown {
    const { entries } = hooks;
    const hooksAt = (stage: Stage): Hook[] => entries.flatMap((entry) => (entry.stage === stage ? entry.hook : []));
    let inputs = given;
    for (const hook of hooksAt("before")) {
      const made = synchronous(hook(this, inputs), "registerForwardPreHook", HOOK_REMEDY);
      if (isReplacement(made)) inputs = [named("forward", () => bounded(made))].flat();
    }
    const run = (inputs: unknown[]): unknown => {
      let output = forward.apply(this, inputs);
      for (const hook of hooksAt("after")) {
        const made = synchronous(hook(this, inputs, output), "registerForwardHook", HOOK_REMEDY);
        if (isReplacement(made)) output = made;
      }
      return output;
    };
    const [before, after] = [hooksAt("beforeBackward"), hooksAt("afterBackward")];
    return before.length + after.length === 0 ? run(inputs) : withBackwardHooks(this, before, after, inputs, run);
  }
  Object.defineProperty(module, "forward", { value, writable: true, configurable: true });
  hooked.set(module, hooks);
  return hooks;
}

/** @internal */
export function addHook(op: string, module: object, stage: Stage, hook: unknown): HookHandle {
  const forward = Reflect.get(module, "forward");
  requireFunction(op, hook);
  if (typeof forward !== "function") throw new ValueError(`${module.constructor.name} has no forward method`, op);
  const hooks = hooked.get(module) ?? install(module, forward);
  const entry = { stage, hook: hook as Hook };
  hooks.entries = [...hooks.entries, entry];
  return {
    remove() {
      if (!hooks.entries.includes(entry)) return;
      hooks.entries = hooks.entries.filter((other) => other !== entry);
      if (hooks.entries.length > 0) return;
      hooked.delete(module);
      if (hooks.hidden === undefined) Reflect.deleteProperty(module, "forward");
      else Object.defineProperty(module, "forward", hooks.hidden);
    },
  };
}
