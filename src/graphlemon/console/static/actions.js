// Sends a form marked `data-send="METHOD /path"` to the API as JSON, and shows what came of it.
// The button that was pressed may override any of these:
//   data-confirm  a question to ask first      data-done  a message on success
//   data-then     a page to go to              data-fill  a field to fill, as "id:key"
// Messages and addresses may name keys of the answer in braces.

import { refresh } from "./page.js";

class Refused extends Error {
  constructor({ error, code, field }) {
    super(error);
    Object.assign(this, { code, field });
  }
}

function valueOf(field) {
  if (field.type === "checkbox") return field.checked;
  if (field.value.trim() === "") return undefined;
  if (field.type === "number") return Number(field.value);
  return "json" in field.dataset ? JSON.parse(field.value) : field.value;
}

function bodyOf(form, button) {
  const fields = [...form.elements].filter((field) => field.name && (field.type !== "submit" || field === button));
  return Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]));
}

async function request(target, body) {
  const [method, path] = target.split(" ");
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method, headers, body: JSON.stringify(body) }).catch(() => {
    throw new Refused({ error: "The hub did not answer. What you typed is still here: try again once it is back." });
  });
  const answer = await response.json().catch(() => ({ error: `The hub answered ${response.status}.` }));
  if (!response.ok) throw new Refused(answer);
  return answer;
}

function confirmed(question, button) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = button.textContent.trim();
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function toast(text, tone = "good") {
  const note = Object.assign(document.createElement("div"), { className: `toast ${tone}`, textContent: text });
  document.getElementById("toasts").append(note);
  note.onclick = () => getSelection().isCollapsed && note.remove();
  setTimeout(() => note.remove(), Math.max(3500, text.length * 120));
}

function errorOf(form) {
  return form.querySelector("p.form-error") ?? [...form.elements].find((each) => each.matches("output"));
}

function showRefusal(form, { message, code, field }) {
  const remedy = code && form.querySelector(`[data-on-error="${CSS.escape(code)}"]`);
  if (remedy && !("revealed" in remedy.dataset)) {
    remedy.dataset.revealed = "";
    return remedy.querySelector("input").focus();
  }
  const place = errorOf(form);
  if (place) place.textContent = message;
  else toast(message, "bad");
  const culprit = field && form.elements.namedItem(field);
  culprit?.setAttribute?.("aria-invalid", "true");
  culprit?.focus?.();
}

async function send(form, button) {
  const options = { ...form.dataset, ...button?.dataset };
  if (form.ariaBusy === "true") return;
  errorOf(form)?.replaceChildren();
  form.querySelectorAll("[aria-invalid]").forEach((field) => field.removeAttribute("aria-invalid"));
  const blank = [...form.elements].find(
    (field) => (field.required || field.name === options.requires) && !field.value?.trim(),
  );
  if (blank) return showRefusal(form, { message: blank.dataset.missing ?? "Fill this in first.", field: blank.name });
  const long = [...form.elements].find((field) => [...(field.value ?? "")].length > field.dataset.most);
  if (long) return showRefusal(form, { message: long.dataset.tooLong, field: long.name });
  if (options.confirm && !(await confirmed(options.confirm, button))) return;

  const [id, key] = options.fill?.split(":") ?? [];
  const target = id && document.getElementById(id);
  form.ariaBusy = "true";
  try {
    const answer = await request(options.send, bodyOf(form, button));
    const filled = (text, encode = String) => text.replace(/\{(\w+)\}/g, (_, key) => encode(answer[key]));
    if (options.fill) {
      target.value = answer[key] ?? target.value;
    } else if (options.then) {
      form.reset();
      location.assign(filled(options.then, encodeURIComponent));
    } else {
      if (!("stays" in options)) form.reset();
      if (options.done) toast(filled(options.done));
      refresh();
    }
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    showRefusal(form, error);
  } finally {
    form.ariaBusy = null;
    target?.focus();
  }
}

export function startActions() {
  document.addEventListener("submit", (event) => {
    if (!event.target.dataset.send) return;
    event.preventDefault();
    send(event.target, event.submitter ?? event.target.querySelector("button"));
  });
  document.addEventListener("input", ({ target }) => {
    const counter = target.dataset.most && document.querySelector(`[data-counts="${target.id}"]`);
    if (!counter) return;
    const [used, most] = [[...target.value].length, Number(target.dataset.most)];
    counter.textContent = used > most * 0.75 ? `${used.toLocaleString()} of ${most.toLocaleString()}` : "";
    counter.className = used > most ? "num toned bad" : "num";
  });
  document.addEventListener("click", async ({ target }) => {
    const text = target.closest("[data-copy]")?.dataset.copy;
    if (!text) return;
    try {
      await navigator.clipboard.writeText(text);
      toast("Copied");
    } catch {
      toast(text); // Over plain HTTP from another machine there is no clipboard, so it is shown for selecting.
    }
  });
}
