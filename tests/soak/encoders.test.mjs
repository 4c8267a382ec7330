// The real encoders, image classifiers and Whisper on the software GPU, which takes minutes.
import { NAMES } from "../full/models/media/checks.mjs";
import { testOnGpu } from "../full/models/media/on-gpu.mjs";

NAMES.forEach(testOnGpu);
