// Keeps the progress bars of a page current, and reloads it when one of their jobs ends.
for (const card of document.querySelectorAll("[data-job]:not([data-followed])")) {
  card.dataset.followed = "";
  follow(card);
}

async function follow(card) {
  for (;;) {
    const response = await fetch(`${card.dataset.job}?wait=1`).catch(() => null);
    if (response?.status < 500 && !response.ok && response.status !== 429) return;
    if (!response?.ok) {
      await new Promise((resume) => setTimeout(resume, 5000));
      continue;
    }
    const job = await response.json();
    if (job.finished) return location.reload();
    card.querySelector("progress").value = job.progress;
    card.querySelector("[data-activity]").textContent = job.activity;
    card.querySelector("[data-time-left]").textContent = timeLeft(job.seconds_left);
  }
}

function timeLeft(seconds) {
  if (seconds === null) return "";
  return seconds < 90 ? `about ${Math.ceil(seconds)} s left` : `about ${Math.round(seconds / 60)} min left`;
}
