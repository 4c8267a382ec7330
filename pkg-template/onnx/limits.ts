// The limits on an ONNX file. `docs/limits.md` lists them.

/** Each protobuf message becomes a JavaScript object, which may be a hundred times as large as its bytes. */
export const MAX_MESSAGES = 1_000_000;
/** The fields and list items of all messages, apart from the elements of tensors. */
export const MAX_FIELDS = 8_000_000;
/** Of a name or any other string. V8 hashes much longer strings by their length alone, which makes a map of them slow. */
export const MAX_TEXT_BYTES = 4096;
/** How deep messages nest. A subgraph takes three levels. */
export const MAX_MESSAGE_DEPTH = 100;
/** How deep subgraphs and calls of functions nest. */
export const MAX_GRAPH_DEPTH = 64;
/** The nodes with their inputs, outputs and attributes, once every call of a function is replaced by its body. */
export const MAX_GRAPH_SIZE = 2_000_000;
/** Tensors may share bytes of an external file, but all together they may be only this many times its size. */
export const MAX_REUSE = 4;
