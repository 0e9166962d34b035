// A key or a click acts on the request that is on screen at that moment. It becomes a step in one
// queue, and each step waits for the daemon's reply to the one before.

const WAITING_SHOWS_MS = 600;
const TIME_TO_LOOK_MS = 500;
const TIMEOUT_MS = 10_000;
const RETRY_MS = 2000;

const byId = (id) => document.getElementById(id);
const review = byId("review");
const shownRequest = () => byId("card").dataset.request;
const pause = (ms) => new Promise((done) => setTimeout(done, ms));

/** Each has `run`, which may return words to show. One that `moves` may bring another request. */
const steps = [];
const leaving = () => steps.some((step) => step.moves);
const unsaved = () => steps.filter((step) => step.sent).length;
let running = false;
let waiting = false;
let ignored = false;
let outcome = "";

class Refused extends Error {}

function address(path, more = {}) {
  return `${path}${review.dataset.queue}&${new URLSearchParams(more)}`;
}

/** The reply's text. A `Refused` request would be refused again; any other failure may pass. */
async function ask(url, options = {}) {
  const unreachable = () => Promise.reject(new Error("The ragmon daemon cannot be reached."));
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const reply = await fetch(url, { signal, ...options }).catch(unreachable);
  if (reply.ok) return reply.text().catch(unreachable);
  if (reply.status === 401) {
    throw new Error("You are signed out. Open your sign-in link in another tab.");
  }
  const { error } = await reply.json().catch(() => ({ error: `Error ${reply.status}.` }));
  // After a 409, the right person can sign in again.
  throw reply.status < 500 && reply.status !== 409 ? new Refused(error) : new Error(error);
}

function enqueue(step) {
  if (!steps.length) [outcome, ignored] = ["", false];
  steps.push(step);
  run();
  showState();
}

async function run() {
  if (running) return;
  running = true;
  const timer = setTimeout(() => {
    waiting = true;
    showState();
  }, WAITING_SHOWS_MS);
  try {
    while (steps.length) {
      const before = shownRequest();
      outcome = (await steps[0].run()) ?? outcome;
      const surprising = (waiting || byId("failure").open) && shownRequest() !== before;
      if (byId("failure").open) byId("failure").close();
      // After a wait, a key may already be on its way when the next request appears.
      if (surprising) await pause(TIME_TO_LOOK_MS);
      steps.shift();
      showState();
    }
    waiting = false;
  } catch (error) {
    showFailure(error);
  } finally {
    clearTimeout(timer);
    running = false;
    showState();
  }
}

function unsavedInWords() {
  return `Your last ${unsaved() === 1 ? "action is" : `${unsaved()} actions are`} not saved`;
}

function showState() {
  const busy = steps.length > 0;
  const failed = byId("failure").open;
  review.setAttribute("aria-busy", busy);
  review.classList.toggle("leaving", leaving());
  const saving = failed ? "Not saved" : "Saving…";
  byId("saving").textContent = unsaved() ? saving : busy ? "Loading…" : outcome;
  byId("said").textContent = busy ? "" : outcome;
  const notice = [
    busy && waiting && "Waiting for the daemon.",
    waiting && unsaved() && `${unsavedInWords()} yet.`,
    ignored && "What you pressed while the next request was loading was ignored.",
  ].filter(Boolean).join(" ");
  if (byId("notice").textContent !== notice) byId("notice").textContent = notice;
  byId("notice").hidden = failed || !notice;
}

function showFailure(error) {
  const passing = !(error instanceof Refused);
  const lost = unsaved() ? `${unsavedInWords()}${passing ? " yet" : ""}.` : "Your marks are saved.";
  byId("failure-title").lastChild.textContent = unsaved() ? "Not saved" : "Not loaded";
  byId("failure-reason").textContent =
    `${error.message}\n${lost}${passing ? " Keep this page open: it keeps trying." : ""}`;
  if (!byId("failure").open) {
    byId("failure").showModal();
    // Off the buttons, so that an Enter meant for the queue presses neither.
    byId("failure").focus();
  }
  if (passing) setTimeout(() => steps.length && run(), RETRY_MS);
}

function render(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  const card = template.content.getElementById("card");
  if (!card) throw new Error("The reply did not come from ragmon.");
  const focused = byId("card").contains(document.activeElement) && document.activeElement.id;
  if (card.dataset.request === shownRequest() && shownRequest() !== "summary") {
    for (const part of card.querySelectorAll("[data-part]")) byId(part.id)?.replaceWith(part);
    if (focused) byId(focused)?.focus({ preventScroll: true });
    return;
  }
  byId("card").replaceWith(card);
  history.replaceState(null, "", card.dataset.address);
  byId("question").focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** Without a request, from the one that is shown when its turn comes. */
function show(request, more = {}) {
  const card = () => address("/review/card", { request: request ?? shownRequest(), ...more });
  enqueue({ moves: true, run: async () => render(await ask(card())) });
}

/** The daemon does an action once, however often its id is sent. */
function send(path, action, whenDone, moves = false) {
  const sent = { ...action, id: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const options = { method: "POST", body: JSON.stringify(sent) };
  enqueue({ sent, moves, run: async () => whenDone(await ask(address(path), options)) });
}

function save(change) {
  send("/review/change", change, (html) => {
    // An earlier reply would wipe the marks that are still on their way.
    const isLast = !steps.slice(1).some((step) => step.sent?.seq === change.seq);
    if (isLast && String(change.seq) === shownRequest()) render(html);
    return "Saved";
  });
}

function undo() {
  const whenDone = (html) => {
    if (html) render(html);
    return html ? "Undone" : "Nothing to undo";
  };
  send("/review/undo", {}, whenDone, true);
}

/** Shows the new state at once, so that the next key toggles what the reviewer sees. */
function toggled(button) {
  const change = JSON.parse(button.dataset.change);
  if (!button.hasAttribute("aria-pressed")) return change;
  const on = button.getAttribute("aria-pressed") !== "true";
  for (const other of on ? review.querySelectorAll('[aria-pressed="true"]') : []) {
    const kinds = [change.kind, JSON.parse(other.dataset.change).kind];
    const excluded = kinds.includes("audit") ? kinds[0] === kinds[1] : kinds[0] !== kinds[1];
    if (excluded) other.setAttribute("aria-pressed", false);
  }
  button.setAttribute("aria-pressed", on);
  return { ...change, on };
}

function press(button) {
  const { change, move, show: request } = button.dataset;
  if (button.id === "undo") return undo();
  if (request) return show(request);
  if (move === "back" || move === "forward") return show(null, { move });
  if (leaving()) {
    // It was meant neither for this request nor, unseen, for the next.
    ignored = true;
    return showState();
  }
  if (move) show(shownRequest(), { move });
  else if (change) save(toggled(button));
}

/** The request that the open dialog is about, which it names, and the note that it began with. */
let subject;

// A dialog opens even on a request that is being left: what is typed next must not count as keys.
function open(id) {
  if (shownRequest() === "summary") return;
  const seq = Number(shownRequest());
  const pending = steps.findLast(({ sent }) => sent?.kind === "notes" && sent.seq === seq);
  subject = { seq, note: pending?.sent.value ?? byId("saved-note")?.textContent ?? "" };
  const { textContent, dir } = byId("question");
  Object.assign(byId(id).querySelector(".dialog-question"), { textContent, dir });
  byId("note-text").value = subject.note && `${subject.note} `;
  byId("search-words").value = "";
  searchPassages();
  byId(id).showModal();
}

function saveNote() {
  const value = byId("note-text").value.trim();
  if (value !== subject.note) save({ kind: "notes", seq: subject.seq, value });
}

function close(dialog) {
  if (dialog.id === "note") saveNote();
  dialog.close();
  byId("question").focus({ preventScroll: true });
}

let searches = 0;
async function searchPassages() {
  const [search, results, q] = [++searches, byId("search-results"), byId("search-words").value];
  // The hits for earlier words go at once, so that none can be chosen.
  results.textContent = q.trim() && "Searching…";
  await pause(150);
  if (search !== searches || !q.trim()) return;
  try {
    const html = await ask(address("/review/passages", { q }));
    if (search === searches) results.innerHTML = html;
  } catch (error) {
    if (search === searches) results.textContent = error.message;
  }
}

/** Enter leads from the words to the first hit. Only an arrow leads to adding them as an id. */
function searchKey(event) {
  const results = byId("search-results");
  const stops = [byId("search-words"), ...results.querySelectorAll("button")];
  const offset = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (offset) {
    event.preventDefault();
    const from = event.target.closest("li")?.querySelector("button") ?? event.target;
    stops[stops.indexOf(from) + offset]?.focus();
  } else if (event.key === "Enter" && (event.repeat || event.target === stops[0])) {
    event.preventDefault();
    if (!event.repeat) results.querySelector(".hit")?.focus();
  }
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
  if (key === "/" || key === "m") return open(key === "/" ? "search" : "note");
  const button = document.querySelector(`[data-key="${key}"]`);
  if (button) press(button);
});

/** The passage whose text the last click marked. */
let clicked;

document.addEventListener("click", ({ target, detail: clicks }) => {
  const passage = !target.closest("a, button, summary") && target.closest(".passage");
  // By a second click, something else may lie under the pointer. It only takes back the mark of a
  // first that turns out to have been selecting a word.
  const counts = clicks > 1 ? clicks === 2 && passage && passage === clicked : true;
  const selecting = clicks < 2 && !getSelection().isCollapsed;
  clicked = !selecting && clicks < 2 && passage;
  // Otherwise the next Enter would press what was clicked.
  if (clicks && target.closest("#card :is(button, summary)")) {
    byId("question").focus({ preventScroll: true });
  }
  const button = passage ? !selecting && passage.querySelector("[aria-pressed]") : target.closest("button");
  if (!counts || !button) return;
  const { open: dialog, passage: found } = button.dataset;
  if (dialog) return open(dialog);
  if ("close" in button.dataset) return close(button.closest("dialog"));
  if (found) {
    close(byId("search"));
    return save({ kind: "missing", seq: subject.seq, value: JSON.parse(found) });
  }
  if (button.closest("#card")) press(button);
});

byId("retry").addEventListener("click", run);
byId("discard").addEventListener("click", () => {
  steps.length = 0;
  location.reload();
});
byId("note").addEventListener("cancel", saveNote);
byId("search-words").addEventListener("input", searchPassages);
document.addEventListener("labels-uploaded", () => show("first"));
byId("use-keys").checked = localStorage.getItem("ragmon-keys") !== "off";
byId("use-keys").addEventListener("change", (event) => {
  localStorage.setItem("ragmon-keys", event.target.checked ? "on" : "off");
});
addEventListener("beforeunload", (event) => {
  if (unsaved() || byId("note").open) event.preventDefault();
});
history.replaceState(null, "", byId("card").dataset.address);
review.setAttribute("aria-busy", "false");
