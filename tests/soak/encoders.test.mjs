// The real models that take minutes on the software GPU. `tests/full` has the others.
import { testOnGpu } from "../full/models/media/on-gpu.mjs";

testOnGpu("distilbert/distilbert-base-uncased-finetuned-sst-2-english");
testOnGpu("sentence-transformers/all-mpnet-base-v2");
testOnGpu("google/vit-base-patch16-224");
for (const cases of [[0], [1, 2], [3], [4]]) testOnGpu("openai/whisper-tiny", cases);
