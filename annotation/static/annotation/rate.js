// Keys and speed for the rating page, which also works as a plain form without this script.
//
// No answer may be lost. An item leaves the screen only after the server has stored its answer, and
// until then the answer is kept in the browser's storage and sent again.
"use strict";

// An answer this soon after an item appears is the second half of a double press.
const DOUBLE_PRESS_MS = 300;
const REQUEST_TIMEOUT_MS = 15000;
const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 4000;
// After these, sending the same answer again would change nothing.
const FINAL_STATUSES = [200, 400, 404, 409];
// How far each key scrolls the responses, in their heights.
const SCROLL_KEYS = {
  PageDown: 0.9,
  PageUp: -0.9,
  ArrowDown: 0.1,
  ArrowUp: -0.1,
  End: 1e4,
  Home: -1e4,
};
const TEXT_BOXES = "textarea, .scale input:not([type=radio], [type=checkbox], [data-rates])";
// Where an answer is kept while it is being sent.
const UNSENT_KEY = `unsent:${location.pathname}`;

const stage = document.getElementById("stage");
const alarm = document.getElementById("alarm");
const guidelines = document.getElementById("guidelines");
const keysOn = document.getElementById("keys-on");

// What each scale held when the server sent it, before any draft was put back.
const storedValues = new WeakMap();
let isSending = false;
let shownAt = -Infinity;

// ---- The browser's storage, which may be turned off ----

// Return what is remembered under a key, or null.
function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`foil:${key}`));
  } catch {
    return null;
  }
}

// Keep a value, so that it outlasts a reload.
function remember(key, value) {
  try {
    localStorage.setItem(`foil:${key}`, JSON.stringify(value));
  } catch {
    // Storage is off.
  }
}

// Remove what is remembered under a key.
function forget(key) {
  try {
    localStorage.removeItem(`foil:${key}`);
  } catch {
    // Storage is off.
  }
}

// ---- The item on the screen ----

// Return the form of the item, or null on a page that shows none.
function itemForm() {
  return stage.querySelector("form.desk");
}

// Tell whether a form shows an earlier item, which was rated or skipped.
function isAnswered(form) {
  return ["rated", "skipped"].includes(form?.dataset.state);
}

// Tell whether an answer must be ignored: one is on its way, or nobody can have seen this item yet.
function mustWait() {
  return isSending || performance.now() - shownAt < DOUBLE_PRESS_MS;
}

// Put the focus on the heading, where single keys work, without scrolling to it.
function focusHeading() {
  stage.querySelector("h1").focus({ preventScroll: true });
}

// Have screen readers say something.
function announce(text) {
  document.getElementById("spoken").textContent = text;
}

// Replace the item by the page that the server sent, and show that page's address.
function showPage(html, address) {
  // A whole page, such as a new consent form, has to be loaded as one.
  if (/^\s*<!doctype/i.test(html)) {
    location.replace(location.pathname);
    return;
  }
  stage.innerHTML = html;
  history.replaceState(null, "", address);
  shownAt = performance.now();
  restoreDraft();
  scrollTo(0, 0);
  focusHeading();
  const news = stage.querySelector("#feedback, #count") ?? stage.querySelector("h1");
  announce(news.textContent);
}

// ---- Scales ----
//
// There is one for each criterion, and keys answer the current one. A scale may have any controls,
// which all share one name. Those marked `data-rates` give the whole answer in one step.

// Return the scales on the page.
function scales() {
  return [...stage.querySelectorAll(".scale")];
}

// Return the scale that keys answer, or null.
function currentScale() {
  return stage.querySelector(".scale.current");
}

// Return the scale that follows this one, if any does.
function scaleAfter(scale) {
  const all = scales();
  return all[all.indexOf(scale) + 1];
}

// Return the first scale that has no answer, if any.
function firstUnanswered() {
  return scales().find((scale) => !hasAnswer(scale));
}

// Return a scale's controls.
function inputsOf(scale) {
  return [...scale.querySelectorAll("input[name], textarea[name], select[name]")];
}

// Return the name under which the form sends a scale's answer.
function nameOf(scale) {
  return inputsOf(scale)[0].name;
}

// Return the values that the form would send for a scale.
function valuesOf(scale) {
  return new FormData(itemForm()).getAll(nameOf(scale));
}

// Tell whether anything is chosen or typed on a scale.
function hasAnswer(scale) {
  return valuesOf(scale).some((value) => value !== "");
}

// Tell whether a scale holds something else than the server sent.
function isChanged(scale) {
  return JSON.stringify(valuesOf(scale)) !== JSON.stringify(storedValues.get(scale));
}

// Tell whether one key or click gives a scale's whole answer.
function takesOneStep(scale) {
  return Boolean(scale.querySelector("[data-rates]"));
}

// Tell whether the item takes several steps. Otherwise one key or click answers it and saves it.
function takesSeveralSteps() {
  return scales().length > 1 || !scales().every(takesOneStep);
}

// Tell whether a control is ticked, and not typed into.
function isTickable(input) {
  return ["radio", "checkbox"].includes(input.type);
}

// Tell whether a control is the box of a scale that is too long for a key on each point.
function isNumberBox(input) {
  return input.matches("[type=number][data-rates]");
}

// Set a scale's controls so that the form would send these values.
function setValues(scale, values) {
  const remaining = [...values];
  for (const input of inputsOf(scale)) {
    if (input.multiple) {
      for (const option of input.options) {
        option.selected = values.includes(option.value);
      }
    } else if (isTickable(input)) {
      input.checked = remaining[0] === input.value;
      if (input.checked) {
        remaining.shift();
      }
    } else {
      input.value = remaining.shift() ?? "";
    }
  }
}

// Make a scale the one that keys answer.
function makeCurrent(scale) {
  if (!scale) {
    return;
  }
  for (const other of scales()) {
    other.classList.toggle("current", other === scale);
  }
  // Where the whole page scrolls, as on a phone, this would take the responses out of view.
  if (scales().length > 1 && itemForm().scrollHeight <= innerHeight) {
    scale.scrollIntoView({ block: "nearest" });
  }
}

// Go on to another scale, and announce its question.
function moveTo(scale) {
  makeCurrent(scale);
  if (document.activeElement.closest(".scale")) {
    focusHeading();
  }
  announce(scale.querySelector("legend").textContent);
}

// Take a control as its scale's answer, and go to the next scale or else save the item.
function rate(input) {
  if (mustWait()) {
    return;
  }
  if (isTickable(input)) {
    input.checked = true;
  } else if (!input.reportValidity()) {
    return;
  }
  saveDraft();
  const next = scaleToAnswerAfter(input.closest(".scale"));
  if (next) {
    moveTo(next);
  } else {
    input.form.requestSubmit();
  }
}

// Return the scale to answer once this one is answered, or nothing if the item is to be saved.
function scaleToAnswerAfter(scale) {
  const following = scaleAfter(scale);
  // Going through an earlier item again, only its last criterion saves it.
  if (itemForm().dataset.state === "rated") {
    return following;
  }
  const unanswered = firstUnanswered();
  return unanswered && (following ?? unanswered);
}

// ---- Drafts: what is entered, and not yet sent ----

// Remember what is entered for this item.
function saveDraft() {
  if (!scales().length) {
    return;
  }
  const form = itemForm();
  const { comment, flag, seen } = form.elements;
  const answers = Object.fromEntries(scales().map((scale) => [nameOf(scale), valuesOf(scale)]));
  const draft = { ...answers, comment: comment?.value, flag: flag?.checked, seen: seen.value };
  remember(form.dataset.turn, draft);
  markUnsaved();
}

// Prepare an item that has just appeared: put back its draft, and choose the scale to begin with.
function restoreDraft() {
  if (!scales().length) {
    return;
  }
  const form = itemForm();
  // The rater may have clicked before this script arrived, so a copy is put back as it was sent.
  const asSent = form.cloneNode(true);
  asSent.reset();
  for (const scale of scales()) {
    storedValues.set(scale, new FormData(asSent).getAll(nameOf(scale)));
  }
  const draft = recall(form.dataset.turn);
  // A draft from before the item was last saved would overwrite what was saved.
  if (draft && (draft.seen ?? "0") === form.elements.seen.value) {
    fillIn(form, draft);
  }
  makeCurrent(firstUnanswered() ?? scales()[0]);
  markUnsaved();
}

// Enter a draft into the form.
function fillIn(form, draft) {
  // On an item that is already rated, the score shown is always the stored one.
  if (form.dataset.state !== "rated") {
    for (const scale of scales()) {
      // An older draft may have one value, and not a list.
      const values = [draft[nameOf(scale)] ?? []].flat();
      setValues(scale, values);
    }
  }
  const { comment, flag } = form.elements;
  if (comment) {
    comment.value = draft.comment ?? "";
  }
  if (flag) {
    flag.checked = Boolean(draft.flag);
  }
}

// Return a changed comment or flag on an earlier item as something to send, or else null.
//
// It goes with the answer that is stored for the item, whatever the scales show now.
function unsavedNote() {
  const form = itemForm();
  if (!isAnswered(form) || !form.elements.comment) {
    return null;
  }
  const { comment, flag } = form.elements;
  const wasFlagged = "flagged" in form.dataset;
  if (comment.value.trim() === form.dataset.comment && flag.checked === wasFlagged) {
    return null;
  }
  const fields = new FormData(form);
  fields.set("note", "1");
  if (form.dataset.state === "rated") {
    for (const scale of scales()) {
      fields.delete(nameOf(scale));
      for (const value of storedValues.get(scale)) {
        fields.append(nameOf(scale), value);
      }
    }
  } else {
    fields.set("skip", "1");
  }
  return { fields: [...fields], draft: form.dataset.turn };
}

// Show or hide the tag "Not saved yet".
function markUnsaved() {
  const waitsToBeSaved = isAnswered(itemForm()) || takesSeveralSteps();
  const hasUnsavedAnswer = waitsToBeSaved && scales().some(isChanged);
  document.getElementById("unsaved").hidden = !hasUnsavedAnswer && !unsavedNote();
}

// ---- Sending ----
//
// An answer is `{ fields, draft }`: the form's fields as pairs, and the key of the item's draft.

// Post an answer once, and return the reply. With `isLeaving`, the request outlasts the page.
async function post(answer, isLeaving = false) {
  const body = new URLSearchParams(answer.fields);
  // Signing in again, in another tab, changes the token.
  const token = document.cookie.match(/(?:^|; )foil_csrf=([^;]+)/);
  if (token) {
    body.set("csrfmiddlewaretoken", token[1]);
  }
  const response = await fetch(location.pathname, {
    method: "POST",
    body,
    headers: { "X-Next-Item": "1" },
    signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    keepalive: isLeaving,
  });
  return { status: response.status, url: response.url, html: await response.text() };
}

// Keep posting an answer until the server has taken it or refused it, and return that reply.
async function postUntilFinal(answer) {
  let wait = FIRST_RETRY_MS;
  while (true) {
    const reply = await post(answer).catch(() => null);
    if (reply && FINAL_STATUSES.includes(reply.status)) {
      return reply;
    }
    alarm.textContent = whyNotSavedYet(reply);
    await new Promise((resolve) => setTimeout(resolve, wait));
    wait = Math.min(wait * 1.5, LONGEST_RETRY_MS);
  }
}

// Return what to tell the rater after a try that failed. `reply` is null if none came.
function whyNotSavedYet(reply) {
  if (reply?.status !== 403) {
    return (
      "Not saved yet: the server cannot be reached. " +
      "Your answer is kept, and is being sent again."
    );
  }
  const page = new DOMParser().parseFromString(reply.html, "text/html");
  const advice = page.getElementById("advice")?.textContent ?? "";
  return `Not saved yet: you are signed out. ${advice} Your answer is kept.`;
}

// Send an answer, and show what follows it. After a note, go to `addressAfterNote` instead.
async function send(answer, addressAfterNote = location.href) {
  isSending = true;
  itemForm()?.setAttribute("aria-busy", "true");
  remember(UNSENT_KEY, answer);

  const reply = await postUntilFinal(answer);
  // The server now has an answer for the item: this one, or with 409 one from another tab.
  if (reply.status === 200 || reply.status === 409) {
    forget(answer.draft);
  }
  forget(UNSENT_KEY);
  isSending = false;
  if (reply.status === 404) {
    alarm.textContent = "Not saved: that item no longer exists. Please reload.";
    return;
  }
  alarm.textContent = "";
  if (reply.status === 200 && new URLSearchParams(answer.fields).has("note")) {
    // With the form gone, leaving the page does not send the note again.
    stage.replaceChildren();
    location.assign(addressAfterNote);
  } else {
    showPage(reply.html, reply.url);
  }
}

// Send whatever was left unsent when this page was last closed.
function sendLeftOver() {
  const hasDraft = recall(itemForm()?.dataset.turn);
  const unsent = recall(UNSENT_KEY) ?? (hasDraft ? unsavedNote() : null);
  if (unsent) {
    send(unsent);
  }
}

// ---- The form and the pointer ----

// Send the item's form without loading a page. Any other form is left to the browser.
function onSubmit(event) {
  const form = event.target;
  if (form !== itemForm() || !form.elements.turn) {
    return;
  }
  event.preventDefault();
  if (mustWait()) {
    return;
  }
  const fields = [...new FormData(form)];
  if (event.submitter?.name) {
    fields.push([event.submitter.name, event.submitter.value]);
  }
  send({ fields, draft: form.dataset.turn });
}

// Open the guidelines, save a note before a link is followed, or rate by a click on a point.
function onClick(event) {
  if (event.target.closest("[data-opens]")) {
    event.preventDefault();
    guidelines.showPopover();
    guidelines.focus();
    return;
  }
  const link = event.target.closest("a[href]");
  const note = link && unsavedNote();
  if (note) {
    event.preventDefault();
    if (!isSending) {
      send(note, link.href);
    }
    return;
  }
  // Only a pointer rates at once: arrow keys and screen readers move along a scale by clicks too.
  const point = event.target.closest(".scale label:has([data-rates])");
  const isByPointer = event.pointerType && event.detail;
  if (point && isByPointer) {
    event.preventDefault();
    rate(point.querySelector("input"));
  }
}

// Have the browser ask before the rater leaves with an answer that could not be saved.
function onBeforeUnload(event) {
  if (isSending && alarm.textContent) {
    event.preventDefault();
  }
}

// Send an unsaved note as the page closes.
function onPageHide() {
  const note = !isSending && unsavedNote();
  if (note) {
    post(note, true);
  }
}

// ---- The keyboard ----

// Give a key to each handler in turn. One that returns true has dealt with it.
function onKeyDown(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) {
    return;
  }
  const handlers = [keyInTextBoxOrMenu, keyInNumberBox, keyBetweenScales, keyToScroll];
  if (handlers.some((handler) => handler(event))) {
    return;
  }
  // A key that is held down must not answer one item after another.
  if (!event.repeat) {
    keyAsShortcut(event);
  } else if (event.key === "Enter") {
    event.preventDefault();
  }
}

// Leave a text box or a menu on Escape, and skip on Enter. A text box keeps every other key.
function keyInTextBoxOrMenu(event) {
  const { target, key } = event;
  const isTextBox = target.matches(TEXT_BOXES);
  if (!isTextBox && !target.matches("select")) {
    return false;
  }
  if (key === "Escape") {
    stage.querySelector("h1").focus();
  }
  if (key === "Enter" && target.name === "skip_reason" && !event.repeat) {
    event.preventDefault();
    target.form.requestSubmit(target.form.elements.skip);
  }
  return isTextBox;
}

// Rate on Enter in a number box. The box keeps every other key but letters, which are shortcuts.
function keyInNumberBox(event) {
  const { target, key } = event;
  if (!isNumberBox(target) || /^[a-z]$/i.test(key)) {
    return false;
  }
  if (key === "Enter") {
    event.preventDefault();
    if (!event.repeat) {
      rate(target);
    }
  }
  return true;
}

// Go to the next scale or save on Enter, and go to the scale before on Backspace.
function keyBetweenScales(event) {
  const { target, key } = event;
  if (key === "Backspace" && keysOn?.checked && scales().length > 1) {
    const index = scales().indexOf(currentScale());
    moveTo(scales()[Math.max(index - 1, 0)]);
    return true;
  }
  if (key !== "Enter") {
    return false;
  }
  // Enter ends an answer that takes several steps.
  const following = scaleAfter(currentScale());
  if (target.matches("h1, .scale input") && following && !takesOneStep(currentScale())) {
    event.preventDefault();
    if (!event.repeat) {
      moveTo(following);
    }
    return true;
  }
  if (target.matches("h1") && takesSeveralSteps() && !event.repeat) {
    itemForm().requestSubmit();
    return true;
  }
  return false;
}

// Scroll the responses. The focus rests on the heading, where the browser finds nothing to scroll.
function keyToScroll(event) {
  const { target, key } = event;
  if (!(key in SCROLL_KEYS) || guidelines?.matches(":popover-open")) {
    return false;
  }
  const heights = SCROLL_KEYS[key];
  // A control needs the arrow keys, but not those that move by pages.
  const isPagingFromControl = Math.abs(heights) > 0.5 && target.matches("input, button, a");
  if (!target.matches("body, h1") && !isPagingFromControl) {
    return false;
  }
  const panes = [...stage.querySelectorAll(".response")];
  const scrollable = panes.filter((pane) => pane.scrollHeight > pane.clientHeight);
  if (!scrollable.length) {
    return false;
  }
  for (const pane of scrollable) {
    pane.scrollBy(0, heights * pane.clientHeight);
  }
  event.preventDefault();
  return true;
}

// Act on a single-key shortcut: an answer on the current scale, or else a control's letter.
function keyAsShortcut(event) {
  if (!keysOn?.checked || event.key.length !== 1) {
    return;
  }
  const key = event.key.toLowerCase();
  if (guidelines.matches(":popover-open")) {
    if (key === "g") {
      guidelines.hidePopover();
    }
    return;
  }
  const inputs = currentScale() ? inputsOf(currentScale()) : [];
  if (/\d/.test(key) && inputs.some(isNumberBox)) {
    // The digit goes on into the box, in place of what that held.
    inputs[0].focus();
    inputs[0].select();
    return;
  }
  const choice = inputs.find((input) => input.dataset.press === key);
  const control = /[a-z]/i.test(event.key) && stage.querySelector(`[data-key="${key}"]`);
  if (choice) {
    event.preventDefault();
    pressChoice(choice);
  } else if (control) {
    event.preventDefault();
    pressControl(control);
  }
}

// Answer with a choice whose key was pressed, or only tick it if the answer takes more steps.
function pressChoice(input) {
  if (input.matches("[data-rates]")) {
    rate(input);
  } else {
    input.click();
  }
}

// Enter a text box or a menu whose key was pressed, or click any other control.
function pressControl(control) {
  if (control.matches("textarea, select")) {
    control.focus();
  } else if (!isSending) {
    control.click();
  }
}

// ---- Starting ----

stage.addEventListener("submit", onSubmit);
stage.addEventListener("click", onClick);
stage.addEventListener("input", saveDraft);
stage.addEventListener("focusin", (event) => makeCurrent(event.target.closest(".scale")));
document.addEventListener("keydown", onKeyDown);
addEventListener("beforeunload", onBeforeUnload);
addEventListener("pagehide", onPageHide);

if (keysOn) {
  keysOn.checked = recall("keys") !== false;
  keysOn.addEventListener("change", () => remember("keys", keysOn.checked));
}
restoreDraft();
sendLeftOver();
