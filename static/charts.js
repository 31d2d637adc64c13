"use strict";

// Shows a chart's values at the pointer, at a touch, or at the step chosen by keyboard.
(() => {
  const KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10, Home: -1e6, End: 1e6 };
  const SHORTEST_DRAG = 8;
  const MOST_MARKS = 3;
  const parsed = new WeakMap();
  let reading = null; // a plot's id and a time, both of which outlast a refresh of the page
  let drag = null;

  function dataOf(plot) {
    if (!parsed.has(plot)) parsed.set(plot, { ...JSON.parse(plot.dataset.timeline), series: JSON.parse(plot.dataset.series) });
    return parsed.get(plot);
  }

  const stepsIn = (plot) => dataOf(plot).edges.length - 1;
  const clamp = (plot, step) => Math.max(0, Math.min(stepsIn(plot) - 1, step));
  const stepAt = (plot, time) => clamp(plot, dataOf(plot).edges.findLastIndex((edge) => edge <= time));

  function stepUnder(plot, x) {
    const box = plot.getBoundingClientRect();
    return clamp(plot, Math.floor(((x - box.left) / box.width) * stepsIn(plot)));
  }

  function add(parent, tag, className, text = "") {
    return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
  }

  function period({ edges, isLive }, step, timeZone) {
    const format = (time, parts) => new Date(time * 1000).toLocaleString("en-GB", { timeZone, ...parts });
    const clock = { hour: "2-digit", minute: "2-digit" };
    const [start, end] = edges.slice(step);
    const zone = new Intl.DateTimeFormat(undefined, { timeZone, timeZoneName: "short" }).formatToParts(start * 1000);
    const name = zone.find((part) => part.type === "timeZoneName").value;
    const day = format(start, { day: "numeric", month: "short" });
    const rest = isLive && end === edges.at(-1) ? `${name} to now` : `to ${format(end, clock)} ${name}`;
    return `${day}, ${format(start, clock)} ${rest}`;
  }

  function addReadout(plot, overlay, step) {
    const data = dataOf(plot);
    const box = add(overlay, "div", "readout");
    add(add(box, "p", ""), "b", "", period(data, step, "UTC"));
    if (new Date(data.edges[step] * 1000).getTimezoneOffset()) add(box, "p", "muted", period(data, step));
    for (const { label, look, texts } of data.series) add(add(box, "p", `key ${look}`, `${label} `), "b", "", texts[step] ?? "no data");
    const marks = data.marks.filter(([at]) => at === step);
    for (const [, kind, sentence] of marks.slice(0, MOST_MARKS)) add(box, "p", `happened of-${kind}`, sentence);
    if (marks.length > MOST_MARKS) add(box, "p", "muted", `and ${marks.length - MOST_MARKS} more`);

    const width = plot.clientWidth / stepsIn(plot);
    const after = (step + 1) * width + 10;
    const fits = after + box.offsetWidth <= plot.clientWidth;
    box.style.left = `${fits ? after : Math.max(-46, step * width - 10 - box.offsetWidth)}px`;
    plot.setAttribute("aria-valuenow", step + 1);
    plot.setAttribute("aria-valuetext", [...box.children].map((line) => line.textContent).join(", "));
  }

  // Every chart of the page marks the same step, so that they can be read together.
  function draw() {
    for (const overlay of document.querySelectorAll(".plot .overlay")) overlay.remove();
    for (const plot of reading ? document.querySelectorAll(".plot") : []) {
      const step = stepAt(plot, reading.time);
      const from = drag?.hasMoved ? drag.step : step;
      const percent = (steps) => `${(100 * steps) / stepsIn(plot)}%`;
      const overlay = add(plot, "div", "overlay");
      const cursor = add(overlay, "div", drag?.hasMoved ? "cursor dragged" : "cursor");
      Object.assign(cursor.style, { left: percent(Math.min(from, step)), width: percent(Math.abs(step - from) + 1) });
      for (const { look, tops } of dataOf(plot).series.filter(({ tops }) => tops[step] != null)) {
        Object.assign(add(overlay, "div", `point ${look}`).style, { left: percent(step + 0.5), top: `${tops[step]}%` });
      }
      if (plot.id === reading.id) addReadout(plot, overlay, step);
    }
  }

  function read(plot, step) {
    reading = plot && { id: plot.id, time: dataOf(plot).edges[clamp(plot, step)] };
    draw();
  }

  const plotOf = (event) => event.target.closest?.(".plot") ?? null;
  const stepRead = (plot) => (reading ? stepAt(plot, reading.time) : stepsIn(plot) - 1);

  document.addEventListener("pointerdown", (event) => {
    const plot = plotOf(event);
    const step = plot && stepUnder(plot, event.clientX);
    const mayZoom = plot?.matches("[data-zoom]") && event.pointerType === "mouse" && event.button === 0;
    drag = mayZoom ? { plot, step, x: event.clientX } : null;
    read(plot, step);
  });

  document.addEventListener("pointermove", (event) => {
    const plot = drag?.plot ?? plotOf(event);
    if (drag) drag.hasMoved = Math.abs(event.clientX - drag.x) >= SHORTEST_DRAG;
    if (plot) read(plot, stepUnder(plot, event.clientX));
    else if (reading && !document.activeElement.matches(".plot:focus-visible")) read(null);
  });

  document.addEventListener("pointerup", () => {
    if (drag?.hasMoved) {
      const ends = [drag.step, stepRead(drag.plot)];
      const at = (edge) => new Date(dataOf(drag.plot).edges[edge] * 1000).toISOString().slice(0, 16);
      const last = Math.max(...ends) + 1;
      const goesOn = dataOf(drag.plot).isLive && last === stepsIn(drag.plot);
      location.search = `since=${at(Math.min(...ends))}${goesOn ? "" : `&until=${at(last)}`}`;
    }
    drag = null;
  });

  document.addEventListener("keydown", (event) => {
    const plot = plotOf(event);
    if (event.key === "Escape") {
      drag = null;
      read(null);
    } else if (plot && event.key in KEYS && !(event.altKey || event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      read(plot, stepRead(plot) + KEYS[event.key]);
    }
  });

  // A refresh moves the focus to the new copy of a plot, which is no reason to change what is read.
  let isSwapping = false;
  document.addEventListener("htmx:beforeSwap", () => {
    isSwapping = true;
    setTimeout(() => (isSwapping = false));
  });
  document.addEventListener("focusin", (event) => {
    const plot = plotOf(event);
    if (!isSwapping && reading?.id !== plot?.id) read(plot, plot && stepRead(plot));
  });
  document.addEventListener("htmx:afterSwap", draw);
  document.documentElement.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && !drag && read(null));
})();
