// A list whose rows are made as they come into sight, so that their count does not matter.
// The address holds the row at the top of the window, as a fraction.
import { h, show } from "../charts/dom.js";
import { noteOften } from "./navigation.js";

const BATCH = 30;

export function createLongList(attributes, parameters, signal) {
  const element = h("div", attributes);
  const unfilled = new Map();

  function fill(batch) {
    if (!unfilled.has(batch)) return;
    show(batch, unfilled.get(batch)());
    unfilled.delete(batch);
    watcher.unobserve(batch);
  }
  function fillInSight(entries) {
    const seen = entries.filter(({ isIntersecting }) => isIntersecting);
    for (const { target } of seen) fill(target);
    // After a long jump, the row at the top exists only now.
    if (seen.length) notePlace();
  }
  const watcher = new IntersectionObserver(fillInSight, { rootMargin: "600px" });
  signal.addEventListener("abort", () => watcher.disconnect());

  function notePlace() {
    const below = (part) => part.getBoundingClientRect().bottom > 0;
    const number = [...element.children].findIndex(below);
    const rows = [...(element.children[number]?.children ?? [])];
    const index = rows.findIndex(below);
    if (index < 0) return;
    const { top, height } = rows[index].getBoundingClientRect();
    const place = number * BATCH + index - top / height;
    noteOften({ row: place > 0 ? place.toFixed(2) : null });
  }

  function returnToPlace() {
    const place = Number(parameters.get("row"));
    const number = Math.floor(place / BATCH);
    // The batch above too: its true height would move this one later.
    for (const near of [number, number - 1]) fill(element.children[near]);
    const row = element.children[number]?.children[Math.floor(place % BATCH)];
    if (!place || !row || !element.isConnected) return;
    const { top, height } = row.getBoundingClientRect();
    scrollBy(0, top + (place % 1) * height);
  }

  // A view is put on the page after it is built.
  requestAnimationFrame(() => {
    returnToPlace();
    addEventListener("scroll", notePlace, { signal });
  });
  return {
    element,
    draw(items, rowOf) {
      watcher.disconnect();
      unfilled.clear();
      for (let first = 0; first < items.length; first += BATCH) {
        const members = items.slice(first, first + BATCH);
        const batch = h("div", { class: "batch", style: { "--rows": members.length } });
        unfilled.set(batch, () => members.map(rowOf));
        watcher.observe(batch);
      }
      show(element, [...unfilled.keys()]);
      returnToPlace();
    },
  };
}
