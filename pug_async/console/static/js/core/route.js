// All that a page shows follows from its address, #/page?name=value, so every view has a link.

/** The page's name and the parameters in the address bar. */
export function route() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** A query string with its question mark. Empty values are left out; an array repeats its name. */
export function queryString(params) {
  const pairs = Object.entries(params)
    .flatMap(([name, values]) => [values].flat().map((value) => [name, value]))
    .filter(([, value]) => (value ?? "") !== "");
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

export const linkTo = (page, params = {}) => `#/${page}${queryString(params)}`;

/** A link to this page with some parameters changed. */
export function linkHere(changes) {
  const { page, params } = route();
  return linkTo(page, { ...params, ...changes });
}

/** Change parameters of this page, with no new entry in the browser's history. */
export const change = (changes) => location.replace(linkHere(changes));
