// What the page keeps between visits. A browser may refuse storage, and then it lasts until the page is closed.
const PREFIX = "margay-demo:";
const unstored = new Map<string, string | undefined>();

export function recall(key: string): string | undefined {
  if (unstored.has(key)) return unstored.get(key);
  try {
    return localStorage.getItem(PREFIX + key) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Keeps a text, or forgets it, and tells whether that will outlast the page. */
export function remember(key: string, text: string | undefined): boolean {
  try {
    if (text === undefined) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, text);
    unstored.delete(key);
    return true;
  } catch {
    unstored.set(key, text);
    return false;
  }
}
