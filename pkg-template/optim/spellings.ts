// Assigning to a field that does not exist is no error in JavaScript, so `group.weight_decay = 0` would change nothing.
import { ValueError } from "../errors.js";

/** How PyTorch and other libraries spell a setting, where that differs from its name here. */
export function otherSpellings(name: string): string[] {
  if (name === "lr") return ["learningRate", "learning_rate"];
  const snakeCase = name.replace(/(?!^)[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
  return snakeCase === name ? [] : [snakeCase, name.toLowerCase()];
}

export const misspelt = (wrong: string, name: string, op?: string): ValueError =>
  new ValueError(`there is no setting "${wrong}"; it is spelt ${name}`, op);

/** Makes an assignment to another spelling of one of `names` an error, on `owner` and on what inherits from it. */
export function refuseOtherSpellings(owner: object, names: readonly string[], op?: string): void {
  for (const name of names) {
    for (const wrong of otherSpellings(name).filter((wrong) => !names.includes(wrong) && !(wrong in owner))) {
      Object.defineProperty(owner, wrong, {
        configurable: true,
        set() {
          throw misspelt(wrong, name, op);
        },
      });
    }
  }
}
