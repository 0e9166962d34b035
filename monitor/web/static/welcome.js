// Moves on to the overview as soon as the first request is stored, and shows spans that make none.
setInterval(async () => {
  if (document.hidden) return;
  const reply = await fetch("/").catch(() => null);
  if (!reply?.ok) return;
  const page = await reply.text();
  const changed = (id) => page.includes(`id="${id}"`) !== Boolean(document.getElementById(id));
  if (["welcome", "no-retrieval"].some(changed)) location.reload();
}, 2000);
