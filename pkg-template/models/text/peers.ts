// Hugging Face's packages, which are optional peers. Bundlers tolerate a missing one only inside a `try`.
import { importPeer } from "../../peers/import.js";

/** What we use of `@huggingface/tokenizers`. */
export interface Codec {
  readonly model: { readonly vocab: readonly unknown[] };
  encode(text: string, options: { add_special_tokens: boolean }): { ids: number[] };
  decode(ids: number[], options: { skip_special_tokens: boolean; clean_up_tokenization_spaces: boolean }): string;
  token_to_id(token: string): number | undefined;
}

export type CodecClass = new (definition: object, config: object) => Codec;
export type TemplateClass = new (source: string) => { render(values: Record<string, unknown>): string };

export async function codecClass(): Promise<CodecClass> {
  try {
    return (await import("@huggingface/tokenizers")).Tokenizer as unknown as CodecClass;
  } catch (cause) {
    return (await importPeer<{ Tokenizer: CodecClass }>("tokenising", "@huggingface/tokenizers", cause)).Tokenizer;
  }
}

export async function templateClass(): Promise<TemplateClass> {
  try {
    return (await import("@huggingface/jinja")).Template;
  } catch (cause) {
    return (await importPeer<{ Template: TemplateClass }>("a chat template", "@huggingface/jinja", cause)).Template;
  }
}
