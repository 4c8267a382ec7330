"""Makes the small files in `files`, and records what Pillow, PyTorch, torchvision, torchaudio and sox give for them.

Run it from this folder. It needs those, and safetensors.
"""
import struct
import subprocess
import zlib

import numpy as np
import torch
import torchaudio.functional as A
import torchaudio.transforms as AT
import torchvision.transforms.v2.functional as V
from PIL import Image, ImageOps
from safetensors.torch import save_file

torch.manual_seed(0)
answers = {}


def keep(name, value):
    answers[name] = (torch.from_numpy(np.array(value)) if not torch.is_tensor(value) else value).contiguous().clone()


# Image files.
y, x = np.mgrid[:12, :18]
rgba = np.stack([14 * x, 250 - 20 * y, 128 + 100 * np.sin(x / 4 + y / 3), 255 - 9 * x], -1).astype(np.uint8)
colour, clear = Image.fromarray(rgba[..., :3]), Image.fromarray(rgba)
inks = Image.fromarray(rgba).tobytes()


def saved(name, image, mode, **options):
    image.save(f"files/{name}", **options)
    keep(name, np.atleast_3d(ImageOps.exif_transpose(Image.open(f"files/{name}")).convert(mode)))


def deep_png(name, pixels, colour_type):
    """Pillow cannot write 16-bit colour."""
    chunk = lambda data: struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels.astype(np.uint16) * 257)
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", 18, 12, 16, colour_type, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    open(f"files/{name}", "wb").write(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    keep(name, pixels)


saved("rgb.png", colour, "RGB")
saved("rgba.png", clear, "RGBA")
saved("gray.png", colour.convert("L"), "L")
saved("gray-alpha.png", clear.convert("LA"), "LA")
saved("one-bit.png", colour.convert("1"), "L")
saved("palette.png", colour.quantize(16), "RGB")
saved("palette-alpha.png", colour.quantize(16), "RGBA", transparency=3)
deep_png("gray-16.png", rgba[..., 2:3], 0)
deep_png("rgb-16.png", rgba[..., :3], 2)
saved("baseline.jpg", colour, "RGB")
saved("progressive.jpg", colour, "RGB", progressive=True, subsampling=0)
saved("gray.jpg", colour.convert("L"), "L")
saved("cmyk.jpg", Image.frombytes("CMYK", (18, 12), inks), "RGB", quality=95)
for orientation in range(2, 9):
    exif = Image.Exif()
    exif[0x0112] = orientation
    saved(f"turned-{orientation}.jpg", colour, "RGB", exif=exif, optimize=True)
keep("luma", np.atleast_3d(clear.convert("L")))

# Image transforms.
noise = torch.randint(0, 256, (3, 23, 31), dtype=torch.uint8)
keep("noise", noise)
picture = Image.fromarray(noise.permute(1, 2, 0).numpy())
for height, width in [(7, 9), (30, 13), (23, 40)]:
    for mode in ["bilinear", "bicubic", "lanczos"]:
        resized = picture.resize((width, height), Image.Resampling[mode.upper()])
        keep(f"pillow {height} {width} {mode}", np.array(resized).transpose(2, 0, 1))
    for mode in ["bilinear", "bicubic"]:
        for how in ["plain", "antialias", "alignCorners"]:
            options = dict(mode=mode, antialias=how == "antialias", align_corners=how == "alignCorners")
            keep(f"torch {height} {width} {mode} {how}", torch.nn.functional.interpolate(noise[None], (height, width), **options))
small = noise[:, :6, :9]
floats = small / 255
for name, value in {
    "shorter side": V.resize(floats, 4),
    "maxSize": V.resize(floats, 8, V.InterpolationMode.BICUBIC, max_size=10),
    "nearest": V.resize(small, [4, 11], V.InterpolationMode.NEAREST),
    "crop": V.crop(small, -1, 5, 4, 6),
    "centerCrop": V.center_crop(small, [3, 4]),
    "centerCrop past the edges": V.center_crop(small, [9, 10]),
    "resizedCrop": V.resized_crop(floats, 1, 2, 4, 5, [3, 3]),
    "constant": V.pad(small, [1, 2], [7, 8, 9]),
    **{mode: V.pad(small, [1, 2, 3, 0], padding_mode=mode) for mode in ["edge", "reflect", "symmetric"]},
    "hflip": V.hflip(small),
    "vflip": V.vflip(small),
    "normalize": V.normalize(floats, [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]),
    "toDtype": V.to_dtype(floats * 0.9, torch.uint8, scale=True),
    "rgbToGrayscale": V.rgb_to_grayscale(floats, 3),
}.items():
    keep(name, value)

# Sound files.
for name, encoding in {
    "u8": "-e unsigned -b 8",
    "s16": "-b 16",
    "s24": "-b 24",
    "s32": "-b 32",
    "f32": "-e float -b 32",
    "f64": "-e float -b 64",
    "a-law": "-e a-law",
    "mu-law": "-e mu-law",
    "ima-adpcm": "-e ima-adpcm",
    "ms-adpcm": "-e ms-adpcm",
}.items():
    file = f"files/{name}.wav"
    subprocess.run(f"sox -R -n -r 8000 -c 2 {encoding} {file} synth 0.01 sine 300 sine 500 vol 0.8".split(), check=True)
    raw = subprocess.run(f"sox {file} -t f32 -".split(), check=True, capture_output=True).stdout
    keep(f"{name}.wav", np.frombuffer(raw, np.float32).reshape(-1, 2)[:80].T)

# Sound transforms.
sound = torch.randn(2, 300) * 0.3
keep("sound", sound)
for old, new in [(48000, 16000), (44100, 16000), (8000, 11025), (1009, 997)]:
    keep(f"resample {old} {new}", A.resample(sound.double(), old, new).float())
for name, value in {
    "kaiser": A.resample(sound.double(), 3, 2, 16, 0.9, "sinc_interp_kaiser").float(),
    "Spectrogram": AT.Spectrogram(64)(sound),
    "Spectrogram with options": AT.Spectrogram(32, 20, 40, pad=3, power=1, normalized=True, center=False)(sound[None]),
    "MelSpectrogram": AT.MelSpectrogram(8000, 128, n_mels=10)(sound),
    "Slaney": AT.MelSpectrogram(16000, 128, f_min=50, f_max=7000, n_mels=8, norm="slaney", mel_scale="slaney")(sound[0]),
    "AmplitudeToDB": AT.AmplitudeToDB("magnitude", 10)(sound.abs().view(2, 1, 10, 30)),
}.items():
    keep(name, value)

save_file(answers, "answers.safetensors")
