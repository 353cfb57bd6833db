// Conveniences for the researchers' pages, all of which also work without this script.
//
// Each part looks for a "data-" attribute in the page, and does nothing where there is none.
"use strict";

const PROGRESS_INTERVAL_MS = 2000;
// A key this soon after the page appears is the second half of a double press.
const DOUBLE_PRESS_MS = 300;
const DOUBLE_SUBMIT_MS = 2000;
const PREVIEW_DELAY_MS = 250;
const LINES_ABOVE_A_PROBLEM = 5;
// In these, a key is typed or chooses an option, and is no shortcut.
const TYPED_CONTROLS = "select, .decision :is(textarea, [type=text])";

/** Fetch a part of a page. Return null if that fails, or if it leads to the sign-in page. */
async function fetchFragment(address, options) {
  try {
    const response = await fetch(address, options);
    return response.ok && !response.redirected ? await response.text() : null;
  } catch {
    return null;
  }
}

// ---- A running study's progress ----

const progress = document.querySelector("[data-live]");

/** Renew the progress, and go on doing so for as long as the study is running. */
async function refreshProgress() {
  if (progress.firstElementChild.dataset.state !== "running") return;
  // Replacing a button that is in use would lose the focus or the click.
  const isInUse = progress.matches(":has(:focus-visible, :active)");
  if (!document.hidden && !isInUse) {
    const html = await fetchFragment(progress.dataset.live);
    if (html) progress.innerHTML = html;
  }
  setTimeout(refreshProgress, PROGRESS_INTERVAL_MS);
}

if (progress) setTimeout(refreshProgress, PROGRESS_INTERVAL_MS);

// ---- The study file's editor ----

/** Select a line of the study file, counted from 1, and scroll to it. */
function selectLine(lineNumber) {
  const editor = document.getElementById("text");
  const lines = editor.value.split("\n");
  const end = lines.slice(0, lineNumber).join("\n").length;
  const start = end - lines[lineNumber - 1].length;
  editor.focus();
  editor.setSelectionRange(start, end);
  const lineHeight = editor.scrollHeight / lines.length;
  editor.scrollTop = lineHeight * (lineNumber - LINES_ABOVE_A_PROBLEM);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-line]");
  const lineNumber = Number(button?.dataset.line);
  if (lineNumber) selectLine(lineNumber);
});

// ---- Shortcuts in the queues of doubtful grades and of disagreements ----

/** Press the button, follow the link or enter the field whose "data-key" is the pressed key. */
function handleShortcut(event) {
  const { target, key } = event;
  if (target.matches("input[data-key]")) {
    // In the field for a note, keys are typed. These two leave it.
    if (key === "Escape" || key === "Enter") target.blur();
    return;
  }
  if (target.matches(TYPED_CONTROLS) || event.ctrlKey || event.metaKey) return;
  if (event.repeat && key === "Enter" && target.matches("[data-selected]")) {
    // Held down, Enter would save one answer after another unread.
    event.preventDefault();
    return;
  }

  const controls = [...document.querySelectorAll("[data-key]")];
  const control = controls.find((candidate) => candidate.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  const isDoublePress = control.name === "score" && performance.now() < DOUBLE_PRESS_MS;
  if (event.repeat || isDoublePress) return;
  if (control.matches("input")) {
    control.focus();
  } else {
    control.click();
  }
}

document.addEventListener("keydown", handleShortcut);
// The answer that the rules have read is selected, so that typing replaces it.
document.querySelector("[data-selected]")?.select();

// ---- Forms that are sent twice ----

let lastSubmitAt = -Infinity;

/**
 * Ignore a form that is posted just after another, unless it opens in a new tab.
 *
 * The server acts once in any case, but a second click could cancel the page that shows links
 * only once.
 */
function ignoreDoubleSubmit(event) {
  if (event.target.method !== "post" || event.submitter?.formTarget) return;
  if (performance.now() - lastSubmitAt < DOUBLE_SUBMIT_MS) {
    event.preventDefault();
  } else {
    lastSubmitAt = performance.now();
  }
}

document.addEventListener("submit", ignoreDoubleSubmit);
// A page to which the browser has gone back keeps its variables.
addEventListener("pageshow", () => {
  lastSubmitAt = -Infinity;
});

// ---- Exports and imports ----

/** Point the Data page's downloads, and its address, at a group. The empty name means all. */
function chooseGroup(group) {
  const query = group ? `?${new URLSearchParams({ group })}` : "";
  for (const download of document.querySelectorAll("[data-download]")) {
    if (download.matches("a")) {
      download.search = query;
    } else {
      download.value = group;
    }
  }
  history.replaceState(null, "", location.pathname + query);
}

const groupMenu = document.querySelector("[data-for-downloads]");
groupMenu?.addEventListener("change", () => chooseGroup(groupMenu.value));

// What is imported must be what was previewed, so any change asks for another preview.
document.addEventListener("input", (event) => {
  const importButton = event.target.form?.querySelector("[data-previewed]");
  if (importButton) importButton.disabled = true;
});

// ---- The form for personas ----

const personaForm = document.querySelector("[data-previews]");
let previewTimer;
let latestPreviewNumber = 0;

/** Show what the model would be sent, unless a later preview has been asked for meanwhile. */
async function showPreview() {
  const body = new FormData(personaForm);
  const headers = { "X-Preview": "1", "X-CSRFToken": body.get("csrfmiddlewaretoken") };
  body.delete("csrfmiddlewaretoken");
  body.delete("file");

  latestPreviewNumber += 1;
  const previewNumber = latestPreviewNumber;
  const html = await fetchFragment(personaForm.action, { method: "POST", body, headers });
  if (html && previewNumber === latestPreviewNumber) {
    document.getElementById("preview").innerHTML = html;
  }
}

/** Add an empty row after this one if it is the last, so that there is always one to type in. */
function keepAnEmptyRow(row) {
  if (row.nextElementSibling) return;
  const emptyRow = row.cloneNode(true);
  for (const field of emptyRow.children) field.value = "";
  row.after(emptyRow);
}

personaForm?.addEventListener("input", (event) => {
  const row = event.target.closest(".level");
  if (row) keepAnEmptyRow(row);
  clearTimeout(previewTimer);
  previewTimer = setTimeout(showPreview, PREVIEW_DELAY_MS);
});
