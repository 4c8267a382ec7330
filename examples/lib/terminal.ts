// A progress bar and a loss curve, in plain text.

const BAR_WIDTH = 24;

/** Redraws one line on a terminal. In a log it prints a line for each fifth of the way. */
export function progressBar(label: string, total: number): (done: number, note: string) => void {
  const { isTTY } = process.stdout;
  const marks = isTTY ? 100 : 5;
  let shown = 0;
  return (done, note) => {
    const mark = Math.floor((marks * done) / total);
    if (mark === shown) return;
    shown = mark;
    const bar = "█".repeat(Math.round((BAR_WIDTH * done) / total)).padEnd(BAR_WIDTH, "░");
    const line = `${label} ${bar} ${String(Math.round((100 * done) / total)).padStart(3)}%  ${note}`;
    process.stdout.write(isTTY ? `\r${line}\x1b[K${done === total ? "\n" : ""}` : `${line}\n`);
  };
}

/** Positive values as a curve on a logarithmic scale, each column the mean of its share of them. */
export function lossCurve(losses: readonly number[], width = 64, height = 12): string {
  const columns = Array.from({ length: Math.min(width, losses.length) }, (_, column) => {
    const share = Math.max(1, losses.length / width);
    const part = losses.slice(Math.floor(column * share), Math.floor((column + 1) * share));
    return Math.log(part.reduce((sum, loss) => sum + loss) / part.length);
  });
  const top = Math.max(...columns);
  const step = (top - Math.min(...columns)) / (height - 1) || 1;
  const rows = Array.from({ length: height }, (_, row) => {
    const dots = columns.map((value) => (Math.round((top - value) / step) === row ? "•" : " "));
    return `${Math.exp(top - row * step)
      .toFixed(3)
      .padStart(7)} ┤${dots.join("").trimEnd()}`;
  });
  const axis = `${" ".repeat(8)}└${"─".repeat(columns.length)}`;
  return ["   loss", ...rows, axis, `${" ".repeat(9)}step 1${String(losses.length).padStart(columns.length - 6)}`].join(
    "\n",
  );
}
