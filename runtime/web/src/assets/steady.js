// Keeps an update from getting in a person's way.

/** How long a guarded button rests after it has appeared or moved, so that no click lands on a stranger. */
const REST_MS = 700;
/** Within this many pixels of its end, a log goes on showing its end. */
const NEAR_END = 40;

/** @param {() => void} change */
export function steadily(change) {
  const places = placesOfGuarded();
  const scrolledBack = new Set(followers().filter((it) => it.scrollHeight - it.scrollTop - it.clientHeight > NEAR_END));
  const focus = whereFocusIs();
  change();
  for (const it of followers()) if (!scrolledBack.has(it)) it.scrollTop = it.scrollHeight;
  restoreFocus(focus);
  for (const [button, place] of placesOfGuarded()) if (places.get(button) !== place) rest(button);
}

/**
 * Removes what lies over the page. A click that was meant for it must not hit a button below.
 * @param {Element} cover
 */
export function uncover(cover) {
  const { top, bottom, left, right } = cover.getBoundingClientRect();
  cover.remove();
  for (const button of document.querySelectorAll("[data-guarded]")) {
    const box = button.getBoundingClientRect();
    if (box.top < bottom && box.bottom > top && box.left < right && box.right > left) rest(button);
  }
}

function followers() {
  return [...document.querySelectorAll("[data-follows]")];
}

function placesOfGuarded() {
  /** @param {DOMRect} box */
  const place = ({ top, left }) => `${Math.round(top)} ${Math.round(left)}`;
  return new Map([...document.querySelectorAll("[data-guarded]")].map((it) => [it, place(it.getBoundingClientRect())]));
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

/** The focused element, and then all that hold it. */
function whereFocusIs() {
  const path = [];
  for (let it = document.activeElement; it && it !== document.body; it = it.parentElement) path.push(it);
  return path;
}

/**
 * The focus of what is gone goes to what held it, and never to another button, which the next key would press.
 * @param {Element[]} path
 */
function restoreFocus([focused, ...holders]) {
  if (!focused || focused === document.activeElement) return;
  // A card that changes its lane is rendered anew.
  const link =
    focused.matches(".entry a") && document.querySelector(`.entry a[href="${focused.getAttribute("href")}"]`);
  const target = link || [focused, ...holders].find((it) => it.isConnected);
  if (!(target instanceof HTMLElement)) return;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}
