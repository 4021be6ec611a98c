// Light or dark: as the system has it, until the user chooses.

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

const isDark = () =>
  root.dataset.theme === "dark" ||
  (!root.dataset.theme && matchMedia("(prefers-color-scheme: dark)").matches);

export function toggleTheme() {
  root.dataset.theme = isDark() ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}
