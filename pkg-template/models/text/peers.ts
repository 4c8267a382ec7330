// Hugging Face's packages, which are optional peers. Bundlers tolerate a missing one only inside a `try`.
import { MargayError } from "../../index.js";
import { importAgain } from "./host.js";

/** What we use of `@huggingface/tokenizers`. */
export interface Codec {
  readonly model: { readonly vocab: readonly unknown[] };
  encode(text: string, options: { add_special_tokens: boolean }): { ids: number[] };
  decode(ids: number[], options: { skip_special_tokens: boolean; clean_up_tokenization_spaces: boolean }): string;
  token_to_id(token: string): number | undefined;
}

export type CodecClass = new (definition: object, config: object) => Codec;
export type TemplateClass = new (source: string) => { render(values: Record<string, unknown>): string };

/** The package after a failed `import()`, or an error that tells a missing package from one that is broken. */
function recover<T>(job: string, name: string, failure: unknown): Promise<T> {
  return (importAgain(name, failure) as Promise<T>).catch((cause) => {
    // A page's error does not say which it is.
    const isMissing = cause === failure || String(cause?.code).endsWith("MODULE_NOT_FOUND");
    const remedy = isMissing ? `: run \`npm install ${name}\`` : `, which did not load: ${cause}`;
    throw new MargayError(`${job} needs the package ${name}${remedy}`, undefined, { cause });
  });
}

export async function codecClass(): Promise<CodecClass> {
  try {
    return (await import("@huggingface/tokenizers")).Tokenizer as unknown as CodecClass;
  } catch (cause) {
    return (await recover<{ Tokenizer: CodecClass }>("tokenising", "@huggingface/tokenizers", cause)).Tokenizer;
  }
}

export async function templateClass(): Promise<TemplateClass> {
  try {
    return (await import("@huggingface/jinja")).Template;
  } catch (cause) {
    return (await recover<{ Template: TemplateClass }>("a chat template", "@huggingface/jinja", cause)).Template;
  }
}
