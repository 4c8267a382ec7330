// Hugging Face's packages, which are optional peers. Bundlers tolerate a missing one only inside a `try`.
import { importPeer } from "../../peers/import.js";

/** What we use of `@huggingface/tokenizers`. */
export interface Codec {
  readonly model: { readonly vocab: readonly unknown[] };
  encode(text: string, options: { add_special_tokens: boolean }): { ids: number[] };
  decode(ids: number[], options: { skip_special_tokens: boolean; clean_up_tokenization_spaces: boolean }): string;
  readonly post_processor: ((first: unknown[], second: unknown[] | null, adds: boolean) => Framed) | null;
  token_to_id(token: string): number | undefined;
}

interface Framed {
  tokens: (number | string)[];
  token_type_ids?: number[];
}

export type CodecClass = new (definition: object, config: object) => Codec;

/** A node of a template's syntax tree, with the fields that we read. */
export interface JinjaNode {
  type: string;
  value?: unknown;
  key?: JinjaNode;
  operand?: JinjaNode;
  filter?: JinjaNode;
  callee?: JinjaNode;
  args?: JinjaNode[];
  body?: JinjaNode[];
  alternate?: JinjaNode[];
  defaultBlock?: JinjaNode[];
}

export interface JinjaValue {
  type: string;
  value: unknown;
}

export interface JinjaScope {
  set(name: string, value: unknown): JinjaValue;
}

/** What we use of `@huggingface/jinja`. */
export interface Jinja {
  Template: new (source: string) => { parsed: JinjaNode };
  Environment: new () => JinjaScope;
  Interpreter: new (
    scope: JinjaScope,
  ) => {
    run(program: JinjaNode): JinjaValue;
    evaluate(node: JinjaNode | undefined, scope: JinjaScope): JinjaValue;
  };
}

export async function codecClass(): Promise<CodecClass> {
  try {
    return (await import("@huggingface/tokenizers")).Tokenizer as unknown as CodecClass;
  } catch (cause) {
    return (await importPeer<{ Tokenizer: CodecClass }>("tokenising", "@huggingface/tokenizers", cause)).Tokenizer;
  }
}

export async function jinjaPackage(): Promise<Jinja> {
  try {
    return (await import("@huggingface/jinja")) as unknown as Jinja;
  } catch (cause) {
    return importPeer<Jinja>("a chat template", "@huggingface/jinja", cause);
  }
}
