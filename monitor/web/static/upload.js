// Uploads a filled-in workbook, asks before it replaces anything, and takes uploads back.

const byId = (id) => document.getElementById(id);
const outcome = byId("imported-text");
const { workbook, uploads } = byId("upload").dataset;
// Read once, so that what is confirmed is what was shown, even if the file is saved again.
let sheet;

async function ask(address, query, options) {
  const reply = await fetch(`${address}&${new URLSearchParams(query)}`, options).catch(() => {
    throw new Error("The ragmon daemon did not answer. Earlier uploads shows what it has stored.");
  });
  if (reply.ok && options) document.dispatchEvent(new Event("labels-uploaded"));
  // 409 brings the question of what to replace.
  if (reply.ok || reply.status === 409) return reply.text();
  if (reply.status === 401) throw new Error("You are signed out. Open your sign-in link again.");
  const { error } = await reply.json().catch(() => ({ error: `Error ${reply.status}.` }));
  throw new Error(error);
}

async function show(waiting, failed, getHtml) {
  const open = () => byId("imported").open || byId("imported").showModal();
  outcome.textContent = waiting;
  open();
  try {
    outcome.innerHTML = await getHtml();
  } catch (error) {
    const reason = Object.assign(document.createElement("p"), { className: "lines" });
    reason.textContent = `${failed} ${error.message}`;
    outcome.replaceChildren(reason);
  }
  open();
  // Off the buttons, so that a stray Enter replaces nothing.
  outcome.focus();
}

const change = (address, query, body) => ask(address, query, { method: "POST", body });
const send = (more) => change(workbook, { name: sheet.name, ...more }, sheet.data);

byId("upload").addEventListener("change", ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  show(`Reading ${file.name}…`, "The upload failed.", async () => {
    sheet = { name: file.name, data: await file.arrayBuffer().finally(() => (target.value = "")) };
    return send();
  });
});

byId("earlier-uploads").addEventListener("click", () => {
  show("Loading…", "They cannot be listed.", () => ask(uploads));
});

outcome.addEventListener("click", ({ target, detail }) => {
  // The second click of a double click would land on whatever took the button's place.
  if (detail > 1) return;
  const { replaceThrough, undoUpload } = target.dataset;
  if (replaceThrough) {
    show("Storing…", "The upload failed.", () => send({ replace_through: replaceThrough }));
  } else if (undoUpload) {
    show("Undoing…", "It was not undone.", () => change(uploads, { undo: undoUpload }));
  }
});
