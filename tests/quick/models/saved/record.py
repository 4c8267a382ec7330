"""Has transformers and sentence-transformers save tiny models, and records their files and their results in `record.json`.

Of the weights it records only names and shapes. Their values come from `filled`, which `saved.mjs` has too.
Run it from this folder.
"""
import json
import math
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers as T
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, LayerNorm, Normalize, Pooling, Transformer

torch.set_grad_enabled(False)
ROOT = Path(tempfile.mkdtemp())
LETTERS = "abcdefghijklmnopqrstuvwxyz"
TEXTS = ["The cat sat.", "", "a dog", "the quick brown fox jumps over the lazy dog and the cat", " zebra [SEP] Cat "]
PAIRS = [["the cat", "a dog sat"], [TEXTS[3], "fox"], ["cat", TEXTS[3]], [TEXTS[3] + " too", TEXTS[3]], [TEXTS[3]] * 2]
record = {"texts": TEXTS, "pairs": PAIRS, "models": {}, "contents": []}


def wave(count, phase):
    at = np.arange(count, dtype=np.float64)
    return np.sin(phase + at * at * 0.37)


def filled(name, shape):
    values = wave(math.prod(shape), sum(at * ord(letter) for at, letter in enumerate(name))).reshape(shape)
    if len(shape) > 1:
        return values * 2 / math.sqrt(math.prod(shape[1:]))
    return values * 0.3 + name.endswith(("weight", "running_var"))


def keep(name, edits={}):
    """Edits the JSON files of a saved model, gives its weights their values, and records its files."""
    folder, files = ROOT / name, {}
    for file, changes in edits.items():
        old = json.loads((folder / file).read_text()) if (folder / file).exists() else {}
        (folder / file).write_text(json.dumps({**old, **changes} if isinstance(changes, dict) else changes))
    for path in sorted(folder.rglob("*.*")):
        if path.suffix == ".safetensors":
            shapes = {key: list(value.shape) for key, value in load_file(path).items() if value.is_floating_point()}
            save_file({key: torch.tensor(filled(key, shape)).float() for key, shape in shapes.items()}, path, {"format": "pt"})
            contents = shapes
        elif path.suffix == ".json":
            contents = json.loads(path.read_text())
        else:
            continue
        if contents not in record["contents"]:
            record["contents"].append(contents)
        files[str(path.relative_to(folder))] = record["contents"].index(contents)
    record["models"][name] = {"files": files}
    return str(folder), record["models"][name]


def rounded(values):
    return np.round(np.array(values, dtype=np.float64), 6).tolist()


def numbered(tokens):
    return {token: at for at, token in enumerate(tokens)}


# Encoders with a classification head.
WORDS = ["the", "cat", "sat", "dog", ".", ":", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
bert_words = numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])
mpnet_words = numbered(["<s>", "<pad>", "</s>", "[UNK]", "<mask>", *WORDS])
roberta_words = numbered(["<s>", "<pad>", "</s>", "<unk>", "<mask>", *LETTERS, *"ĠTCSEP[]."])
wordpiece = lambda **options: T.BertTokenizer(bert_words, **options)
SIZES = dict(vocab_size=64, hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=2)
BERT = dict(SIZES, max_position_embeddings=24)
IDS = dict(pad_token_id=0, bos_token_id=2, eos_token_id=3, cls_token_id=2, sep_token_id=3)
MODERN = dict(BERT, **IDS, num_hidden_layers=3, local_attention=6, global_attn_every_n_layers=2)
BIASED = dict(attention_bias=True, mlp_bias=True, norm_bias=True, classifier_bias=True, classifier_pooling="mean")
OLD_ROPE = dict(rope_parameters=None, layer_types=None, global_attn_every_n_layers=2, global_rope_theta=50, local_rope_theta=5)
for name, config, tokenizer, edits in [
    ("bert", T.BertConfig(**BERT, id2label={0: "no", 1: "maybe", 2: "yes"}), wordpiece(), {}),
    ("bert, cut on the left", T.BertConfig(**BERT, problem_type="multi_label_classification"), wordpiece(truncation_side="left", model_max_length=16), {}),
    ("roberta", T.RobertaConfig(**BERT, type_vocab_size=1), T.RobertaTokenizer(roberta_words, [], model_max_length=22), {}),
    ("distilbert", T.DistilBertConfig(vocab_size=64, dim=16, hidden_dim=24, n_layers=2, n_heads=2, max_position_embeddings=24), T.DistilBertTokenizer(bert_words), {}),
    ("mpnet", T.MPNetConfig(**SIZES, max_position_embeddings=90, num_labels=1, problem_type="regression"), T.MPNetTokenizer(mpnet_words, model_max_length=88), {}),
    ("modernbert", T.ModernBertConfig(**MODERN), wordpiece(), {}),
    ("modernbert, with biases and older keys", T.ModernBertConfig(**MODERN, **BIASED), wordpiece(), {"config.json": OLD_ROPE}),
]:
    T.AutoModelForSequenceClassification.from_config(config).save_pretrained(ROOT / name)
    tokenizer.save_pretrained(ROOT / name)
    folder, entry = keep(name, edits)
    pipe = T.pipeline("text-classification", folder, top_k=None)
    limit = min(tokenizer.model_max_length, config.max_position_embeddings)
    inputs = TEXTS + [{"text": first, "text_pair": second} for first, second in PAIRS]
    entry["classes"] = [{one["label"]: rounded(one["score"]) for one in pipe([given], truncation=True, max_length=limit)[0]} for given in inputs]

T.BertForSequenceClassification(T.BertConfig(**BERT, num_labels=1)).save_pretrained(ROOT / "head")
wordpiece().save_pretrained(ROOT / "head")
CrossEncoder(str(ROOT / "head"), max_length=20, prompts={"ask": "q: "}, default_prompt_name="ask").save(str(ROOT / "reranker"))
folder, entry = keep("reranker")
entry["scores"] = rounded(CrossEncoder(folder).predict([["the cat", text] for text in TEXTS], activation_fn=torch.nn.Identity()))

# Embedders.
T.BertModel(T.BertConfig(**BERT)).save_pretrained(ROOT / "body")
wordpiece(do_lower_case=False).save_pretrained(ROOT / "body")
MODES = ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"]
PROMPTS = dict(prompts={"query": "the q: ", "other": "b "}, default_prompt_name="query")
OLD_FILES = {
    "modules.json": [{"idx": 0, "name": "0", "path": "0_Transformer", "type": "sentence_transformers.models.Transformer"}, {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}],
    "0_Transformer/sentence_bert_config.json": {"max_seq_length": 9, "do_lower_case": True},
    "1_Pooling/config.json": {"word_embedding_dimension": 16, "pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False, "pooling_mode_max_tokens": True},
}
LEFT = {"tokenizer.json": {"truncation": {"direction": "Left", "max_length": 5, "strategy": "LongestFirst", "stride": 0}}}
ARGUMENTS = {"sentence_bert_config.json": {"max_seq_length": 20, "tokenizer_args": {"model_max_length": 7, "truncation_side": "left"}}}
for name, modules, options, edits in [
    ("every pooling", [Pooling(16, MODES)], {}, {}),
    ("a prompt that is not pooled", [Pooling(16, MODES, include_prompt=False)], PROMPTS, {}),
    ("dense layers", [Pooling(16), Dense(16, 12), LayerNorm(12), Dense(12, 8, False, torch.nn.GELU(), use_residual=True), Normalize()], dict(PROMPTS, truncate_dim=6), {}),
    ("a side in tokenizer.json", [Pooling(16)], {}, LEFT),
    ("tokenizer arguments", [Pooling(16)], {}, ARGUMENTS),
    ("a length for each call", [Pooling(16)], {}, {"sentence_bert_config.json": {"processing_kwargs": {"text": {"max_length": 6}}}}),
    ("an old layout", None, {}, OLD_FILES),
]:
    if modules is None:
        (ROOT / name / "1_Pooling").mkdir(parents=True)
        T.BertModel(T.BertConfig(**BERT)).save_pretrained(ROOT / name / "0_Transformer")
        wordpiece(do_lower_case=False).save_pretrained(ROOT / name / "0_Transformer")
    else:
        SentenceTransformer(modules=[Transformer(str(ROOT / "body"), max_seq_length=14), *modules], **options).save(str(ROOT / name))
    folder, entry = keep(name, edits)
    model = SentenceTransformer(folder)
    entry["embeddings"] = rounded(model.encode(TEXTS)[:, ::3])
    if options:
        entry["other"] = rounded(model.encode(TEXTS, prompt_name="other", truncate_dim=4))

# Image classifiers.
RESNET = dict(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2], num_labels=4)
VIT = dict(SIZES, num_labels=4)
images = [((wave(height * width * 3, 1) + 1) * 127.5).astype(np.uint8).reshape(height, width, 3) for height, width in [(45, 70), (21, 16)]]
for name, config, processor in [
    ("resnet", T.ResNetConfig(**RESNET), T.ConvNextImageProcessor(size={"shortest_edge": 24}, image_mean=[0.4, 0.5, 0.6])),
    ("resnet, with early strides", T.ResNetConfig(**RESNET, downsample_in_bottleneck=True, downsample_in_first_stage=True, hidden_act="silu"), T.BitImageProcessor(size={"shortest_edge": 20}, crop_size=23)),
    ("resnet, with basic blocks", T.ResNetConfig(**RESNET, layer_type="basic"), T.ViTImageProcessor(do_resize=False, do_normalize=False)),
    ("vit", T.ViTConfig(**VIT, image_size=24, patch_size=8), T.ViTImageProcessor(size=24)),
    ("vit, oblong and without biases", T.ViTConfig(**VIT, image_size=[16, 24], patch_size=8, qkv_bias=False), T.DeiTImageProcessor(size=27, crop_size={"height": 16, "width": 24}, resample=0)),
]:
    T.AutoModelForImageClassification.from_config(config).save_pretrained(ROOT / name)
    processor.save_pretrained(ROOT / name)
    folder, entry = keep(name)
    model, processor = T.AutoModelForImageClassification.from_pretrained(folder), T.AutoImageProcessor.from_pretrained(folder)
    entry["logits"] = [rounded(model(**processor(image, return_tensors="pt")).logits[0]) for image in images]

# Whisper, with a window of one second.
SPECIALS = ["<|endoftext|>", "<|startoftranscript|>", "<|en|>", "<|de|>", "<|fr|>", "<|translate|>", "<|transcribe|>", "<|notimestamps|>"]
tokenizer = T.WhisperTokenizer(numbered([*LETTERS, *"ĠTCSEP", SPECIALS[0]]), [], additional_special_tokens=SPECIALS[1:])
ids = dict(bos_token_id=32, eos_token_id=32, pad_token_id=32, decoder_start_token_id=33, begin_suppress_tokens=[26, 32], suppress_tokens=[3, 7, *range(33, 39)])
halves = {f"{half}_{key}": value for half in ["encoder", "decoder"] for key, value in dict(layers=2, attention_heads=2, ffn_dim=24).items()}
model = T.WhisperForConditionalGeneration(T.WhisperConfig(vocab_size=91, d_model=16, num_mel_bins=10, max_source_positions=50, max_target_positions=20, tie_word_embeddings=False, **halves, **ids))
model.generation_config = T.GenerationConfig(**ids, max_new_tokens=12, no_timestamps_token_id=39, max_initial_timestamp_index=5, is_multilingual=True, lang_to_id={"<|en|>": 34, "<|de|>": 35, "<|fr|>": 36}, task_to_id={"translate": 37, "transcribe": 38})
model.save_pretrained(ROOT / "whisper")
T.WhisperProcessor(T.WhisperFeatureExtractor(10, chunk_length=1), tokenizer).save_pretrained(ROOT / "whisper")
folder, entry = keep("whisper")
model, processor = T.WhisperForConditionalGeneration.from_pretrained(folder), T.WhisperProcessor.from_pretrained(folder)
entry["transcripts"] = []
for samples, options in [(9000, {}), (9000, dict(language="french")), (16000, dict(task="translate")), (12000, dict(timestamps=True)), (53000, {}), (40100, dict(language="de"))]:
    sound = (wave(samples, 2) * np.sin(np.arange(samples) / 900) ** 3).astype(np.float32)
    whole = dict(truncation=False, padding="longest") if samples > 16000 else {}
    features = processor(sound, sampling_rate=16000, return_tensors="pt", **whole).input_features
    result = model.generate(features, language=options.get("language"), task=options.get("task"), return_timestamps=samples > 16000 or "timestamps" in options, return_segments=True)
    tokens = result["sequences"][0].tolist()
    times = [rounded([part["start"], part["end"]]) for part in result["segments"][0]]
    entry["transcripts"].append(dict(samples=samples, options=options, words=[id for id in tokens if id < 32], times=times))

Path("record.json").write_text(json.dumps(record, ensure_ascii=False))
