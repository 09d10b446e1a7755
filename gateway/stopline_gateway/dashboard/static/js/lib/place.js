// Remembers where the reader was in each entry of the browser's history. The browser's own memory fails here,
// because a view is still empty when Back arrives.

const places = new Map();
let entry = null;
let wanted = null;
let followed = null; // the link that was last clicked

history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => (followed = target.closest("main a.row-link")), { capture: true });
addEventListener("pagehide", () => history.replaceState({ entry, place: current() }, ""));

/** A live list may have moved on by the time of the return, so the row that was opened marks the place. */
function current() {
  const row = followed?.isConnected && followed;
  return {
    scroll: scrollY,
    href: row && row.getAttribute("href"),
    top: row && row.getBoundingClientRect().top,
  };
}

/** Call when the address has changed, before the old view goes. */
export function arrive() {
  if (entry) places.set(entry, current());
  followed = null;
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  entry = history.state.entry;
  wanted = places.get(entry) ?? history.state.place;
}

/** Call when the view has drawn its data. */
export function restore() {
  if (!wanted) return;
  const { scroll, href, top } = wanted;
  wanted = null;
  const row = href && document.querySelector(`main a.row-link[href="${CSS.escape(href)}"]`);
  scrollTo(0, row ? scrollY + row.getBoundingClientRect().top - top : scroll);
  if (row) row.focus({ preventScroll: true });
}
