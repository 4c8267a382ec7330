// Nothing here is for margay: this only stops the build from looking for a newer Next.js.
export default { experimental: { agentUpgrade: false } };
