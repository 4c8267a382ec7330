// Text reaches the page only as text nodes: nothing here, or in the panels, parses HTML.
import { wasStopped } from "../work/client.js";

export const byId = <Type extends HTMLElement = HTMLElement>(id: string): Type => document.getElementById(id) as Type;

type Child = Node | string;
type Attributes = Record<string, string | number>;

function filled<Type extends Element>(node: Type, attributes: Attributes, children: Child[]): Type {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

export const html = <Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes: Attributes, ...children: Child[]) =>
  filled(document.createElement(tag), attributes, children);

export const svg = <Tag extends keyof SVGElementTagNameMap>(tag: Tag, attributes: Attributes, ...children: Child[]) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A track that is filled to a share from 0 to 1. */
export function bar(share: number, kind = ""): HTMLElement {
  const fill = html("span", { class: `fill ${kind}` });
  fill.style.width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  return html("span", { class: "track", "aria-hidden": "true" }, fill);
}

export const whole = (value: number): string => Math.round(value).toLocaleString("en");
export const rounded = (value: number): string => value.toLocaleString("en", { maximumSignificantDigits: 3 });
export const duration = (ms: number): string =>
  ms < 1 ? `${rounded(1000 * ms)} µs` : ms < 1000 ? `${rounded(ms)} ms` : `${rounded(ms / 1000)} s`;

/** Puts text on a status line. An error gets a button that dismisses it. */
export function say(line: HTMLElement, text: string, isError = false): void {
  line.textContent = text;
  line.classList.toggle("error", isError);
  if (!isError) return;
  const dismiss = html("button", { type: "button", class: "dismiss", "aria-label": "Dismiss" });
  dismiss.addEventListener("click", () => say(line, ""));
  line.append(dismiss);
}

/** Runs some work, and puts its failure on a status line. */
export async function attempt(line: HTMLElement, work: () => Promise<void>): Promise<void> {
  try {
    await work();
  } catch (error) {
    if (wasStopped(error)) say(line, "Stopped.");
    else say(line, error instanceof Error && error.name === "Problem" ? error.message : String(error), true);
  }
}

/** Runs some work with `stop` enabled in place of `start`. The keyboard's focus follows. */
export async function whileBusy(start: HTMLButtonElement, stop: HTMLButtonElement, work: () => Promise<void>) {
  const swap = (from: HTMLButtonElement, to: HTMLButtonElement): void => {
    to.disabled = false;
    if (document.activeElement === from) to.focus();
    from.disabled = true;
  };
  if (start.disabled) return;
  swap(start, stop);
  await work().finally(() => swap(stop, start));
}
