// The view and its filters live in the URL's fragment, so that any page can be linked to under any prefix.

export function here() {
  const [, path, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { path: path.replace(/\/$/, ""), query: Object.fromEntries(new URLSearchParams(query)) };
}

export function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const link = (path, query) => withQuery(`#/${path}`, query);
export const runLink = (id) => link(`runs/${encodeURIComponent(id)}`);
export const requestLink = (id) => link(`relay/${encodeURIComponent(id)}`);

export function go(address, { replace = false } = {}) {
  if (replace) location.replace(address);
  else location.assign(address);
}
