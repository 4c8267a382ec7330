// The programs as loops over typed arrays.
import { nextTask, PROGRAMS } from "./programs.mjs";

export function open() {
  function prepare({ op, size }, inputs) {
    const { plain, yields } = PROGRAMS[op];
    const loop = plain?.(
      inputs.map(({ data }) => data),
      size,
    );
    const run = yields ? () => nextTask().then(loop) : loop;
    return loop && { run, result: run };
  }
  return { version: "", prepare };
}
