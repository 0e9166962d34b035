// The secret follows "#" in a sign-in link. It is taken out of the address bar, then posted. Its
// form has no password field, which the browser would offer to save.
function signIn() {
  const secret = location.hash.slice(1);
  if (!secret.startsWith("ragmon_")) return;
  history.replaceState(null, "", location.pathname);
  const form = document.getElementById("opened-link");
  form.elements.token.value = secret;
  form.submit();
}

addEventListener("hashchange", signIn);
signIn();

// Back can bring this page out of the browser's cache just as it was left.
addEventListener("pagehide", () => {
  for (const field of document.getElementsByName("token")) field.value = "";
});

if (document.getElementById("signed-out")) new BroadcastChannel("signed-out").postMessage(null);
