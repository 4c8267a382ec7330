// The page follows the system's colours until the visitor picks the other ones.
import { byId } from "./dom.js";

const [button, system] = [byId("theme"), matchMedia("(prefers-color-scheme: dark)")];

function show(isDark: boolean): void {
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
  button.ariaPressed = String(isDark);
}

show(system.matches);
system.addEventListener("change", () => show(system.matches));
button.addEventListener("click", () => show(button.ariaPressed !== "true"));
