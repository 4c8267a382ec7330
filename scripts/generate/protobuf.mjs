// `pkg-template/generated/protobuf.js`: the reader of protobuf's wire format that `margay/onnx` uses. It is bundled here,
// since the package installs no other.
import { buildSync } from "esbuild";
import { inRoot, writeFile } from "../lib/steps.mjs";

const EXPORTS = 'export { BinaryReader, WireType } from "@bufbuild/protobuf/wire";\n';
const NOTICE =
  "/*! From @bufbuild/protobuf. Copyright Buf Technologies, Inc., under the Apache License 2.0; its varint code is " +
  "Copyright 2008 Google Inc., under the BSD 3-Clause License. */";

export function generateProtobuf() {
  const stdin = { contents: EXPORTS, resolveDir: inRoot() };
  const { outputFiles } = buildSync({ stdin, bundle: true, format: "esm", banner: { js: NOTICE }, write: false });
  writeFile("pkg-template/generated/protobuf.js", outputFiles[0].text);
  writeFile("pkg-template/generated/protobuf.d.ts", EXPORTS);
}
