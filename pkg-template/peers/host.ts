// Node, Bun and Deno. The browser build puts `host.browser.ts` in this file's place.
import { importModule } from "../runtime/node-loader.js";

/** A package that the plain `import()` did not give, which jest refuses even where the package is installed. */
export const importAgain = (name: string, _cause: unknown): Promise<unknown> => importModule(name);
