"""Makes a picture and two recordings, and records what transformers gives for them, and for some texts, in `record.json`.

Run it from this folder. It needs espeak-ng, sox, Pillow, torchvision, torchaudio and sentence-transformers.
"""
import json
import subprocess

import numpy as np
import torch
import torchaudio.functional as A
import transformers as T
from PIL import Image, ImageDraw
from sentence_transformers import SentenceTransformer

torch.set_grad_enabled(False)
rounded = lambda values: np.round(np.array(values, dtype=np.float64), 5).tolist()
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 square kilometres.",
    "A dull, overlong film; I wouldn't watch it again.",
    "Naïve café-goers adore it 😀",
    "The museums of the city are famous, and so is its night life. " * 50,
]
record = {"query": QUERY, "texts": TEXTS}

name = "cross-encoder/ms-marco-MiniLM-L6-v2"
inputs = T.AutoTokenizer.from_pretrained(name)([QUERY] * len(TEXTS), TEXTS, padding=True, truncation=True, return_tensors="pt")
record[name] = rounded(T.AutoModelForSequenceClassification.from_pretrained(name)(**inputs).logits[:, 0])
name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
record[name] = [[[one["label"], rounded(one["score"])] for one in row] for row in T.pipeline("text-classification", name)(TEXTS, top_k=None, truncation=True)]
name = "sentence-transformers/all-mpnet-base-v2"
record[name] = rounded(SentenceTransformer(name).encode(TEXTS)[:, ::16])

picture = Image.linear_gradient("L").resize((400, 300)).point(lambda level: 150 + level // 3).convert("RGB")
pen = ImageDraw.Draw(picture)
pen.ellipse((80, 30, 320, 270), fill="ivory", outline="saddlebrown", width=12)
for hour in range(12):
    x, y = np.sin(hour * np.pi / 6), -np.cos(hour * np.pi / 6)
    pen.text((200 + 88 * x, 150 + 88 * y), str(hour or 12), fill="black", anchor="mm", font_size=24)
pen.line([(150, 115), (200, 150), (265, 110)], fill="black", width=6)
picture.save("clock.jpg", quality=80)
for name in ["microsoft/resnet-50", "google/vit-base-patch16-224"]:
    model = T.AutoModelForImageClassification.from_pretrained(name)
    logits = model(**T.AutoImageProcessor.from_pretrained(name)(Image.open("clock.jpg"), return_tensors="pt")).logits[0]
    best = logits.softmax(0).topk(5)
    record[name] = {"best": [[model.config.id2label[int(id)], rounded(score)] for score, id in zip(*best)], "logits": rounded(logits[::25])}

# Mu-law keeps the files small. The test makes its long recording by repeating the English one.
for file, rate, voice, text in [
    ("english.wav", "8000", "en-us", "The weather is fine today. We are going to walk to the station, and take the train to London."),
    ("spanish.wav", "16000", "es", "Buenos días. Me gusta mucho la música de España."),
]:
    speech = subprocess.run(["espeak-ng", "-v", voice, "-s", "140", "--stdout", text], check=True, capture_output=True).stdout
    subprocess.run(["sox", "-R", "-t", "wav", "-", "-r", rate, "-e", "mu-law", file, "vol", "0.8"], input=speech, check=True)
name = "openai/whisper-tiny"
model, processor = T.WhisperForConditionalGeneration.from_pretrained(name), T.WhisperProcessor.from_pretrained(name)
record[name] = []
for file, repeats, options in [
    ("english.wav", 1, {}),
    ("english.wav", 1, dict(timestamps=True)),
    ("spanish.wav", 1, {}),
    ("spanish.wav", 1, dict(language="spanish", task="translate")),
    ("english.wav", 6, {}),
]:
    raw = subprocess.run(["sox", file, "-t", "f32", "-"], check=True, capture_output=True).stdout
    sound = A.resample(torch.tensor(np.frombuffer(raw, np.float32)).repeat(repeats), 8000 if file == "english.wav" else 16000, 16000).numpy()
    whole = dict(truncation=False, padding="longest") if repeats > 1 else {}
    features = processor(sound, sampling_rate=16000, return_tensors="pt", **whole).input_features
    timed = repeats > 1 or "timestamps" in options
    result = model.generate(features, language=options.get("language"), task=options.get("task"), return_timestamps=timed, return_segments=True)
    tokens = result["sequences"][0].tolist()
    record[name].append({
        "file": file,
        "repeats": repeats,
        "options": options,
        "language": processor.decode(model.detect_language(features))[2:-2],
        "text": processor.decode(tokens, skip_special_tokens=True),
        "words": [id for id in tokens if id < model.config.eos_token_id],
        "times": [rounded([part["start"], part["end"]]) for part in result["segments"][0]] if timed else None,
    })

json.dump(record, open("record.json", "w"), ensure_ascii=False)
