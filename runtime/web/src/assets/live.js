// The connection that brings the page's parts. After each update the document gets the event `updated`.

import { merge } from "./merge.js";
import { steadily } from "./steady.js";

/** Where the log-in is kept. Unlike a cookie, it is out of the reach of the host's other ports. */
export const TOKEN = "token";
const RECONNECT_MS = 1000;
/** The daemon gives a sign of life three times in this. */
const SILENCE_MS = 12_000;

const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
const address = () => location.pathname + location.search;
/** @type {WebSocket | undefined} */
let current;
let hasContent = false;

export function follow() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/omp/live`);
  current = socket;
  let silence = setTimeout(giveUp, SILENCE_MS);
  function leave() {
    clearTimeout(silence);
    socket.onclose = socket.onmessage = null;
    socket.close();
  }
  function giveUp() {
    leave();
    offline.hidden = false;
    setTimeout(follow, RECONNECT_MS);
  }
  socket.onclose = giveUp;
  socket.onopen = () => ask({ token: localStorage.getItem(TOKEN) ?? "", address: address(), hasContent });
  socket.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(giveUp, SILENCE_MS);
    const { parts, isLast } = JSON.parse(data);
    if (isLast) leave();
    if (parts.length > 0) update(parts);
  };
}

/** @param {[string, string][]} parts */
function update(parts) {
  offline.hidden = true;
  hasContent = true;
  steadily(() => {
    for (const [id, html] of parts) {
      const element = document.getElementById(id);
      if (element) merge(element, html);
    }
    document.dispatchEvent(new Event("updated"));
  });
}

/** @param {object} request */
function ask(request) {
  if (current?.readyState === WebSocket.OPEN) current.send(JSON.stringify(request));
}

/** Has the daemon look at everything again, for the address as it is now. */
export function refresh() {
  ask({ refresh: address() });
}

/** @type {WeakSet<Element>} */
const asked = new WeakSet();

/** A call may end, and get its output, while it is open. */
function askForWholeOutput() {
  for (const output of document.querySelectorAll(".tool[open] pre[data-seq]")) {
    if (asked.has(output) || current?.readyState !== WebSocket.OPEN) continue;
    asked.add(output);
    ask({ whole: { session: output.getAttribute("data-session"), seq: Number(output.getAttribute("data-seq")) } });
  }
}

document.addEventListener("toggle", askForWholeOutput, { capture: true });
document.addEventListener("updated", askForWholeOutput);
