// The files that go with a prompt or a reply: chosen, or pasted.

import { whenSent } from "./forms.js";

const INPUT = "input[name=attachments]";

/** Choosing files again would otherwise replace those that are there. @type {WeakMap<Element, File[]>} */
const held = new WeakMap();

/**
 * @param {HTMLInputElement} input
 * @param {File[]} files
 */
function hold(input, files) {
  held.set(input, files);
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  input.files = transfer.files;
  const chips = files.map((file) => chip(input, file));
  input.form?.querySelector(".chips")?.replaceChildren(...chips);
}

/**
 * @param {HTMLInputElement} input
 * @param {File} file
 */
function chip(input, file) {
  const item = document.createElement("li");
  if (file.type.startsWith("image/")) {
    const image = Object.assign(new Image(), { src: URL.createObjectURL(file), alt: "" });
    image.onload = () => URL.revokeObjectURL(image.src);
    item.append(image);
  }
  const remove = Object.assign(document.createElement("button"), { type: "button", className: "quiet" });
  remove.textContent = "Remove";
  remove.setAttribute("aria-label", `Remove ${file.name}`);
  remove.onclick = () => {
    const others = (held.get(input) ?? []).filter((other) => other !== file);
    hold(input, others);
    input.focus();
  };
  item.append(file.name, remove);
  return item;
}

document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement && target.matches(INPUT))
    hold(target, [...(held.get(target) ?? []), ...(target.files ?? [])]);
});

document.addEventListener("paste", (event) => {
  const input = event.target instanceof Element && event.target.closest("form")?.querySelector(INPUT);
  const files = [...(event.clipboardData?.files ?? [])];
  // A spreadsheet offers its cells as a picture too, and their text is what is meant.
  if (!(input instanceof HTMLInputElement) || files.length === 0 || event.clipboardData?.getData("text/plain")) return;
  event.preventDefault();
  hold(input, [...(held.get(input) ?? []), ...files]);
});

whenSent(({ form }) => {
  const input = form.querySelector(INPUT);
  if (input instanceof HTMLInputElement) hold(input, []);
});
