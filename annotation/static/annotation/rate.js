// Keys and speed for the rating page. An item leaves the screen only after the server has stored its answer.
"use strict";

const stage = document.getElementById("stage");
const alarm = document.getElementById("alarm");
const guidelines = document.getElementById("guidelines");
const keysOn = document.getElementById("keys-on");
// The second half of a double click must not rate an item that nobody has seen.
const DOUBLE_CLICK_MS = 400;
let busy = false;
let shownAt = 0;

const desk = () => stage.querySelector("form.desk");
const store = {
  get(key) { try { return JSON.parse(localStorage.getItem(`foil:${key}`)); } catch { return null; } },
  set(key, value) { try { localStorage.setItem(`foil:${key}`, JSON.stringify(value)); } catch { /* Storage is off. */ } },
  remove(key) { try { localStorage.removeItem(`foil:${key}`); } catch { /* Storage is off. */ } },
};
const unsentKey = `unsent:${location.pathname}`;

function saveDraft() {
  const form = desk();
  if (!form?.elements.score) return;
  const { score, comment, flag } = form.elements;
  store.set(form.dataset.turn, { score: score.value, comment: comment?.value, flag: flag?.checked });
}

function restoreDraft() {
  const form = desk();
  const draft = form?.elements.score && store.get(form.dataset.turn);
  if (!draft) return;
  const { score, comment, flag } = form.elements;
  // On an item that is already rated, the score shown is always the stored one.
  if (draft.score && form.dataset.state !== "rated") score.value = draft.score;
  if (comment) comment.value = draft.comment ?? "";
  if (flag) flag.checked = Boolean(draft.flag);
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
  const response = await fetch(location.pathname, options);
  return { status: response.status, url: response.url, html: await response.text() };
}

async function send(answer) {
  busy = true;
  desk()?.setAttribute("aria-busy", "true");
  store.set(unsentKey, answer);
  for (let wait = 500; ; wait = Math.min(wait * 1.5, 4000)) {
    const reply = await post(answer).catch(() => null);
    if (reply && [200, 400, 404].includes(reply.status)) {
      if (reply.status === 200) store.remove(answer.draft);
      store.remove(unsentKey);
      busy = false;
      alarm.textContent = reply.status === 404 ? "Not saved: that item no longer exists. Please reload." : "";
      return reply.status === 404 ? null : show(reply.html, reply.url);
    }
    alarm.textContent = reply?.status === 403
      ? "Not saved yet: you are signed out. Open your invitation link or sign in, in another tab, and it will be sent."
      : "Not saved yet: the server cannot be reached. Your answer is kept, and is being sent again.";
    await new Promise((resolve) => setTimeout(resolve, wait));
  }
}

stage.addEventListener("submit", (event) => {
  const form = event.target;
  if (form !== desk() || !form.elements.turn) return;
  event.preventDefault();
  if (busy) return;
  const fields = [...new FormData(form)];
  if (event.submitter?.name) fields.push([event.submitter.name, event.submitter.value]);
  send({ fields, draft: form.dataset.turn });
});

stage.addEventListener("input", saveDraft);

stage.addEventListener("click", (event) => {
  if (event.target.closest("[data-opens]")) {
    event.preventDefault();
    guidelines.showPopover();
    return guidelines.focus();
  }
  // Only a pointer rates at once: arrow keys and screen readers move through the scale with clicks too.
  const point = event.target.closest(".scale label");
  if (point && event.pointerType && event.detail) {
    event.preventDefault();
    if (event.detail === 1 || performance.now() - shownAt > DOUBLE_CLICK_MS) rate(point.querySelector("input"));
  }
});

function rate(input) {
  if (busy) return;
  input.checked = true;
  saveDraft();
  input.form.requestSubmit();
}

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("textarea, select")) {
    if (key === "Escape") stage.querySelector("h1").focus();
    if (key === "Enter" && target.name === "skip_reason" && !event.repeat) {
      event.preventDefault();
      target.form.requestSubmit(target.form.elements.skip);
    }
    if (target.matches("textarea")) return;
  }
  if (event.repeat) return key === "Enter" && event.preventDefault();
  if (!keysOn?.checked || key.length !== 1) return;
  if (guidelines.matches(":popover-open")) return key.toLowerCase() === "g" && guidelines.hidePopover();
  const score = /\d/.test(key) && stage.querySelector(`input[name=score][value="${key}"]`);
  const control = /[a-z]/i.test(key) && stage.querySelector(`[data-key="${key.toLowerCase()}"]`);
  if (!score && !control) return;
  event.preventDefault();
  if (score) rate(score);
  else if (control.matches("textarea, select")) control.focus();
  else if (!busy) control.click();
});

addEventListener("beforeunload", (event) => busy && alarm.textContent && event.preventDefault());

if (keysOn) {
  keysOn.checked = store.get("keys") !== false;
  keysOn.addEventListener("change", () => store.set("keys", keysOn.checked));
}
restoreDraft();
const unsent = store.get(unsentKey);
if (unsent) send(unsent);
