// Uploads a filled-in workbook, and tells the review page when labels have changed.

const byId = (id) => document.getElementById(id);

async function upload(input) {
  const [file] = input.files;
  const outcome = byId("imported-text");
  outcome.textContent = `Reading ${file.name}…`;
  byId("imported").showModal();
  try {
    const address = `${input.dataset.address}&${new URLSearchParams({ name: file.name })}`;
    const reply = await fetch(address, { method: "POST", body: file });
    if (!reply.ok) throw new Error((await reply.json()).error);
    outcome.innerHTML = await reply.text();
    document.dispatchEvent(new Event("labels-uploaded"));
  } catch (error) {
    outcome.textContent = `The upload failed. ${error.message}`;
  }
  input.value = "";
  if (!byId("imported").open) byId("imported").showModal();
}

byId("upload").addEventListener("change", (event) => upload(event.target));
