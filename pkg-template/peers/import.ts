// Optional peer packages. These files hold no state, so each entry point that needs them has its own copy.
import { MargayError } from "../index.js";
import { importAgain } from "./host.js";

/**
 * The package that `job` needs, or an error that tells a missing package from one that is broken. Code that also runs
 * in a page first tries a literal `import()`, for bundlers to follow, and passes its `failure`. That `import()` must be
 * inside a `try`, where bundlers tolerate a missing package.
 */
export function importPeer<T>(job: string, name: string, failure?: unknown): Promise<T> {
  return (importAgain(name, failure) as Promise<T>).catch((cause) => {
    // A page's error does not say which it is.
    const isMissing = cause === failure || String(cause?.code).endsWith("MODULE_NOT_FOUND");
    const remedy = isMissing ? `: run \`npm install ${name}\`` : `, which did not load: ${cause}`;
    throw new MargayError(`${job} needs the package ${name}${remedy}`, undefined, { cause });
  });
}
