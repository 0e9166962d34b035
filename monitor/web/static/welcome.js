// Moves on to the overview as soon as the first request is stored.
setInterval(async () => {
  if (document.hidden) return;
  const reply = await fetch("/").catch(() => null);
  if (reply?.ok && !(await reply.text()).includes('id="welcome"')) location.reload();
}, 2000);
