// Tells a person who has asked for it, and is looking elsewhere, when something begins to need them.

import { showReceipt } from "./forms.js";

const ICON = new URL("icon.svg", import.meta.url).href;
const WANTED = "notify";
/** More than these at once are counted in one notification. */
const MOST = 3;

const button = /** @type {HTMLElement} */ (document.getElementById("notify"));
/** `undefined` until the first update, which has nothing new. @type {Set<string | undefined> | undefined} */
let known;

const isOn = () => localStorage.getItem(WANTED) === "true" && Notification.permission === "granted";

/**
 * @param {string} body
 * @param {string | undefined} tag Several tabs then show it once.
 * @param {string} address
 */
function notify(body, tag, address) {
  new Notification("lemon-omp needs you", { body, tag, icon: ICON }).onclick = () => {
    focus();
    location.assign(address);
  };
}

function notifyOfNews() {
  const needs = [.../** @type {NodeListOf<HTMLAnchorElement>} */ (document.querySelectorAll("#needs a"))];
  const news = needs.filter(({ dataset }) => known && !known.has(dataset.key));
  known = new Set(needs.map(({ dataset }) => dataset.key));
  if (!isOn() || document.hasFocus()) return;
  if (news.length > MOST) notify(`${news.length} tasks`, "several", "/omp");
  else for (const { text, dataset, href } of news) notify(text, dataset.key, href);
}

async function toggle() {
  const isWanted = !isOn();
  if (isWanted && (await Notification.requestPermission()) !== "granted")
    showReceipt({ isDone: false, html: "<p>The browser blocks notifications. Allow them in its site settings.</p>" });
  localStorage.setItem(WANTED, String(isWanted));
  button.setAttribute("aria-pressed", String(isOn()));
}

if ("Notification" in window) {
  button.setAttribute("aria-pressed", String(isOn()));
  button.addEventListener("click", toggle);
  document.addEventListener("updated", notifyOfNews);
} else {
  button.hidden = true;
}
