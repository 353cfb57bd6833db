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
