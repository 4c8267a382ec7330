// One GET from Node, through the proxy that the environment names. Node's own `fetch` ignores those variables.
// undici's proxy agent is not used, since it would add 740 KB to this entry point's 67 and take 70 ms to load.
import type { ClientRequest, IncomingMessage, RequestOptions } from "node:http";
import type { Socket } from "node:net";
import { FileError } from "../../index.js";
import { fetchReply } from "./fetch.js";
import type { Reply } from "./types.js";

const variable = (name: string): string | undefined => process.env[name] || process.env[name.toUpperCase()];
const portOf = (url: URL): string => url.port || (url.protocol === "https:" ? "443" : "80");
/** Without the brackets of an IPv6 address. */
const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "");

function isExempt(url: URL): boolean {
  const names = [hostOf(url), url.hostname, `${url.hostname}:${portOf(url)}`];
  const entries = (variable("no_proxy") ?? "").toLowerCase().split(/[\s,]+/);
  return entries.some((entry) => {
    const domain = entry.replace(/^\*?\./, "");
    return entry === "*" || (domain !== "" && names.some((name) => name === domain || name.endsWith(`.${domain}`)));
  });
}

function proxyFor(url: URL): URL | undefined {
  const given = variable(`${url.protocol.slice(0, -1)}_proxy`) || variable("all_proxy");
  if (!given || isExempt(url)) return undefined;
  const address = given.includes("://") ? given : `http://${given}`;
  if (/^https?:/i.test(address) && URL.canParse(address)) return new URL(address);
  throw new FileError(`the proxy for ${url.origin} must be an http or https address; set NO_PROXY to go without it`);
}

async function open(url: URL, options: RequestOptions): Promise<ClientRequest> {
  const { request } = url.protocol === "https:" ? await import("node:https") : await import("node:http");
  return request({ host: hostOf(url), port: portOf(url), path: url.pathname + url.search, ...options });
}

/** Sends a request, and waits for the event that brings its answer. */
function answer(request: ClientRequest, event: string): Promise<[IncomingMessage, Socket]> {
  return new Promise((resolve, reject) => {
    request.on(event, (message, socket) => resolve([message, socket]));
    request.on("error", reject).end();
  });
}

async function throughProxy(proxy: URL, url: URL, headers: Record<string, string>, signal: AbortSignal) {
  const login = Buffer.from(decodeURIComponent(`${proxy.username}:${proxy.password}`)).toString("base64");
  const credentials = proxy.username === "" ? {} : { "proxy-authorization": `Basic ${login}` };
  const { isIP } = await import("node:net");
  // Left alone, Node would check a proxy's certificate against the Host header, which names the server behind it.
  const nameOf = (server: URL): string => (isIP(hostOf(server)) ? "" : hostOf(server));
  const common = { agent: false, signal, servername: nameOf(proxy) };
  if (url.protocol === "http:") {
    const path = url.origin + url.pathname + url.search;
    return open(proxy, { ...common, path, headers: { ...headers, ...credentials, host: url.host } });
  }
  const path = `${url.hostname}:${portOf(url)}`;
  const tunnel = await open(proxy, { ...common, method: "CONNECT", path, headers: { ...credentials, host: path } });
  const [{ statusCode }, socket] = await answer(tunnel, "connect");
  if (statusCode !== 200) {
    socket.destroy();
    throw new FileError(`the proxy ${proxy.host} refused a tunnel to ${path}, with status ${statusCode}`);
  }
  const { connect } = await import("node:tls");
  const createConnection = () => connect({ socket, host: hostOf(url), servername: nameOf(url) });
  return open(url, { headers: { ...headers, host: url.host }, signal, createConnection });
}

/** A stream's own iterator would drop what had arrived unread when the connection broke. */
async function* bodyOf(message: IncomingMessage): AsyncGenerator<Uint8Array> {
  // A store that holds a file compressed sends it so, whatever was asked for.
  if (/^(x-)?gzip$/i.test(message.headers["content-encoding"] ?? "")) {
    const [{ pipeline }, { createGunzip }] = await Promise.all([import("node:stream"), import("node:zlib")]);
    return yield* pipeline(message, createGunzip(), () => {});
  }
  try {
    yield* message;
  } catch (error) {
    for (let rest = message.read(); rest !== null; rest = message.read()) yield rest;
    throw error;
  }
}

/** Follows no redirect. Aborting `signal` closes the connection. */
export async function send(url: URL, given: Record<string, string>, signal: AbortSignal): Promise<Reply> {
  const headers = { ...given, "accept-encoding": "identity", "user-agent": "margay" };
  // Their `fetch` reads the proxy variables.
  if ("Bun" in globalThis || "Deno" in globalThis) return fetchReply(url, { headers, signal, redirect: "manual" });
  const proxy = proxyFor(url);
  const request = await (proxy
    ? throughProxy(proxy, url, headers, signal)
    : open(url, { headers, signal, agent: false }));
  const [message] = await answer(request, "response");
  return {
    status: message.statusCode ?? 0,
    header: (name) => message.headers[name]?.toString(),
    body: bodyOf(message),
  };
}
