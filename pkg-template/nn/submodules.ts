// Finds the place in a model that a dotted path names.
import { showValue, ValueError } from "../errors.js";
import { showKeys, spelling } from "./state.js";
import { type Found, walk } from "./walk.js";

/** @internal The object that holds a path's last part, and what it holds there. Each part may be spelt as in PyTorch. */
export function follow(
  op: string,
  model: object,
  path: string,
  mayBeNew: boolean,
): [owner: object, found?: Found<object>] {
  if (typeof path !== "string") throw new ValueError(`the path must be a string, not ${showValue(path)}`, op);
  const parts = path.split(".");
  for (let [owner, at] = [model, 0]; ; at++) {
    const fields: Found<object>[] = [];
    walk(owner, (field) => {
      fields.push(field);
      return false;
    });
    const found =
      fields.find(({ key }) => key === parts[at]) ?? fields.find(({ key }) => spelling(key) === spelling(parts[at]));
    if (at === parts.length - 1 && (found !== undefined || mayBeNew)) return [owner, found];
    if (found === undefined) {
      const where = at === 0 ? "the model" : showValue(parts.slice(0, at).join("."));
      throw new ValueError(
        `${where} has no ${showValue(parts[at])}; it has ${showKeys(fields.map(({ key }) => key)) || "nothing"}`,
        op,
      );
    }
    owner = found.value;
  }
}
