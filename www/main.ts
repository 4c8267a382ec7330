// The tabs. A panel's code loads when it is first shown, and the address names the panel.
import "./shell/device.js";
import { attempt, byId } from "./shell/dom.js";
import "./shell/drop.js";
import "./shell/theme.js";

const PANELS: Record<string, () => Promise<unknown>> = {
  train: () => import("./train/panel.js"),
  playground: () => import("./playground/panel.js"),
  models: () => Promise.all([import("./models/search.js"), import("./models/chat.js")]),
  images: () => import("./media/images.js"),
  speech: () => import("./media/speech.js"),
  onnx: () => import("./onnx/panel.js"),
  benchmark: () => import("./benchmark/panel.js"),
};
const names = Object.keys(PANELS);
const tabs = byId("tabs");
const shown = (): string => names.find((name) => `#${name}` === location.hash) ?? names[0];

function show(): void {
  const chosen = shown();
  for (const name of names) {
    const tab = byId(`${name}-tab`);
    tab.ariaSelected = String(name === chosen);
    tab.tabIndex = name === chosen ? 0 : -1;
    byId(`${name}-panel`).hidden = name !== chosen;
  }
  attempt(byId("device-problem"), async () => {
    await PANELS[chosen]();
    byId(`${chosen}-panel`).inert = false;
  });
}

function open(name: string): void {
  location.hash = name;
  show();
  byId(`${name}-tab`).focus();
  if (tabs.getBoundingClientRect().top > 0.6 * innerHeight) tabs.scrollIntoView();
}

for (const [at, name] of names.entries()) {
  const tab = byId(`${name}-tab`);
  tab.addEventListener("click", () => open(name));
  tab.addEventListener("keydown", (event) => {
    const next = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: -1 }[event.key];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    open(names[(next + names.length) % names.length]);
  });
}
byId("intro-run").addEventListener("click", () =>
  attempt(byId("device-problem"), async () => {
    open("playground");
    (await import("./playground/panel.js")).showExample("line");
  }),
);
addEventListener("hashchange", show);
show();
// A link to a panel passes over the introduction.
if (location.hash !== "") tabs.scrollIntoView();
