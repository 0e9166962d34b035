// Keys and clicks become steps in one queue, and each step waits for the daemon's reply to the one
// before. So however fast someone types, a key acts on the request that the keys before it led to.

const byId = (id) => document.getElementById(id);
const review = byId("review");
const steps = [];
// One entry for each save. The daemon undoes marks; an audit's answer has its reverse here.
const reverses = [];
let running = false;

class Refused extends Error {}

function address(path, more = {}) {
  return `${path}${review.dataset.queue}&${new URLSearchParams(more)}`;
}

/** The reply's text. A `Refused` request would be refused again; any other failure may pass. */
async function ask(url, options = {}) {
  const reply = await fetch(url, { signal: AbortSignal.timeout(30_000), ...options }).catch(() => {
    throw new Error("The ragmon daemon cannot be reached.");
  });
  if (reply.ok) return reply.text();
  if (reply.status === 401) {
    throw new Error("You are signed out. Open your sign-in link in another tab.");
  }
  const { error } = await reply.json().catch(() => ({ error: `Error ${reply.status}.` }));
  throw reply.status < 500 ? new Refused(error) : new Error(error);
}

function enqueue(step) {
  steps.push(step);
  run();
}

async function run() {
  if (running) return;
  running = true;
  review.setAttribute("aria-busy", "true");
  try {
    while (steps.length) {
      await steps[0]();
      steps.shift();
      if (byId("failure").open) byId("failure").close();
    }
    review.setAttribute("aria-busy", "false");
  } catch (error) {
    showFailure(error);
  } finally {
    running = false;
  }
}

function showFailure(error) {
  const waiting = steps.length === 1 ? "Your last action is" : `Your last ${steps.length} actions are`;
  const passing = !(error instanceof Refused);
  byId("failure-reason").textContent =
    `${error.message}\n${waiting} not saved${passing ? " yet. Keep this page open: it keeps trying" : ""}.`;
  byId("saving").textContent = "Not saved";
  if (!byId("failure").open) {
    byId("failure").showModal();
    // Off the buttons, so that an Enter meant for the queue presses neither.
    byId("failure").focus();
  }
  if (passing) setTimeout(() => steps.length && run(), 2000);
}

function say(words) {
  byId("saving").textContent = byId("said").textContent = words;
}

const shownRequest = () => byId("card").dataset.request;

function render(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const card = template.content.getElementById("card");
  const focused = byId("card").contains(document.activeElement) && document.activeElement.id;
  if (card.dataset.request === shownRequest() && shownRequest() !== "summary") {
    for (const part of card.querySelectorAll("[data-part]")) byId(part.id)?.replaceWith(part);
    if (focused) byId(focused)?.focus({ preventScroll: true });
    return;
  }
  byId("card").replaceWith(card);
  history.replaceState(null, "", address("/review", { request: shownRequest() }));
  byId("question").focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function show(request, more = {}) {
  render(await ask(address("/review/card", { request, ...more })));
}

function post(change) {
  byId("saving").textContent = "Saving…";
  return ask(address("/review/change"), { method: "POST", body: JSON.stringify(change) });
}

async function save(change, reverse) {
  const html = await post(change);
  reverses.push(reverse);
  // A click may have been on a request that the keys before it have since moved away from.
  if (String(change.seq) === shownRequest()) render(html);
  say("Saved");
}

async function undo() {
  if (reverses.at(-1)) {
    render(await post(reverses.at(-1)));
    reverses.pop();
    return say("Undone");
  }
  reverses.pop();
  // A second try could take back a second change, so it only shows how things stand.
  steps[0] = async () => {
    await show(shownRequest());
    say("Check whether the undo worked");
  };
  const html = await ask(address("/review/undo"), { method: "POST" });
  if (html) render(html);
  say(html ? "Undone" : "Nothing to undo");
}

function changeOf(button) {
  const change = JSON.parse(button.dataset.change);
  if (!button.hasAttribute("aria-pressed")) return change;
  const current = String(change.seq) === shownRequest() ? byId(button.id) : button;
  const on = current.getAttribute("aria-pressed") !== "true";
  current.setAttribute("aria-pressed", on);
  return { ...change, on };
}

function reverseOfAudit(change) {
  if (change.kind !== "audit") return null;
  const answer = document.querySelector('#audit [aria-pressed="true"]');
  return answer ? JSON.parse(answer.dataset.change) : { ...change, on: false };
}

function press(button) {
  const { change, move, show: request } = button.dataset;
  if (change) {
    // Fixed now, so that a second try does not toggle it back.
    const reverse = reverseOfAudit(JSON.parse(change));
    const wanted = changeOf(button);
    steps[0] = () => save(wanted, reverse);
    return steps[0]();
  }
  if (move) return show(shownRequest(), { move });
  return request ? show(request) : undo();
}

/** On the request that is shown when its turn comes. */
function saveHere(kind, getValue) {
  enqueue(async () => {
    if (shownRequest() === "summary") throw new Refused("There was no request on the screen.");
    await save({ kind, value: getValue(), seq: Number(shownRequest()) });
  });
}

// Dialogs open at once, ahead of the queue: what is typed next is text, and must not count as keys.
const dialogs = {
  search() {
    byId("search-words").value = "";
    byId("search-results").replaceChildren();
    byId("search").showModal();
    enqueue(() => (byId("search-question").textContent = byId("question").textContent));
  },
  note() {
    const draft = { earlier: "", closed: false };
    byId("note-text").value = "";
    byId("note").showModal();
    enqueue(() => {
      const saved = byId("saved-note")?.textContent;
      if (!saved) return;
      if (draft.closed) draft.earlier = `${saved} `;
      else byId("note-text").value = `${saved} ${byId("note-text").value}`;
    });
    finishNote = () => {
      const typed = byId("note-text").value;
      draft.closed = true;
      saveHere("notes", () => draft.earlier + typed);
    };
  },
};
let finishNote;

function close(dialog) {
  if (dialog.id === "note") finishNote();
  dialog.close();
  byId("question").focus({ preventScroll: true });
}

let searches = 0;
async function searchPassages() {
  const search = ++searches;
  await new Promise((done) => setTimeout(done, 150));
  if (search !== searches) return;
  const results = byId("search-results");
  try {
    const html = await ask(address("/review/passages", { q: byId("search-words").value }));
    if (search === searches) results.innerHTML = html;
  } catch (error) {
    results.textContent = error.message;
  }
}

function searchKey(event) {
  const stops = [byId("search-words"), ...byId("search-results").querySelectorAll("button")];
  const offset = { ArrowDown: 1, ArrowUp: -1, Enter: event.target === stops[0] ? 1 : 0 }[event.key];
  if (!offset) return;
  event.preventDefault();
  stops[stops.indexOf(event.target) + offset]?.focus();
}

function dialogKey(event, dialog) {
  if (dialog.id === "failure") return event.key === "Escape" && event.preventDefault();
  const endsNote = dialog.id === "note" && event.key === "Enter" && !event.shiftKey;
  if (event.key === "Escape" || endsNote) {
    event.preventDefault();
    close(dialog);
  } else if (dialog.id === "search") {
    searchKey(event);
  }
}

/** By position where a layout has no Latin letters, or keeps its digits behind Shift. */
function keyOf({ key, code, shiftKey }) {
  const position = /^(?:Digit|Key)(.)$/.exec(code)?.[1];
  return (position && !shiftKey && !/^[a-z/]$/i.test(key) ? position : key).toLowerCase();
}

document.addEventListener("keydown", (event) => {
  if (event.isComposing) return;
  const dialog = byId("failure").open ? byId("failure") : document.querySelector("dialog[open]");
  if (dialog) return dialogKey(event, dialog);
  const key = keyOf(event);
  const modified = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const typing = event.target.matches("input:not([type=checkbox], [type=file])");
  const activates = key === "enter" && event.target.matches("a, button, summary, input");
  const known = /^([0-9a-jmnsuxyz/]|enter|arrowleft|arrowright)$/.test(key);
  if (!known || modified || typing || activates || !byId("use-keys").checked) return;
  event.preventDefault();
  if (event.repeat) return;
  // Otherwise the next Enter would press whatever had the focus.
  byId("question").focus({ preventScroll: true });
  if (key === "/" || key === "m") {
    if (steps.length || shownRequest() !== "summary") dialogs[key === "/" ? "search" : "note"]();
    return;
  }
  enqueue(() => {
    const button = document.querySelector(`[data-key="${key}"]`);
    return button && press(button);
  });
});

document.addEventListener("click", (event) => {
  // Selecting text is not marking. The second click of a double click takes back the first.
  const selecting = !getSelection().isCollapsed && event.detail !== 2;
  const passage = !selecting && !event.target.closest("a") && event.target.closest(".passage");
  const button = event.target.closest("button") ?? (passage && passage.querySelector("[aria-pressed]"));
  if (!button) return;
  const { open, passage: found } = button.dataset;
  if (open) return dialogs[open]();
  if ("close" in button.dataset) return close(button.closest("dialog"));
  if (found) {
    close(byId("search"));
    return saveHere("missing", () => JSON.parse(found));
  }
  if (!button.closest("#card")) return;
  if (event.detail) byId("question").focus({ preventScroll: true });
  enqueue(() => press(button));
});

byId("retry").addEventListener("click", run);
byId("discard").addEventListener("click", () => {
  steps.length = 0;
  location.reload();
});
byId("note").addEventListener("cancel", () => finishNote());
byId("search-words").addEventListener("input", searchPassages);
document.addEventListener("labels-uploaded", () => enqueue(() => show("first")));
byId("use-keys").checked = localStorage.getItem("ragmon-keys") !== "off";
byId("use-keys").addEventListener("change", (event) => {
  localStorage.setItem("ragmon-keys", event.target.checked ? "on" : "off");
});
addEventListener("beforeunload", (event) => {
  if (steps.length || byId("note").open) event.preventDefault();
});
history.replaceState(null, "", address("/review", { request: shownRequest() }));
review.setAttribute("aria-busy", "false");
