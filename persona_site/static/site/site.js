// Keeps a running study's progress current.
"use strict";

const live = document.querySelector("[data-live]");

async function refresh() {
  if (live.firstElementChild.dataset.state !== "running") return;
  if (!document.hidden && !live.matches(":has(:focus-visible, :active)")) {
    const response = await fetch(live.dataset.live).catch(() => null);
    if (response?.ok && !response.redirected) live.innerHTML = await response.text();
  }
  setTimeout(refresh, 2000);
}

if (live) setTimeout(refresh, 2000);

// In the editor, a problem's line number selects that line.
document.addEventListener("click", ({ target }) => {
  const line = Number(target.closest("[data-line]")?.dataset.line);
  if (!line) return;
  const editor = document.getElementById("text");
  const lines = editor.value.split("\n");
  const end = lines.slice(0, line).join("\n").length;
  editor.focus();
  editor.setSelectionRange(end - lines[line - 1].length, end);
  editor.scrollTop = (editor.scrollHeight * (line - 5)) / lines.length;
});

// In the queues of doubtful grades and of disagreements, a key stands for each button.
// A key this soon after the page appears is the second half of a double press.
const DOUBLE_PRESS_MS = 300;
document.querySelector("[data-selected]")?.select();
document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (target.matches("input[data-key]")) return ["Escape", "Enter"].includes(key) && target.blur();
  const control = [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === key);
  const held = event.repeat && key === "Enter" && target.matches("[data-selected]");
  if (target.matches("select, .decision :is(textarea, [type=text])") || event.ctrlKey || event.metaKey || !(control || held)) return;
  event.preventDefault();
  if (event.repeat || (control.name === "score" && performance.now() < DOUBLE_PRESS_MS)) return;
  if (control.matches("input")) control.focus();
  else control.click();
});

// The server acts once in any case, but a second click could cancel the page that shows links only once.
let sentAt = -Infinity;
addEventListener("pageshow", () => (sentAt = -Infinity));
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post" || event.submitter?.formTarget) return;
  if (performance.now() - sentAt < 2000) event.preventDefault();
  else sentAt = performance.now();
});

// The downloads on the Data page follow the chosen group at once.
document.querySelector("[data-for-downloads]")?.addEventListener("change", ({ target }) => {
  const query = target.value && `?${new URLSearchParams({ group: target.value })}`;
  for (const each of document.querySelectorAll("[data-download]")) {
    if (each.matches("a")) each.search = query;
    else each.value = target.value;
  }
  history.replaceState(null, "", location.pathname + query);
});

// What is imported must be what was previewed, so any change asks for another preview.
document.addEventListener("input", ({ target }) => {
  const button = target.form?.querySelector("[data-previewed]");
  if (button) button.disabled = true;
});

// The form for personas always has an empty row to type in, and shows what would be sent.
const written = document.querySelector("[data-previews]");
let previewTimer;
let previewsAsked = 0;

async function showPreview() {
  const body = new FormData(written);
  const headers = { "X-Preview": "1", "X-CSRFToken": body.get("csrfmiddlewaretoken") };
  for (const name of ["csrfmiddlewaretoken", "file"]) body.delete(name);
  const asked = ++previewsAsked;
  const response = await fetch(written.action, { method: "POST", body, headers }).catch(() => null);
  const text = response?.ok && !response.redirected && (await response.text());
  if (text && asked === previewsAsked) document.getElementById("preview").innerHTML = text;
}

written?.addEventListener("input", ({ target }) => {
  const row = target.closest(".level");
  if (row && !row.nextElementSibling) {
    row.after(row.cloneNode(true));
    for (const field of row.nextElementSibling.children) field.value = "";
  }
  clearTimeout(previewTimer);
  previewTimer = setTimeout(showPreview, 250);
});
