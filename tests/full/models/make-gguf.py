"""make-gguf.py FOLDER OUTPUT TYPE: SmolLM2's Hugging Face files as a GGUF file of F16 or Q4_0, with no help from margay.

The Q4_0 file has the tensors that llama-quantize makes of the F16 one; answers.py checks that.
"""
import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (gives numpy its bfloat16)
import numpy as np
from safetensors.numpy import load_file

folder, output, kind = Path(sys.argv[1]), sys.argv[2], gguf.GGMLQuantizationType[sys.argv[3]]
config, tokenizer, chat = (
    json.loads((folder / f"{name}.json").read_text("utf8")) for name in ["config", "tokenizer", "tokenizer_config"]
)
head_size = config["hidden_size"] // config["num_attention_heads"]

writer = gguf.GGUFWriter(output, "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_dimension_count(head_size)
writer.add_rope_freq_base(config["rope_theta"])

vocabulary = tokenizer["model"]["vocab"]
tokens, added = sorted(vocabulary, key=vocabulary.get), {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
writer.add_token_merges(tokenizer["model"]["merges"])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(chat["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, values in sorted(load_file(folder / "model.safetensors").items()):
    target, values = names.get_name(name, try_suffixes=[".weight"]), values.astype(np.float32)
    if values.ndim == 1:
        writer.add_tensor(target, values)
        continue
    # GGUF rotates neighbouring elements of a head, where Hugging Face pairs its two halves.
    if "q_proj" in name or "k_proj" in name:
        values = values.reshape(-1, 2, head_size // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    own = gguf.GGMLQuantizationType.Q8_0 if target == "token_embd.weight" and kind.name == "Q4_0" else kind
    writer.add_tensor(target, gguf.quantize(values.astype(np.float16).astype(np.float32), own), raw_dtype=own)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
