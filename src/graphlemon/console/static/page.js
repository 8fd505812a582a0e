// Draws the page again from the hub, and follows links within a page without loading a new one.

import { morph } from "./morph.js";

const BURST_MS = 500;
const root = document.documentElement;
let drawing = null; // The AbortController of the request under way.
let stale = false;
let busyUntil = 0;
let shown = location.pathname + location.search;

export const frame = () => document.getElementById("frame");

function hasTypedText() {
  const fields = document.querySelectorAll("form[data-send] :is(textarea, input)");
  return [...fields].some((field) => field.type !== "checkbox" && field.value !== field.defaultValue);
}

// Asks for the page as it is now. Changes that come meanwhile are answered by one more request.
export function refresh() {
  stale = true;
  if (!drawing && !document.hidden) draw(true);
}

function visit(url, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", url);
  return navigate();
}

async function navigate() {
  shown = location.pathname + location.search;
  root.dataset.loading = "";
  await draw(false);
  if (!drawing || drawing.settled) delete root.dataset.loading;
}

async function draw(isRefresh) {
  drawing?.abort();
  const mine = (drawing = new AbortController());
  const started = performance.now();
  stale = false;
  try {
    const url = new URL(location);
    const { project } = frame().dataset;
    if (project && !url.searchParams.has("project")) url.searchParams.set("project", project);
    document.dispatchEvent(new CustomEvent("page:asking", { detail: { url, isRefresh } }));
    const response = await fetch(url, { headers: { "X-Refresh": "1" }, signal: mine.signal });
    show(new DOMParser().parseFromString(await response.text(), "text/html"), response, isRefresh);
  } catch (error) {
    // A hub out of reach is reported by the socket, which asks again once it is back.
    if (!(error instanceof TypeError) && error.name !== "AbortError") throw error;
  } finally {
    mine.settled = true;
    // A burst of changes is drawn at once. A stream of them gets half of the time, and leaves the hub the rest.
    const now = performance.now();
    busyUntil = Math.max(busyUntil, started) + 2 * Math.min(now - started, BURST_MS);
    const rest = Math.max(busyUntil - now - BURST_MS, 0);
    setTimeout(() => {
      if (drawing !== mine) return;
      drawing = null;
      if (stale) refresh();
    }, rest);
  }
}

function show(next, response, isRefresh) {
  const wanted = next.getElementById("frame");
  root.dataset.fault = wanted ? "" : response.status === 401 ? "signed-out" : "failed";
  if (!wanted) return;
  if (wanted.dataset.version !== frame().dataset.version && !hasTypedText()) return location.reload();
  const focused = document.activeElement;
  document.title = next.title;
  morph(frame(), wanted);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
  document.dispatchEvent(new CustomEvent("page:drawn", { detail: { isRefresh } }));
}

function search(form) {
  const query = [...new FormData(form)].filter(([, value]) => value !== "");
  visit(`${location.pathname}?${new URLSearchParams(query)}`, { replace: true });
}

// A list or a row of tabs that scrolls is brought to its chosen entry, once each time that changes.
const revealed = new WeakMap();
function revealChosen() {
  for (const list of document.querySelectorAll(".index-list, .tabs")) {
    const chosen = list.querySelector("[aria-current]");
    if (!chosen || revealed.get(list) === chosen) continue;
    revealed.set(list, chosen);
    const [box, at] = [list, chosen.closest("li") ?? chosen].map((each) => each.getBoundingClientRect());
    const past = (start, end) => Math.min(at[start] - box[start], 0) || Math.max(at[end] - box[end], 0);
    list.scrollBy(past("left", "right"), past("top", "bottom"));
  }
}

export function startPage() {
  revealChosen();
  document.addEventListener("page:drawn", revealChosen);
  document.addEventListener("visibilitychange", () => stale && refresh());
  addEventListener("popstate", () => shown !== location.pathname + location.search && navigate());

  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.button || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    const url = new URL(link.getAttribute("href"), location);
    if (url.origin !== location.origin || url.pathname !== location.pathname || url.hash) return;
    if (link.closest("[data-reload]")) return;
    event.preventDefault();
    visit(url).then(() => link.closest(".pager") && scrollTo(0, 0));
  });

  let typing;
  document.addEventListener("input", ({ target: { form } }) => {
    if (form?.dataset.filter !== "live") return;
    clearTimeout(typing);
    typing = setTimeout(search, 120, form);
  });
  document.addEventListener("submit", (event) => {
    if (!("filter" in event.target.dataset)) return;
    event.preventDefault();
    clearTimeout(typing);
    search(event.target);
  });
}
