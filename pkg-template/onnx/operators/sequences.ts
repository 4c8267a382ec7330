// Sequences of tensors, and optional values.
import * as m from "../../index.js";
import { alias, numbersOf, Sequence, Small } from "../values.js";
import { NUMBER, operator, required, type Table, UNREAD } from "./define.js";

const UNFOLDED = { folds: false };

function positionIn({ items }: Sequence, position: number, beyond = 0): number {
  if (!(position >= -items.length && position < items.length + beyond))
    throw new m.IndexError(`position ${position} is out of range for a sequence of ${items.length}`);
  return position < 0 ? position + items.length : position;
}

export const SEQUENCES: Table = {
  SequenceEmpty: operator("", { dtype: UNREAD }, () => new Sequence([]), UNFOLDED),
  SequenceConstruct: operator("tensor tensor...", {}, (tensors) => new Sequence(tensors.map(alias)), UNFOLDED),
  SequenceInsert: operator(
    "sequence tensor number?",
    {},
    ([sequence, x, position = sequence.items.length]) =>
      new Sequence(sequence.items.toSpliced(positionIn(sequence, position, 1), 0, alias(x))),
  ),
  SequenceErase: operator(
    "sequence number?",
    {},
    ([sequence, position = -1]) => new Sequence(sequence.items.toSpliced(positionIn(sequence, position), 1)),
  ),
  SequenceAt: operator("sequence number", {}, ([sequence, position]) =>
    alias(sequence.items[positionIn(sequence, position)]),
  ),
  SequenceLength: operator("sequence", {}, ([{ items }]) => Small.scalar("int64", items.length)),
  ConcatFromSequence: operator(
    "sequence",
    { axis: required(NUMBER), new_axis: 0 },
    ([{ items }], { axis, new_axis }, call) =>
      (new_axis ? m.stack : m.cat)(
        items.map((item) => call.tensor(item)),
        axis,
      ),
  ),
  SplitToSequence: operator(
    "tensor typed?",
    { axis: 0, keepdims: 1 },
    ([x, split], { axis, keepdims }) => {
      if (split === undefined)
        return new Sequence(x.unbind(axis).map((slice) => (keepdims ? slice.unsqueeze(axis) : slice)));
      const sizes = numbersOf(split);
      return new Sequence(x.split(split.ndim === 0 ? sizes[0] : sizes, axis));
    },
    UNFOLDED,
  ),

  Optional: operator("any?", { type: UNREAD }, ([x]) => x ?? null),
  OptionalHasElement: operator("any?", {}, ([x]) => Small.scalar("bool", x ? 1 : 0)),
  OptionalGetElement: operator("any", {}, ([x]) => {
    if (x === null) throw new m.ValueError("the optional holds nothing");
    return x;
  }),
};
