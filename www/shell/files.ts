// A panel's way to get a file: by a drop, from a dialog, or as its sample.
import { Problem } from "../work/protocol.js";
import { attempt, byId, rounded, say } from "./dom.js";

export const sizeText = (bytes: number): string =>
  bytes < 1e6
    ? `${rounded(bytes / 1e3)} kB`
    : bytes < 1e9
      ? `${rounded(bytes / 1e6)} MB`
      : `${rounded(bytes / 1e9)} GB`;

export function requireSize(name: string, bytes: number, most: number): void {
  if (bytes > most)
    throw new Problem(`${name} is too large: it has ${sizeText(bytes)}, and the limit is ${sizeText(most)}.`);
}

export async function sampleFile(name: string): Promise<File> {
  const response = await fetch(`./samples/${name}`).catch(() => undefined);
  if (!response?.ok) throw new Problem("The sample could not be downloaded.");
  return new File([await response.blob()], name);
}

interface Taker<Opened> {
  /** Checks and reads the files. It changes nothing on the page, so that a refused file loses nothing. */
  open(files: File[]): Promise<Opened> | Opened;
  openSample(): Promise<Opened> | Opened;
  take(opened: Opened): Promise<void>;
}

/** Connects the controls of the panel called `name`. Of files that are opened at once, the last to be given is taken. */
export function onFiles<Opened>(name: string, { open, openSample, take }: Taker<Opened>): void {
  const [chooser, problem] = [byId<HTMLInputElement>(`${name}-file`), byId(`${name}-problem`)];
  let [given, taken] = [0, 0];
  const receive = (opening: () => Promise<Opened> | Opened): Promise<void> =>
    attempt(problem, async () => {
      const turn = ++given;
      say(problem, "");
      const opened = await opening();
      if (turn < taken) return;
      taken = turn;
      const working = take(opened);
      byId(`${name}-start`).closest(".card")?.scrollIntoView({ block: "nearest" });
      await working;
    });

  byId(`${name}-choose`).addEventListener("click", () => chooser.click());
  byId(`${name}-sample`).addEventListener("click", () => receive(openSample));
  chooser.addEventListener("change", () => {
    const files = [...(chooser.files ?? [])];
    chooser.value = "";
    if (files.length > 0) receive(() => open(files));
  });
}
