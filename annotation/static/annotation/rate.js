// Keys and speed for the rating page. An item leaves the screen only after the server has stored its answer.
"use strict";

const stage = document.getElementById("stage");
const alarm = document.getElementById("alarm");
const guidelines = document.getElementById("guidelines");
const keysOn = document.getElementById("keys-on");
// An answer this soon after an item appears is the second half of a double press. Nobody has seen the item.
const DOUBLE_PRESS_MS = 300;
const SCROLL_KEYS = { PageDown: 0.9, PageUp: -0.9, ArrowDown: 0.1, ArrowUp: -0.1, End: 1e4, Home: -1e4 };
let busy = false;
let shownAt = -Infinity;

const desk = () => stage.querySelector("form.desk");
const store = {
  get(key) { try { return JSON.parse(localStorage.getItem(`foil:${key}`)); } catch { return null; } },
  set(key, value) { try { localStorage.setItem(`foil:${key}`, JSON.stringify(value)); } catch { /* Storage is off. */ } },
  remove(key) { try { localStorage.removeItem(`foil:${key}`); } catch { /* Storage is off. */ } },
};
const unsentKey = `unsent:${location.pathname}`;

// One for each criterion. Keys answer the current one.
const scales = () => [...stage.querySelectorAll(".scale")];
// A scale may have any controls, which all share one name. Those marked `data-rates` give the whole answer in one step.
const inputsOf = (scale) => [...scale.querySelectorAll("input[name], textarea[name], select[name]")];
const isTicked = (input) => ["radio", "checkbox"].includes(input.type);
const isNumberBox = (input) => input.matches("[type=number][data-rates]");
const nameOf = (scale) => inputsOf(scale)[0].name;
const valuesOf = (scale) => new FormData(desk()).getAll(nameOf(scale));
const hasAnswer = (scale) => valuesOf(scale).some((value) => value !== "");
const takesOneStep = (scale) => Boolean(scale.querySelector("[data-rates]"));
// What each scale held when the server sent it, before any draft was put back.
const storedValues = new WeakMap();
const isChanged = (scale) => JSON.stringify(valuesOf(scale)) !== JSON.stringify(storedValues.get(scale));
const currentScale = () => stage.querySelector(".scale.current");

function setValues(scale, values) {
  const remaining = [...values];
  for (const input of inputsOf(scale)) {
    if (input.multiple) {
      for (const option of input.options) option.selected = values.includes(option.value);
    } else if (isTicked(input)) {
      input.checked = remaining[0] === input.value;
      if (input.checked) remaining.shift();
    } else {
      input.value = remaining.shift() ?? "";
    }
  }
}

function makeCurrent(scale) {
  if (!scale) return;
  for (const each of scales()) each.classList.toggle("current", each === scale);
  if (scales().length > 1 && desk().scrollHeight <= innerHeight) scale.scrollIntoView({ block: "nearest" });
}

// Otherwise one key or click answers the item and saves it.
const needsSaving = () => scales().length > 1 || !scales().every(takesOneStep);
const tooSoon = () => performance.now() - shownAt < DOUBLE_PRESS_MS;
const isAnswered = (form) => ["rated", "skipped"].includes(form?.dataset.state);

function saveDraft() {
  const form = desk();
  if (!scales().length) return;
  const { comment, flag, seen } = form.elements;
  const scores = Object.fromEntries(scales().map((scale) => [nameOf(scale), valuesOf(scale)]));
  store.set(form.dataset.turn, { ...scores, comment: comment?.value, flag: flag?.checked, seen: seen.value });
  markUnsaved();
}

function restoreDraft() {
  const form = desk();
  for (const scale of scales()) storedValues.set(scale, valuesOf(scale));
  const draft = scales().length && store.get(form.dataset.turn);
  // A draft from before the item was last saved would overwrite what was saved.
  if (draft && (draft.seen ?? "0") === form.elements.seen.value) {
    const { comment, flag } = form.elements;
    // On an item that is already rated, the score shown is always the stored one.
    if (form.dataset.state !== "rated") {
      for (const scale of scales()) setValues(scale, [draft[nameOf(scale)] ?? []].flat());
    }
    if (comment) comment.value = draft.comment ?? "";
    if (flag) flag.checked = Boolean(draft.flag);
  }
  makeCurrent(scales().find((scale) => !hasAnswer(scale)) ?? scales()[0]);
  markUnsaved();
}

// A changed comment or flag on an earlier item, together with the answer that is stored for it.
function unsavedNote() {
  const form = desk();
  if (!isAnswered(form) || !form.elements.comment) return null;
  const { comment, flag } = form.elements;
  if (comment.value.trim() === form.dataset.comment && flag.checked === "flagged" in form.dataset) return null;
  const fields = new FormData(form);
  fields.set("note", "1");
  if (form.dataset.state === "rated") {
    for (const scale of scales()) {
      fields.delete(nameOf(scale));
      for (const value of storedValues.get(scale)) fields.append(nameOf(scale), value);
    }
  } else {
    fields.set("skip", "1");
  }
  return { fields: [...fields], draft: form.dataset.turn };
}

function markUnsaved() {
  const form = desk();
  if (!scales().length) return;
  const otherScore = scales().some(isChanged);
  document.getElementById("unsaved").hidden = !(unsavedNote() || ((isAnswered(form) || needsSaving()) && otherScore));
}

function show(html, address) {
  if (/^\s*<!doctype/i.test(html)) return location.replace(location.pathname);
  stage.innerHTML = html;
  history.replaceState(null, "", address);
  shownAt = performance.now();
  restoreDraft();
  scrollTo(0, 0);
  stage.querySelector("h1").focus({ preventScroll: true });
  const news = stage.querySelector("#feedback, #count") ?? stage.querySelector("h1");
  document.getElementById("spoken").textContent = news.textContent;
}

async function post(answer) {
  const body = new URLSearchParams(answer.fields);
  // Signing in again, in another tab, changes the token.
  const token = document.cookie.match(/(?:^|; )foil_csrf=([^;]+)/);
  if (token) body.set("csrfmiddlewaretoken", token[1]);
  const options = { method: "POST", body, headers: { "X-Next-Item": "1" }, signal: AbortSignal.timeout(15000) };
  options.keepalive = Boolean(answer.leaving);
  const response = await fetch(location.pathname, options);
  return { status: response.status, url: response.url, html: await response.text() };
}

async function send(answer, then = location.href) {
  busy = true;
  desk()?.setAttribute("aria-busy", "true");
  store.set(unsentKey, answer);
  for (let wait = 500; ; wait = Math.min(wait * 1.5, 4000)) {
    const reply = await post(answer).catch(() => null);
    if (reply && [200, 400, 404, 409].includes(reply.status)) {
      if ([200, 409].includes(reply.status)) store.remove(answer.draft);
      store.remove(unsentKey);
      busy = false;
      alarm.textContent = reply.status === 404 ? "Not saved: that item no longer exists. Please reload." : "";
      if (reply.status === 200 && new URLSearchParams(answer.fields).has("note")) {
        stage.replaceChildren();
        return location.assign(then);
      }
      return reply.status === 404 ? null : show(reply.html, reply.url);
    }
    const refusal = reply?.status === 403 && new DOMParser().parseFromString(reply.html, "text/html");
    alarm.textContent = refusal
      ? `Not saved yet: you are signed out. ${refusal.getElementById("advice")?.textContent ?? ""} Your answer is kept.`
      : "Not saved yet: the server cannot be reached. Your answer is kept, and is being sent again.";
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}

stage.addEventListener("submit", (event) => {
  const form = event.target;
  if (form !== desk() || !form.elements.turn) return;
  event.preventDefault();
  if (busy || tooSoon()) return;
  const fields = [...new FormData(form)];
  if (event.submitter?.name) fields.push([event.submitter.name, event.submitter.value]);
  send({ fields, draft: form.dataset.turn });
});

stage.addEventListener("input", saveDraft);
stage.addEventListener("focusin", (event) => makeCurrent(event.target.closest(".scale")));

stage.addEventListener("click", (event) => {
  if (event.target.closest("[data-opens]")) {
    event.preventDefault();
    guidelines.showPopover();
    return guidelines.focus();
  }
  const link = event.target.closest("a[href]");
  const note = link && unsavedNote();
  if (note) {
    event.preventDefault();
    return busy || send(note, link.href);
  }
  // Only a pointer rates at once: arrow keys and screen readers move through the scale with clicks too.
  const point = event.target.closest(".scale label:has([data-rates])");
  if (point && event.pointerType && event.detail) {
    event.preventDefault();
    rate(point.querySelector("input"));
  }
});

function rate(input) {
  if (busy || tooSoon()) return;
  if (isTicked(input)) input.checked = true;
  else if (!input.reportValidity()) return;
  saveDraft();
  const following = scales()[scales().indexOf(input.closest(".scale")) + 1];
  const unanswered = scales().find((scale) => !hasAnswer(scale));
  // Going through an earlier item again, only its last criterion saves it.
  const next = input.form.dataset.state === "rated" || (following && unanswered) ? following : unanswered;
  if (!next) return input.form.requestSubmit();
  moveTo(next);
}

function moveTo(scale) {
  makeCurrent(scale);
  if (document.activeElement.closest(".scale")) stage.querySelector("h1").focus({ preventScroll: true });
  document.getElementById("spoken").textContent = scale.querySelector("legend").textContent;
}

// The focus rests on the heading, where the browser would find nothing to scroll.
function scrollResponses(focused, screens) {
  const isPaging = Math.abs(screens) > 0.5 && focused.matches("input, button, a");
  if (!(focused.matches("body, h1") || isPaging) || guidelines?.matches(":popover-open")) return false;
  const panes = [...stage.querySelectorAll(".response")].filter((pane) => pane.scrollHeight > pane.clientHeight);
  for (const pane of panes) pane.scrollBy(0, screens * pane.clientHeight);
  return panes.length > 0;
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const isTextBox = target.matches("textarea, .scale input:not([type=radio], [type=checkbox], [data-rates])");
  if (isTextBox || target.matches("select")) {
    if (key === "Escape") stage.querySelector("h1").focus();
    if (key === "Enter" && target.name === "skip_reason" && !event.repeat) {
      event.preventDefault();
      target.form.requestSubmit(target.form.elements.skip);
    }
    if (isTextBox) return;
  }
  if (isNumberBox(target) && !/^[a-z]$/i.test(key)) {
    if (key !== "Enter") return;
    event.preventDefault();
    return event.repeat || rate(target);
  }
  // Enter ends an answer that takes several steps, and goes on to the next criterion.
  const following = scales()[scales().indexOf(currentScale()) + 1];
  if (key === "Enter" && target.matches("h1, .scale input") && following && !takesOneStep(currentScale())) {
    event.preventDefault();
    return event.repeat || moveTo(following);
  }
  if (key === "Backspace" && keysOn?.checked && scales().length > 1) {
    return moveTo(scales()[Math.max(scales().indexOf(currentScale()) - 1, 0)]);
  }
  if (key === "Enter" && target.matches("h1") && needsSaving() && !event.repeat) return desk().requestSubmit();
  if (key in SCROLL_KEYS && scrollResponses(target, SCROLL_KEYS[key])) return event.preventDefault();
  if (event.repeat) return key === "Enter" && event.preventDefault();
  if (!keysOn?.checked || key.length !== 1) return;
  if (guidelines.matches(":popover-open")) return key.toLowerCase() === "g" && guidelines.hidePopover();
  const inputs = currentScale() ? inputsOf(currentScale()) : [];
  if (/\d/.test(key) && inputs.some(isNumberBox)) {
    inputs[0].focus();
    return inputs[0].select();
  }
  const score = inputs.find((input) => input.dataset.press === key.toLowerCase());
  const control = /[a-z]/i.test(key) && stage.querySelector(`[data-key="${key.toLowerCase()}"]`);
  if (!score && !control) return;
  event.preventDefault();
  if (score?.matches("[data-rates]")) rate(score);
  else if (score) score.click();
  else if (control.matches("textarea, select")) control.focus();
  else if (!busy) control.click();
});

addEventListener("beforeunload", (event) => busy && alarm.textContent && event.preventDefault());

addEventListener("pagehide", () => {
  const note = !busy && unsavedNote();
  if (note) post({ ...note, leaving: true });
});

if (keysOn) {
  keysOn.checked = store.get("keys") !== false;
  keysOn.addEventListener("change", () => store.set("keys", keysOn.checked));
}
restoreDraft();
const unsent = store.get(unsentKey) ?? (store.get(desk()?.dataset.turn) && unsavedNote());
if (unsent) send(unsent);
