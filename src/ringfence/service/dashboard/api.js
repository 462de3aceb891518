// Talking to the service. The key lives in this tab only, and is never sent in a URL.

const STORED = "ringfence-key";

export const session = { holder: null, statistics: null };
export const feed = new EventTarget();

export const storedKey = () => sessionStorage.getItem(STORED);
export const storeKey = (key) => sessionStorage.setItem(STORED, key);

export function signOut() {
  sessionStorage.removeItem(STORED);
  location.reload();
}

export async function request(method, path, body) {
  const response = await fetch(`v1/${path}`, {
    method,
    headers: { Authorization: `Bearer ${storedKey()}` },
    body: body === undefined || body instanceof Blob ? body : JSON.stringify(body),
  });
  if (response.status === 401 && session.holder) signOut();
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.detail ?? `The service answered ${response.status}.`);
  }
  return response;
}

export const call = async (...args) => (await request(...args)).json();
export const get = (path, query) =>
  call("GET", query ? `${path}?${new URLSearchParams(query)}` : path);

export function listen(topic, signal, handle) {
  feed.addEventListener(topic, (event) => handle(event.detail), { signal });
}

// Passes the topics' messages to `feed`, and reconnects, until the signal aborts.
export function subscribe(topics, signal, onConnection = () => {}) {
  if (signal?.aborted) return;
  const url = new URL(`v1/stream?topics=${topics}`, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const bytes = [...new TextEncoder().encode(storedKey())];
  const socket = new WebSocket(url, [
    "ringfence",
    bytes.map((b) => b.toString(16).padStart(2, "0")).join(""),
  ]);
  signal?.addEventListener("abort", () => socket.close());
  socket.onopen = () => onConnection(true);
  socket.onmessage = ({ data }) => {
    const message = JSON.parse(data);
    if (message.type === "statistics") session.statistics = message;
    feed.dispatchEvent(new CustomEvent(message.type, { detail: message }));
  };
  socket.onclose = ({ code }) => {
    if (code === 1008) return signOut();
    onConnection(false);
    setTimeout(() => subscribe(topics, signal, onConnection), 2000);
  };
}
