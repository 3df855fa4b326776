// Sends control requests to the daemon over a WebSocket, as docs/protocol.md describes, and reconnects by itself.

import { $, sleep } from "./dom.js";

const RETRY_MS = 1000; // A lost connection is made again after this pause.
export const MAX_UPLOAD_MB = 60; // A file of this size still fits in one message.

const waiting = new Map();
let socket = null;
let lastId = 0;

/** Send a request, and return a promise of its reply. A refusal rejects the promise. */
export function ask(op, fields = {}) {
  return new Promise((resolve, reject) => {
    if (socket?.readyState !== WebSocket.OPEN) throw new Error("The daemon is not connected.");
    waiting.set(++lastId, { resolve, reject });
    socket.send(pack({ op, id: lastId, ...fields }));
  });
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
  const request = waiting.get(reply.id);
  waiting.delete(reply.id);
  if (reply.ok) request?.resolve(reply);
  else request?.reject(new Error(reply.error[0].toUpperCase() + reply.error.slice(1)));
}

async function askForToken(refused) {
  $("#refused").hidden = !refused;
  $("#login").showModal();
  await new Promise((resolve) => ($("#login").onclose = resolve));
  sessionStorage.token = $("#token").value.trim();
  $("#token").value = "";
}

/** Connect, after asking for the token if that is needed, and return when the connection closes. */
async function session(onOpen) {
  const bytes = [...new TextEncoder().encode(sessionStorage.token ?? "")];
  const address = new URL("control", location);
  const answer = await fetch(address, { headers: { Authorization: `Bearer ${String.fromCharCode(...bytes)}` } });
  if (answer.status === 401) return askForToken(bytes.length > 0).then(() => session(onOpen));
  if (!answer.ok) throw new Error(await answer.text());
  address.protocol = address.protocol.replace("http", "ws");
  const hex = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  socket = new WebSocket(address, ["lineament.1", `token.${hex}`]);
  Object.assign(socket, { binaryType: "arraybuffer", onmessage: receive, onopen: onOpen });
  await new Promise((resolve) => (socket.onclose = resolve));
}

/** Stay connected for ever. `onLost` is called with the cause, if it is known. */
export async function connect(onOpen, onLost) {
  for (;;) {
    const cause = await session(onOpen).catch((error) => (error instanceof TypeError ? null : error.message));
    for (const request of waiting.values()) request.reject(new Error("The connection to the daemon was lost."));
    waiting.clear();
    onLost(cause);
    await sleep(RETRY_MS);
  }
}

export const bitmapOf = (jpeg) => createImageBitmap(new Blob([jpeg], { type: "image/jpeg" }));
