// Node, Bun and Deno find the kernels of `linalg` and `fft` by themselves. The browser build takes `host.browser.ts`.
export const loadLinalg = async (): Promise<unknown> => undefined;
