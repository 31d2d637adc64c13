"use strict";

// A page's #live part refreshes itself, but not unseen, and not under the user's hands. A field with hx-preserve
// comes through a refresh as it is.
let pointerIsDown = false;
let unfolded = [];
let panned = new Map();

function isBusy(region) {
  const selection = document.getSelection();
  const isSelecting = !selection.isCollapsed && selection.containsNode(region, true);
  const isTyping = region.contains(document.activeElement) && document.activeElement.matches(":is(input, textarea, select):not([hx-preserve])");
  const isFilledIn = [...region.querySelectorAll("input:not([hx-preserve]), option")].some(isChanged);
  return document.hidden || pointerIsDown || isSelecting || isTyping || isFilledIn;
}

function isChanged(control) {
  if (control.matches("option")) return control.selected !== control.defaultSelected;
  return control.type === "checkbox" ? control.checked !== control.defaultChecked : control.value !== control.defaultValue;
}

// A graph, a grid or a block of text stays where it was scrolled to. At first a graph shows the step that matters.
function restorePanes() {
  for (const pane of document.querySelectorAll(".pane, pre.log")) {
    const centre = pane.querySelector(".centre")?.getBoundingClientRect();
    const frame = pane.getBoundingClientRect();
    if (panned.has(pane.id)) pane.scrollTo(...panned.get(pane.id));
    else if (centre) pane.scrollBy(centre.x - frame.x - (frame.width - centre.width) / 2, centre.y - frame.y - frame.height / 2);
  }
}

function decorate() {
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  restorePanes();
  for (const time of document.querySelectorAll("time[datetime]")) {
    time.title = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "full", timeStyle: "long" });
  }
}

function showOffline(isOffline) {
  document.getElementById("offline").hidden = !isOffline;
}

document.addEventListener("pointerdown", () => (pointerIsDown = true));
for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(name, () => (pointerIsDown = false));
}

document.addEventListener("htmx:beforeRequest", (event) => {
  if (event.detail.elt.id === "live" && isBusy(event.detail.elt)) event.preventDefault();
});

document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, target } = event.detail;
  const isSignedOut = new URL(xhr.responseURL).pathname === "/login/";
  showOffline(xhr.status >= 500);
  if (isSignedOut || (target.id === "live" && isBusy(target))) event.detail.shouldSwap = false;
  if (isSignedOut && target.id === "live") location.reload();
  panned = new Map([...document.querySelectorAll(".pane, pre.log")].map((pane) => [pane.id, [pane.scrollLeft, pane.scrollTop]]));
  unfolded = [...document.querySelectorAll("#live details[open]")].map((details) => details.id);
});

document.addEventListener("htmx:sendError", () => showOffline(true));
document.addEventListener("htmx:afterSwap", decorate);

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const source = document.getElementById(button.dataset.copy);
  document.getSelection().selectAllChildren(source);
  // Over plain HTTP on another host there is no clipboard; the text is then left selected.
  await navigator.clipboard?.writeText(source.textContent);
  button.textContent = navigator.clipboard ? "Copied" : "Selected";
});

document.addEventListener("change", ({ target }) => {
  if (!target.matches("[data-tick-all]")) return;
  for (const box of target.form.querySelectorAll("tbody [type=checkbox]")) box.checked = target.checked;
});

decorate();
