// Keeps a model's files to one commit, although its branch may move between their downloads.
import { cacheEntryFor, readText } from "./host.js";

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

  /** Takes the commit at which the hub would serve a file. Gives another address if it is not the model's commit. */
  async pin(url: URL, commit: string): Promise<URL | undefined> {
    const entry = await cacheEntryFor(this.name, this.cacheDir);
    if (this.note === undefined) {
      const stored = await entry.find();
      const text = stored ? await readText(stored).catch(() => "") : "";
      const [noted = commit, ...files] = text.split("\n").filter(Boolean);
      const isOutdated = this.refresh && noted !== commit;
      // All go now, or a refresh that is cut short would leave files of two commits.
      for (const file of isOutdated ? files : []) await (await cacheEntryFor(new URL(file), this.cacheDir)).clear();
      this.note = isOutdated ? [commit] : [noted, ...files];
    }
    if (!this.note.includes(url.href)) {
      this.note.push(url.href);
      await entry.clear();
      const draft = await entry.begin(undefined);
      await draft.append(new TextEncoder().encode(this.note.join("\n")));
      // Another load of this model may be replacing the note too.
      await draft.finish(undefined).catch(() => {});
    }
    if (commit === this.note[0]) return undefined;
    return new URL(`../${this.note[0]}/${url.href.slice(this.root.length)}`, this.root);
  }
}
