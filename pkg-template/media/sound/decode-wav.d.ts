// What we use of this optional peer.
declare module "@audio/decode-wav" {
  export function decoder(): { decode(bytes: Uint8Array): { channelData: Float32Array[] } };
}
