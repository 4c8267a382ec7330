// Boxes and arrows as DOT and as SVG. Every line of text is escaped here.

/** Its id is its position in a list, in which it comes after its sources. */
export interface Box {
  readonly lines: readonly string[];
  readonly sources: readonly number[];
  readonly isOutput: boolean;
}

const fillOf = ({ sources, isOutput }: Box): string =>
  isOutput ? "#d5f0d5" : sources.length === 0 ? "#dbe9f8" : "#f4f4f4";

export function toDot(boxes: readonly Box[]): string {
  // Graphviz reads entities even in a quoted label.
  const escaped = (text: string): string => text.replace(/["\\]/g, "\\$&").replaceAll("&", "&amp;");
  const lines = boxes.flatMap((box, id) => [
    `  n${id} [label="${box.lines.map(escaped).join("\\n")}", fillcolor="${fillOf(box)}"];`,
    ...box.sources.map((source) => `  n${source} -> n${id};`),
  ]);
  return `digraph {\n  node [shape=box, style="rounded,filled", fontname=monospace];\n${lines.join("\n")}\n}\n`;
}

// In pixels, for 12-pixel monospace text.
const CHARACTER = 7.3;
const HEIGHT = 40;
const GAP = 16;
const ROW = 72;

/** Each box goes below its sources, and a box with none just above its first reader. */
function rowsOf(boxes: readonly Box[]): number[] {
  const rows: number[] = [];
  for (const { sources } of boxes) rows.push(sources.reduce((row, source) => Math.max(row, rows[source] + 1), 0));
  const lowest = new Map<number, number>();
  for (const [id, { sources }] of boxes.entries()) {
    for (const source of sources) lowest.set(source, Math.min(lowest.get(source) ?? Infinity, rows[id] - 1));
  }
  return rows.map((row, id) => (row === 0 ? (lowest.get(id) ?? 0) : row));
}

export function toSvg(boxes: readonly Box[]): string {
  const escaped = (text: string): string =>
    text.replace(/[<>&"']/g, (sign) => `&#${sign.charCodeAt(0)};`).replace(/[\ufffe\uffff]/g, "\ufffd");
  const rows = rowsOf(boxes);
  const ends: number[] = [];
  const places: { x: number; y: number; width: number }[] = [];
  for (const [id, { lines, sources }] of boxes.entries()) {
    const width = Math.ceil(Math.max(...lines.map(({ length }) => length)) * CHARACTER) + GAP;
    const centre = sources.reduce((sum, source) => sum + places[source].x / sources.length, 0);
    const x = Math.round(Math.max(centre, (ends[rows[id]] ?? 0) + GAP + width / 2));
    ends[rows[id]] = x + width / 2;
    places.push({ x, y: GAP + rows[id] * ROW, width });
  }
  const arrows = boxes.flatMap(({ sources }, id) =>
    sources.map((source) => {
      const [from, { x, y }] = [places[source], places[id]];
      // An arrow that passes rows bows out, so that it is not hidden behind them.
      const bow = y - from.y > ROW ? Math.max(from.width, places[id].width) * 0.8 : 0;
      const curve = `C${Math.round(from.x + bow)} ${from.y + ROW - GAP} ${Math.round(x + bow)} ${y - 24} ${x} ${y - 6}`;
      return `<path d="M${from.x} ${from.y + HEIGHT}${curve}v6m-3 -6l3 6 3 -6" fill="none" stroke="#666"/>`;
    }),
  );
  const shapes = boxes.map((box, id) => {
    const { x, y, width } = places[id];
    const texts = box.lines.map((line, at) => `<text x="${x}" y="${y + 17 + 15 * at}">${escaped(line)}</text>`);
    const frame = `x="${x - width / 2}" y="${y}" width="${width}" height="${HEIGHT}" rx="6"`;
    return `<rect ${frame} fill="${fillOf(box)}" stroke="#666"/>${texts.join("")}`;
  });
  const right = places.reduce((most, { x, width }) => Math.max(most, x + 0.7 * width), 0);
  const size = [Math.ceil(right) + GAP, ends.length * ROW];
  const head = `width="${size[0]}" height="${size[1]}" viewBox="0 0 ${size.join(" ")}"`;
  const style = 'font-family="monospace" font-size="12" text-anchor="middle"';
  return `<svg xmlns="http://www.w3.org/2000/svg" ${head} ${style}>\n${[...arrows, ...shapes].join("\n")}\n</svg>\n`;
}
