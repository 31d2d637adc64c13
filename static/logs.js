"use strict";

// A log follows its end. Once its reader has scrolled up, a refresh adds to the lines that are there and moves none.
{
  const STREAMS = ["stdout", "stderr"];
  const MOST_ROWS = 5000;
  const MOST_CHARACTERS = 2_000_000;

  let readers = new Map(); // by the id of a log that does not follow its end, as it was before the refresh
  const unshown = new WeakMap(); // for a log that has fallen behind, its latest window

  const logs = () => [...document.querySelectorAll("#output .lines")];
  const isAtEnd = (log) => log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
  const isHeld = (log) => unshown.has(log) || !isAtEnd(log) || log.dataset.opensAt !== "end";
  const offsetIn = (cursor, stream) => Number(cursor.split(",")[STREAMS.indexOf(stream)]);
  const isSameLine = (one, other) => one.dataset.stream === other.dataset.stream && one.dataset.at === other.dataset.at;
  const windowOf = (log) => ({ rows: [...log.children], start: log.dataset.start, stop: log.dataset.stop });

  function readerOf(log) {
    const shown = windowOf(log);
    const row = shown.rows.find((each) => each.offsetTop + each.offsetHeight > log.scrollTop) ?? shown.rows[0];
    return { shown, row, into: log.scrollTop - row.offsetTop, top: log.getBoundingClientRect().top };
  }

  // The earlier window continued by the later one, or nothing if lines between them are missing.
  function joined(earlier, later) {
    if (STREAMS.some((stream) => offsetIn(later.start, stream) > offsetIn(earlier.stop, stream))) return null;
    const before = earlier.rows.filter(({ dataset }) => Number(dataset.at) < offsetIn(later.start, dataset.stream));
    const rows = [...before, ...later.rows];
    const characters = rows.reduce((sum, row) => sum + row.textContent.length, 0);
    const start = STREAMS.map((stream) => Math.min(offsetIn(earlier.start, stream), offsetIn(later.start, stream)));
    return rows.length > MOST_ROWS || characters > MOST_CHARACTERS ? null : { rows, start: start.join(), stop: later.stop };
  }

  function pointTo(link, lines) {
    const url = new URL(link.href);
    url.searchParams.set("lines", lines);
    link.href = url;
  }

  function show(log, { rows, start, stop }) {
    const pane = log.parentElement;
    log.replaceChildren(...rows);
    Object.assign(log.dataset, { start, stop });
    pane.querySelector("[data-moved-on]").hidden = !unshown.has(log);
    pointTo(pane.querySelector("[data-moved-on] a"), `after:${stop}`);
    for (const link of pane.querySelectorAll("[data-earlier]")) {
      pointTo(link, `before:${start}`);
      link.parentElement.hidden = start === "0,0";
    }
  }

  function keepPlace(log, reader) {
    const latest = windowOf(log);
    let shown = joined(reader.shown, latest);
    let row = shown?.rows.find((each) => isSameLine(each, reader.row));
    if (!row) {
      unshown.set(log, latest);
      ({ shown, row } = reader);
    }
    show(log, shown);
    log.scrollTop = row.offsetTop + reader.into;
    // What is above the log may have grown, by an attempt or a result.
    if (scrollY > 0 && reader.top < innerHeight) scrollBy(0, log.getBoundingClientRect().top - reader.top);
  }

  function open(log) {
    const wanted = log.querySelector("[aria-current]");
    if (wanted) log.scrollTop = wanted.offsetTop - log.clientHeight / 3;
    else log.scrollTop = log.dataset.opensAt === "top" ? 0 : log.scrollHeight;
  }

  // A retry must not replace the log that is being read.
  document.addEventListener("htmx:configRequest", ({ detail }) => {
    if (logs().some(isHeld)) detail.headers["X-Shown-Attempt"] = document.getElementById("output").dataset.attempt;
  });

  document.addEventListener("htmx:beforeSwap", (event) => {
    readers = new Map(logs().filter(isHeld).map((log) => [log.id, readerOf(log)]));
    // The reader may have scrolled up while the request was under way.
    const isUnasked = readers.size > 0 && !event.detail.requestConfig.headers["X-Shown-Attempt"];
    if (isUnasked) event.detail.shouldSwap = false;
  });

  document.addEventListener("htmx:afterSwap", () => {
    for (const log of logs()) {
      if (readers.has(log.id)) keepPlace(log, readers.get(log.id));
      else open(log);
    }
  });

  document.addEventListener("click", ({ target }) => {
    if (!target.matches("[data-moved-on] button")) return;
    const log = target.closest(".log-pane").querySelector(".lines");
    const latest = unshown.get(log);
    unshown.delete(log);
    show(log, latest);
    log.scrollTop = log.scrollHeight;
    log.focus({ preventScroll: true });
  });

  logs().forEach(open);
}
