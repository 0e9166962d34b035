// The token follows "#" in a sign-in link. It is taken out of the address bar, then posted.
function signIn() {
  const token = location.hash.slice(1);
  if (!token.startsWith("ragmon_")) return;
  history.replaceState(null, "", location.pathname);
  const form = document.getElementById("sign-in");
  form.elements.token.value = token;
  form.submit();
}

addEventListener("hashchange", signIn);
signIn();
