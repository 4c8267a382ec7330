// Keeps a model's files to one commit, although its branch may move between their downloads.
import { cacheEntryFor } from "./host.js";
import { readText } from "./text.js";

/** The cache's note of a model: the commit, and then the address of each file that came from it. */
type Note = [commit: string, ...files: string[]];

export class Snapshot {
  private note: Note | undefined;

  /** `root` ends in `resolve/<revision>/`. `name` is the note's place in the cache, and no file's address. */
  constructor(
    private readonly root: string,
    private readonly name: URL,
    private readonly cacheDir: string | undefined,
    private readonly refresh: boolean | undefined,
  ) {}

  private async read(): Promise<Note | undefined> {
    const stored = await (await cacheEntryFor(this.name, this.cacheDir)).find();
    const lines = (stored ? await readText(stored).catch(() => "") : "").split("\n").filter(Boolean);
    return lines.length > 0 ? (lines as Note) : undefined;
  }

  private async write(note: Note): Promise<void> {
    const entry = await cacheEntryFor(this.name, this.cacheDir);
    const draft = await entry.begin(undefined, true);
    await draft.append(new TextEncoder().encode(note.join("\n")));
    const stored = await draft.finish(undefined);
    if (stored !== undefined) await entry.replace(stored);
  }

  /** The model's commit. If it has none yet, it takes `otherwise`. A refresh starts with none. */
  async commit(otherwise: string | undefined): Promise<string | undefined> {
    const stored = this.note ?? (this.refresh ? undefined : await this.read());
    this.note ??= stored ?? (otherwise === undefined ? undefined : [otherwise]);
    return this.note?.[0];
  }

  /** Takes the commit at which the hub would serve a file. Gives another address if it is not the model's commit. */
  async pin(url: URL, commit: string): Promise<URL | undefined> {
    await this.commit(commit);
    const note = this.note as Note;
    if (!note.includes(url.href)) {
      note.push(url.href);
      if (!this.refresh) await this.write(note);
    }
    return commit === note[0] ? undefined : new URL(`../${note[0]}/${url.href.slice(this.root.length)}`, this.root);
  }

  /** Ends a refresh that succeeded: the files of an earlier commit that it did not replace go. */
  async moveOn(): Promise<void> {
    const { note } = this;
    if (note === undefined || !this.refresh) return;
    const [commit, ...files] = (await this.read()) ?? note;
    for (const file of files.filter((file) => !note.includes(file))) {
      if (commit === note[0]) note.push(file);
      else await (await cacheEntryFor(new URL(file), this.cacheDir)).clear();
    }
    await this.write(note);
  }
}
