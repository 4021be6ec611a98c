// Ask the server which console this is, and start its set of pages.

import { get } from "./core/api.js";
import { render } from "./core/dom.js";
import { start } from "./core/screen.js";
import { signInForm } from "./ui/sign-in.js";
import { failure, loading } from "./ui/states.js";

const main = document.getElementById("page");
render(main, loading());
try {
  const about = await get("about");
  const { product } = await import(`./${about.mode}/index.js`);
  start(product(about));
} catch (error) {
  render(main, error.status === 401 ? signInForm() : failure(error, () => location.reload()));
}
