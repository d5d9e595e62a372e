// Comments on the lines of a diff. They are kept in the browser, and go with the next reply.

import { showReceipt, whenSent } from "./forms.js";

const ROW = ".block > :is([data-old], [data-new])";

/** @typedef {{path: string, line: number, isRemoved: boolean, code: string, text: string}} Comment */

/** The comment of each box that is on the page. @type {WeakMap<Element, Comment>} */
const boxes = new WeakMap();

const key = () => `comments ${document.querySelector("#reply [name=id]")?.getAttribute("value")}`;
/** @returns {Comment[]} */
const load = () => JSON.parse(localStorage.getItem(key()) ?? "[]");
/** @param {Comment} comment */
const placeOf = ({ path, line, isRemoved, code }) => JSON.stringify([path, line, isRemoved, code]);

/**
 * One with no text is removed.
 * @param {Comment} comment
 */
function store(comment) {
  const all = load().filter((other) => placeOf(other) !== placeOf(comment));
  if (comment.text.trim()) all.push(comment);
  if (all.length > 0) localStorage.setItem(key(), JSON.stringify(all));
  else localStorage.removeItem(key());
  listPending();
}

/** @param {Comment} comment */
function remove(comment) {
  store({ ...comment, text: "" });
  for (const box of document.querySelectorAll(".comment")) {
    const shown = boxes.get(box);
    if (shown && placeOf(shown) === placeOf(comment)) box.remove();
  }
}

/**
 * @param {HTMLElement} row
 * @returns {Comment}
 */
function commentOn({ dataset, textContent, parentElement }) {
  const path = parentElement?.closest(".file")?.getAttribute("data-path") ?? "";
  return { path, line: Number(dataset.new ?? dataset.old), isRemoved: !dataset.new, code: textContent ?? "", text: "" };
}

/**
 * @param {Element} row
 * @param {Comment} comment
 */
function boxUnder(row, comment) {
  const existing = row.nextElementSibling?.querySelector("textarea");
  if (existing) return existing;
  const box = Object.assign(document.createElement("div"), { className: "comment" });
  const field = Object.assign(document.createElement("textarea"), { rows: 2, value: comment.text });
  field.placeholder = "It goes with your next reply";
  field.setAttribute("aria-label", `Comment on line ${comment.line} of ${comment.path}`);
  field.oninput = () => store({ ...comment, text: field.value });
  field.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    /** @type {HTMLElement | null} */ (row.closest(".lines"))?.focus({ preventScroll: true });
    if (!field.value.trim()) box.remove();
  };
  box.dataset.local = "";
  box.append(field, removeButton(comment));
  boxes.set(box, comment);
  row.after(box);
  return field;
}

/** @param {Comment} comment */
function removeButton(comment) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "quiet" });
  button.textContent = "Remove";
  button.onclick = () => {
    const holder = button.closest(".lines") ?? document.getElementById("message");
    if (holder instanceof HTMLElement) holder.focus({ preventScroll: true });
    remove(comment);
  };
  return button;
}

/** All of them, also those whose line has changed since, and which so have no box. */
function listPending() {
  const holder = document.getElementById("pending-comments");
  const all = load();
  if (!holder || all.length === 0) return holder?.replaceChildren();
  const details = holder.querySelector("details") ?? holder.appendChild(document.createElement("details"));
  const summary = document.createElement("summary");
  summary.textContent = `${all.length === 1 ? "1 comment goes" : `${all.length} comments go`} with this reply`;
  const items = all.map((comment) => {
    const item = document.createElement("p");
    item.append(`${comment.path}:${comment.line} ${comment.text} `, removeButton(comment));
    return item;
  });
  details.replaceChildren(summary, ...items);
}

/** @param {Comment} comment */
function rowOf({ path, line, isRemoved, code }) {
  const file = document.querySelector(`.file[data-path="${CSS.escape(path)}"]`);
  const row = file?.querySelector(isRemoved ? `.removed[data-old="${line}"]` : `[data-new="${line}"]`);
  return row?.textContent === code ? row : null;
}

/** @param {HTMLElement} row */
function moveTo(row) {
  document.querySelector("[data-current]")?.removeAttribute("data-current");
  row.dataset.current = "";
  row.scrollIntoView({ block: "nearest" });
}

/**
 * @param {HTMLElement} lines
 * @param {KeyboardEvent} event
 */
function moveByKey(lines, event) {
  const rows = [.../** @type {NodeListOf<HTMLElement>} */ (lines.querySelectorAll(ROW))];
  const place = rows.findIndex((row) => row.hasAttribute("data-current"));
  const step = { ArrowDown: 1, ArrowUp: -1, j: 1, k: -1 }[event.key];
  if (event.key === "Enter" && place >= 0) boxUnder(rows[place], commentOn(rows[place])).focus();
  else if (step) moveTo(rows[place < 0 ? 0 : place + step] ?? rows[place] ?? lines);
  else return;
  event.preventDefault();
}

document.addEventListener("updated", () => {
  // The browser then knows a block's height before it has laid it out.
  for (const block of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".block:not([style])")))
    block.style.setProperty("--rows", block.dataset.rows ?? "");
  for (const comment of load()) {
    const row = rowOf(comment);
    if (row) boxUnder(row, comment);
  }
  if (!document.querySelector("#pending-comments details")) listPending();
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.matches(ROW)) {
    moveTo(target);
    boxUnder(target, commentOn(target)).focus();
  } else if (target.matches("#fold-all")) {
    const areAllFolded = !document.querySelector(".file[open]");
    for (const file of document.querySelectorAll(".file")) file.toggleAttribute("open", areAllFolded);
  } else if (target.matches(".index a")) {
    document.querySelector(target.getAttribute("href") ?? "")?.toggleAttribute("open", true);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target instanceof HTMLElement && event.target.matches(".lines")) moveByKey(event.target, event);
});

document.addEventListener(
  "submit",
  (event) => {
    const tickets = new FormData(/** @type {HTMLFormElement} */ (event.target)).getAll("task");
    if (!tickets.some((ticket) => localStorage.getItem(`comments ${String(ticket).split(" ")[0]}`))) return;
    event.preventDefault();
    event.stopPropagation();
    showReceipt({ isDone: false, html: "<p>Nothing landed: a task has comments. Send or remove them first.</p>" });
  },
  { capture: true },
);

document.addEventListener("formdata", (event) => {
  if (event.target instanceof Element && event.target.matches("#reply form"))
    /** @type {FormDataEvent} */ (event).formData.set("comments", JSON.stringify(load()));
});

whenSent(({ fields }) => {
  const sent = String(fields.get("comments"));
  // One that was edited meanwhile stays.
  for (const comment of load()) if (sent.includes(JSON.stringify(comment))) remove(comment);
});
