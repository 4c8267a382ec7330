// The page follows the system's colours until the visitor picks the other ones, which it remembers.
import { byId } from "./dom.js";
import { recall, remember } from "./memory.js";

const [button, system] = [byId("theme"), matchMedia("(prefers-color-scheme: dark)")];

function show(): void {
  const isDark = (recall("theme") ?? (system.matches ? "dark" : "light")) === "dark";
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  button.ariaPressed = String(isDark);
}

show();
system.addEventListener("change", show);
button.addEventListener("click", () => {
  const wantsDark = button.ariaPressed !== "true";
  remember("theme", wantsDark === system.matches ? undefined : wantsDark ? "dark" : "light");
  show();
});
