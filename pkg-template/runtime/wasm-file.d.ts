declare module "*.wasm" {
  /** For `unpack`. */
  const packed: string;
  export default packed;
}
