// Puts the path of the layer that failed, such as `head.2`, on an error from inside a model.
//
// Users call `forward` directly, so no code of margay's runs between a module and its children. Each class's `forward`
// is therefore wrapped, once. The wrapper does nothing until an error passes through it.
import { MargayError, reword } from "../errors.js";
import { walk } from "./walk.js";

/** For each error, the innermost module that it came through, and its message at that time. */
const origins = new WeakMap<MargayError, { layer: object; message: string }>();

function pathTo(layer: object, model: object): string | undefined {
  let path: string | undefined;
  walk(model, ({ key, value }) => {
    if (value === layer) path ??= key;
    return path === undefined;
  });
  return path;
}

/** Each enclosing module replaces the path with its own longer one. */
function locate(error: MargayError, module: object): void {
  const origin = origins.get(error);
  if (origin === undefined) origins.set(error, { layer: module, message: error.message });
  if (origin === undefined || origin.layer === module) return;
  const path = pathTo(origin.layer, module);
  if (path !== undefined) reword(error, `${origin.message} (in layer ${path})`);
}

const wrapped = new WeakSet<object>();

/** @internal Wraps the `forward` methods of a class and of those that it extends. */
export function nameLayerInErrors(prototype: object | null): void {
  if (prototype === null || wrapped.has(prototype)) return;
  wrapped.add(prototype);
  nameLayerInErrors(Object.getPrototypeOf(prototype));
  const own: unknown = Object.getOwnPropertyDescriptor(prototype, "forward")?.value;
  if (typeof own !== "function") return;
  const forward = function (this: object | undefined, ...inputs: unknown[]): unknown {
    try {
      return own.apply(this, inputs);
    } catch (error) {
      if (error instanceof MargayError && this !== undefined) locate(error, this);
      throw error;
    }
  };
  Reflect.defineProperty(prototype, "forward", { value: forward });
}
