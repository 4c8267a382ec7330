// Work that a kernel has asked for, and that has to wait until no op is running.

let chore: (() => void) | undefined;

export function scheduleChore(next: () => void): void {
  chore = next;
}

/** Call it before an op takes the call frame or any address. */
export function doChore(): void {
  if (chore === undefined) return;
  const due = chore;
  chore = undefined;
  due();
}
