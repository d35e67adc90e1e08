"use strict";
// Text from a trace reaches the page through textContent and append() alone.

const tip = document.getElementById("tip");
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const heatmaps = new Map(); // the content of each canvas that has come into view

function formatBytes(size) {
  const exact = `${size.toLocaleString("en")} byte${size === 1 ? "" : "s"}`;
  const power = Math.min(Math.floor(Math.log2(size) / 10), 4);
  if (power < 1) return exact;
  const scaled = size / 1024 ** power;
  return `${scaled < 100 ? +scaled.toPrecision(3) : Math.round(scaled)} ${" KMGT"[power]}B (${exact})`;
}

async function unpack(text) {
  const deflated = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function paint(canvas) {
  const { rows, columns, bytes, wholes, most } = heatmaps.get(canvas);
  const style = getComputedStyle(canvas);
  const ramp = [style.borderTopColor, style.borderRightColor, style.borderBottomColor].map(
    (colour) => colour.match(/\d+/g).map(Number),
  );
  const image = new ImageData(columns.length, rows.length);
  bytes.flat().forEach((size, cell) => {
    if (!size) return;
    const value = wholes ? size / wholes[cell % columns.length] : size;
    const along = 2 * Math.sqrt(value / most);
    const stop = along < 1 ? 0 : 1;
    const colour = ramp[stop].map((from, at) => from + (ramp[stop + 1][at] - from) * (along - stop));
    image.data.set([...colour, 255], 4 * cell);
  });
  canvas.width = image.width;
  canvas.height = image.height;
  canvas.getContext("2d").putImageData(image, 0, 0);
}

function describeCell(canvas, event) {
  const { rows, columns, bytes, wholes, meaning } = heatmaps.get(canvas);
  const box = canvas.getBoundingClientRect();
  const index = (share, names) =>
    Math.max(0, Math.min(Math.floor(share * names.length), names.length - 1));
  const row = index((event.clientY - box.top) / box.height, rows);
  const column = index((event.clientX - box.left) / box.width, columns);
  const size = bytes[row][column];
  const share = wholes && size ? `, ${+((100 * size) / wholes[column]).toPrecision(3)}%` : "";
  return `${size ? formatBytes(size) : "Nothing"} ${meaning}${share}\n${rows[row]}\n${columns[column]}`;
}

function showTip(event) {
  const { target, clientX: x, clientY: y } = event;
  const text = heatmaps.has(target)
    ? describeCell(target, event)
    : target.closest?.("[data-tip]")?.dataset.tip;
  tip.hidden = !text;
  if (!text) return;
  const [first, ...rest] = text.split("\n");
  const title = document.createElement(rest.length ? "b" : "span");
  title.textContent = first;
  tip.replaceChildren(title, rest.join("\n"));
  const { width, height } = tip.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  tip.style.left = `${Math.max(8, Math.min(x + 14, clientWidth - width - 8))}px`;
  tip.style.top = `${y + height + 24 < clientHeight ? y + 16 : Math.max(0, y - height - 12)}px`;
}

function choose(button) {
  for (const option of button.parentElement.querySelectorAll("button")) {
    option.setAttribute("aria-pressed", option === button);
  }
  const chosen = button.closest(".controls").querySelectorAll('[aria-pressed="true"]');
  const key = Array.from(chosen, (option) => option.value).join();
  for (const panel of button.closest(".switch").querySelectorAll(":scope > [data-panel]")) {
    panel.hidden = panel.dataset.panel !== key;
  }
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // The page may not be allowed the clipboard, as in some notebooks.
    getSelection().selectAllChildren(code);
    button.textContent = "Selected: press Ctrl-C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2500);
}

function repaint() {
  for (const canvas of heatmaps.keys()) paint(canvas);
}

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches;
  style.colorScheme = isDark ? "light" : "dark";
  repaint();
}

// A map is unpacked once it has a size, which those in closed folds and other panels lack.
const unpacker = new ResizeObserver(async (entries) => {
  for (const { target, contentRect } of entries) {
    if (!contentRect.width || heatmaps.has(target)) continue;
    heatmaps.set(target, await unpack(target.dataset.cells));
    paint(target);
  }
});
for (const canvas of document.querySelectorAll("canvas")) unpacker.observe(canvas);

prefersDark.addEventListener("change", repaint);
addEventListener("pointermove", showTip);
addEventListener("pointerdown", showTip);
addEventListener("scroll", () => (tip.hidden = true));
document.documentElement.addEventListener("mouseleave", () => (tip.hidden = true));
addEventListener("click", ({ target }) => {
  if (target.matches(".control button")) choose(target);
  else if (target.matches(".copy")) copy(target);
  else if (target.matches("#theme")) toggleTheme();
});
