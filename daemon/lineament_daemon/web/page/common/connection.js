// Sends control requests to the daemon over a WebSocket, as docs/protocol.md describes, and reconnects by itself.

import { $, sleep } from "./dom.js";
import { inPageWords } from "./wording.js";

const RETRY_MS = 1000; // A lost connection is made again after this pause.
const SILENCE_LIMIT_S = 8; // A connection is given up when requests wait and no data moves for this long.
const MAX_UPLOAD_MB = 60; // A file of this size still fits in one message.

const ADDRESS = new URL("control", location).href;

const waiting = new Map();
let socket = null;
let lastId = 0;
let silentS = 0;

/** The daemon has refused a request. `reply` is its whole answer. */
export class Refusal extends Error {
  constructor(reply) {
    super(inPageWords(reply.error));
    this.reply = reply;
  }
}

/** Send a request, and return a promise of its reply. */
export function request(op, fields = {}) {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN) throw new Error("The daemon is not connected.");
    waiting.set(++lastId, { resolve, reject });
    socket.send(pack({ op, id: lastId, ...fields }));
  });
}

/** Return a copy of a user's file for a request, which stays valid if the file changes. */
export async function readForUpload(file) {
  if (file.size > MAX_UPLOAD_MB * 2 ** 20)
    throw new Error(`${file.name} is larger than the limit of ${MAX_UPLOAD_MB} MB.`);
  const unreadable = () => Promise.reject(new Error(`${file.name} is not a file that can be read.`));
  return new Blob([await file.arrayBuffer().catch(unreadable)]);
}

/** Encode a message as the length of its JSON, the JSON, and the bytes of its blobs. */
function pack(message) {
  const blobs = [];
  let used = 0;
  const text = new TextEncoder().encode(
    JSON.stringify(message, (_, value) => {
      if (!(value instanceof Blob)) return value;
      blobs.push(value);
      used += value.size;
      return { $bytes: [used - value.size, value.size] };
    }),
  );
  const parts = [Uint32Array.of(text.length), text];
  if (blobs.length) return new Blob([...parts, ...blobs]);
  // A Blob would be slower, because it passes through the browser's main process.
  const whole = new Uint8Array(4 + text.length);
  whole.set(new Uint8Array(parts[0].buffer));
  whole.set(text, 4);
  return whole;
}

/** Decode a message. Each reference to bytes becomes an ArrayBuffer. */
function unpack(buffer) {
  const end = 4 + new DataView(buffer).getUint32(0, true);
  const text = new TextDecoder().decode(buffer.slice(4, end));
  return JSON.parse(text, (_, value) => {
    const span = value?.$bytes;
    return Array.isArray(span) ? buffer.slice(end + span[0], end + span[0] + span[1]) : value;
  });
}

function receive({ data }) {
  const reply = unpack(data);
  const promise = waiting.get(reply.id);
  silentS = 0;
  waiting.delete(reply.id);
  if (reply.ok) promise?.resolve(reply);
  else promise?.reject(new Refusal(reply));
}

async function askForToken(refused) {
  $("#token-refused").hidden = !refused;
  $("#login").showModal();
  await new Promise((resolve) => ($("#login").onclose = resolve));
  sessionStorage.token = $("#token").value.trim();
  $("#token").value = "";
}

/** Return when the socket closes or falls silent. After a pulled cable, a socket may stay open for many minutes. */
function untilLost() {
  return new Promise((resolve) => {
    let unsentBytes = 0;
    const giveUp = () => {
      clearInterval(watchdog);
      Object.assign(socket, { onmessage: null, onopen: null, onclose: null }).close();
      resolve();
    };
    const watchdog = setInterval(() => {
      const expectsData = waiting.size > 0 || socket.readyState !== WebSocket.OPEN;
      silentS = expectsData && socket.bufferedAmount >= unsentBytes ? silentS + 1 : 0;
      unsentBytes = socket.bufferedAmount;
      if (silentS >= SILENCE_LIMIT_S) giveUp();
    }, 1000);
    silentS = 0;
    socket.onclose = giveUp;
  });
}

const tokenBytes = () => [...new TextEncoder().encode(sessionStorage.token ?? "")];

/**
 * Return whether the daemon is there, after asking the user for the token if that is needed. This takes a plain request,
 * because a browser does not tell why a WebSocket has failed, and waits ever longer after each failure.
 */
async function daemonAccepts() {
  const answer = await fetch(ADDRESS, {
    headers: { Authorization: `Bearer ${String.fromCharCode(...tokenBytes())}` },
    signal: AbortSignal.timeout(1000 * SILENCE_LIMIT_S),
  }).catch(() => null);
  if (answer?.status === 401) return askForToken(tokenBytes().length > 0).then(daemonAccepts);
  if (answer && !answer.ok) throw new Error(await answer.text());
  return answer != null;
}

/** Connect, wait until the connection is lost, and return whether it had opened. */
async function session(onOpen) {
  const hex = tokenBytes().map((byte) => byte.toString(16).padStart(2, "0"));
  let opened = false;
  socket = new WebSocket(ADDRESS.replace("http", "ws"), ["lineament.1", `token.${hex.join("")}`]);
  Object.assign(socket, { binaryType: "arraybuffer", onmessage: receive });
  socket.onopen = () => {
    opened = true;
    onOpen();
  };
  await untilLost();
  for (const { reject } of waiting.values()) reject(new Error("The connection to the daemon was lost."));
  waiting.clear();
  return opened;
}

/** Stay connected for ever. `onLost` is called with the cause, if it is known. */
export async function stayConnected(onOpen, onLost) {
  let wasOpen = false;
  for (;;) {
    try {
      // Right after a loss, a plain request could be sent over a kept connection that is just as dead.
      wasOpen = (wasOpen || (await daemonAccepts())) && (await session(onOpen));
      onLost(null);
    } catch (error) {
      onLost(error.message);
    }
    await sleep(RETRY_MS);
  }
}
