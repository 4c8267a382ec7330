// `margay.events`
import { unscoped } from "../runtime/scope.js";
import type { Tensor } from "../tensor/tensor.js";

type Moment = "beforeBackward" | "afterBackward";

/** Sent once for each tensor that a `backward` starts from. */
export interface BackwardEvent extends Event {
  readonly root: Tensor;
}

type Listening = Parameters<EventTarget["addEventListener"]>;

export interface Events extends EventTarget {
  addEventListener(type: Moment, listener: (event: BackwardEvent) => void, options?: Listening[2]): void;
  addEventListener(...args: Listening): void;
  removeEventListener(type: Moment, listener: (event: BackwardEvent) => void, options?: Listening[2]): void;
  removeEventListener(...args: Listening): void;
}

/** No event is made until there has been a listener. */
let listened = false;

class Announcer extends EventTarget {
  override addEventListener(...args: Listening): void {
    listened = true;
    super.addEventListener(...args);
  }
}

/** Reports `beforeBackward` and `afterBackward`, with the tensor that the pass starts from as `root`. */
export const events = new Announcer() as Events;

/** @internal */
export function announce(moment: Moment, roots: readonly Tensor[]): void {
  if (!listened) return;
  for (const root of roots) unscoped(() => events.dispatchEvent(Object.assign(new Event(moment), { root })));
}
