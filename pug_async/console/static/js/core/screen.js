// Showing the page that the address names, and keeping it fresh.
//
// A page is an object with:
//   name, title, icon, summary   what the sidebar and the heading show
//   load(params, previous)       fetches its data
//   view(data, params)           returns its elements
//   actions(data, params)        optional: buttons beside the heading
//   badge(snapshot)              optional: a count of faults for the sidebar
//   detail                       optional: { load(id), title(item), view(item) } for ?open=ID
//   held()                       optional: whether live updates must wait
//   parent                       optional: the page that stands for it in the sidebar

import { closeDrawer, showDrawer } from "../ui/drawer.js";
import { sidebar } from "../ui/sidebar.js";
import { failure, loading, notice } from "../ui/states.js";
import { h, render } from "./dom.js";
import { walking } from "./keys.js";
import { connect } from "./live.js";
import { Loader } from "./loader.js";
import { linkTo, route } from "./route.js";

const IDLE_REFRESH_MS = 5000;
const main = document.getElementById("page");
const content = new Loader(draw);
const detail = new Loader(draw);
let product;
let shown = {};

/** Take over the window with a product's `pages`, `name` and `place`. */
export function start(chosen) {
  product = chosen;
  addEventListener("hashchange", navigate);
  document.addEventListener("visibilitychange", keepFresh);
  setInterval(keepFresh, IDLE_REFRESH_MS);
  connect(keepFresh);
  navigate();
}

/** Load what is shown again, as after a change. */
export function refresh() {
  content.refresh();
  detail.refresh();
}

function keepFresh() {
  if (document.hidden) return;
  draw();
  detail.refresh();
  // Rows must not move away from under the keyboard, or from behind the drawer that one opened.
  const inUse = shown.open || walking() || shown.page.held?.();
  if (!inUse) content.refresh();
}

function navigate() {
  const {
    page: name,
    params: { open, ...params },
  } = route();
  const page = product.pages.find((candidate) => candidate.name === name);
  if (!page) return location.replace(linkTo(product.pages[0].name));
  const before = shown;
  shown = { page, params, open: page.detail && open, list: linkTo(name, params) };
  if (shown.open) detail.start(() => page.detail.load(open));
  else detail.stop();
  if (shown.list !== before.list) {
    content.start((previous) => page.load(params, previous), { keep: page === before.page });
    if (page !== before.page || params.cursor !== before.params.cursor) scrollTo(0, 0);
  } else if (!shown.open) {
    keepFresh();
  }
  document.title = `${page.title} · Pug`;
  draw();
}

function body({ data, error }, view) {
  if (data)
    return [error && notice("bad", `${error.message} This may be out of date.`), view(data)];
  return error ? failure(error, refresh) : loading();
}

/** Draw again from what is loaded. */
export function draw() {
  const { page, params, open } = shown;
  render(document.getElementById("sidebar"), sidebar(product, page));
  main.setAttribute("aria-busy", content.busy);
  render(
    main,
    h(
      "div.page-head",
      h("div", h("h1", page.title), h("p.muted", page.summary)),
      content.data && h("div.row", page.actions?.(content.data, params)),
    ),
    body(content, (data) => page.view(data, params)),
  );
  if (!open) return closeDrawer();
  const title = detail.data ? page.detail.title(detail.data) : "Details";
  showDrawer(title, body(detail, page.detail.view));
}
