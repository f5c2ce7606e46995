// Redraws the cohort's overview, and points its downloads at the same choices.
const overview = document.querySelector("[data-overview]");
overview.querySelector("form").addEventListener("change", ({ currentTarget: form }) => {
  const query = `?${new URLSearchParams(new FormData(form))}`;
  const image = overview.querySelector("img");
  image.src = new URL(query, image.src);
  for (const link of overview.querySelectorAll("[data-follows]")) link.search = query;
});
