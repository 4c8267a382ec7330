// JavaScript takes `x[0] = 5` and `p.requires_grad = false` as new fields, and reads `x[0]` as `undefined`. People who
// come from Python write them by habit, so on a tensor they are errors that give the right spelling.
import { ValueError } from "../errors.js";
import { Tensor } from "../tensor/tensor.js";

/** What to do in place of assigning to a member. Outside strict mode, JavaScript would drop the assignment in silence. */
const READ_ONLY = {
  value: "write into the array, or use replace",
  shape: "use reshape",
  strides: "use asStrided",
  offset: "use asStrided",
  ndim: "use reshape",
  numel: "use reshape",
  length: "use narrow",
  dtype: "use cast",
  device: "use to",
  gradFn: "extend autograd.Function",
  isLeaf: "use detach",
  data: "it is a method; to set a parameter's values, use parameter.detach().copy_(values)",
};

/** What numbers, slices, lists of them and tensors become when they are used as a key. */
const INDEX = /^(-?\d[\d.,:\s-]*|[:,]+[\d.,:\s-]*|\.\.\..*|tensor\(.*)$/s;

const camelCase = (key: string): string => key.replace(/(?<=[a-z\d])_([a-z])/g, (_, letter) => letter.toUpperCase());

function refuseMisspelt(key: string | symbol, tensor: object, indexing: string): void {
  if (typeof key !== "string") return;
  if (INDEX.test(key)) throw new ValueError(`a tensor has no brackets; use ${indexing}`, "index");
  const spelling = key.includes("_") ? camelCase(key) : key;
  if (spelling !== key && spelling in tensor) throw new ValueError(`it is spelt ${spelling}`, key);
}

/**
 * A lookup reaches the trap only for a name that no tensor has. So that making a tensor does not, its class names the
 * fields that the constructor assigns.
 */
export function declareFields(Class: { readonly prototype: object }, fields: readonly string[]): void {
  for (const field of fields) Object.defineProperty(Class.prototype, field, { writable: true, configurable: true });
}

/** It runs once the ops' methods are installed. */
export function refuseMisspellings(): void {
  const { prototype } = Tensor;
  for (const [field, remedy] of Object.entries(READ_ONLY)) {
    const { value, get = () => value } = Object.getOwnPropertyDescriptor(prototype, field) as PropertyDescriptor;
    const set = (): never => {
      throw new ValueError(`it cannot be assigned; ${remedy}`, field);
    };
    Object.defineProperty(prototype, field, { get, set });
  }
  declareFields(Tensor, "_storage _layout _offset _flags _node _resultIndex _base _baseNode _grad _extras".split(" "));
  // `await`, and each check that a function was synchronous, asks a tensor for this.
  declareFields(Tensor, ["then"]);
  const traps: ProxyHandler<object> = {
    get(target, key, tensor) {
      refuseMisspelt(key, tensor, "x.at(...indices) for a view, or x.get(...indices) for a number");
      return Reflect.get(target, key, tensor);
    },
    set(target, key, value, tensor) {
      refuseMisspelt(key, tensor, "x.set(indices, value)");
      return Reflect.set(target, key, value, tensor);
    },
  };
  Object.setPrototypeOf(prototype, new Proxy({}, traps));
}
