// Merges pushed updates into the page, and sends forms without leaving it. The page works without this script too.

/** How long an approval's buttons rest after they have appeared or moved, so that no click lands on a stranger. */
const REST_MS = 700;
const RECONNECT_MS = 1000;
const RECEIPT_MS = 10_000;
/** What is typed or chosen here survives a reload, and a look at the models. */
const DRAFTS = "textarea, #new :is(input, select):not([type=hidden], [name=model])";
/** These belong to the person at the page, whatever the server last rendered. */
const LOCAL_ATTRIBUTES = ["open", "aria-busy", "aria-disabled"];

/** @param {string} html */
const parse = (html) => new DOMParser().parseFromString(html, "text/html");
/** @param {Node} node */
const kindOf = (node) => `${node.nodeName}#${node instanceof Element ? node.id : ""}`;
const receipt = /** @type {HTMLElement} */ (document.getElementById("receipt"));
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));

/**
 * Changes `shown` in place to be like `fresh`. What stays keeps its focus, its selection and what was typed in it.
 * @param {Node} shown
 * @param {Node} fresh
 */
function merge(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.matches("textarea, select, input:not([type=hidden]), [name=nonce]")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (LOCAL_ATTRIBUTES.includes(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of [...shown.childNodes].reverse()) {
    const alike = spare.get(kindOf(child)) ?? [];
    alike.push(child);
    spare.set(kindOf(child), alike);
  }
  const pairs = [...fresh.childNodes].map((child) => ({ child, match: spare.get(kindOf(child))?.pop() }));
  for (const child of [...spare.values()].flat()) child.remove();
  let next = shown.firstChild;
  for (const { child, match } of pairs) {
    if (match) merge(match, child);
    if (match && match === next) next = match.nextSibling;
    else shown.insertBefore(match ?? child, next);
  }
}

/** @param {Document} fresh */
function update(fresh) {
  const transcript = document.getElementById("transcript");
  const isAtEnd = transcript && transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 40;
  const focused = document.activeElement;
  const places = placesOfApprovals();
  document.title = fresh.title;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(part.id);
    if (shown) merge(shown, part);
  }
  // A session that changes its group is rendered anew, and the focus goes with it.
  const link = focused?.isConnected ? null : focused?.getAttribute("href");
  if (link)
    [...document.querySelectorAll("a")].find((it) => it.getAttribute("href") === link)?.focus({ preventScroll: true });
  if (isAtEnd) transcript.scrollTop = transcript.scrollHeight;
  for (const [button, place] of placesOfApprovals()) if (places.get(button) !== place) rest(button);
}

function placesOfApprovals() {
  return new Map([...document.querySelectorAll(".approval button")].map((it) => [it, it.getBoundingClientRect().top]));
}

/** @type {WeakMap<Element, number>} */
const resting = new WeakMap();

/** @param {Element} button */
function rest(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(resting.get(button));
  const wake = () => button.removeAttribute("aria-disabled");
  resting.set(button, setTimeout(wake, REST_MS));
}

function follow() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/omp/live`);
  socket.onopen = () => socket.send(location.pathname + location.search);
  socket.onmessage = ({ data }) => {
    offline.hidden = true;
    update(parse(data));
  };
  socket.onclose = async () => {
    offline.hidden = false;
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    const answer = await fetch("/omp/live").catch(() => null);
    if (answer?.status === 401) location.reload();
    else follow();
  };
}

/** @param {Element} field */
const draftKey = (field) => `${location.pathname}#${field.getAttribute("name")}`;

/** @param {Element} element */
function saveDraft(element) {
  const field = /** @type {HTMLInputElement} */ (element);
  sessionStorage.setItem(draftKey(field), field.type === "checkbox" ? String(field.checked) : field.value);
}

/** @param {Element} element */
function restoreDraft(element) {
  const [field, draft] = [/** @type {HTMLInputElement} */ (element), sessionStorage.getItem(draftKey(element))];
  if (field.type === "checkbox") field.checked = draft === "true";
  else field.value = draft ?? field.value;
}

/** A failure stays until it is dismissed, and so do the receipts of a batch. */
function fadeReceipt() {
  const plain = receipt.querySelector(".receipt:not(.failed, :has(p + p))");
  setTimeout(() => plain?.remove(), RECEIPT_MS);
}

/**
 * Never tries again by itself. After a lost answer the nonce stays, so that a second click is known as the same one.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  const body = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  form.ariaBusy = "true";
  try {
    const answer = await fetch("/omp/do", { method: "POST", body });
    const fresh = parse(await answer.text());
    if (fresh.querySelector(".receipt:not(.failed)")) {
      for (const field of form.querySelectorAll("textarea")) {
        if (field.value === body.get(field.name)) field.value = "";
        saveDraft(field);
      }
    }
    if (answer.redirected && new URL(answer.url).pathname !== location.pathname) return location.assign(answer.url);
    const news = fresh.querySelector(".receipt");
    if (!news)
      return warn(fresh.querySelector(".sentences")?.textContent ?? `The daemon refused it (${answer.status}).`);
    receipt.replaceChildren(news);
    fadeReceipt();
    const nonce = /** @type {HTMLInputElement} */ (form.elements.namedItem("nonce"));
    nonce.value = crypto.getRandomValues(new Uint32Array(3)).join("-");
  } catch {
    warn("No answer came, so the outcome is unknown. Check the sessions before you ask again.");
  }
  form.ariaBusy = null;
}

/** @param {string} text */
function warn(text) {
  receipt.replaceChildren(
    Object.assign(document.createElement("p"), { className: "receipt failed", textContent: text }),
  );
  for (const form of document.forms) form.ariaBusy = null;
}

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.getAttribute("action") !== "/omp/do") return;
  event.preventDefault();
  if (!form.ariaBusy && !event.submitter?.ariaDisabled) send(form, event.submitter);
});

document.addEventListener("click", (event) => {
  if (!(event.target instanceof Element)) return;
  const isDismissal = event.target.matches(".dismiss");
  if (isDismissal) receipt.replaceChildren();
  if (isDismissal || (event.detail > 1 && event.target.closest("button"))) event.preventDefault();
});

document.addEventListener("keydown", ({ target, key, ctrlKey, metaKey }) => {
  if (!(target instanceof HTMLTextAreaElement && key === "Enter" && (ctrlKey || metaKey))) return;
  target.form?.requestSubmit(target.form.querySelector("button"));
});

document.addEventListener("input", ({ target }) => {
  if (target instanceof Element && target.matches(DRAFTS)) saveDraft(target);
});

document.querySelectorAll(DRAFTS).forEach(restoreDraft);
fadeReceipt();
for (const button of placesOfApprovals().keys()) rest(button);
document.getElementById("transcript")?.scrollTo(0, 2 ** 30);
follow();
