document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.contains(except)) menu.open = false;
  }
}
document.addEventListener("click", (event) => closeMenus(event.target));
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus(null);
});

// A browser's own tooltip is slow to appear, and never appears under a finger.
for (const chart of document.querySelectorAll(".chart")) {
  const tip = chart.appendChild(document.createElement("span"));
  tip.className = "tip";
  for (const title of chart.querySelectorAll("title")) {
    title.parentNode.dataset.tip = title.textContent;
    title.closest("a")?.setAttribute("aria-label", title.textContent);
    title.remove();
  }
  const show = (event) => (tip.textContent = event.target.dataset.tip ?? "");
  chart.addEventListener("pointerover", show);
  chart.addEventListener("mouseleave", () => (tip.textContent = ""));
}

// Signing out must leave nothing to see: not in other tabs, and not in the back/forward cache,
// which keeps even a page marked no-store.
if (document.getElementById("sign-out")) {
  addEventListener("pagehide", () => document.body.classList.add("concealed"));
  addEventListener("pageshow", (event) => event.persisted && location.reload());
  new BroadcastChannel("signed-out").onmessage = () => location.reload();
}
