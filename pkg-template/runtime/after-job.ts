/** Calls back once the current job has ended, and tells whether it will. A Cloudflare Worker has no timers while it starts. */
export function afterJob(callback: () => void): boolean {
  try {
    setTimeout(callback);
    return true;
  } catch {
    return false;
  }
}
