// The check of an options object that a user has passed.
import { showValue, ValueError } from "../errors.js";

/** Refuses what is not an object, and an option that is not among `names`. */
export function checkOptions(options: unknown, names: readonly string[]): void {
  if (typeof options !== "object" || options === null || Array.isArray(options)) {
    throw new ValueError(
      `the options must be an object, such as { ${names.slice(0, 2).join(", ")} }, not ${showValue(options)}`,
    );
  }
  for (const key in options) {
    if (!names.includes(key)) throw new ValueError(`there is no option "${key}"; there are ${names.join(", ")}`);
  }
}
