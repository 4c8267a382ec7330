// Reactive stores, such as Vue's, wrap the objects that they hold in proxies. A proxy is not the object itself to a
// `Map`, to `===` or to a private field, so a wrapped tensor or optimiser would be a stranger to the rest of margay.

/**
 * Makes Vue, and the libraries that are built on its reactivity, hold a class's instances as they are. This is the flag
 * that its `markRaw` sets. Most other stores leave instances of classes alone anyway.
 */
export function keepOutOfProxies(Class: { readonly prototype: object }): void {
  Object.defineProperty(Class.prototype, "__v_skip", { value: true, writable: true, configurable: true });
}
