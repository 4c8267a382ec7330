// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.

/** These hosts load the core whole. */
export function linkOptionalCode(): void {}
