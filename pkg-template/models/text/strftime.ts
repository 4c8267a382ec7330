// Python's `strftime`, which chat templates call for today's date. Names are English, as in the C locale.

const DAY_MS = 86_400_000;
const COMPOUNDS: Readonly<Record<string, string>> = {
  c: "%a %b %e %T %Y",
  D: "%m/%d/%y",
  F: "%Y-%m-%d",
  r: "%I:%M:%S %p",
  R: "%H:%M",
  T: "%H:%M:%S",
  x: "%m/%d/%y",
  X: "%H:%M:%S",
};

const [DAYS, MONTHS] = [
  "Sunday Monday Tuesday Wednesday Thursday Friday Saturday",
  "January February March April May June July August September October November December",
];

/** Each code's text, or its number with the width and the padding. */
function fieldsOf(date: Date): Record<string, string | [value: number, width: number, padding?: string]> {
  const [year, month, day, weekday, hour] = [
    date.getFullYear(),
    date.getMonth(),
    date.getDate(),
    date.getDay(),
    date.getHours(),
  ];
  const [dayName, monthName] = [DAYS.split(" ")[weekday], MONTHS.split(" ")[month]];
  const dayOfYear = (Date.UTC(year, month, day) - Date.UTC(year, 0, 1)) / DAY_MS;
  // An ISO week belongs to the year of its Thursday.
  const thursday = new Date(Date.UTC(year, month, day + 4 - (weekday || 7)));
  const isoYear = thursday.getUTCFullYear();
  // biome-ignore format: a table
  return {
    a: dayName.slice(0, 3), A: dayName, b: monthName.slice(0, 3), h: monthName.slice(0, 3), B: monthName,
    Y: [year, 4], y: [year % 100, 2], C: [Math.floor(year / 100), 2], m: [month + 1, 2], d: [day, 2], e: [day, 2, " "],
    j: [dayOfYear + 1, 3], w: [weekday, 1], u: [weekday || 7, 1],
    U: [Math.floor((dayOfYear + 7 - weekday) / 7), 2], W: [Math.floor((dayOfYear + 8 - (weekday || 7)) / 7), 2],
    G: [isoYear, 4], V: [Math.floor((thursday.getTime() - Date.UTC(isoYear, 0, 1)) / DAY_MS / 7) + 1, 2],
    H: [hour, 2], k: [hour, 2, " "], I: [hour % 12 || 12, 2], l: [hour % 12 || 12, 2, " "], p: hour < 12 ? "AM" : "PM",
    M: [date.getMinutes(), 2], S: [date.getSeconds(), 2], f: [1000 * date.getMilliseconds(), 6],
    s: [Math.floor(date.getTime() / 1000), 1],
    // Python's local time knows no zone.
    z: "", Z: "", n: "\n", t: "\t", "%": "%",
  };
}

/** A local time by a format such as `"%d %b %Y"`. A `-` after the `%` leaves out a number's padding. */
export function strftime(date: Date, format: string): string {
  const fields = fieldsOf(date);
  return format.replace(/%(-?)([A-Za-z%])/g, (whole, isBare: string, code: string) => {
    if (code in COMPOUNDS) return strftime(date, COMPOUNDS[code]);
    const field = fields[code] ?? whole;
    return typeof field === "string" ? field : `${field[0]}`.padStart(isBare ? 0 : field[1], field[2] ?? "0");
  });
}
