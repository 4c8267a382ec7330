// CodeMirror, in the page's colours. Tab leaves it, as it leaves any other field.
import type { CompletionContext, CompletionResult } from "@codemirror/autocomplete";
import { javascript, typescriptLanguage } from "@codemirror/lang-javascript";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { EditorState, type Extension, Prec } from "@codemirror/state";
import { keymap } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { basicSetup, EditorView } from "codemirror";

const colours = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--keyword)" },
  { tag: [tags.string, tags.special(tags.string)], color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--accent-text)" },
  { tag: [tags.function(tags.variableName), tags.function(tags.propertyName)], color: "var(--gpu)" },
  { tag: [tags.typeName, tags.className], color: "var(--accent-text)" },
  { tag: tags.comment, color: "var(--muted)", fontStyle: "italic" },
]);

const SELECTION = "color-mix(in srgb, var(--accent) 30%, transparent) !important";
const theme = EditorView.theme({
  "&": { height: "100%", fontSize: "clamp(0.75rem, 2vw, 0.85rem)" },
  "&.cm-focused": { outline: "2px solid var(--gpu)", outlineOffset: "-1px" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.55" },
  ".cm-content": { padding: "0.6rem 0" },
  ".cm-cursor": { borderLeftColor: "var(--text)" },
  ".cm-gutters": { background: "var(--card)", color: "var(--muted)", border: "none" },
  ".cm-activeLine, .cm-activeLineGutter": { background: "color-mix(in srgb, var(--text) 4%, transparent)" },
  ".cm-selectionBackground": { background: SELECTION },
  ".cm-tooltip, .cm-panels": { background: "var(--card)", color: "var(--text)", border: "1px solid var(--line)" },
  ".cm-button, .cm-textfield": { background: "var(--card)", minHeight: "0" },
});

interface Hooks {
  onRun(): void;
  onEdit(text: string): void;
  /** The names that may follow a dot, by the name before it. Those under "" follow any other. */
  members(): Promise<Record<string, string[]>>;
}

export class Editor {
  private readonly view: EditorView;
  private readonly extensions: Extension;

  constructor(parent: HTMLElement, { onRun, onEdit, members }: Hooks) {
    async function autocomplete(context: CompletionContext): Promise<CompletionResult | null> {
      const match = context.matchBefore(/(?:\b[A-Za-z_]\w*|[)\]])\.\w*/);
      if (match === null) return null;
      const [owner, lists] = [match.text.split(".")[0], await members()];
      if (!Object.hasOwn(lists, owner) && owner in globalThis) return null;
      const options = lists[Object.hasOwn(lists, owner) ? owner : ""].map((label) => ({ label }));
      return { from: match.from + owner.length + 1, options, validFor: /^\w*$/ };
    }
    const run = (): boolean => {
      onRun();
      return true;
    };
    this.extensions = [
      basicSetup,
      javascript({ typescript: true }),
      typescriptLanguage.data.of({ autocomplete }),
      syntaxHighlighting(colours),
      theme,
      EditorView.lineWrapping,
      Prec.highest(keymap.of([{ key: "Mod-Enter", run }])),
      EditorView.contentAttributes.of({ "aria-label": "Script" }),
      EditorView.updateListener.of(({ docChanged }) => docChanged && onEdit(this.text)),
    ];
    this.view = new EditorView({ parent });
  }

  get text(): string {
    return this.view.state.doc.toString();
  }

  /** Shows another script, with a history of its own. */
  open(doc: string): void {
    this.view.setState(EditorState.create({ doc, extensions: this.extensions }));
    this.view.scrollDOM.scrollTo(0, 0);
  }

  /** Undo brings the old text back. */
  set text(insert: string) {
    this.markError();
    const changes = { from: 0, to: this.view.state.doc.length, insert };
    this.view.dispatch({ changes, selection: { anchor: 0 } });
    this.view.scrollDOM.scrollTo(0, 0);
  }

  /** Underlines a line, or none. */
  markError(line?: number, message = ""): void {
    const { state } = this.view;
    const lines = line !== undefined && line <= state.doc.lines ? [state.doc.line(line)] : [];
    const marks = lines.map(({ from, to }) => ({ from, to, message, severity: "error" as const }));
    this.view.dispatch(setDiagnostics(state, marks));
  }
}
