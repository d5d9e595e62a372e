// Sends forms without leaving the page.

import { refresh, TOKEN } from "./live.js";
import { uncover } from "./steady.js";

const RECEIPT_MS = 10_000;
/** Where a receipt waits for the page that is to show it. */
const CARRIED = "receipt";

/** @typedef {{form: HTMLFormElement, fields: FormData}} Sent */
/** @typedef {{isDone: boolean, html: string, page?: string | null}} Receipt */

const receipts = /** @type {HTMLElement} */ (document.getElementById("receipt"));
/** Of the forms whose answer was lost, so that a second click is known as the same one. @type {WeakMap<Element, string>} */
const nonces = new WeakMap();

/** @param {(sent: Sent) => void} listener */
export function whenSent(listener) {
  document.addEventListener("sent", (event) => listener(/** @type {CustomEvent<Sent>} */ (event).detail));
}

/**
 * @param {string} path
 * @param {FormData} [body]
 */
export function post(path, body) {
  return fetch(path, { method: "POST", body, headers: { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` } });
}

/**
 * A failure stays until it is dismissed, and so does a receipt of several lines.
 * @param {Receipt} receipt
 */
export function showReceipt({ isDone, html }) {
  const box = Object.assign(document.createElement("div"), { className: isDone ? "receipt" : "receipt failed" });
  const message = Object.assign(document.createElement("div"), { innerHTML: html });
  const dismiss = Object.assign(document.createElement("button"), { className: "quiet", textContent: "Dismiss" });
  dismiss.onclick = () => box.remove();
  box.append(message, dismiss);
  receipts.replaceChildren(box);
  if (isDone && message.childElementCount === 1) setTimeout(() => uncover(box), RECEIPT_MS);
}

/**
 * Never tries again by itself.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 * @param {string} action
 */
async function send(form, button, action) {
  const nonce = nonces.get(form) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  nonces.set(form, nonce);
  const fields = new FormData(form, button);
  fields.set("nonce", nonce);
  form.setAttribute("aria-busy", "true");
  /** @type {Receipt | null} */
  const receipt = await post(action, fields)
    .then((answer) => answer.json())
    .catch(() => null);
  form.removeAttribute("aria-busy");
  if (!receipt?.html)
    return showReceipt({
      isDone: false,
      html: "<p>No answer came, so the outcome is unknown. Check the board before you ask again.</p>",
    });
  nonces.delete(form);
  if (receipt.isDone) {
    document.dispatchEvent(new CustomEvent("sent", { detail: { form, fields } }));
    /** @type {HTMLElement | null} */ (form.closest(":popover-open"))?.hidePopover();
  }
  if (receipt.page && receipt.page !== location.pathname) {
    sessionStorage.setItem(CARRIED, JSON.stringify(receipt));
    return location.assign(receipt.page);
  }
  showReceipt(receipt);
  refresh();
}

document.addEventListener("submit", (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const button = event.submitter;
  const action = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
  if (!form.hasAttribute("aria-busy") && !button?.hasAttribute("aria-disabled")) send(form, button, action);
});

// The second half of a double click, or a key that is held, would press whatever has taken the button's place.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target instanceof Element && event.target.closest("button")) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.repeat && key === "Enter" && target instanceof HTMLButtonElement) event.preventDefault();
  // Enter on a task's tick would land all that are ticked.
  if (key === "Enter" && target instanceof HTMLInputElement && target.type === "checkbox") event.preventDefault();
  if (!(target instanceof HTMLTextAreaElement && key === "Enter" && (event.ctrlKey || event.metaKey))) return;
  const form = target.form ?? document.querySelector("#reply form");
  if (form instanceof HTMLFormElement) form.requestSubmit(form.querySelector("button.primary"));
});

const carried = sessionStorage.getItem(CARRIED);
sessionStorage.removeItem(CARRIED);
if (carried) showReceipt(JSON.parse(carried));
