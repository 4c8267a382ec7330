// Cuts pasted text into sentences. `Intl.Segmenter` alone ends one at every line break, and after a title such as "Dr.".

/** Ends that are no sentence's: titles and the like, an initial, and the number of a list's item. */
const ABBREVIATED =
  /(?:(?:^|[\s("“])(?:Dr|Mr|Mrs|Ms|Mx|Prof|Rev|Hon|Gen|Gov|Sen|Rep|Capt|Col|Lt|Sgt|St|Mt|Fig|Vol|vs|cf|e\.g|i\.e|[A-HJ-Z])|^\d+)\.\s*$/;
const ITEM = /^([-*•]|\d+[.)])\s/;
/** No mail program wraps lines shorter than this. */
const NARROWEST = 30;

/** A paragraph's lines, with those that were only wrapped joined again. */
function unwrapped(paragraph: string): string[] {
  const lines = paragraph.split("\n").map((line) => line.trim());
  const width = Math.min(
    lines.reduce((most, { length }) => Math.max(most, length), 0),
    72,
  );
  // Lines without a full stop among them are a list.
  const isProse = /[.!?。]/.test(paragraph);
  const joined: string[] = [];
  for (const [at, line] of lines.entries()) {
    const wouldNotFit =
      at > 0 && width >= NARROWEST && lines[at - 1].length + 1 + line.split(" ", 1)[0].length > 0.85 * width;
    const goesOn = at > 0 && isProse && !ITEM.test(line) && (wouldNotFit || /^\p{Ll}/u.test(line));
    if (goesOn) joined[joined.length - 1] += ` ${line}`;
    else joined.push(line);
  }
  return joined;
}

export function sentencesOf(text: string): string[] {
  const segmenter = new Intl.Segmenter(undefined, { granularity: "sentence" });
  // A reply's quotation marks go.
  const lines = text
    .replace(/^[> \t]+/gm, "")
    .split(/\n{2,}/)
    .flatMap(unwrapped);
  return lines.flatMap((line) => {
    const sentences: string[] = [];
    let isOpen = false;
    for (const { segment } of segmenter.segment(line)) {
      if (isOpen) sentences[sentences.length - 1] += segment;
      else sentences.push(segment);
      isOpen = ABBREVIATED.test(segment);
    }
    return sentences.map((sentence) => sentence.trim()).filter((sentence) => sentence !== "");
  });
}
