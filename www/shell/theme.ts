// The page follows the system's colours until the visitor picks the other ones, which it remembers.
import { byId } from "./dom.js";
import { recall, remember } from "./memory.js";

const [button, system] = [byId("theme"), matchMedia("(prefers-color-scheme: dark)")];

function show(): void {
  // The manual shares the choice, and stores "auto" for none.
  const chosen = recall("theme") ?? "auto";
  const isDark = chosen === "auto" ? system.matches : chosen === "dark";
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  button.ariaPressed = String(isDark);
}

show();
system.addEventListener("change", show);
addEventListener("pageshow", show);
button.addEventListener("click", () => {
  const wantsDark = button.ariaPressed !== "true";
  remember("theme", wantsDark === system.matches ? undefined : wantsDark ? "dark" : "light");
  show();
});
