"use strict";

// Each sign-in makes a new CSRF token, also for the pages that are open in other tabs.
function renewTokens() {
  const token = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  if (!token) return;
  for (const input of document.querySelectorAll("[name=csrfmiddlewaretoken]")) input.defaultValue = token;
}

async function obstacle(form) {
  try {
    const answer = await fetch(form.getAttribute("action") ?? location.href, { method: "HEAD", redirect: "manual" });
    if (answer.type === "opaqueredirect") return "signed-out";
    return answer.ok ? "" : answer.status >= 500 ? "offline" : "gone";
  } catch {
    return "offline";
  }
}

// A form that holds typing is sent only once the server would take it, so that no error page replaces it.
document.addEventListener("submit", async (event) => {
  renewTokens();
  const form = event.target;
  const notices = form.querySelector(".unsent");
  if (!notices || form.dataset.step === "sending") return;
  event.preventDefault();
  if (form.dataset.step === "asking") return;
  form.dataset.step = "asking";
  const found = await obstacle(form);
  notices.hidden = !found;
  for (const notice of notices.children) notice.hidden = notice.dataset.when !== found;
  if (found) {
    notices.scrollIntoView({ block: "center" });
  } else {
    form.dataset.step = "sending";
    form.requestSubmit(event.submitter);
  }
  delete form.dataset.step;
});

document.addEventListener("htmx:confirm", renewTokens);

// An error's line number selects that line of the text.
document.addEventListener("click", ({ target }) => {
  if (!target.dataset.line) return;
  const area = target.form.querySelector("textarea");
  const lines = area.value.split("\n");
  const index = target.dataset.line - 1;
  const start = lines.slice(0, index).reduce((sum, line) => sum + line.length + 1, 0);
  area.focus();
  area.setSelectionRange(start, start + (lines[index]?.length ?? 0));
  area.scrollTop = (area.scrollHeight * index) / lines.length - area.clientHeight / 2;
});

document.addEventListener("click", ({ target }) => {
  const verb = target.dataset.row;
  if (!verb) return;
  const table = target.closest("[data-rows]");
  const row = target.closest(".row");
  const template = table.querySelector("template");
  if (verb === "add") {
    template.before(template.content.cloneNode(true));
    htmx.process(template.previousElementSibling);
    template.previousElementSibling.querySelector("input").focus();
  } else if (verb === "up") {
    row.previousElementSibling.before(row);
  } else {
    row.remove();
    table.querySelector("[data-row=add]").focus();
  }
  table.dispatchEvent(new Event("input", { bubbles: true }));
});

// A link to a folded part of a form unfolds it.
function unfoldTarget() {
  const target = document.getElementById(location.hash.slice(1));
  target?.closest("details")?.setAttribute("open", "");
  if (target?.closest("details")) target.scrollIntoView();
}

addEventListener("hashchange", unfoldTarget);
unfoldTarget();
