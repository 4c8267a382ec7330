// `toString`, which shows every digit of every element.
import { readableDType, withElements } from "../tensor/output.js";
import type { Tensor as MargayTensor } from "../tensor/tensor.js";

const OPENING = "tensor(";

const showFloat = (value: number): string =>
  Number.isInteger(value) && Math.abs(value) < 1e8 ? `${value}.` : `${value}`;

export function print(tensor: MargayTensor): string {
  const { shape } = tensor;
  const show = tensor._layout.info.isFloat ? showFloat : String;
  const texts = withElements(tensor, readableDType(tensor), (elements) => Array.from(elements as Float64Array, show));
  if (texts.length === 0) return `${OPENING}[])`;
  const width = texts.reduce((widest, text) => Math.max(widest, text.length), 0);
  let at = 0;
  const block = (dim: number): string => {
    if (dim === shape.length) return texts[at++].padStart(width);
    const inner = shape.length - dim - 1;
    const gap = inner === 0 ? " " : "\n".repeat(inner) + " ".repeat(OPENING.length + dim + 1);
    return `[${Array.from({ length: shape[dim] }, () => block(dim + 1)).join(`,${gap}`)}]`;
  };
  return `${OPENING}${block(0)})`;
}
