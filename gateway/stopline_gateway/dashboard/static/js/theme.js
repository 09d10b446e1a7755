// A classic script in the head, so that a chosen theme applies before the first paint.
try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
} catch {
  // Storage is switched off: the system's theme applies.
}
