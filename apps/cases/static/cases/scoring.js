// Reloads a case's page as soon as its scoring has ended.
follow(document.currentScript.dataset.case);

async function follow(address) {
  for (;;) {
    const response = await fetch(`${address}?wait=30`).catch(() => null);
    if (response?.status < 500 && !response.ok && response.status !== 429) return;
    if (!response?.ok) await new Promise((resume) => setTimeout(resume, 5000));
    else if ((await response.json()).status !== "scoring") return location.reload();
  }
}
