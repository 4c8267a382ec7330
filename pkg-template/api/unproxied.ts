// Reactive stores, such as Vue's, wrap the objects that they hold in proxies. A proxy is not the object itself to a
// `Map`, to `===` or to a private field, so a wrapped tensor or optimiser would be a stranger to the rest of margay.

/** Makes reactive stores hold a class's instances as they are. They wrap only what has the string tag of a plain object. */
export function keepOutOfProxies(Class: { readonly prototype: object }): void {
  Object.defineProperty(Class.prototype, Symbol.toStringTag, {
    configurable: true,
    get(this: object): string {
      return this.constructor.name || "Anonymous";
    },
  });
}
