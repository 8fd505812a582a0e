// Shows times in the reader's own zone, and keeps the running ones moving between drawings.

const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });
const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
// With its date, because a weekly limit may reset on the weekday that it is today.
const clock = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const UNITS = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["minute", 60]];
let skew = 0; // The hub's clock, less this machine's.

function ago(seconds) {
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  if (!unit) return seconds > -2 ? "just now" : "in under a minute";
  return relative.format(-Math.trunc(seconds / size), unit);
}

function duration(seconds) {
  const [days, hours, minutes] = [seconds / 86400, (seconds / 3600) % 24, (seconds / 60) % 60].map(Math.floor);
  if (days) return `${days}d ${hours}h`;
  if (hours) return `${hours}h ${minutes}m`;
  return `${minutes ? `${minutes}m ` : ""}${Math.floor(seconds % 60)}s`;
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function tick() {
  if (document.hidden) return;
  const since = (moment) => (Date.now() + skew - new Date(moment)) / 1000;
  for (const time of document.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    write(time, "clock" in time.dataset ? clock.format(moment) : ago(since(moment)));
    time.title ||= absolute.format(moment);
  }
  for (const timer of document.querySelectorAll("[data-since]")) {
    write(timer, duration(Math.max(since(timer.dataset.since), 0)));
  }
}

function synchronise() {
  skew = new Date(document.getElementById("frame").dataset.now) - Date.now();
  tick();
}

export function startTimes() {
  synchronise();
  document.addEventListener("page:drawn", synchronise);
  setInterval(tick, 1000);
}
