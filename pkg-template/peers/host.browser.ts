// Pages and workers, which have one way to import a package.
import type * as Node from "./host.js";

export const importAgain: typeof Node.importAgain = (_name, cause) => Promise.reject(cause);
