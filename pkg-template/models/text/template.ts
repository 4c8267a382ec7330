// Runs a chat template as transformers does, but for a limited number of steps, as it is a program that may never end.
import type { Jinja, JinjaNode, JinjaScope, JinjaValue } from "./peers.js";
import { strftime } from "./strftime.js";
import { FILTERS, textOf } from "./template-filters.js";

/** The longest `range` that Jinja's sandbox allows. */
const LONGEST_RANGE = 100_000;
/** The nodes that are not printed as a value. */
const STATEMENTS = /^(If|For|Set|Macro|Comment|Break|Continue|CallStatement|FilterStatement|StringLiteral)$/;

function range(...args: number[]): number[] {
  const [start, stop, step = 1] = args.length === 1 ? [0, ...args] : args;
  const length = Math.ceil((stop - start) / step);
  if (!(length <= LONGEST_RANGE)) throw new Error(`a range must end within ${LONGEST_RANGE} numbers`);
  return Array.from({ length }, (_, at) => start + at * step);
}

function plain({ value }: JinjaValue): unknown {
  if (value instanceof Map) return Object.fromEntries([...value].map(([key, item]) => [key, plainOrNull(item)]));
  return Array.isArray(value) ? value.map(plainOrNull) : value;
}
const plainOrNull = (given: JinjaValue): unknown => (given.type === "NullValue" ? null : plain(given));

/** Marks each expression whose value is printed, since Python spells `True`, `None` and lists in its own way. */
function markPrinted(block: JinjaNode): void {
  for (const nodes of [block.body, block.alternate, block.defaultBlock]) {
    for (const [at, node] of (nodes ?? []).entries()) {
      if (STATEMENTS.test(node.type)) markPrinted(node);
      else (nodes as JinjaNode[])[at] = { type: "Printed", operand: node };
    }
  }
}

function interpreterOf({ Environment, Interpreter }: Jinja, scope: JinjaScope, mostSteps: number) {
  const wrapped = (value: unknown): JinjaValue => new Environment().set("value", value);
  let steps = 0;
  class Limited extends Interpreter {
    override evaluate(node: JinjaNode | undefined, at: JinjaScope): JinjaValue {
      const result = this.#valueOf(node, at);
      // A loop over a list takes time even if its body is empty, and so does each pass over a long text.
      const { value } = result;
      steps += 1 + (Array.isArray(value) ? value.length / 4 : typeof value === "string" ? value.length / 256 : 0);
      if (steps > mostSteps) throw new Error(`it did not end within the limit of ${Math.round(mostSteps)} steps`);
      return result;
    }

    #valueOf(node: JinjaNode | undefined, at: JinjaScope): JinjaValue {
      if (node?.type === "Known") return node.value as JinjaValue;
      if (node?.type === "Printed") {
        const result = this.evaluate(node.operand, at);
        return /^(Boolean|Null|Array|Object)Value$/.test(result.type) ? wrapped(textOf(plainOrNull(result))) : result;
      }
      const name = `${(node?.filter?.callee ?? node?.filter)?.value}`;
      if (node?.type !== "FilterExpression" || !Object.hasOwn(FILTERS, name))
        return super.evaluate(node, at) ?? wrapped(undefined);
      const operand = this.evaluate(node.operand, at);
      const [args, named]: [unknown[], Record<string, unknown>] = [[], {}];
      for (const arg of node.filter?.args ?? []) {
        if (arg.key === undefined) args.push(plainOrNull(this.evaluate(arg, at)));
        else named[`${arg.key.value}`] = plainOrNull(this.evaluate(arg.value as JinjaNode, at));
      }
      // The most common case needs no copy of the list.
      if (name === "length" && Array.isArray(operand.value)) return wrapped(operand.value.length);
      const result = FILTERS[name](plainOrNull(operand), args, named);
      if (result !== undefined) return wrapped(result);
      return super.evaluate({ ...node, operand: { type: "Known", value: operand } }, at) ?? wrapped(undefined);
    }
  }
  return new Limited(scope);
}

/** The names that transformers gives every template. */
const globals = () => ({
  ...{ true: true, false: false, none: null, True: true, False: false, None: null },
  tools: null,
  documents: null,
  range,
  dict: (entries?: Map<string, JinjaValue>) => plain({ type: "ObjectValue", value: new Map(entries) }),
  strftime_now: (format: string) => strftime(new Date(), format),
  raise_exception(message: string) {
    throw new Error(message);
  },
});

/** Compiles a template into a function of its variables. `messages` decide how many steps it may take. */
export function compileTemplate(jinja: Jinja, source: string) {
  // Jinja reads each kind of line end as a line feed.
  const { parsed } = new jinja.Template(source.replace(/\r\n?/g, "\n"));
  markPrinted(parsed);
  return (variables: Record<string, unknown> & { messages: readonly unknown[] }): string => {
    const scope = new jinja.Environment();
    for (const [name, value] of Object.entries({ ...globals(), ...variables })) scope.set(name, value);
    // Some templates go through all the messages for each of them.
    const [count, size] = [variables.messages.length, JSON.stringify(variables).length];
    return interpreterOf(jinja, scope, 100_000 + (count + 10) * (1000 + size)).run(parsed).value as string;
  };
}
